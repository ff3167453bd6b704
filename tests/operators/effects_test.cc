#include "fxir/passes/analysis/effects.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/serialization/parse.h"

namespace fxir {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Kind = Dependency::Kind;

struct Analysed {
  explicit Analysed(std::string_view text) : module(Parse(text)), effects(module->graph()) {}

  Node* operator[](std::string_view name) const { return module->graph().FindNode(name); }

  std::vector<std::string> Edges(Kind kind) const {
    std::vector<std::string> edges;
    for (const Dependency& edge : effects.Dependencies()) {
      if (edge.kind == kind) edges.push_back(edge.before->name() + " < " + edge.after->name());
    }
    return edges;
  }

  std::shared_ptr<GraphModule> module;
  EffectAnalysis effects;
};

TEST(EffectAnalysis, FollowsAWriteThroughViews) {
  const Analysed g(R"(
    graph():
      %x = placeholder[target=x]
      %a = call_method[target=exp](args = (%x,))
      %before = call_method[target=sum](args = (%a,))
      %parts = call_method[target=chunk](args = (%a, 2))
      %part = call_function[target=operator.getitem](args = (%parts, 0))
      %write = call_method[target=add_](args = (%part, %x))
      %after = call_method[target=sum](args = (%a,))
      return (before, after, part))");
  EXPECT_TRUE(g.effects.MayAlias(g["a"], g["write"]));
  EXPECT_FALSE(g.effects.MayAlias(g["a"], g["x"]));
  EXPECT_THAT(g.effects.WrittenInputs(g["write"]), ElementsAre(g["part"]));
  EXPECT_TRUE(g.effects.IsWrittenAfter(g["a"], g["part"]));
  EXPECT_FALSE(g.effects.IsWrittenAfter(g["a"], g["write"]));
  EXPECT_TRUE(g.effects.ReadsChangeBetween(g["before"], g["after"], g["before"]));
  EXPECT_FALSE(g.effects.ReadsChangeBetween(g["a"], g["a"], g["after"]));
  EXPECT_TRUE(g.effects.IsReturned(g["a"]));
  EXPECT_FALSE(g.effects.IsReturned(g["write"]));
  EXPECT_TRUE(g.effects.Escapes(g["write"]));
  EXPECT_THAT(g.Edges(Kind::kWriteAfterRead),
              ElementsAre("before < write", "parts < write", "part < write"));
  EXPECT_THAT(g.Edges(Kind::kReadAfterWrite), ElementsAre("write < after", "write < output"));
}

TEST(EffectAnalysis, KeepsWeightsApartButNotFromInputs) {
  const Analysed g(R"(
    graph():
      %x = placeholder[target=x]
      %y = placeholder[target=y]
      %mean = get_attr[target=norm.running_mean]
      %scale = get_attr[target=scale]
      %norm = call_module[target=norm](args = (%x,))
      return norm
    @norm = module torch.nn.BatchNorm1d(num_features=3)
    @norm.running_mean = buffer float32[3]
    @scale = parameter float32[3])");
  EXPECT_TRUE(g.effects.MayAlias(g["x"], g["y"]));
  EXPECT_TRUE(g.effects.MayAlias(g["x"], g["scale"]));
  EXPECT_FALSE(g.effects.MayAlias(g["mean"], g["scale"]));
  EXPECT_TRUE(g.effects.IsWrittenAfter(g["mean"], g["mean"]));
  EXPECT_TRUE(g.effects.IsWrittenAfter(g["y"], g["y"]));
  EXPECT_FALSE(g.effects.IsWrittenAfter(g["scale"], g["scale"]));
}

TEST(EffectAnalysis, SeesThatTiedWeightsShare) {
  const auto module = GraphModule::Create();
  const Tensor whole({.sizes = {4}});
  module->AddParameter("whole", whole);
  module->AddBuffer("half", Tensor({.sizes = {2}, .offset = 2}, whole.storage()));
  const Node* a = module->graph().GetAttr("whole");
  const Node* b = module->graph().GetAttr("half");
  EXPECT_TRUE(EffectAnalysis(module->graph()).MayAlias(a, b));
}

TEST(EffectAnalysis, KnowsThatPythonsOperatorsAlsoJoinSequences) {
  const Analysed g(R"(
    graph():
      %x = placeholder[target=x]
      %y = placeholder[target=y]
      %doubled = call_function[target=operator.mul](args = (%x, 2))
      %a = call_method[target=exp](args = (%doubled,))
      %parts = call_method[target=unbind](args = (%a,))
      %joined = call_function[target=operator.add](args = (%parts, %parts))
      %first = call_function[target=operator.getitem](args = (%parts, 0))
      %sum = call_function[target=operator.add](args = (%first, %first))
      %repeated = call_function[target=operator.mul](args = (%y, 2))
      %cat = call_function[target=torch.cat](args = (%repeated,))
      return cat)");
  EXPECT_TRUE(g.effects.MayAlias(g["joined"], g["a"]));
  EXPECT_FALSE(g.effects.MayAlias(g["sum"], g["a"]));
  EXPECT_FALSE(g.effects.MayAlias(g["doubled"], g["x"]));
  EXPECT_TRUE(g.effects.MayAlias(g["repeated"], g["y"]));
}

TEST(EffectAnalysis, LetsAnUnknownCallWriteWhatItWasEverGiven) {
  const Analysed g(R"(
    graph():
      %x = placeholder[target=x]
      %given = call_method[target=exp](args = (%x,))
      %private = call_method[target=cos](args = (%x,))
      %keep = call_function[target=mylib.keep](args = (%given,))
      %later = call_function[target=mylib.later](args = ())
      return private)");
  EXPECT_TRUE(g.effects.IsWrittenAfter(g["given"], g["keep"]));
  EXPECT_FALSE(g.effects.IsWrittenAfter(g["private"], g["private"]));
  EXPECT_TRUE(g.effects.ModesChangeBetween(g["private"], g["later"]));
}

TEST(EffectAnalysis, LooksIntoNestedGraphs) {
  const Analysed g(R"(
    graph():
      %x = placeholder[target=x]
      %a = call_method[target=exp](args = (%x,))
      %local = call_module[target=local](args = (%a,))
      %viewed = call_module[target=view](args = (%a,))
      %view = get_attr[target=view]
      %write = get_attr[target=write]
      %cond = call_function[target=torch.ops.higher_order.cond](args = (%x, %view, %write, (%a,)))
      %opaque = call_function[target=torch.ops.higher_order.cond](args = (%x, %view, %x, ()))
      return local
    @local = graph():
      %t = placeholder[target=t]
      %u = call_method[target=clone](args = (%t,))
      %v = call_method[target=relu_](args = (%u,))
      return v
    @view = graph():
      %t = placeholder[target=t]
      %u = call_method[target=t](args = (%t,))
      return u
    @write = graph():
      %t = placeholder[target=t]
      %u = call_method[target=uniform_](args = (%t,))
      return u)");
  EXPECT_EQ(g.effects.EffectsOf(g["local"]), Effects{});
  EXPECT_THAT(g.effects.AliasedInputs(g["local"]), IsEmpty());
  EXPECT_THAT(g.effects.AliasedInputs(g["viewed"]), ElementsAre(g["a"]));
  EXPECT_EQ(g.effects.EffectsOf(g["cond"]), (Effects{.writes = true, .random = true}));
  EXPECT_TRUE(g.effects.EffectsOf(g["opaque"]).unknown);
}

TEST(EffectAnalysis, OrdersDrawsChecksAndModes) {
  const Analysed g(R"(
    graph():
      %x = placeholder[target=x]
      %one = call_function[target=torch.rand](args = (2,))
      %check = call_function[target=torch._assert](args = (%x, 'no'))
      %mode = call_function[target=torch._C._set_grad_enabled](args = (False,))
      %two = call_function[target=torch.rand](args = (2,))
      %write = call_method[target=zero_](args = (%x,))
      return two)");
  EXPECT_THAT(g.Edges(Kind::kRandom), ElementsAre("one < two"));
  EXPECT_THAT(g.Edges(Kind::kCheck), ElementsAre("check < write"));
  EXPECT_THAT(g.Edges(Kind::kModeLeft), ElementsAre("one < mode", "check < mode"));
  EXPECT_THAT(g.Edges(Kind::kModeSet), ElementsAre("mode < two", "mode < write"));
}

TEST(EffectAnalysis, HasLinearlyManyDependencies) {
  constexpr size_t kRounds = 1000;
  Graph graph;
  Node* x = graph.Placeholder("x");
  for (size_t i = 0; i < kRounds; ++i) graph.CallMethod("sum", {x});
  for (size_t i = 0; i < kRounds; ++i) graph.CallMethod("neg_", {graph.CallMethod("t", {x})});
  EXPECT_LE(EffectAnalysis(graph).Dependencies().size(), 2 * graph.size());
}

TEST(EffectAnalysis, FollowsReplacementsAndRefusesNewerNodes) {
  Analysed g(R"(
    graph():
      %x = placeholder[target=x]
      %copy = call_method[target=clone](args = (%x,))
      %view = call_method[target=t](args = (%copy,))
      return view)");
  EXPECT_FALSE(g.effects.IsExternal(g["view"]));
  g.effects.NoteReplacement(g["copy"], g["x"]);
  EXPECT_TRUE(g.effects.IsExternal(g["view"]));
  EXPECT_TRUE(g.effects.IsReturned(g["x"]));

  const Node* newer = g.module->graph().CallMethod("neg", {g["x"]});
  EXPECT_FALSE(g.effects.Covers(newer));
  EXPECT_THROW(g.effects.Escapes(newer), Error);
}

}  // namespace
}  // namespace fxir
