#include "fxir/passes/transforms/fold_constants.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "fxir/tests/support/graphs.h"

namespace fxir {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

PassResult Fold(GraphModule& module) { return FoldConstants(module); }

// `x * result`, where `lines` compute `%result`.
std::shared_ptr<GraphModule> Scaling(const std::string& lines) {
  return Parse("graph():\n%x = placeholder[target=x]\n" + lines +
               "\n%mul = call_function[target=torch.mul](args = (%x, %result))\nreturn mul");
}

const Tensor* FoldedFactor(const GraphModule& module) {
  return module.WeightOf(module.graph().FindNode("mul")->operand(1));
}

TEST(FoldConstants, ReplacesAConstantSubgraphByABuffer) {
  const std::shared_ptr<GraphModule> module = Scaling(R"(
    %steps = call_function[target=torch.arange](args = (4,))
    %square = call_method[target=view](args = (%steps, 2, 2))
    %result = call_function[target=operator.matmul](args = (%square, %square)))");
  EXPECT_EQ(Fold(*module).changes, 3);
  EXPECT_EQ(module->graph().size(), 4);
  EXPECT_THAT(FoldedFactor(*module)->ToValues(), ElementsAre(2, 3, 6, 11));
}

// These would be undefined behaviour in C++'s own arithmetic.
TEST(FoldConstants, WrapsIntegersAround) {
  for (const std::string function : {"floor_divide", "mul", "remainder"}) {
    const std::shared_ptr<GraphModule> module = Scaling(
        "%least = call_function[target=torch.full](args = ((1,), -9223372036854775808))\n"
        "%result = call_function[target=torch." +
        function + "](args = (%least, -1))");
    Fold(*module);
    int64_t value = 1;
    std::memcpy(&value, FoldedFactor(*module)->storage()->data(), sizeof value);
    EXPECT_EQ(value, function == "remainder" ? 0 : INT64_MIN) << function;
  }
}

TEST(FoldConstants, LeavesADivisionByZeroToRaise) {
  const std::shared_ptr<GraphModule> module = Scaling(R"(
    %steps = call_function[target=torch.arange](args = (4,))
    %result = call_function[target=operator.floordiv](args = (1, %steps)))");
  EXPECT_THAT(Fold(*module).notes, ElementsAre(HasSubstr("'result' (floor_divide): it divides")));
  EXPECT_EQ(module->graph().FindNode("result")->operand(0)->op(), Op::kGetAttr);
}

TEST(FoldConstants, KeepsATensorThatAnUnknownCallMayWrite) {
  ExpectUnchanged(Fold, R"(
    graph():
      %ones = call_function[target=torch.ones](args = (4,))
      %row = call_function[target=operator.getitem](args = (%ones, 0))
      %log = call_function[target=mine.log](args = (%row,))
      return ())");
}

TEST(FoldConstants, FoldsALongChainWithoutRecursion) {
  const std::shared_ptr<GraphModule> module =
      Scaling("%result = call_function[target=torch.zeros](args = (1,))");
  Node* mul = module->graph().FindNode("mul");
  const InsertionScope scope = module->graph().InsertingBefore(mul);
  for (int i = 0; i < 2000; ++i) {
    mul->UpdateArg(1, module->graph().CallFunction("torch.add", {mul->operand(1), 1}));
  }
  Fold(*module);
  EXPECT_THAT(FoldedFactor(*module)->ToValues(), ElementsAre(2000));
}

class Digamma : public Evaluator {
  std::optional<Arg> Evaluate(const Call& call,
                              const std::function<Arg(Node*)>& constant_of) override {
    if (call.name() != "digamma") return std::nullopt;
    const Tensor input = call.arg("self").MapNodes(constant_of).as_tensor();
    std::vector<double> values = input.ToValues();
    for (double& x : values) x = (std::lgamma(x + 1e-5) - std::lgamma(x - 1e-5)) / 2e-5;
    return Tensor::FromValues(input.layout(), values);
  }
};

TEST(FoldConstants, AsksTheEvaluatorForWhatHasNoRule) {
  const std::shared_ptr<GraphModule> module = Scaling(R"(
    %ones = call_function[target=torch.ones](args = (1,))
    %digamma = call_method[target=digamma](args = (%ones,))
    %result = call_method[target=neg](args = (%digamma,)))");
  EXPECT_THAT(Fold(*module).notes, ElementsAre(HasSubstr("without torch")));
  EXPECT_EQ(FoldConstants(*module, {.evaluator = std::make_shared<Digamma>()}).changes, 2);
  EXPECT_NEAR(FoldedFactor(*module)->ToValues()[0], 0.5772157, 1e-6);
}

}  // namespace
}  // namespace fxir
