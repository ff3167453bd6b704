// What a few calls do to memory, seen from outside: what they write, and what their results share.
// A rewrite compares the footprint of the matched nodes with that of the replacement.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_FOOTPRINT_H_
#define FXIR_PASSES_REWRITE_INTERNAL_FOOTPRINT_H_

#include <cstddef>
#include <span>
#include <vector>

#include "fxir/passes/internal/edit/sweep_state.h"

namespace fxir::internal {

// Where the memory of a value may come from.
struct Sharing {
  std::vector<const Node*> outside;  // Values that the calls were given.
  std::vector<const Node*> inside;   // Calls that allocate it.
  // A hash of the operators on the way that may either copy or alias, such as `reshape`; 0 if there
  // are none. Where two sides have the same hash, they alias in the same cases.
  size_t maybe_view_ops_hash = 0;
  bool is_unknown = false;  // It comes from an unknown call, which counts as allocating.
};

struct Footprint {
  std::vector<Sharing> outputs;
  std::vector<const Node*> written;  // Outside values, by known calls.
  bool has_unknown = false;

  // Of a replacement's nodes only.
  NodeMap<bool> is_fresh;  // Whether the result surely has memory of its own.
};

// `nodes` are in graph order. Those among them that are `out_of_place` count as such.
Footprint FootprintOfMatch(SweepState& sweep, std::span<Node* const> nodes,
                           std::span<Node* const> outputs, std::span<Node* const> out_of_place);

// The outside of a whole graph is its placeholders and get_attr nodes.
Footprint FootprintOfBody(SweepState& sweep, std::span<Node* const> outputs);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_FOOTPRINT_H_
