#include "fxir/passes/transforms/dead_code.h"

#include <gtest/gtest.h>

#include "fxir/tests/support/graphs.h"

namespace fxir {
namespace {

TEST(DeadCode, ErasesChainsButNoPlaceholder) {
  ExpectBecomes(EliminateDeadCode, R"(
    graph():
      %x = placeholder[target=x]
      %y = placeholder[target=y]
      %a = call_method[target=exp](args = (%y,))
      %b = call_function[target=operator.add](args = (%a, %a))
      return x)",
                R"(
    graph():
      %x = placeholder[target=x]
      %y = placeholder[target=y]
      return x)");
}

TEST(DeadCode, KeepsAWriteThroughAView) {
  ExpectUnchanged(EliminateDeadCode, R"(
    graph():
      %x = placeholder[target=x]
      %row = call_function[target=operator.getitem](args = (%x, 0))
      %zero_ = call_method[target=zero_](args = (%row,))
      return ())");
}

TEST(DeadCode, ErasesOnlyTheWritesThatNothingReads) {
  ExpectBecomes(EliminateDeadCode, R"(
    graph():
      %x = placeholder[target=x]
      %a = call_method[target=exp](args = (%x,))
      %seen = call_method[target=relu_](args = (%a,))
      %sum = call_method[target=sum](args = (%a,))
      %b = call_method[target=cos](args = (%x,))
      %unseen = call_method[target=add_](args = (%a, %b))
      return sum)",
                R"(
    graph():
      %x = placeholder[target=x]
      %a = call_method[target=exp](args = (%x,))
      %seen = call_method[target=relu_](args = (%a,))
      %sum = call_method[target=sum](args = (%a,))
      return sum)");
}

TEST(DeadCode, KeepsAWriteToWhatAContainerHolds) {
  ExpectUnchanged(EliminateDeadCode, R"(
    graph():
      %x = placeholder[target=x]
      %table = placeholder[target=table]
      %a = call_method[target=exp](args = (%x,))
      %store = call_function[target=operator.setitem](args = (%table, 'a', %a))
      %write = call_method[target=zero_](args = (%a,))
      return ())");
}

TEST(DeadCode, KeepsEveryOtherEffect) {
  ExpectUnchanged(EliminateDeadCode, R"(
    graph():
      %x = placeholder[target=x]
      %draw = call_function[target=torch.rand_like](args = (%x,))
      %check = call_function[target=torch._assert](args = (%x, 'no'))
      %mode = call_function[target=torch._C._set_grad_enabled](args = (False,))
      %unknown = call_function[target=mylib.log](args = (%x,))
      %norm = call_module[target=norm](args = (%x,))
      %guards = call_module[target=guards](args = (%x,))
      return x
    @norm = module torch.nn.BatchNorm1d(num_features=3)
    @guards = module torch.export._unlift.GuardsFn())");
}

TEST(DeadCode, GoesThroughNestedGraphs) {
  const auto module = Parse(R"(
    graph():
      %x = placeholder[target=x]
      %unused = call_module[target=body](args = (%x,))
      %used = call_module[target=body](args = (%x,))
      return used
    @body = graph():
      %t = placeholder[target=t]
      %dead = call_method[target=exp](args = (%t,))
      return t)");
  EXPECT_EQ(EliminateDeadCode(*module).changes, 2);
  EXPECT_EQ(module->graph().FindNode("unused"), nullptr);
  EXPECT_EQ(module->FindSubmodule("body")->as_graph_module()->graph().size(), 2);
}

}  // namespace
}  // namespace fxir
