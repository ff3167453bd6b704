// Null nodes, other graphs' nodes and values that do not fit: each is an Error or is rounded.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <sstream>
#include <utility>
#include <vector>

#include "fxir/fxir.h"

namespace fxir {
namespace {

using testing::ElementsAre;

TEST(FromValues, RoundsToTheNearestAndSaturates) {
  const auto rounded = [](DType dtype, std::vector<double> values) {
    return Tensor::FromValues({.dtype = dtype, .sizes = {std::ssize(values)}}, values).ToValues();
  };
  EXPECT_THAT(rounded(DType::kInt8, {1.7, -1.7, 0.5, 1.5, 127.6, -128.6, std::nan("")}),
              ElementsAre(2, -2, 0, 2, 127, -128, 0));
  EXPECT_THAT(rounded(DType::kUInt8, {-0.6, 254.5, 255.5}), ElementsAre(0, 254, 255));
  EXPECT_THAT(rounded(DType::kInt64, {2.9999, -2.9999}), ElementsAre(3, -3));
}

TEST(NullNode, IsAnErrorWhereverItIsPassed) {
  const auto gm = GraphModule::Create();
  Graph& graph = gm->graph();
  Node* x = graph.Placeholder("x");
  Node* neg = graph.CallFunction("torch.neg", {x});
  Node* null = graph.FindNode("misspelt");
  const std::function<void()> calls[] = {
      [&] { Repr(null); },
      [&] { std::ostringstream() << Arg(Dict{{"a", List{Slice(null, 1)}}}); },
      [&] { graph.CallFunction("torch.cat", {List{x, null}}); },
      [&] { graph.CallMethod("add", {x}, {{"other", null}}); },
      [&] { graph.Output(null); },
      [&] { graph.NodeCopy(null); },
      [&] { graph.NodeCopy(neg, [&](Node*) { return null; }); },
      [&] { graph.EraseNode(null); },
      [&] { neg->IsBefore(null); },
      [&] { neg->UpdateArg(0, null); },
      [&] { neg->InsertArg(0, null); },
      [&] { neg->UpdateKwarg("out", null); },
      [&] { neg->Append(null); },
      [&] { neg->Prepend(null); },
      [&] { neg->ReplaceInputWith(null, x); },
      [&] { neg->ReplaceInputWith(x, null); },
      [&] { x->ReplaceAllUsesWith(null); },
      [&] { NodeMap<int>()[null]; },
      [&] { InferShapes(*gm).values[null]; },
      [&] { InferValue(null); },
      [&] { ModuleCalls(graph).Of(null); },
      [&] { EffectAnalysis(graph).MayAlias(x, null); },
      [&] { CallResolver(graph).Resolve(null); },
      [&] { pattern::Term{Arg(null)}; },
  };
  for (size_t i = 0; i < std::size(calls); ++i) EXPECT_THROW(calls[i](), Error) << i;
  EXPECT_EQ(graph.size(), 2);
}

TEST(NodeMap, RefusesTheNodesOfAnotherGraph) {
  const auto gm = GraphModule::Create();
  Node* x = gm->graph().Placeholder("x");
  const auto clone = gm->Clone();
  Node* twin = clone->graph().FindNode("x");
  Node* newer = clone->graph().Placeholder("y");
  for (NodeMap<int> table : {NodeMap<int>(gm->graph()), NodeMap<int>()}) {
    table[x] = 1;
    for (const Node* foreign : {twin, newer}) {
      EXPECT_THROW(table[foreign], Error);
      EXPECT_THROW(std::as_const(table)[foreign], Error);
    }
    EXPECT_EQ(std::as_const(table)[gm->graph().Placeholder("later")], 0);
    EXPECT_EQ(table[x], 1);
  }
}

}  // namespace
}  // namespace fxir
