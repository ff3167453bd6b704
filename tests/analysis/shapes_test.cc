#include "fxir/passes/analysis/shapes.h"

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/passes/analysis/call_shapes.h"
#include "fxir/passes/analysis/cost.h"
#include "fxir/passes/pipeline.h"
#include "fxir/serialization/parse.h"

namespace fxir {
namespace {

std::string ShapeOf(const GraphModule& module, std::string_view name,
                    const ShapeOptions& options = {}) {
  return InferShapes(module, options).values[module.graph().FindNode(name)].ToString();
}

std::string Refusal(const GraphModule& module, const ShapeOptions& options = {}) {
  try {
    InferShapes(module, options);
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was refused";
}

constexpr std::string_view kDynamic = R"(
  graph():
    %x : float32[s0, 4, 6] = placeholder[target=x]
    %rows = call_method[target=size](args = (%x, 0))
    %twice = call_function[target=operator.mul](args = (%rows, 2))
    %view = call_method[target=view](args = (%x, %twice, -1))
    %fc = call_module[target=fc](args = (%view,))
    return fc
  @fc = module torch.nn.Linear(in_features=12, out_features=5)
  @fc.weight = parameter float32[5, 12]
  $s0 = symbol int {hint=3, lower=2, upper=64})";

TEST(Shapes, EvaluatesSymbolsAtHintsOrBindings) {
  const auto module = Parse(kDynamic);
  EXPECT_EQ(ShapeOf(*module, "fc"), "float32[6, 5]");
  EXPECT_EQ(ShapeOf(*module, "fc", {.dims = {{"s0", 1}}}), "float32[2, 5]");
  EXPECT_EQ(ShapeOf(*module, "fc", {.inputs = {{.sizes = {8, 4, 6}}}}), "float32[16, 5]");
  EXPECT_TRUE(InferShapes(*module).symbols.at(0).is_hint);
  EXPECT_FALSE(InferShapes(*module, {.dims = {{"s0", 3}}}).symbols.at(0).is_hint);
}

TEST(Shapes, RefusesOptionsThatDoNotFit) {
  const auto module = Parse(kDynamic);
  EXPECT_EQ(Refusal(*module, {.dims = {{"batch", 3}}}),
            "the graph has no symbol 'batch'; it has s0");
  EXPECT_EQ(Refusal(*module, {.dims = {{"s0", 65}}}),
            "cannot set 's0' to 65: the graph holds only where it is at most 64");
  EXPECT_EQ(Refusal(*module, {.inputs = {{.sizes = {1}}, {.sizes = {1}}}}),
            "there are more input sizes than the graph has inputs");
}

TEST(Shapes, AMismatchNamesTheNodeAndBothShapes) {
  EXPECT_EQ(Refusal(*Parse(kDynamic), {.inputs = {{.sizes = {3, 4, 7}}}}),
            "cannot infer the shape of 'fc' (linear): the input float32[6, 14] does not fit the "
            "weight float32[5, 12]");
}

TEST(Shapes, RefusesSizesThatOverflow) {
  EXPECT_EQ(Refusal(*Parse(R"(
    graph():
      %x : float32[4611686018427387904] = placeholder[target=x]
      %big = call_method[target=repeat](args = (%x, 4))
      return big)")),
            "cannot infer the shape of 'big' (repeat): a size or a count overflows 64 bits");
}

TEST(Shapes, TellsViewsFromCopiesByTheStrides) {
  const auto module = Parse(R"(
    graph():
      %x : float32[2, 3, 4] = placeholder[target=x]
      %swapped = call_method[target=transpose](args = (%x, 0, 1))
      %split = call_method[target=reshape](args = (%swapped, 3, 2, 2, 2))
      %merged = call_method[target=reshape](args = (%swapped, 6, 4))
      %same = call_method[target=contiguous](args = (%merged,))
      %written = call_method[target=relu_](args = (%same,))
      %cast = call_method[target=half](args = (%written,))
      return cast)");
  const Shapes shapes = InferShapes(*module);
  std::string views;
  for (const Node* node : module->graph().nodes()) {
    if (const Node* base = shapes.view_of[node]) views += node->name() + "<" + base->name() + " ";
  }
  EXPECT_EQ(views, "swapped<x split<swapped same<merged written<same ");
}

TEST(Shapes, LaterUsersSeeSizesThatWereChangedInPlace) {
  EXPECT_EQ(ShapeOf(*Parse(R"(
    graph():
      %x : float32[2] = placeholder[target=x]
      %grown = call_method[target=unsqueeze_](args = (%x, 0))
      %y = call_function[target=torch.neg](args = (%x,))
      return y)"),
                    "y"),
            "float32[1, 2]");
}

constexpr std::string_view kOpaque = R"(
  graph():
    %x : float32[2, 4] = placeholder[target=x]
    %relu : float32[2, 4] = call_function[target=torch.relu](args = (%x,))
    %odd : float32[7] = call_function[target=mylib.odd](args = (%relu,))
    %neg : float32[7] = call_function[target=torch.neg](args = (%odd,))
    return neg)";

TEST(Shapes, ARecordedShapeStandsInOnlyWhileTheInputsKeepTheirs) {
  const auto module = Parse(kOpaque);
  EXPECT_EQ(ShapeOf(*module, "neg"), "float32[7]");
  EXPECT_EQ(ShapeOf(*module, "neg", {.inputs = {{.sizes = {3, 4}}}}), "?");

  module->graph().FindNode("relu")->SetTarget("torch.t");
  const Shapes shapes = InferShapes(*module);
  ASSERT_EQ(shapes.unknown.size(), 1);
  EXPECT_EQ(shapes.unknown[0].node, "odd");
  EXPECT_EQ(shapes.unknown[0].reason, "there is no rule for 'mylib.odd'");
}

TEST(Shapes, ThePassRecordsWhatIsNewAndClearsWhatIsStale) {
  const auto module = Parse(kOpaque);
  EXPECT_EQ(RunPasses(*module, "shapes")[0].changes, 0);
  module->graph().FindNode("relu")->SetTarget("torch.t");
  EXPECT_EQ(RunPasses(*module, "shapes")[0].changes, 3);
  EXPECT_EQ(module->graph().FindNode("relu")->value().ToString(), "float32[4, 2]");
  EXPECT_FALSE(module->graph().FindNode("neg")->value().is_known());
}

TEST(Shapes, RecordingKeepsSizesSymbolic) {
  const auto module = Parse(kDynamic);
  RecordShapes(*module);
  EXPECT_EQ(module->graph().FindNode("fc")->value().ToString(), "float32[2*s0, 5]");
  EXPECT_EQ(RecordShapes(*module), 0);
  RecordShapes(*module, {.dims = {{"s0", 4}}});
  EXPECT_EQ(module->graph().FindNode("fc")->value().ToString(), "float32[8, 5]");
}

TEST(Shapes, ANewNodeGetsSymbolicSizes) {
  const auto module = Parse(kDynamic);
  Graph& graph = module->graph();
  Node* x = graph.FindNode("x");
  EXPECT_EQ(InferValue(graph.CallMethod("sum", {x, 1})).ToString(), "float32[s0, 6]");
  EXPECT_EQ(InferValue(graph.CallFunction("operator.getitem", {x, Slice{1, nullptr}})).ToString(),
            "float32[s0 - 1, 4, 6]");
}

TEST(Shapes, SizesThatDependOnDataNeedABinding) {
  const auto module = Parse(R"(
    graph():
      %x : float32[8] = placeholder[target=x]
      %found : int64[u0, 1] = call_function[target=torch.nonzero](args = (%x,))
      %neg : int64[u0, 1] = call_function[target=torch.neg](args = (%found,))
      return neg
    $u0 = symbol int {lower=0, upper=8})");
  EXPECT_EQ(ShapeOf(*module, "neg"), "int64[u0, 1]");
  EXPECT_EQ(EstimateCost(*module).unknown.size(), 1);
  EXPECT_EQ(ShapeOf(*module, "neg", {.dims = {{"u0", 5}}}), "int64[5, 1]");
  EXPECT_TRUE(EstimateCost(*module, {.shapes = {.dims = {{"u0", 5}}}}).unknown.empty());
}

TEST(Shapes, AutocastNarrowsProducts) {
  const auto module = Parse(R"(
    graph():
      %x : float32[4, 4] = placeholder[target=x]
      %on = call_function[target=torch.amp.autocast_mode._enter_autocast](args = ('cpu', torch.bfloat16, True, None))
      %inside = call_function[target=torch.mm](args = (%x, %x))
      %off = call_function[target=torch.amp.autocast_mode._exit_autocast](args = (%on,))
      %outside = call_function[target=torch.mm](args = (%x, %x))
      return outside)");
  EXPECT_EQ(ShapeOf(*module, "inside"), "bfloat16[4, 4]");
  EXPECT_EQ(ShapeOf(*module, "outside"), "float32[4, 4]");
}

TEST(Shapes, AUsersRuleGivesAShape) {
  RegisterOperator(Operator("mylib.rows").Function("mylib.rows").Shape([](const CallShapes& call) {
    return Value(TensorType{.dtype = DType::kInt64, .sizes = {call.sizes(0)[0]}});
  }));
  EXPECT_EQ(ShapeOf(*Parse(R"(
    graph():
      %x : float32[5, 4] = placeholder[target=x]
      %rows = call_function[target=mylib.rows](args = (%x,))
      return rows)"),
                    "rows"),
            "int64[5]");
}

TEST(Shapes, GraphsThatCallEachOtherTwiceOverAreRefused) {
  std::shared_ptr<GraphModule> inner;
  for (int depth = 0; depth < 40; ++depth) {
    const std::shared_ptr<GraphModule> outer = GraphModule::Create();
    Graph& graph = outer->graph();
    Node* x = graph.Placeholder("x");
    for (int i = 0; i < 2000; ++i) graph.Placeholder("unused");
    if (inner != nullptr) {
      outer->AddSubmodule("inner", inner);
      x = graph.CallModule("inner", {graph.CallModule("inner", {x})});
    }
    graph.Output(x);
    inner = outer;
  }
  EXPECT_NE(Refusal(*inner).find("called too often"), std::string::npos);
}

}  // namespace
}  // namespace fxir
