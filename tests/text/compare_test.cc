#include "fxir/serialization/compare.h"

#include <gmock/gmock.h>
#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "fxir/serialization/parse.h"
#include "fxir/tests/support/graphs.h"

namespace fxir {
namespace {

const std::string kBase = R"(
  graph():
    %x : float32[2] = placeholder[target=x]
    %y = placeholder[target=y]
    %fc = call_module[target=fc](args = (%x,))
    %z = call_function[target=torch.clamp](args = (%fc, 1), kwargs = {min: %x, max: %y})
    return z
  @fc = module torch.nn.Linear(in_features=2, out_features=1)
  @fc.weight = parameter float32[1, 2] {data=[1, 2]}
  @other = buffer @fc.weight)";

// Whether the base equals itself with a replacement. Expects the three functions to agree.
bool Survives(absl::string_view from, absl::string_view to, const CompareOptions& options = {}) {
  const std::string changed = absl::StrReplaceAll(kBase, {{from, to}});
  EXPECT_NE(changed, kBase);
  const std::shared_ptr<GraphModule> a = Parse(kBase);
  const std::shared_ptr<GraphModule> b = Parse(changed);
  const bool equal = StructurallyEqual(*a, *b, options);
  EXPECT_EQ(StructuralHash(*a, options) == StructuralHash(*b, options), equal) << to;
  EXPECT_EQ(Diff(*a, *b, options).empty(), equal) << to;
  return equal;
}

TEST(Compare, IgnoresNamesAndTheOrderOfKeywords) {
  EXPECT_TRUE(Survives("%x", "%input"));
  EXPECT_TRUE(Survives("target=x", "target=input"));
  EXPECT_TRUE(Survives("min: %x, max: %y", "max: %y, min: %x"));
  EXPECT_TRUE(Survives("in_features=2, out_features=1", "out_features=1, in_features=2"));
  EXPECT_TRUE(Survives("return z", "return z {trace='here', name=result}"));
}

TEST(Compare, SeesWhatChangesTheProgram) {
  EXPECT_FALSE(Survives("%fc, 1)", "%fc, 1.0)"));
  EXPECT_FALSE(Survives("%fc, 1)", "%fc, '1')"));
  EXPECT_FALSE(Survives("min: %x, max: %y", "max: %x, min: %y"));
  EXPECT_FALSE(Survives("torch.clamp", "torch.clip"));
  EXPECT_FALSE(Survives("target=y", "target=*y"));
  EXPECT_FALSE(Survives("return z", "return (z,)"));
  EXPECT_FALSE(Survives("out_features=1)", "out_features=1) {eval}"));
  EXPECT_FALSE(Survives("buffer @fc.weight", "buffer float32[1, 2]"));
}

TEST(Compare, LooksAsFarAsItsOptionsSay) {
  EXPECT_TRUE(Survives("Linear", "Bilinear", {.table = false}));
  EXPECT_FALSE(Survives("Linear", "Bilinear"));
  EXPECT_TRUE(Survives("float32[2]", "float32[3]"));
  EXPECT_FALSE(Survives("float32[2]", "float32[3]", {.values = true}));
  EXPECT_TRUE(Survives("data=[1, 2]", "data=[1, 3]"));
  EXPECT_FALSE(Survives("data=[1, 2]", "data=[1, 3]", {.weights = true}));
}

// A chain of method calls, one for each letter.
std::shared_ptr<GraphModule> Chain(const std::string& methods) {
  std::shared_ptr<GraphModule> module = GraphModule::Create();
  Node* last = module->graph().Placeholder("x");
  for (const char method : methods)
    last = module->graph().CallMethod(std::string(1, method), {last});
  module->graph().Output(last);
  return module;
}

size_t CountChanges(const std::string& diff) {
  size_t count = 0;
  for (size_t i = 1; i < diff.size(); ++i) {
    count += diff[i - 1] == '\n' && (diff[i] == '-' || diff[i] == '+');
  }
  return count;
}

TEST(Diff, ShowsAChangeWithItsContextButNotItsUsers) {
  EXPECT_EQ(Diff(*Chain("abcdefg"), *Chain("abcZefg")), R"(graph():
    ...
    %b = call_method[target=b](args = (%a,))
    %c = call_method[target=c](args = (%b,))
-   %d = call_method[target=d](args = (%c,))
+   %z = call_method[target=Z](args = (%c,))
    %e = call_method[target=e](args = (%z,))
    %f = call_method[target=f](args = (%e,))
    ...
)");
}

TEST(Diff, ShowsNestedGraphsAndTheTable) {
  const std::shared_ptr<GraphModule> a = Chain("");
  const std::shared_ptr<GraphModule> b = Chain("");
  a->AddSubmodule("body", Chain("a"));
  b->AddSubmodule("body", Chain("b")).set_training(false);
  EXPECT_EQ(Diff(*a, *b), R"(@body = graph():
    %x = placeholder[target=x]
-   %a = call_method[target=a](args = (%x,))
+   %b = call_method[target=b](args = (%x,))
    return b
-@body = module torch.fx.GraphModule()
+@body = module torch.fx.GraphModule() {eval}
)");
}

TEST(Diff, StaysShortForManyEditsToARepetitiveGraph) {
  std::string before;
  std::string after;
  for (int block = 0; block < 300; ++block) {
    before += "abcde";
    after += "abde";
  }
  // In each block: the node that went, and both forms of its user.
  EXPECT_EQ(CountChanges(Diff(*Chain(before), *Chain(after))), 3 * 300);
}

TEST(Diff, IsEmptyExactlyForEqualGraphs) {
  std::mt19937 random(1);
  const auto word = [&random] {
    std::string letters(random() % 5, 'a');
    std::ranges::generate(letters, [&random] { return "ab"[random() % 2]; });
    return letters;
  };
  for (int round = 0; round < 300; ++round) {
    const std::string a = word();
    const std::string b = word();
    EXPECT_EQ(Diff(*Chain(a), *Chain(b)).empty(), a == b) << a << " " << b;
  }
}

void ReturnNone(GraphModule& module) { module.graph().output_node()->UpdateArg(0, nullptr); }

TEST(GraphExpectations, FailWhereTheyShould) {
  ExpectBecomes(ReturnNone, "graph():\nreturn 1", "graph():\nreturn None");
  EXPECT_NONFATAL_FAILURE(ExpectUnchanged(ReturnNone, "graph():\nreturn 1"), "return None");
  EXPECT_FATAL_FAILURE(ExpectBecomes(ReturnNone, "graph():\nreturn 1", "graph():\nreturn 2"),
                       "-   return 2");
}

}  // namespace
}  // namespace fxir
