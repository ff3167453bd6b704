// After a long run of edits, side tables stay small, and Compact changes nothing but addresses.

#include <array>
#include <random>
#include <vector>

#include "fxir/ir/internal/records.h"
#include "fxir/ir/node_map.h"
#include "fxir/tests/ir/support.h"

namespace fxir::test {
namespace {

void Churn(Graph& graph, Node* input, int times = 1000) {
  for (int i = 0; i < times; ++i) graph.EraseNode(graph.CallFunction("torch.add", {input, i}));
}

// Each node with its inputs and its users, in their order.
std::string Describe(const Graph& graph) {
  std::string text;
  for (const Node* node : graph.nodes()) {
    text += node->name() + "(" + Names(node->inputs()) + ") -> " + Names(node->users()) + "\n";
  }
  return text;
}

struct Counted {
  Counted() { ++made; }
  static inline int made = 0;
  int value = 0;
};

TEST_F(Chain, ANodeMapHasNoSlotsForManyErasedNodes) {
  Node* erased = Call("erased");
  graph.EraseNode(erased);
  Churn(graph, x);
  Counted::made = 0;
  NodeMap<Counted> map(graph);
  int& first = map[a].value;
  for (Node* node : graph.nodes()) map[node].value = 1;
  map[erased].value = 2;
  EXPECT_LT(Counted::made, 10);
  EXPECT_EQ(&first, &map[a].value);
  EXPECT_EQ(std::as_const(map)[erased].value, 2);
  EXPECT_EQ(std::as_const(map)[Call("newer")].value, 0);
  Graph other;
  EXPECT_THAT([&] { map[other.Placeholder("y")]; }, Refuses("another graph"));
}

TEST_F(Chain, CompactUpdatesTheHandlesThatItIsGiven) {
  const Target neg = graph.Intern("torch.neg");
  Node* gone = graph.CallFunction(neg, {a});
  gone->SetMeta({.stack_trace = "line 1"});
  graph.EraseNode(gone);
  Churn(graph, x);

  std::array<Node*, 5> handles = {b, gone, nullptr, gone, b};
  graph.Compact(handles);
  EXPECT_EQ(graph.size(), 5u);
  EXPECT_EQ(graph.id_bound(), 6u);
  EXPECT_EQ(handles, (std::array<Node*, 5>{graph.FindNode("b"), handles[1], nullptr, handles[1],
                                           graph.FindNode("b")}));
  EXPECT_EQ(handles[1]->name(), "neg");
  EXPECT_EQ(handles[1]->meta().stack_trace.view(), "line 1");
  EXPECT_THAT([&] { graph.CallFunction(neg, {handles[1]}); }, Refuses("it was erased"));
  EXPECT_EQ(graph.CallFunction(neg, {handles[0]})->name(), "neg_1");
  EXPECT_EQ(Order(), "x a b c neg_1 output");
  graph.Lint();
}

TEST_F(Chain, CompactRefusesAHandleOfAnotherGraph) {
  Graph other;
  std::array handles = {a, other.Placeholder("y")};
  EXPECT_THAT([&] { graph.Compact(handles); }, Refuses("'y': it belongs to another graph"));
  EXPECT_EQ(handles[0], graph.FindNode("a"));
}

TEST_F(Chain, AnErasedOutputStaysErased) {
  graph.EraseNode(output);
  graph.Compact({&output, 1});
  EXPECT_TRUE(output->is_erased());
  EXPECT_EQ(graph.output_node(), nullptr);
}

TEST_F(Chain, ScopesOutliveCompact) {
  const auto outer = graph.InsertingAfter(nullptr);
  {
    const auto inner = graph.InsertingAfter(a);
    Node* first = Call("first", {a});
    graph.Compact({&first, 1});
    Call("second", {first});
  }
  Call("last");
  EXPECT_EQ(Order(), "x a first second b c output last");
}

TEST_F(Chain, CompactKeepsWhatIsKnownOfInputsAndWhichValuesAreStale) {
  const Value value = Value::Of(Tensor({.sizes = {2, 3}}));
  Churn(graph, x);
  x->Append(graph.Placeholder("weight"));
  x->next()->SetInputSpec({InputKind::kParameter, "weight"});
  for (Node* node : {x, a, b, c}) node->SetValue(value);
  b->SetTarget("torch.sum");

  module->Compact();
  const internal::StaleRecords stale(*module);
  EXPECT_EQ(stale.ValueOf(graph.FindNode("a")), value);
  EXPECT_TRUE(stale.Contains(graph.FindNode("c")));
  EXPECT_EQ(graph.FindNode("weight")->input_spec().path, "weight");
}

TEST_F(Chain, ValuesAreAcceptedAgainAndAgainAmongManyErasedNodes) {
  for (Node* node : {x, a, b, c}) node->SetValue(Value::Of(Tensor({.sizes = {2}})));
  Churn(graph, x, 200);
  for (int round = 0; round < 100; ++round) {
    b->SetTarget(round % 2 == 0 ? "torch.sum" : "torch.neg");
    ASSERT_FALSE(internal::StaleRecords(*module).Contains(a));
    ASSERT_TRUE(internal::StaleRecords(*module).Contains(c));
    internal::AcceptRecords(*module);
    ASSERT_TRUE(internal::StaleRecords(*module).is_up_to_date());
  }
}

TEST_F(Chain, AModuleCompactsItsNestedGraphs) {
  const std::shared_ptr<GraphModule> nested = GraphModule::Create();
  Churn(nested->graph(), nested->graph().Placeholder("y"));
  module->AddSubmodule("nested", nested);
  module->Compact();
  EXPECT_EQ(nested->graph().id_bound(), 1u);
}

// One edit, which may leave the graph out of order.
void EditAtRandom(Graph& graph, std::vector<Node*>& nodes, std::mt19937& random) {
  Node* a = nodes[random() % nodes.size()];
  Node* b = nodes[random() % nodes.size()];
  const size_t choice = random() % 8;
  if (a->is_erased() || b->is_erased()) {
    nodes.push_back(graph.CallFunction("torch.neg", {nodes[0]}));
  } else if (choice < 3) {
    const auto scope = choice == 0 ? graph.InsertingAfter(a) : graph.InsertingBefore(b);
    nodes.push_back(graph.CallFunction("torch.add", {a, choice == 2 ? Arg(1) : Arg(b)}));
  } else if (choice == 3) {
    a->Append(b);
  } else if (choice == 4) {
    a->ReplaceAllUsesWith(b);
  } else if (a != nodes[0] && !a->has_users()) {
    graph.EraseNode(a);
  }
}

TEST(Compact, NoLaterEditCanTell) {
  std::array<Graph, 2> graphs;
  for (const bool compacts : {false, true}) {
    Graph& graph = graphs[compacts];
    std::mt19937 random(1);
    std::vector<Node*> nodes = {graph.Placeholder("x")};
    for (int step = 1; step <= 3000; ++step) {
      EditAtRandom(graph, nodes, random);
      if (compacts && step % 170 == 0) graph.Compact(nodes);
    }
  }
  EXPECT_EQ(Describe(graphs[0]), Describe(graphs[1]));
}

}  // namespace
}  // namespace fxir::test
