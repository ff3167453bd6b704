// tests/python compares these with torch. Here they run without it, and under the sanitizers.

#include "fxir/passes/analysis/memory_plan.h"
#include "fxir/passes/transforms/functionalize.h"
#include "fxir/passes/transforms/strip_checks.h"
#include "fxir/tests/support/graphs.h"

namespace fxir {
namespace {

constexpr std::string_view kWrites = R"(
    graph():
      %x : float32[2, 16] = placeholder[target=x]
      %z : float32[2, 16] = placeholder[target=z]
      %y = call_method[target=sin](args = (%x,))
      %row = call_method[target=select](args = (%y, 0, 1))
      %relu_ = call_method[target=relu_](args = (%row,))
      %mul_ = call_method[target=mul_](args = (%z, %y))
      %sum = call_method[target=sum](args = (%row,))
      return sum)";

TEST(Functionalize, ScattersAWriteThroughAViewAndCopiesAnInputBack) {
  ExpectBecomes(Functionalize, kWrites, R"(
    graph():
      %x = placeholder[target=x]
      %z = placeholder[target=z]
      %y = call_method[target=sin](args = (%x,))
      %row = call_method[target=select](args = (%y, 0, 1))
      %relu = call_function[target=torch.ops.aten.relu.default](args = (%row,))
      %y2 = call_function[target=torch.ops.aten.select_scatter.default](args = (%y, %relu, 0, 1))
      %mul = call_function[target=torch.ops.aten.mul.Tensor](args = (%z, %y2))
      %z2 = call_function[target=torch.ops.aten.type_as.default](args = (%mul, %z))
      %row2 = call_method[target=select](args = (%y2, 0, 1))
      %sum = call_method[target=sum](args = (%row2,))
      %copy_ = call_function[target=torch.ops.aten.copy_.default](args = (%z, %z2))
      return sum)");
}

TEST(StripChecks, ErasesACheckWithWhatOnlyFedIt) {
  ExpectBecomes(StripChecks, R"(
    graph():
      %x = placeholder[target=x]
      %rank = call_method[target=dim](args = (%x,))
      %eq = call_function[target=operator.eq](args = (%rank, 2))
      %check = call_function[target=torch._assert](args = (%eq, 'a matrix'))
      return x)",
                R"(
    graph():
      %x = placeholder[target=x]
      return x)");
}

TEST(PlanMemory, GivesViewsAndWritesTheBufferOfTheirBase) {
  const MemoryPlan plan = PlanMemory(*Parse(kWrites));
  ASSERT_EQ(plan.buffers().size(), 2);
  EXPECT_EQ(plan.size(), 128 + 64);
  EXPECT_EQ(plan.OffsetOf("relu_"), plan.buffers()[0].offset);
  EXPECT_EQ(plan.steps()[plan.buffers()[0].last], "sum");
  EXPECT_EQ(plan.OffsetOf("mul_"), std::nullopt);
}

}  // namespace
}  // namespace fxir
