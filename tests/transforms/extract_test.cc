#include "fxir/passes/transforms/extract.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string_view>

#include "fxir/ir/error.h"
#include "fxir/tests/support/graphs.h"

namespace fxir {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr std::string_view kModel = R"(
  graph():
    %x = placeholder[target=x]
    %side = call_module[target=side](args = (%x,))
    %fc = call_module[target=stem.fc](args = (%x,))
    %act = call_module[target=stem.act](args = (%fc,))
    %add = call_function[target=operator.add](args = (%act, %side))
    return add
  @side = module torch.nn.Linear(in_features=3, out_features=3)
  @side.weight = parameter float32[3, 3]
  @stem.fc = module torch.nn.Linear(in_features=3, out_features=3)
  @stem.fc.weight = parameter float32[3, 3]
  @stem.act = module torch.nn.ReLU(inplace=True))";

TEST(Extract, CopiesWhatIsOverwrittenAndDropsTheRest) {
  const auto module = Parse(kModel);
  const auto extracted = Extract(*module, {"stem", "stem.fc"});
  ExpectGraph(*extracted, R"(
    graph():
      %x = placeholder[target=x]
      %fc = call_module[target=stem.fc](args = (%x,))
      %copy = call_method[target=clone](args = (%fc,))
      %act = call_module[target=stem.act](args = (%fc,))
      return {'stem': act, 'stem.fc': copy})");
  EXPECT_FALSE(extracted->Contains("side"));
  ExpectGraph(*module, kModel);
}

TEST(Extract, TakesAnOperator) {
  const auto extracted = Extract(*Parse(kModel), {"%add"});
  EXPECT_EQ(Repr(extracted->graph().output_node()->arg(0)), "{'%add': add}");
}

TEST(Extract, SuggestsTheNearestIds) {
  EXPECT_THAT([] { Extract(*Parse(kModel), {"stem.fx"}); },
              ThrowsMessage<Error>(HasSubstr("did you mean 'stem.fc'")));
  EXPECT_THROW(Extract(*Parse(kModel), {}), Error);
}

TEST(Extract, KeepsEarlierEffectsThatTheResultSeesAndLeavesEachMode) {
  ExpectGraph(*Extract(*Parse(R"(
    graph():
      %x = placeholder[target=x]
      %size = call_method[target=size](args = (%x, 0))
      %check = call_function[target=torch._assert](args = (%size, 'empty'))
      %unused = call_method[target=sum](args = (%x,))
      %costly_check = call_function[target=torch._assert](args = (%unused, 'zero'))
      %draw = call_function[target=torch.rand](args = (1,))
      %row = call_function[target=operator.getitem](args = (%x, 0))
      %zero_ = call_method[target=zero_](args = (%row,))
      %off = call_function[target=torch._C._set_grad_enabled](args = (False,))
      %noise = call_function[target=torch.normal](args = (%x,)) {scope=[('noise', 'my.Noise')]}
      %later = call_function[target=torch.rand](args = (1,))
      %on = call_function[target=torch._C._set_grad_enabled](args = (True,))
      return later)"),
                       {"noise"}),
              R"(
    graph():
      %x = placeholder[target=x]
      %size = call_method[target=size](args = (%x, 0))
      %check = call_function[target=torch._assert](args = (%size, 'empty'))
      %draw = call_function[target=torch.rand](args = (1,))
      %row = call_function[target=operator.getitem](args = (%x, 0))
      %zero_ = call_method[target=zero_](args = (%row,))
      %off = call_function[target=torch._C._set_grad_enabled](args = (False,))
      %noise = call_function[target=torch.normal](args = (%x,))
      %on = call_function[target=torch._C._set_grad_enabled](args = (True,))
      return {'noise': noise})");
}

}  // namespace
}  // namespace fxir
