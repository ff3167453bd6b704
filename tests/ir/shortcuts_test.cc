// The usual edits take shortcuts. Each must refuse, and do, just what the general way does.

#include <optional>
#include <vector>

#include "fxir/tests/ir/support.h"

namespace fxir::test {
namespace {

TEST_F(Chain, ARepeatedCallKeepsItsOwnConstants) {
  const Target mul = graph.Intern("torch.mul");
  const std::vector<Arg> seconds = {1, 1, 1.0, true, b, 1, List{a}, List{b}, "1", nullptr, b, b};
  for (const Arg& second : seconds) {
    EXPECT_TRUE(graph.CallFunction(mul, {a, second})->args() == Tuple({a, second}));
    EXPECT_TRUE(graph.CallFunction(mul, {second, a})->args() == Tuple({second, a}));
  }
  graph.CallFunction(mul, {a}, {{"other", 1}});
  EXPECT_TRUE(graph.CallFunction(mul, {a, 1})->kwargs().empty());
}

TEST_F(Chain, ARepeatedCallIsCheckedAllTheSame) {
  const Target add = graph.Intern("torch.add");
  Node* erased = graph.CallFunction(add, {a, b});
  graph.EraseNode(erased);
  Graph other;
  Node* foreign = other.Placeholder("foreign");
  Node* null = nullptr;
  EXPECT_THAT([&] { graph.CallFunction(add, {a, erased}); }, Refuses("it was erased"));
  EXPECT_THAT([&] { graph.CallFunction(add, {a, foreign}); }, Refuses("another graph"));
  EXPECT_THAT([&] { graph.CallFunction(add, {null, a}); }, Refuses("null"));
  EXPECT_EQ(Names(a->users()), "b");
  EXPECT_EQ(graph.CallFunction(add, {a, b})->name(), "add_1");
}

TEST_F(Chain, UpdatingAnArgumentTracksWhetherTheGraphIsInOrder) {
  Node* value = Call("value");
  x->Append(value);
  Node* last = Call("last", {value});
  a->UpdateArg(0, last);  // `b` now depends on a later node.
  EXPECT_EQ(value->ReplaceAllUsesWith(b), 0u);
  EXPECT_THAT([&] { last->UpdateArg(0, last); }, Refuses("itself"));
  a->UpdateArg(0, x);
  EXPECT_EQ(value->ReplaceAllUsesWith(b), 1u);
  graph.Lint();
}

TEST_F(Chain, UsesMoveInOrderAroundTheReplacementsOwn) {
  Node* before = Call("before", {a, a});
  Node* relu = Call("relu", {a});
  a->Append(relu);
  Call("own", {relu});
  Node* after = Call("after", {a});
  EXPECT_EQ(a->ReplaceAllUsesWith(relu), 4u);
  EXPECT_EQ(Names(relu->users()), "own b before after");
  graph.EraseNode(after);
  graph.EraseNode(before);
  Call("again", {a, relu});
  EXPECT_EQ(Names(a->users()), "relu again");
  EXPECT_EQ(Names(relu->users()), "own b again");
}

TEST_F(Chain, ManyScopesCloseInAnyOrder) {
  std::vector<std::optional<InsertionScope>> scopes(20);
  for (size_t i = 0; i < scopes.size(); ++i) {
    scopes[i].emplace(graph.InsertingBefore(i == 7 ? a : i == 19 ? b : c));
  }
  for (size_t i = 0; i < 19; ++i) {
    if (i != 7) scopes[i].reset();
  }
  Call("inner");
  scopes[19].reset();
  Call("outer");
  scopes[7].reset();
  Call("none");
  EXPECT_EQ(Order(), "x outer a inner b c none output");
}

}  // namespace
}  // namespace fxir::test
