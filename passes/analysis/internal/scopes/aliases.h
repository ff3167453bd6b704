// One module may have several paths. symbolic_trace records the first of them, in the order of
// `named_modules`, and the other front ends one by which it was reached. This finds the first.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SCOPES_ALIASES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SCOPES_ALIASES_H_

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph.h"

namespace fxir::internal {

// In a module's metadata, from a front end that saw the model: a dict from each further path of a
// module to its first.
inline constexpr std::string_view kAliasesKey = "fxir_aliases";

using PathMap = absl::flat_hash_map<std::string, std::string>;

// The first path for each value of `plain`, the graph's plain scope paths, that is another one.
PathMap FindAliases(const Graph& graph, const PathMap& plain);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SCOPES_ALIASES_H_
