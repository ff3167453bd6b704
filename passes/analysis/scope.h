// Which call of which module a node belongs to, in the same terms from every front end.
//
// Front ends record `L['self'].stem.0`, `getattr(L['fn'], '0')` or `stem.0`, with or without a
// frame for the model itself. Here each of them is `stem.0`, and the model itself is no call.

#ifndef FXIR_PASSES_ANALYSIS_SCOPE_H_
#define FXIR_PASSES_ANALYSIS_SCOPE_H_

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>

#include "fxir/ir/graph.h"
#include "fxir/ir/node.h"
#include "fxir/ir/node_map.h"

namespace fxir {

// One call of one submodule. Its address is its identity.
struct ModuleCall {
  std::string path{};  // "stem.0". Of a module that has several paths, the first.
  std::string type{};  // The public class name, "torch.nn.Conv2d"; empty if unknown.
  int number = 0;      // Which call of `path` this is, from 0.

  const ModuleCall* parent = nullptr;  // The call that made this one; null for the model itself.
  int depth = 1;                       // 1 for a call that the model itself makes.
  bool has_children = false;           // Whether it is the parent of any call.
  size_t index = 0;                    // Its place in ModuleCalls::all().

  // The id by the front end's own path and number. It differs for a module that has several paths.
  std::string recorded_id{};

  // Unique in the graph: "relu" for the first call, then "relu@1", "relu@2".
  std::string id() const;
};

// The module calls of one graph, as they were when this was made. Nested graphs are not entered.
class ModuleCalls {
 public:
  // O(nodes). A call_module node is a call of its own, with or without a scope. For a nested graph,
  // `prefix` is its path, which goes before the targets of such nodes that have no scope.
  explicit ModuleCalls(const Graph& graph, std::string_view prefix = {});
  ModuleCalls(ModuleCalls&&) = default;
  ModuleCalls& operator=(ModuleCalls&&) = default;

  // The innermost call that `node` belongs to; `parent` leads outwards. Null for the model's own
  // operators, for export's `_guards_fn`, for newer nodes, and for all that are not calls.
  const ModuleCall* Of(const Node* node) const { return innermost_[node]; }

  // In the order in which they begin, so parents come first.
  const std::deque<ModuleCall>& all() const { return calls_; }

 private:
  std::deque<ModuleCall> calls_;
  NodeMap<const ModuleCall*> innermost_;
};

}  // namespace fxir

#endif  // FXIR_PASSES_ANALYSIS_SCOPE_H_
