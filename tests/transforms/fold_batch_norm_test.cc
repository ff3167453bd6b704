// tests/python/test_fold_batch_norm.py compares every kind of layer with eager.

#include "fxir/passes/transforms/fold_batch_norm.h"

#include "fxir/tests/rewrite/support.h"

namespace fxir {
namespace {

using testing::ElementsAre;

// The batch norm is `y * (2, 0.5) + (-1, 7)`.
constexpr char kNorm[] = R"(
  @bn.weight = parameter float32[2] {data=[4, 1]}
  @bn.bias = parameter float32[2] {data=[1, 8]}
  @bn.running_mean = buffer float32[2] {data=[1, 2]}
  @bn.running_var = buffer float32[2] {data=[3, 3]})";

std::string Table(const std::string& layer = "Conv2d()",
                  const std::string& weight = "[2, 1, 1, 1] {data=[3, 4]}",
                  const std::string& norm = "BatchNorm2d(eps=1.0) {eval}") {
  return absl::StrCat("@conv = module torch.nn.", layer, "\n@conv.weight = parameter float32",
                      weight, "\n@bn = module torch.nn.", norm, kNorm);
}

const std::vector<std::string> kPair = {"c = @conv(%x)", "n = @bn(%c)"};

std::vector<double> ValuesAt(const GraphModule& module, std::string_view path) {
  const Arg* weight = module.FindAttribute(path);
  return weight != nullptr ? weight->as_tensor().ToValues() : std::vector<double>();
}

TEST(FoldBatchNorm, FoldsIntoALayer) {
  const auto module = Parse(Program("x", kPair, "n", Table()));
  EXPECT_EQ(FoldBatchNorm(*module).changes, 1);
  ExpectGraph(*module, Program("x", {"c = @conv(%x)"}, "c"));
  EXPECT_THAT(ValuesAt(*module, "conv.weight"), ElementsAre(6, 2));
  EXPECT_THAT(ValuesAt(*module, "conv.bias"), ElementsAre(-1, 7));
}

TEST(FoldBatchNorm, FoldsTwoInARow) {
  const auto module = Parse(Program("x", {kPair[0], kPair[1], "m = @bn(%n)"}, "m", Table()));
  EXPECT_EQ(FoldBatchNorm(*module).changes, 2);
  EXPECT_THAT(ValuesAt(*module, "conv.weight"), ElementsAre(12, 1));
  EXPECT_THAT(ValuesAt(*module, "conv.bias"), ElementsAre(-3, 10.5));
}

TEST(FoldBatchNorm, ALayerThatIsAlsoUsedOtherwiseIsCopied) {
  for (const char* other : {"o = @conv(%x)", "o = @conv.weight"}) {
    const auto module = Parse(Program("x", {kPair[0], kPair[1], other}, "(n, o)", Table()));
    FoldBatchNorm(*module);
    ExpectGraph(*module, Program("x", {"c = @conv_folded(%x)", other}, "(c, o)"));
    EXPECT_THAT(ValuesAt(*module, "conv.weight"), ElementsAre(3, 4));
    EXPECT_THAT(ValuesAt(*module, "conv_folded.weight"), ElementsAre(6, 2));
  }
}

TEST(FoldBatchNorm, APairThatIsCalledTwiceIsFoldedOnce) {
  const auto module = Parse(
      Program("x; z", {kPair[0], kPair[1], "d = @conv(%z)", "m = @bn(%d)"}, "(n, m)", Table()));
  FoldBatchNorm(*module);
  ExpectGraph(*module, Program("x; z", {"c = @conv(%x)", "d = @conv(%z)"}, "(c, d)"));
  EXPECT_THAT(ValuesAt(*module, "conv.weight"), ElementsAre(6, 2));
}

std::string Operators(const std::string& result, const std::string& inputs = "x",
                      const std::string& weight = "%w") {
  return Program(
      inputs,
      {"w = @conv.weight", "m = @bn.running_mean", "v = @bn.running_var",
       "c = torch.ops.aten.convolution.default(%x, " + weight +
           ", None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1)",
       "t = torch.ops.aten.native_batch_norm.default(%c, None, None, %m, %v, False, 0.1, 1.0)",
       "n = operator.getitem(%t, 0)", "saved = operator.getitem(%t, 1)"},
      result, Table());
}

TEST(FoldBatchNorm, FoldsOperatorsThatReturnATuple) {
  const auto module = Parse(Operators("n"));
  FoldBatchNorm(*module);
  ExpectGraph(*module,
              Program("x",
                      {"w = @conv.weight", "b = @conv.bias",
                       "c = torch.ops.aten.convolution.default(%x, %w, %b, [1, 1], [0, 0], "
                       "[1, 1], False, [0, 0], 1)"},
                      "c"));
  EXPECT_THAT(ValuesAt(*module, "conv.weight"), ElementsAre(1.5, 2));
  EXPECT_THAT(ValuesAt(*module, "conv.bias"), ElementsAre(-0.5, -1));
}

TEST(FoldBatchNorm, NeedsToKnowThatLinearHasNoFurtherAxis) {
  const std::string table =
      Table("Linear()", "[2, 1] {data=[3, 4]}", "BatchNorm1d(eps=1.0) {eval}");
  ExpectUnchanged(FoldBatchNorm, Program("x", kPair, "n", table));
  ExpectUnchanged(FoldBatchNorm, Program("x : float32[5, 2, 1]", kPair, "n", table));
  EXPECT_EQ(FoldBatchNorm(*Parse(Program("x : float32[5, 1]", kPair, "n", table))).changes, 1);
  const std::string flattened =
      Program("z", {"x = .flatten(%z, 1)", kPair[0], kPair[1]}, "n", table);
  EXPECT_EQ(FoldBatchNorm(*Parse(flattened)).changes, 1);
}

TEST(FoldBatchNorm, LeavesAloneWhatItCannotFold) {
  const std::string weight = "[2, 1, 1, 1] {data=[3, 4]}";
  const std::string texts[] = {
      Program("x", kPair, "n", Table("Conv2d()", weight, "BatchNorm2d()")),  // In training.
      Program("x", kPair, "n", Table("Conv2d()", weight, "BatchNorm2d(eps=-3.0) {eval}")),
      Program("x", kPair, "n", Table("Conv2d()", "[2, 1, 1, 1]")),
      Program("x", kPair, "n", Table("Conv2d()", "[1, 2, 1, 1] {data=[3, 4]}")),
      Program("x", kPair, "n", Table("Conv3d()", "[2, 1, 1, 1, 1] {data=[3, 4]}")),
      Program("x", kPair, "(c, n)", Table()),
      Program("x", {kPair[0], "m = torch._C._set_grad_enabled(False)", kPair[1]}, "n", Table()),
      Program("x", {kPair[0], kPair[1], "v = @bn.running_var", "w = .mul_(%v, 2)"}, "n", Table()),
      Program("x", {kPair[0], kPair[1], "v = @conv.weight", "w = mylib.step(%v)"}, "n", Table()),
      Operators("(n, saved)"),
      Operators("n", "x; given", "%given")};
  for (const std::string& text : texts) ExpectUnchanged(FoldBatchNorm, text);
}

}  // namespace
}  // namespace fxir
