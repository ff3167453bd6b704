// Memory that is handed out by bumping a pointer, never moves, and is freed all at once.

#ifndef FXIR_IR_INTERNAL_ARENA_H_
#define FXIR_IR_INTERNAL_ARENA_H_

#include <cstddef>
#include <memory>
#include <vector>

namespace fxir::internal {

class Arena {
 public:
  static constexpr size_t kCacheLine = 64;

  // Each chunk starts at a cache line, so objects of half or all of that size never straddle two.
  void* Allocate(size_t bytes) {
    void* memory = Reserve(bytes);
    Commit(bytes);
    return memory;
  }

  // The same in two steps. Memory that is reserved and not committed is handed out again.
  void* Reserve(size_t bytes) {
    if (bytes > room()) [[unlikely]]
      AddChunk(bytes);
    return next_;
  }
  void Commit(size_t bytes) { next_ += bytes; }

  // What can be had without a new chunk, and where.
  size_t room() const { return end_ - next_; }
  void* next() const { return next_; }

 private:
  void AddChunk(size_t at_least);

  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
  size_t chunk_size_ = 512;
  std::vector<std::unique_ptr<std::byte[]>> chunks_;
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_ARENA_H_
