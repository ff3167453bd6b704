#include <random>
#include <set>

#include "fxir/ir/node_map.h"
#include "fxir/tests/ir/support.h"

namespace fxir::test {
namespace {

TEST(Naming, FollowsFx) {
  Graph graph;
  for (const char* target : {"torch.relu", "torch.relu", "torch.ops.aten.add.Tensor",
                             "builtins.getattr", "mod.MixedCase"}) {
    graph.CallFunction(target);
  }
  graph.CallMethod("__add__", {1});
  graph.GetAttr("stem.0.weight");
  for (const char* name : {"relu_7", "relu", "relu_2", "relu", "3d", "while", "a_007", "a_007"}) {
    graph.CreateNode(Op::kCallFunction, "f", {}, {}, name);
  }
  EXPECT_EQ(Names(graph.nodes()),
            "relu relu_1 add_tensor getattr_1 mixed_case add stem_0_weight "
            "relu_7 relu_8 relu_2 relu_3 _3d while_1 a_007 a_8");
  EXPECT_EQ(graph.FindNode("a_007")->next(), graph.FindNode("a_8"));
  EXPECT_EQ(graph.FindNode("relu_4"), nullptr);
}

TEST(Naming, NeverRepeatsUnderRandomSuffixes) {
  Graph graph;
  std::mt19937 random(1);
  std::set<std::string> seen;
  for (int i = 0; i < 2000; ++i) {
    const std::string wish = "n_" + std::to_string(random() % 1500);
    const bool was_free = !seen.contains(wish);
    const std::string name = graph.CreateNode(Op::kCallFunction, "f", {}, {}, wish)->name();
    ASSERT_EQ(name == wish, was_free) << wish;
    ASSERT_TRUE(seen.insert(name).second) << name;
  }
}

TEST_F(Chain, ANewNodeGoesBeforeTheOutput) {
  Call("d");
  EXPECT_EQ(Order(), "x a b c d output");
}

TEST_F(Chain, ScopesNest) {
  {
    auto outer = graph.InsertingBefore(b);
    Call("p");
    {
      auto inner = graph.InsertingAfter(x);
      Call("q");
      Call("r");
    }
    Call("s");
  }
  Call("t");
  EXPECT_EQ(Order(), "x r q a p s b c t output");
}

TEST_F(Chain, ANewNodeFollowsItsArgumentsFromTheSameScope) {
  auto scope = graph.InsertingAfter(a);
  Call("q", {Call("p", {a})});
  EXPECT_EQ(Order(), "x a p q b c output");
}

TEST_F(Chain, AScopeOutlivesItsAnchor) {
  Node* anchor = Call("anchor");
  b->Prepend(anchor);
  auto scope = graph.InsertingBefore(anchor);
  graph.EraseNode(anchor);
  Call("p");
  EXPECT_EQ(Order(), "x a p b c output");
}

TEST_F(Chain, ReplacingUsesMakesNoCycle) {
  Node* side = Call("side", {a});
  EXPECT_EQ(a->ReplaceAllUsesWith(c), 1);
  EXPECT_EQ(Names(a->users()), "b");
  EXPECT_EQ(side->arg(0).as_node(), c);
}

TEST_F(Chain, ReplacingUsesMakesNoCycleInAGraphOutOfOrder) {
  x->Append(c);
  EXPECT_EQ(a->ReplaceAllUsesWith(c), 0);
  b->Append(c);
  graph.Lint();
}

TEST_F(Chain, AFilterChoosesTheUsers) {
  Node* twice = Call("twice", {x, x});
  Call("kept", {x});
  EXPECT_EQ(x->ReplaceAllUsesWith(b, [&](Node* user) { return user == twice; }), 2);
  EXPECT_EQ(Names(x->users()), "a kept");
  EXPECT_EQ(Names(b->users()), "c twice");
}

TEST_F(Chain, ArgumentsGrowAndShrink) {
  c->InsertArg(0, List{x, a, x});
  c->UpdateKwarg("alpha", a);
  c->ReplaceInputWith(x, b);
  EXPECT_TRUE(c->args() == (Tuple{List{b, a, b}, b}));
  EXPECT_EQ(x->only_user(), a);
  c->SetArgs({1});
  EXPECT_EQ(Names(c->inputs()), "a");
  EXPECT_FALSE(b->has_users());
}

TEST_F(Chain, ARefusedEditChangesNothing) {
  Node* erased = Call("erased");
  graph.EraseNode(erased);
  Graph other;
  Node* foreign = other.Placeholder("foreign");

  EXPECT_THAT([&] { graph.EraseNode(a); },
              Refuses("cannot erase 'a': 'b' still uses it; replace its uses first"));
  EXPECT_THAT([&] { b->SetArgs({x, erased}); }, Refuses("'erased': it was erased"));
  EXPECT_THAT([&] { Call("p", {x, List{foreign}}); }, Refuses("another graph"));
  EXPECT_THAT([&] { b->UpdateArg(0, b); }, Refuses("cannot use itself"));
  EXPECT_THAT([&] { b->UpdateArg(1, x); }, Refuses("out of range"));
  EXPECT_THAT([&] { (void)graph.InsertingAfter(erased); }, Refuses("erased"));
  EXPECT_THAT([&] { a->IsBefore(foreign); }, Refuses("another graph"));
  EXPECT_THAT([&] { a->ReplaceAllUsesWith(nullptr); }, Refuses("null"));

  EXPECT_EQ(Order(), "x a b c output");
  EXPECT_EQ(Names(x->users()), "a");
  EXPECT_EQ(Call("p")->name(), "p");
}

TEST_F(Chain, ALoopGoesOnFromWhereItsNodeWasErased) {
  std::vector<Node*> visited;
  for (Node* node : graph.nodes()) {
    visited.push_back(node);
    if (node != a) continue;
    b->ReplaceAllUsesWith(x);
    graph.EraseNode(b);
    graph.EraseNode(a);
  }
  EXPECT_EQ(Names(visited), "x a c output");
}

TEST_F(Chain, ALoopVisitsEachNodeOnceThoughItMovesThem) {
  std::vector<Node*> visited;
  for (Node* node : graph.nodes()) {
    visited.push_back(node);
    if (node->is_call()) output->Prepend(node);
  }
  for (Node* node : graph.nodes().reversed()) {
    visited.push_back(node);
    if (node->is_call()) x->Append(node);
  }
  EXPECT_EQ(Names(visited), "x a b c output output c b a x");
}

TEST_F(Chain, OrderHoldsUnderInsertsAtOneSpotAndAtRandom) {
  std::mt19937 random(2);
  std::vector<Node*> nodes = {a};
  for (int i = 0; i < 60'000; ++i) {
    // After one node, then ever inwards, then anywhere.
    Node* anchor = i < 30'000 ? a : nodes[i < 40'000 ? nodes.size() - 1 : random() % nodes.size()];
    auto scope =
        i < 30'000 || i % 2 == 0 ? graph.InsertingAfter(anchor) : graph.InsertingBefore(anchor);
    nodes.push_back(graph.CallFunction("f"));
  }
  for (Node* node : graph.nodes()) {
    if (node != output) {
      ASSERT_TRUE(node->IsBefore(node->next())) << node->name();
    }
  }
}

TEST_F(Chain, LintNamesTheFault) {
  a->Prepend(b);
  EXPECT_THAT([&] { graph.Lint(); }, Refuses("'b' uses 'a' before it is defined"));
  a->Append(b);
  Node* layer = graph.CallModule("absent", {x});
  EXPECT_THAT([&] { graph.Lint(); }, Refuses("'absent', which is not a submodule"));
  module->AddSubmodule("absent", Module::Create("torch.nn.ReLU"));
  graph.Lint();
  output->Append(layer);
  EXPECT_THAT([&] { graph.Lint(); }, Refuses("follows the output"));
}

TEST_F(Chain, ACloneIsCompactAndIndependent) {
  graph.EraseNode(Call("gone"));
  b->SetMeta({.stack_trace = "line 1"});
  const std::shared_ptr<GraphModule> clone = module->Clone();
  graph.EraseNode(output);

  Graph& copy = clone->graph();
  EXPECT_EQ(Names(copy.nodes()), "x a b c output");
  EXPECT_EQ(copy.id_bound(), copy.size());
  EXPECT_EQ(copy.FindNode("b")->meta().stack_trace.view(), "line 1");
  EXPECT_EQ(copy.output_node()->arg(0).as_node(), copy.FindNode("c"));
  EXPECT_EQ(graph.output_node(), nullptr);
}

TEST_F(Chain, GraphCopyMapsTheGivenNodes) {
  Graph other;
  NodeMap<Node*> copies;
  copies[a] = other.Placeholder("b");
  other.Output(other.GraphCopy(graph, copies));
  EXPECT_EQ(Names(other.nodes()), "b x b_1 c output");
  EXPECT_EQ(copies[b]->arg(0).as_node(), copies[a]);
  EXPECT_EQ(other.FindNodes(Op::kCallFunction, b->target()).size(), 2);
}

}  // namespace
}  // namespace fxir::test
