// The first step of functionalizing: every write becomes a call that computes and a `copy_`.
//
//   r = row.add_(y); f(r)       -->   v = add(row, y); copy_(row, v); f(row)
//   x.unsqueeze_(0); f(x)       -->   u = unsqueeze(x, 0); f(u)
//
// The graph does what it did, and no tensor changes its sizes any more.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_ASSIGNMENTS_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_ASSIGNMENTS_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/internal/shapes/assumed.h"
#include "fxir/passes/operators/internal/decompositions/functional_form.h"

namespace fxir::internal::functionalize {

inline constexpr std::string_view kAssign = "torch.ops.aten.copy_.default";

struct Assignment {
  lowering::Fit fit;
  std::string writer;  // The name of the node that it was made for, for messages.
};
using Assignments = absl::flat_hash_map<const Node*, Assignment>;

// Whether the node is known to write, or is spelled so. A call of a nested graph is not.
bool IsWriter(const Binding& binding);

// `value` with the dtype and device of `like`.
lowering::Term CastLike(const lowering::Term& value, const lowering::Term& like);
bool HaveSameSizes(const Value& a, const Value& b);

// Returns how many calls it replaced. Throws kUnsupported midway for one that it cannot.
size_t SeparateAssignments(Graph& graph, const AssumedValues& values, Assignments& assignments);

}  // namespace fxir::internal::functionalize

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_ASSIGNMENTS_H_
