#include "fxir/passes/analysis/scope.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/serialization/parse.h"

namespace fxir {
namespace {

using ::testing::ElementsAre;

// For each call node, the ids of its calls from the outermost: "stem/stem.0".
std::vector<std::string> Chains(const Graph& graph, std::string_view prefix = "") {
  const ModuleCalls calls(graph, prefix);
  std::vector<std::string> chains;
  for (const Node* node : graph.nodes()) {
    if (!node->is_call()) continue;
    std::string& chain = chains.emplace_back();
    for (const ModuleCall* call = calls.Of(node); call != nullptr; call = call->parent) {
      chain = call->id() + (chain.empty() ? "" : "/") + chain;
    }
  }
  return chains;
}

// The same for a graph with one node in each of these scopes. A path may end in its call number.
std::vector<std::string> ChainsOf(const std::vector<std::vector<std::string>>& scopes) {
  Graph graph;
  for (const std::vector<std::string>& keys : scopes) {
    std::vector<ScopeFrame> frames;
    for (const std::string& key : keys) frames.push_back({key, key.substr(0, key.find('@')), "M"});
    graph.CallFunction("torch.rand")->SetMeta({.scope = Scope(frames)});
  }
  return Chains(graph);
}

TEST(ModuleCalls, EveryFrontEndGivesTheSameChain) {
  const std::vector<std::vector<std::string>> spellings = {
      {"stem", "stem.0"},
      {"", "stem", "stem.0"},
      {"L['self'].stem", "L['self'].stem.0"},
      {"L['self']", "L['self']._modules['stem']", "L['self']._modules['stem']._modules['0']"},
      {"L['me'].stem", "getattr(L['me'].stem, '0')"},
      {"L['fn']", "L['fn'].stem", "L['fn'].stem[0]"},
      {"G['net']", "getattr(G['net'], 'stem')", "getattr(getattr(G['net'], 'stem'), '0')"},
      {"L['self'].stem", "L['self'].stem._orig_mod", "L['self'].stem._orig_mod.0"},
  };
  for (const std::vector<std::string>& scope : spellings) {
    EXPECT_THAT(ChainsOf({scope}), ElementsAre("stem/stem.0")) << scope.back();
  }
}

TEST(ModuleCalls, NamesNeedNotBeIdentifiers) {
  EXPECT_THAT(ChainsOf({{"L['s'].d.a-b"}, {"getattr(L['s'], 'x (y)')"}, {"L['s'].t['k]']"}}),
              ElementsAre("d.a-b", "x (y)", "t.k]"));
}

TEST(ModuleCalls, SeveralModelsKeepTheirVariables) {
  EXPECT_THAT(ChainsOf({{"L['net']", "L['net'].fc"}, {"G['loss']"}}),
              ElementsAre("net/net.fc", "loss"));
  EXPECT_THAT(ChainsOf({{"L['self'].fc"}, {"G['loss']"}}), ElementsAre("fc", "loss"));
  EXPECT_THAT(ChainsOf({{"G['__import_lib'].rope"}, {"L['m'].fc"}}), ElementsAre("", "fc"));
  EXPECT_THAT(ChainsOf({{"G['only']"}}), ElementsAre("only"));
}

TEST(ModuleCalls, SlicesOfContainersAreUndone) {
  EXPECT_THAT(ChainsOf({{"list.slice(2, None, None).0"},
                        {"list.slice(2, None, None).1"},
                        {"seq.slice(1, None, None)", "seq.slice(1, None, None).1"},
                        {"seq.1"}}),
              ElementsAre("list.2", "list.3", "seq.1", "seq.1@1"));
}

TEST(ModuleCalls, NumbersSurviveTheLossOfEarlierCalls) {
  EXPECT_THAT(ChainsOf({{"b@2", "b.act@5"}, {"b@2", "b.act@5"}, {"b@2"}, {}}),
              ElementsAre("b@2/b.act@5", "b@2/b.act@5", "b@2", ""));
}

TEST(ModuleCalls, CallModuleNeedsNoScope) {
  const auto module = Parse(R"(
    graph():
      %x = placeholder[target=x]
      %a = call_module[target=block.conv](args = (%x,))
      %b = call_module[target=block.act](args = (%a,))
      %c = call_module[target=act](args = (%b,))
      %d = call_module[target=block.act](args = (%c,))
      return d)");
  EXPECT_THAT(Chains(module->graph()),
              ElementsAre("block/block.conv", "block/block.act", "act", "block@1/block.act@1"));
  EXPECT_EQ(Chains(module->graph(), "net@1").front(), "net.block/net.block.conv");
}

TEST(ModuleCalls, TheTargetOutweighsACopiedScope) {
  const auto module = Parse(R"(
    graph():
      %x = placeholder[target=x]
      %g = call_module[target=_guards_fn](args = (%x,)) {scope=[('a.0', 'M')]}
      %a = call_module[target=a_0](args = (%x,)) {scope=[('a', 'M'), ('a.0', 'M')]}
      %b = call_module[target=a_0](args = (%a,)) {scope=[('a', 'M'), ('a.0', 'M')]}
      %c = call_module[target=clip](args = (%b,)) {scope=[('a', 'M'), ('a.0', 'M')]}
      return c)");
  EXPECT_THAT(Chains(module->graph()), ElementsAre("", "a/a.0", "a/a.0@1", "clip"));
}

TEST(ModuleCalls, GivesPublicClassNames) {
  const auto module = Parse(R"(
    graph():
      %r = call_function[target=torch.rand]() {scope=[('c', 'torch.nn.modules.conv.Conv2d')]}
      return r)");
  EXPECT_EQ(ModuleCalls(module->graph()).all().front().type, "torch.nn.Conv2d");
}

TEST(ModuleCalls, ReadsBrokenPaths) {
  for (const char* path : {"L[", "L['", "getattr(", "getattr(L['a'], ", "a[", "[[]", "..", "a, b",
                           "a.slice(9999999999999, None, 0).1", "slice(, , )"}) {
    EXPECT_EQ(ChainsOf({{path}}).size(), 1) << path;
  }
}

}  // namespace
}  // namespace fxir
