#include "fxir/passes/transforms/unused_state.h"

#include <gtest/gtest.h>

#include "fxir/tests/support/graphs.h"

namespace fxir {
namespace {

constexpr std::string_view kModel = R"(
    graph():
      %x = placeholder[target=x]
      %a = call_module[target=block.used](args = (%x,))
      %w = get_attr[target=read.weight]
      %b = call_module[target=body](args = (%a,))
      return (b, w)
    @block.used = module torch.nn.Linear()
    @block.used.weight = parameter float32[2, 2]
    @block.unused = module torch.nn.ReLU()
    @read = module torch.nn.Linear()
    @read.weight = parameter float32[2, 2]
    @read.bias = parameter float32[2]
    @steps = buffer int64[]
    @body = graph():
      %t = placeholder[target=t]
      %kept = get_attr[target=kept]
      return kept
    @body.kept = parameter float32[1]
    @body.lost = parameter float32[1])";

TEST(UnusedState, DeletesWhatNoNodeReaches) {
  const auto module = Parse(kModel);
  EXPECT_EQ(RemoveUnusedState(*module).changes, 3);
  for (std::string_view path : {"block.unused", "steps", "body.lost"})
    EXPECT_FALSE(module->Contains(path)) << path;
  for (std::string_view path : {"block.used.weight", "read.bias", "body.kept"})
    EXPECT_TRUE(module->Contains(path)) << path;
  EXPECT_EQ(RemoveUnusedState(*module).changes, 0);
}

TEST(UnusedState, LeavesNoneInALiveLayer) {
  const auto module = Parse(kModel);
  module->FindSubmodule("read")->set_is_snapshot(true);
  RemoveUnusedState(*module);
  EXPECT_TRUE(module->FindParameter("read.bias")->is_none());
}

TEST(UnusedState, KeepsWhatAHookMayRead) {
  const auto module = Parse(kModel);
  module->FindSubmodule("body")->hooks().Set("_forward_hooks", List{Arg::Function("mylib.log")});
  RemoveUnusedState(*module);
  EXPECT_TRUE(module->Contains("body.lost"));
}

TEST(UnusedState, KeepsASharedModuleWholeForTheParentThatCallsIt) {
  const auto module = GraphModule::Create();
  const auto shared = Module::Create();
  shared->AddParameter("a", Tensor({.sizes = {1}}));
  shared->AddParameter("b", Tensor({.sizes = {1}}));
  module->AddSubmodule("first", shared);
  module->AddSubmodule("second", Module::Create("mylib.Block")).AddSubmodule("inner", shared);
  module->graph().CallModule("second", {module->graph().GetAttr("first.a")});
  EXPECT_EQ(RemoveUnusedState(*module).changes, 0);
}

}  // namespace
}  // namespace fxir
