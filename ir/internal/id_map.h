// A side table by the ids of a graph's nodes, targets or skeletons. It is NodeMap without the
// checks.

#ifndef FXIR_IR_INTERNAL_ID_MAP_H_
#define FXIR_IR_INTERNAL_ID_MAP_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace fxir::internal {

// Erased nodes keep their ids and what they used, so a walk over the live ones may meet few of
// all ids. This is a vector as far as that costs O(nodes), and a hash table beyond.
template <typename T>
class IdMap {
 public:
  IdMap(size_t id_bound, size_t nodes) : low_(std::min(id_bound, kIdsPerNode * nodes)) {
    if (low_.size() < id_bound) high_.reserve(nodes);
  }

  // At first `T()`. No entry moves before one for each of the nodes has been made.
  T& operator[](uint32_t id) { return id < low_.size() ? low_[id] : Enter(id); }
  const T& operator[](uint32_t id) const { return id < low_.size() ? low_[id] : Find(id); }

 private:
  static constexpr size_t kIdsPerNode = 4;

  [[gnu::noinline, gnu::cold]] T& Enter(uint32_t id) { return high_[id]; }
  [[gnu::noinline, gnu::cold, gnu::pure]] const T& Find(uint32_t id) const {
    const auto found = high_.find(id);
    return found != high_.end() ? found->second : absent_;
  }

  std::vector<T> low_;
  absl::flat_hash_map<uint32_t, T> high_;
  T absent_{};
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_ID_MAP_H_
