// Testing a pass as text in, text out. A pass is anything that can be called with a GraphModule&;
// its result is ignored. serialization/parse.h shows the syntax.

#ifndef FXIR_TESTS_SUPPORT_GRAPHS_H_
#define FXIR_TESTS_SUPPORT_GRAPHS_H_

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <string_view>

#include "fxir/ir/graph_module.h"
#include "fxir/serialization/compare.h"
#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"

namespace fxir {

// Expects `module` to lint and to have the structure of `text`, whatever the nodes are named. The
// table counts only if `text` has one, and a node's value only if `text` gives it.
inline void ExpectGraph(const GraphModule& module, std::string_view text) {
  EXPECT_NO_THROW(module.Lint());
  const std::shared_ptr<GraphModule> expected = Parse(text, "expected");
  const std::string diff = Diff(*expected, module, {.table = !expected->is_bare()});
  ASSERT_TRUE(diff.empty()) << "- expected, + actual:\n" << diff;

  auto actual = module.graph().nodes().begin();
  for (const Node* node : expected->graph().nodes()) {
    if (node->value().is_known()) {
      EXPECT_EQ((*actual)->value().ToString(), node->value().ToString()) << "at " << node->name();
    }
    ++actual;
  }
}

// Expects `pass` to turn `before` into `after`, in the sense of ExpectGraph.
template <typename Pass>
void ExpectBecomes(const Pass& pass, std::string_view before, std::string_view after) {
  const std::shared_ptr<GraphModule> module = Parse(before, "before");
  pass(*module);
  ExpectGraph(*module, after);
}

// Expects `pass` to leave the nodes, their names and the table as they are.
template <typename Pass>
void ExpectUnchanged(const Pass& pass, std::string_view text) {
  constexpr TextOptions kStructure{.values = false, .metadata = false};
  const std::shared_ptr<GraphModule> module = Parse(text, "before");
  const std::string before = ToText(*module, kStructure);
  pass(*module);
  EXPECT_EQ(ToText(*module, kStructure), before);
}

}  // namespace fxir

#endif  // FXIR_TESTS_SUPPORT_GRAPHS_H_
