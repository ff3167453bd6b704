#include "fxir/passes/transforms/topological_sort.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/tests/support/graphs.h"

namespace fxir {
namespace {

class TopologicalSort : public ::testing::Test {
 protected:
  Node* Add(const std::string& name, const std::string& method, Node* input) {
    return graph_.CreateNode(Op::kCallMethod, method, {input}, {}, name);
  }

  std::string Sorted() {
    changes_ = SortTopologically(*module_).changes;
    module_->Lint();
    std::string names;
    for (const Node* node : graph_.nodes()) names += (names.empty() ? "" : " ") + node->name();
    return names;
  }

  std::shared_ptr<GraphModule> module_ = GraphModule::Create();
  Graph& graph_ = module_->graph();
  Node* x_ = graph_.Placeholder("x");
  size_t changes_ = 0;
};

TEST_F(TopologicalSort, LeavesAGraphInOrderAlone) {
  Add("b", "cos", Add("a", "sin", x_));
  EXPECT_EQ(Sorted(), "x a b");
  EXPECT_EQ(changes_, 0);
}

TEST_F(TopologicalSort, MovesANodeJustBehindItsInput) {
  Node* b = Add("b", "cos", x_);
  Add("c", "exp", x_);
  b->UpdateArg(0, Add("a", "sin", x_));
  Add("d", "neg", x_);
  EXPECT_EQ(Sorted(), "x c a b d");
  EXPECT_EQ(changes_, 1);
}

TEST_F(TopologicalSort, MovesTheOutputToTheEnd) {
  Node* a = Add("a", "sin", x_);
  graph_.Output(x_)->Append(a);
  EXPECT_EQ(Sorted(), "x a output");
}

TEST_F(TopologicalSort, KeepsTheOrderOfEffects) {
  Node* first = Add("first", "bernoulli", x_);
  Add("second", "bernoulli", x_);
  first->UpdateArg(0, Add("late", "sigmoid", x_));
  EXPECT_EQ(Sorted(), "x late first second");
}

TEST_F(TopologicalSort, LetsTheDataFlowWinOverEffects) {
  Node* user = Add("user", "unknown", x_);
  user->UpdateArg(0, Add("maker", "unknown", x_));
  graph_.Output(Add("last", "unknown", x_));
  EXPECT_EQ(Sorted(), "x maker user last output");
}

TEST_F(TopologicalSort, MovesOnlyTheLateInputAheadOfEffects) {
  Node* read = Add("read", "sin", x_);
  Add("write", "relu_", x_);
  read->SetArgs({x_, Add("late", "unknown", x_)});
  read->SetTarget("add");
  EXPECT_EQ(Sorted(), "x late read write");
}

TEST_F(TopologicalSort, SortsALongReversedChain) {
  std::vector<Node*> chain = {x_};
  for (int i = 0; i < 20'000; ++i) {
    chain.push_back(graph_.CallMethod("neg", {chain.back()}));
    x_->Append(chain.back());
  }
  Sorted();
  EXPECT_EQ(x_->next(), chain[1]);
}

TEST_F(TopologicalSort, NamesACycle) {
  Node* a = Add("a", "sin", x_);
  a->UpdateArg(0, Add("b", "cos", a));
  EXPECT_THAT([&] { Sorted(); }, ::testing::ThrowsMessage<Error>(
                                     ::testing::HasSubstr("'a' uses 'b', which uses 'a'")));
}

}  // namespace
}  // namespace fxir
