#include "fxir/passes/transforms/decompose.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "fxir/passes/analysis/shapes.h"
#include "fxir/passes/pipeline.h"
#include "fxir/passes/transforms/builder.h"
#include "fxir/tests/support/graphs.h"

namespace fxir {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// `lines` compute `%result` from `%x`, a new tensor and so one with known strides.
std::shared_ptr<GraphModule> Computing(const std::string& lines) {
  return Parse(
      "graph():\n%x = call_function[target=torch.ops.aten.full.default](args = ([2, 3, 4], "
      "1.0))\n" +
      lines + "\nreturn result");
}

// After the first, without "torch.ops.aten.".
std::vector<std::string> Calls(const GraphModule& module) {
  std::vector<std::string> calls;
  for (const Node* node : module.graph().nodes()) {
    if (!node->is_call() || node->name() == "x") continue;
    const std::string& target = node->target().str();
    calls.push_back(target.starts_with("torch.ops.aten.") ? target.substr(15) : target);
  }
  return calls;
}

TEST(Decompose, SpellsPythonAsCoreAten) {
  const std::shared_ptr<GraphModule> module = Computing(R"(
    %row = call_function[target=operator.getitem](args = (%x, (slice(None, None, None), -1)))
    %flipped = call_function[target=builtins.getattr](args = (%row, 'T'))
    %result = call_function[target=operator.matmul](args = (%flipped, %row)))");
  RecordShapes(*module);
  EXPECT_THAT(Decompose(*module).left, IsEmpty());
  EXPECT_THAT(Calls(*module), ElementsAre("select.int", "permute.default", "mm.default"));
  EXPECT_THAT(module->graph().FindNode("mm_default")->value().ToString(),
              HasSubstr("float32[4, 4]"));
}

TEST(Decompose, CopiesForAReshapeOnlyWhereTheStridesAllowNoView) {
  const std::shared_ptr<GraphModule> module = Computing(R"(
    %rows = call_method[target=reshape](args = (%x, 6, 4))
    %columns = call_method[target=t](args = (%rows,))
    %result = call_method[target=flatten](args = (%columns,)))");
  Decompose(*module);
  EXPECT_THAT(Calls(*module),
              ElementsAre("view.default", "permute.default", "clone.default", "view.default"));
}

TEST(Decompose, KeepsAnOperatorAndListsTheRest) {
  const std::shared_ptr<GraphModule> module = Computing(R"(
    %silu = call_function[target=torch.nn.functional.silu](args = (%x,))
    %result = call_method[target=lgamma](args = (%silu,)))");
  EXPECT_THAT(RunPasses(*module, "decompose{keep=silu}")[0].notes,
              ElementsAre(HasSubstr("lgamma is left")));
  EXPECT_THAT(Calls(*module), ElementsAre("silu.default", "lgamma.default"));
  EXPECT_THROW(Decompose(*module, {.keep = {"silu.Tensor"}}), Error);
}

TEST(Decompose, DoesNotCopyWhatALaterWriteReachesThroughAView) {
  const std::shared_ptr<GraphModule> module = Computing(R"(
    %windows = call_method[target=unfold](args = (%x, 2, 2, 2))
    %zero_ = call_method[target=zero_](args = (%x,))
    %result = call_method[target=neg](args = (%windows,)))");
  const DecomposeResult result = Decompose(*module);
  ASSERT_THAT(result.left, testing::SizeIs(2));
  EXPECT_THAT(result.left[0].reason, HasSubstr("a view of a tensor that is written"));
  EXPECT_THAT(Calls(*module), ElementsAre("unfold", "zero_", "neg.default"));
}

TEST(Decompose, AppliesAUsersRuleAndLowersWhatItEmits) {
  RegisterOperator(Operator("swish")
                       .Signature("(Tensor self, float beta=1.0) -> Tensor")
                       .Function("mylib.swish")
                       .Decompose([](Builder& b) {
                         const Arg scaled = b.Emit("mul", {b.arg("self"), b.arg("beta")});
                         return b.Emit("div", {b.Emit("silu", {scaled}), b.arg("beta")});
                       }));
  const std::shared_ptr<GraphModule> module =
      Computing("%result = call_function[target=mylib.swish](args = (%x, 2))");
  EXPECT_THAT(Decompose(*module).left, IsEmpty());
  EXPECT_THAT(Calls(*module),
              ElementsAre("mul.Tensor", "sigmoid.default", "mul.Tensor", "div.Tensor"));
}

TEST(Decompose, TakesBackWhatARuleEmittedBeforeItGaveUp) {
  RegisterOperator(Operator("halve")
                       .Signature("(Tensor self) -> Tensor")
                       .Function("mylib.halve")
                       .Decompose([](Builder& b) {
                         const Arg negated = b.Emit("neg", {b.arg(0)});
                         return b.Emit("view",
                                       {negated, List{Builder::Size(b.SizeOf(negated, -1))}});
                       }));
  const std::shared_ptr<GraphModule> module =
      Computing("%result = call_function[target=mylib.halve](args = (%x,))");
  const DecomposeResult result = Decompose(*module);
  ASSERT_THAT(result.left, testing::SizeIs(1));
  EXPECT_THAT(result.left[0].reason, HasSubstr("cannot be reshaped"));
  EXPECT_THAT(Calls(*module), ElementsAre("mylib.halve"));
}

}  // namespace
}  // namespace fxir
