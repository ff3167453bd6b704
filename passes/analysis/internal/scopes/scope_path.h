// Turns the paths that front ends record in a scope into plain dotted ones.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SCOPES_SCOPE_PATH_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SCOPES_SCOPE_PATH_H_

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph.h"
#include "fxir/ir/module.h"

namespace fxir::internal {

// In the open metadata of a node that modules returned within a container. For each of them it
// holds the call's recorded id, the container's structure, and which of its tensors the node is. A
// structure is a tuple: ("tensor",), ("constant", value), or the name of a class and the structures
// of its items, for a dict both keys and values.
inline constexpr std::string_view kReturnedKey = "fxir_returned";

// The plain form of each path in the scopes of the calls of `graph`. It is empty for what is no
// submodule: the model itself, and a slice of a container. The whole graph is needed because only
// the paths together show which of torch.compile's variables is the model.
absl::flat_hash_map<std::string, std::string> PlainScopePaths(const Graph& graph);

// Whether torch.export.unflatten made `module`, a graph, to stand for a module of another class.
bool IsUnflattened(const Module& module);

// The public name of the class that `module` is or stands for. Empty for null.
std::string ClassOf(const Module* module);

// torch.export.unflatten files a second, different call of `block` under `block@1`.
std::string WithoutCallNumbers(std::string_view target);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SCOPES_SCOPE_PATH_H_
