// Immutable sets of layers that share their parts.
//
// Each block of a residual stream reads all earlier ones, so as lists its sets would be quadratic.
// Here a set is a binary trie over the layers' indices (a Patricia tree), and a union copies only
// the paths on which its operands differ: adding one layer takes O(log layers) time and memory.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_LAYERS_LAYER_SETS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_LAYERS_LAYER_SETS_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace fxir::internal {

class LayerSets {
 public:
  using Set = uint32_t;
  static constexpr Set kEmpty = 0;

  explicit LayerSets(uint32_t num_layers);

  static Set Single(uint32_t layer) { return layer + 1; }
  // Throws kLimitExceeded if the sets have too little in common to fit in memory.
  Set Union(Set a, Set b);

  // These two leave out `except`.
  size_t Count(Set set, uint32_t except) const;
  // The `most` highest members, in ascending order.
  std::vector<size_t> Members(Set set, uint32_t except, size_t most) const;

 private:
  // The members lie in [first, first + span), and `span` is a power of two that divides `first`.
  // Unless it is 1, `low` and `high` are the members of each half, and neither is empty.
  struct Trie {
    uint32_t first = 0;
    uint32_t span = 0;
    uint32_t size = 0;
    Set low = kEmpty;
    Set high = kEmpty;
  };

  Set Join(Set low, Set high);

  std::vector<Trie> tries_;
  absl::flat_hash_map<std::pair<Set, Set>, Set> unions_;  // Of two sets that have the same range.
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_LAYERS_LAYER_SETS_H_
