#include "fxir/tests/ir/support.h"

namespace fxir::test {
namespace {

TEST(Module, MakesMissingParentsAndReplacesWhatIsThere) {
  const auto root = GraphModule::Create();
  root->AddBuffer("a.b.steps", Tensor({.sizes = {2}}), /*persistent=*/false);
  EXPECT_FALSE(root->FindSubmodule("a.b")->IsPersistent("steps"));

  root->AddParameter("a.b.steps", Tensor({.sizes = {3}}));
  EXPECT_EQ(root->FindBuffer("a.b.steps"), nullptr);
  EXPECT_EQ(root->FindAttribute("a.b.steps")->as_tensor().numel(), 3);

  EXPECT_TRUE(root->Delete("a.b"));
  EXPECT_FALSE(root->Contains("a.b.steps"));
  EXPECT_FALSE(root->Delete("a.b"));
}

TEST(Module, RefusesBadPathsAndCycles) {
  const auto root = Module::Create();
  const auto child = Module::Create();
  root->AddSubmodule("child", child);
  root->AddSetting("eps", 0.1);
  EXPECT_THAT([&] { child->AddSubmodule("up.root", root); }, Refuses("would contain itself"));
  EXPECT_THAT([&] { root->AddSetting("a..b", 1); }, Refuses("empty part"));
  EXPECT_THAT([&] { root->AddSetting("eps.x", 1); }, Refuses("'eps' is not a module"));
  EXPECT_THAT([&] { root->AddParameter("w", 1); }, Refuses("must be a tensor"));
  EXPECT_TRUE(child->children().empty());
}

TEST(Module, ACloneKeepsSharingAndTies) {
  const auto root = GraphModule::Create();
  const auto layer = Module::Create("torch.nn.Linear");
  layer->AddParameter("weight", Tensor({.sizes = {2, 2}}));
  root->AddSubmodule("first", layer);
  root->AddSubmodule("block.second", layer);

  const auto clone = root->Clone();
  EXPECT_EQ(clone->FindSubmodule("first"), clone->FindSubmodule("block.second"));
  EXPECT_NE(clone->FindSubmodule("first"), layer.get());
  EXPECT_TRUE(*clone->FindParameter("first.weight") == *root->FindParameter("first.weight"));
}

TEST(Module, FindsAFreePathAmongMany) {
  const auto root = Module::Create();
  for (int i = 0; i < 40; ++i) root->AddSetting(root->UniquePath("k"), i);
  EXPECT_EQ(root->FindAttribute("k_39")->as_int(), 39);
  EXPECT_TRUE(root->Delete("k_20"));
  EXPECT_EQ(root->settings().size(), 39);
}

TEST_F(Chain, ACallKnowsItsLayersClass) {
  module->AddSubmodule("conv", Module::Create("torch.nn.modules.conv.Conv2d"));
  const Scope scope({{.key = "k", .path = "act", .type = "torch.nn.modules.activation.ReLU"}});
  a->SetMeta({.scope = scope});
  x->SetMeta({.scope = scope});
  EXPECT_EQ(graph.CallModule("conv", {x})->module_type(), "torch.nn.Conv2d");
  EXPECT_EQ(a->module_type(), "torch.nn.ReLU");
  EXPECT_EQ(x->module_type(), "");
}

TEST_F(Chain, LintEntersNestedGraphs) {
  const auto nested = GraphModule::Create();
  nested->graph().GetAttr("weight");
  module->AddSubmodule("body", nested);
  module->AddParameter("weight", Tensor({}));
  EXPECT_THAT([&] { module->Lint(); }, Refuses("in the graph 'body': 'weight' reads 'weight'"));
}

}  // namespace
}  // namespace fxir::test
