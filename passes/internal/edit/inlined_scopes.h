// Gives inlined nodes the scopes that they would have had in a graph that was never nested.
//
// A partition or a region is no module of the model, and its nodes' scopes start at the model
// already. A graph that was traced as a leaf, or made by torch.export.unflatten, is one: each call
// of it is a new call of everything within.

#ifndef FXIR_PASSES_INTERNAL_EDIT_INLINED_SCOPES_H_
#define FXIR_PASSES_INTERNAL_EDIT_INLINED_SCOPES_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// Whether `callee`, which `call` runs, is a module of the model, and not a partition or a region.
bool HasOwnScopes(const Node* call, const GraphModule& callee);

class InlinedScopes {
 public:
  // One call of a nested graph that is a module of the model.
  struct Instance {
    std::vector<ScopeFrame> frames;  // The last is its own.
    bool is_unflattened;             // Then the nesting says it all, and inner scopes are ignored.
    absl::flat_hash_map<std::pair<std::string, int>, ScopeFrame> inner_calls{};
  };

  // The innermost such call that is being inlined; null if there is none.
  using Context = std::shared_ptr<Instance>;

  // The context for the nodes of `callee`, when `call` runs it.
  Context Enter(const Node* call, const GraphModule& callee, const Context& context);

  Scope Of(const Node* node, const Context& context);

 private:
  std::vector<ScopeFrame> FramesOf(const Node* node, const Context& context);
  ScopeFrame NewCall(const std::string& path, std::string type);
  const std::string& PlainPath(const Node* node, const ScopeFrame& frame);

  absl::flat_hash_map<std::string, int> calls_;
  absl::flat_hash_map<const Graph*, absl::flat_hash_map<std::string, std::string>> plain_paths_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_EDIT_INLINED_SCOPES_H_
