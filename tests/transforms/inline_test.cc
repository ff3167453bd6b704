#include "fxir/passes/transforms/inline.h"

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/passes/analysis/scope.h"
#include "fxir/tests/rewrite/support.h"

namespace fxir {
namespace {

TEST(Inline, WeightsKeepTheirPaths) {
  const auto module = Parse(R"(
    graph():
      %x = placeholder[target=x]
      %a = call_module[target=block](args = (%x,)) {scope=[('block', 'my.Block')]}
      %b = call_module[target=block](args = (%a,)) {scope=[('block@1', 'block', 'my.Block')]}
      return b
    @block = graph():
      %y = placeholder[target=y]
      %w = get_attr[target=w]
      %mul = call_function[target=torch.mul](args = (%y, %w)) {scope=[('gate', 'my.Gate')]}
      return mul
    @block.w = parameter float32[3])");
  EXPECT_EQ(InlineGraphs(*module).changes, 2);
  ExpectGraph(*module, R"(
    graph():
      %x = placeholder[target=x]
      %w = get_attr[target=block.w]
      %a = call_function[target=torch.mul](args = (%x, %w))
      %w2 = get_attr[target=block.w]
      %b = call_function[target=torch.mul](args = (%a, %w2))
      return b)");
  EXPECT_EQ(module->FindSubmodule("block")->as_graph_module(), nullptr);
  const ModuleCalls calls(module->graph());
  const ModuleCall* last = calls.Of(module->graph().output_node()->prev());
  EXPECT_EQ(last->id(), "block.gate@1");
  EXPECT_EQ(last->parent->id(), "block@1");
}

TEST(Inline, BindsAsPythonDoes) {
  ExpectBecomes(InlineGraphs, R"(
    graph():
      %x = placeholder[target=x]
      %f = call_module[target=f](args = (%x,), kwargs = {c: 3, other: %x})
      return f
    @f = graph():
      %a = placeholder[target=a]
      %b = placeholder[target=b](default=2)
      %c = placeholder[target=c](default=0)
      %rest = placeholder[target=*rest]
      %named = placeholder[target=**named]
      return (a, b, c, rest, named))",
                R"(
    graph():
      %x = placeholder[target=x]
      return (x, 2, 3, (), {'other': x}))");
}

TEST(Inline, AListThatSeveralNodesSeeStaysOneObject) {
  ExpectBecomes(InlineGraphs, R"(
    graph():
      %x = placeholder[target=x]
      %f = call_module[target=f](args = ([%x],))
      return f
    @f = graph():
      %items = placeholder[target=items]
      %append = call_method[target=append](args = (%items, 1))
      return items)",
                R"(
    graph():
      %x = placeholder[target=x]
      %items = call_function[target=operator.getitem](args = (([%x],), 0))
      %append = call_method[target=append](args = (%items, 1))
      return items)");
}

TEST(Inline, AListWithinATupleStaysOneObjectIfItIsTakenTwice) {
  ExpectBecomes(InlineGraphs, R"(
    graph():
      %x = placeholder[target=x]
      %f = call_module[target=f](args = (%x,))
      %first = call_function[target=operator.getitem](args = (%f, 0))
      %append = call_method[target=append](args = (%first, 1))
      %again = call_function[target=operator.getitem](args = (%f, -1))
      return again
    @f = graph():
      %a = placeholder[target=a]
      return ([a],))",
                R"(
    graph():
      %x = placeholder[target=x]
      %f = call_function[target=operator.getitem](args = ((([%x],),), 0))
      %first = call_function[target=operator.getitem](args = (%f, 0))
      %append = call_method[target=append](args = (%first, 1))
      %again = call_function[target=operator.getitem](args = (%f, -1))
      return again)");
}

TEST(Inline, LeavesACallThatDoesNotFitAndAnOperatorsGraph) {
  ExpectUnchanged(InlineGraphs, R"(
    graph():
      %x = placeholder[target=x]
      %f = call_module[target=f](args = (%x, %x))
      %g = get_attr[target=f]
      %cond = call_function[target=torch.ops.higher_order.cond](args = (%x, %g, %g, (%x,)))
      return (f, cond)
    @f = graph():
      %y = placeholder[target=y]
      return (y,))");
}

TEST(Inline, LeavesAGraphWithAHook) {
  const auto module = Parse(R"(
    graph():
      %f = call_module[target=f]()
      return f
    @f = graph():
      return 1)");
  module->FindSubmodule("f")->hooks().Set("_forward_hooks", Dict{{0, Arg::Function("my.hook")}});
  EXPECT_EQ(InlineGraphs(*module).changes, 0);
}

TEST(Inline, AGraphThatIsAlsoFetchedStaysOne) {
  const auto module = Parse(R"(
    graph():
      %f = call_module[target=f]()
      %g = get_attr[target=f]
      return (f, g)
    @f = graph():
      return 1)");
  EXPECT_EQ(InlineGraphs(*module).changes, 1);
  EXPECT_NE(module->FindSubmodule("f")->as_graph_module(), nullptr);
}

TEST(Inline, RefusesAnExplosionAtOnce) {
  std::shared_ptr<GraphModule> module = GraphModule::Create();
  module->graph().Output(1);
  for (int level = 0; level < 40; ++level) {
    const std::shared_ptr<GraphModule> outer = GraphModule::Create();
    outer->AddSubmodule("f", module);
    outer->graph().CallModule("f");
    outer->graph().Output(outer->graph().CallModule("f"));
    module = outer;
  }
  EXPECT_THROW(InlineGraphs(*module), Error);
  EXPECT_EQ(module->graph().size(), 3);
}

TEST(Inline, AConstantGoesOnlyWhereFxCanSpellIt) {
  const auto inlined = [](const std::string& call) {
    const auto module = Parse(
        Program("n", {"y = @g(-2, %n)"}, "y", "@g = " + Program("a; b", {"r = " + call}, "r")));
    InlineGraphs(*module);
    const Node* result = module->graph().output_node()->operand(0);
    return std::pair(result->target().str(), result->arg(0).is_node());
  };
  EXPECT_THAT(inlined("operator.pow(%a, %b)"), testing::Pair("builtins.pow", false));
  EXPECT_THAT(inlined("operator.iadd(%a, %b)"), testing::Pair("operator.iadd", true));
  EXPECT_THAT(inlined("operator.add(%a, %b)"), testing::Pair("operator.add", false));
}

}  // namespace
}  // namespace fxir
