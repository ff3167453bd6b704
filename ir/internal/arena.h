// Memory that is handed out by bumping a pointer, never moves, and is freed all at once.

#ifndef FXIR_IR_INTERNAL_ARENA_H_
#define FXIR_IR_INTERNAL_ARENA_H_

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace fxir::internal {

class Arena {
 public:
  // Aligned for pointers, provided that every `bytes` is a multiple of their size.
  void* Allocate(size_t bytes) {
    if (bytes > left_) AddChunk(bytes);
    left_ -= bytes;
    return std::exchange(next_, next_ + bytes);
  }

 private:
  // Chunks double, so that a nested graph of five nodes stays small.
  static constexpr size_t kLargestChunk = size_t{64} << 10;

  void AddChunk(size_t at_least) {
    chunk_size_ = std::min(2 * chunk_size_, kLargestChunk);
    const size_t size = std::max(chunk_size_, at_least);
    next_ = chunks_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(size)).get();
    left_ = size;
  }

  std::byte* next_ = nullptr;
  size_t left_ = 0;
  size_t chunk_size_ = 512;
  std::vector<std::unique_ptr<std::byte[]>> chunks_;
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_ARENA_H_
