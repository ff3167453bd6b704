#include "fxir/interop/extension/rules_file.h"

#include "fxir/ir/error.h"
#include "fxir/tests/rewrite/support.h"

namespace fxir {
namespace {

const std::string kRelu = Program("x", {"r = torch.relu(%x)"}, "r");

TEST(RulesFile, ReadsRulesWithCommentsFlagsAndLayers) {
  const std::vector<Rule> rules = ParseRules(R"(
    # The replacement calls whichever convolution matched.
    rule soften in_place  # and more
    match
      %x = placeholder[target=x]
      %conv = call_module[target=conv](args = (%x,))
      # Any spelling.
      %relu = call_method[target=relu](args = (%conv,))
      return relu
      @conv = module torch.nn.Conv2d()
    replace
      %x = placeholder[target=x]
      %conv = call_module[target=conv](args = (%x,))
      %soft = call_function[target=torch.nn.functional.softplus](args = (%conv,))
      return soft)");
  ASSERT_EQ(rules.size(), 1);
  EXPECT_EQ(rules[0].name, "soften");
  const std::string table =
      "@stem = module torch.nn.Conv2d()\n@stem.weight = parameter float32[1, 1, 1, 1]";
  ExpectBecomes(
      Applying(rules[0]), Program("x", {"c = @stem(%x)", "r = .relu_(%c)"}, "r", table),
      Program("x", {"c = @stem(%x)", "r = torch.nn.functional.softplus(%c)"}, "r", table));
}

TEST(RulesFile, AReplacementIsOptional) {
  const std::vector<Rule> rules =
      ParseRules("rule a\r\nmatch\r\n" + kRelu + "rule b\nmatch\n" + kRelu + "replace\n" + kRelu);
  ASSERT_EQ(rules.size(), 2);
  EXPECT_FALSE(rules[0].replacement);
  EXPECT_TRUE(rules[1].replacement);
}

TEST(RulesFile, ErrorsGiveTheLine) {
  const std::string sum = Program("a; b", {"s = torch.add(%a, %b)"}, "s");
  const std::pair<std::string, const char*> cases[] = {
      {"", "f:1:1: there is no rule"},
      {"\nmatch\n" + kRelu, "f:2:1: expected `rule NAME`"},
      {"rule", "f:1:1: a rule needs a name"},
      {"rule a fast", "f:1:1: 'fast' is neither"},
      {"rule a\n" + kRelu, "f:2:1: expected `match`"},
      {"rule a\nreplace\n" + kRelu, "f:1:1: rule 'a' has no `match`"},
      {"rule a\nmatch\n" + kRelu + "rule a", "f:7:1: there is already a rule 'a'"},
      {"rule a\nmatch\n" + Program("x", {"r = torch.relu(%y)"}, "r"), "f:5:"},
      {"rule a\nmatch\n" + kRelu + "replace\n" + sum, "f:1:1: rule 'a': the pattern has 1 inputs"},
      {"rule a\nmatch\n" + sum + "replace\n" + Program("b; a", {}, "a"), "f:8:1: the input 'b'"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { ParseRules(each.first, "f"); },
                testing::ThrowsMessage<Error>(testing::StartsWith(each.second)));
  }
}

}  // namespace
}  // namespace fxir
