// Layers in patterns and replacements.

#include "fxir/tests/rewrite/support.h"

namespace fxir {
namespace {

using namespace pattern;

constexpr char kTable[] = R"(
  @stem = module torch.nn.Conv2d(stride=(2, 2)) {eval}
  @stem.weight = parameter float32[4, 3, 1, 1]
  @stem.bias = parameter None
  @norm = module torch.nn.BatchNorm2d() {eval}
  @norm.running_mean = buffer float32[4]
  @norm.running_var = buffer float32[4]
  @leaky = module torch.nn.LeakyReLU(negative_slope=0.2))";

const std::string kCalled = Program("x", {"c = @stem(%x)", "n = @norm(%c)"}, "n", kTable);

// As torch.export's decompositions leave it.
const std::string kScoped = Program(
    "x",
    {"w = @stem.weight", "m = @norm.running_mean", "v = @norm.running_var",
     "c = torch.ops.aten.conv2d.default(%x, %w, None, [2, 2]) {scope=[('stem', "
     "'torch.nn.Conv2d')]}",
     "t = torch.ops.aten._native_batch_norm_legit_no_training.default(%c, None, None, %m, %v, 0.1, "
     "0.001) {scope=[('norm', 'torch.nn.BatchNorm2d')]}",
     "n = operator.getitem(%t, 0) {scope=[('norm', 'torch.nn.BatchNorm2d')]}"},
    "n", kTable);

Term ConvThenNorm(Attributes settings = {}) {
  return Layer("torch.nn.BatchNorm2d", {Layer("torch.nn.Conv2d", {kA}, settings).As("conv")});
}

TEST(Layers, MatchByClassAsCallsAndByScope) {
  for (const std::string& text : {kCalled, kScoped}) {
    const auto module = Parse(text);
    const std::vector<Match> matches = FindMatches(*module, {.pattern = ConvThenNorm()});
    ASSERT_EQ(matches.size(), 1);
    EXPECT_EQ(Repr(matches[0]["conv"]), "c");
    EXPECT_EQ(Repr(matches[0]["a"]), "x");
    EXPECT_EQ(matches[0].anchor->name(), "n");
    ExpectRefused({.pattern = Layer("torch.nn.BatchNorm2d", {Layer("torch.nn.Linear", {kA})})},
                  text, "'c' is not a call of torch.nn.Linear");
  }
}

TEST(Layers, MatchTheSettingsThatThePatternStates) {
  for (const std::string& text : {kCalled, kScoped}) {
    EXPECT_EQ(CountMatches({.pattern = ConvThenNorm({{"stride", 2}})}, text), 1);
    ExpectRefused({.pattern = ConvThenNorm({{"stride", 1}})}, text, "stride");
  }
}

TEST(Layers, AWeightlessLayerThatIsReplacedMustBeTheSameCall) {
  const Term leaky = Layer("torch.nn.LeakyReLU", {kA});
  const std::string text = Program("x", {"y = @leaky(%x)"}, "y", kTable);
  EXPECT_EQ(CountMatches({.pattern = leaky}, text), 1);
  ExpectRefused({.pattern = leaky, .replacement = Torch("nn.functional.leaky_relu", kA)}, text,
                "negative_slope of 'y' is 0.2");
}

TEST(Layers, ASharedLayerStandsForTheOneThatMatched) {
  const Term conv = Layer("torch.nn.Conv2d", {kA});
  const Rule rule = {.pattern = Layer("torch.nn.BatchNorm2d", {conv}),
                     .replacement = Torch("relu", conv)};
  ExpectBecomes(Applying(rule), kCalled,
                Program("x", {"c = @stem(%x)", "r = torch.relu(%c)"}, "r", kTable));
  ExpectBecomes(
      Applying(rule), kScoped,
      Program("x",
              {"w = @stem.weight", "c = torch.ops.aten.conv2d.default(%x, %w, None, [2, 2])",
               "r = torch.relu(%c)"},
              "r", kTable));
}

TEST(Layers, ARewrittenNodeIsNotTakenForTheLayerOfItsScope) {
  const Rule rule = {.pattern = Layer("torch.nn.BatchNorm2d", {kA}),
                     .replacement = Torch("tanh", kA)};
  const RewriteResult result = Rewrite(*Parse(kScoped), rule, {.max_sweeps = 5});
  EXPECT_EQ(result.matches.size(), 1);
  EXPECT_TRUE(result.reached_fixed_point);
}

TEST(Layers, AFunctionCapturesTheWeightsOfALayer) {
  const Term weight = Any("weight");
  const Term bias = Any("bias");
  const Term stride = Any("stride");
  const Rule rule = {.pattern = Torch("conv2d", kA, weight, bias, stride),
                     .replacement = Function("mylib.conv", {kA, weight, bias, stride})};
  ExpectBecomes(Applying(rule), Program("x", {"c = @stem(%x)"}, "c", kTable),
                Program("x", {"w = @stem.weight", "c = mylib.conv(%x, %w, None, [2, 2])"}, "c"));
}

TEST(Layers, NewOnesAreCopiedOnceUnderAFreePath) {
  const std::string taken = "@leaky = module torch.nn.Tanh()\n";
  const Rule rule = {.pattern = Torch("relu", kA),
                     .replacement = *Parse(
                         Program("a", {"y = @leaky(%a)"}, "y", "@leaky = module torch.nn.ReLU()"))};
  ExpectBecomes(Applying(rule), Program("x", {"p = .relu(%x)", "q = .relu(%p)"}, "q", taken),
                Program("x", {"p = @leaky_1(%x)", "q = @leaky_1(%p)"}, "q",
                        taken + "@leaky_1 = module torch.nn.ReLU()"));
}

TEST(Layers, OneWithHooksIsNotReplaced) {
  const auto module = Parse(kCalled);
  module->FindSubmodule("norm")->hooks().Set("_forward_hooks", List{Arg::Function("mylib.log")});
  const Rule rule = {.pattern = Layer("torch.nn.BatchNorm2d", {kA}),
                     .replacement = Torch("neg", kA)};
  EXPECT_THAT(Rewrite(*module, rule).matches, testing::IsEmpty());
}

}  // namespace
}  // namespace fxir
