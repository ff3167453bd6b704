#ifndef FXIR_TESTS_IR_SUPPORT_H_
#define FXIR_TESTS_IR_SUPPORT_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"

namespace fxir::test {

// The nodes' names, with a space between each two.
template <typename Nodes>
std::string Names(const Nodes& nodes) {
  std::string names;
  for (const Node* node : nodes) names += (names.empty() ? "" : " ") + node->name();
  return names;
}

inline auto Refuses(const std::string& words) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
}

// x -> a -> b -> c -> output
struct Chain : testing::Test {
  Node* Call(const char* name, ArgSpan args = {}) {
    return graph.CreateNode(Op::kCallFunction, "torch.relu", args, {}, name);
  }
  std::string Order() const { return Names(graph.nodes()); }

  std::shared_ptr<GraphModule> module = GraphModule::Create();
  Graph& graph = module->graph();
  Node* x = graph.Placeholder("x");
  Node* a = Call("a", {x});
  Node* b = Call("b", {a});
  Node* c = Call("c", {b});
  Node* output = graph.Output(c);
};

}  // namespace fxir::test

#endif  // FXIR_TESTS_IR_SUPPORT_H_
