// Memory that is handed out by bumping a pointer, never moves, and is freed all at once.

#ifndef FXIR_IR_INTERNAL_ARENA_H_
#define FXIR_IR_INTERNAL_ARENA_H_

#include <cstddef>
#include <memory>
#include <vector>

namespace fxir::internal {

class Arena {
 public:
  // Aligned for pointers, provided that every `bytes` is a multiple of their size.
  void* Allocate(size_t bytes) {
    void* memory = Reserve(bytes);
    Commit(bytes);
    return memory;
  }

  // The same in two steps. Memory that is reserved and not committed is handed out again.
  void* Reserve(size_t bytes) {
    if (bytes > static_cast<size_t>(end_ - next_)) [[unlikely]]
      AddChunk(bytes);
    return next_;
  }
  void Commit(size_t bytes) { next_ += bytes; }

  // For an arena that holds objects of one type, and nothing else.
  template <typename T, typename Visit>
  void ForEach(Visit visit) {
    for (const Chunk& chunk : chunks_) {
      const std::byte* end = &chunk == &chunks_.back() ? next_ : chunk.used_end;
      for (std::byte* at = chunk.memory.get(); at != end; at += sizeof(T)) {
        visit(*reinterpret_cast<T*>(at));
      }
    }
  }

 private:
  struct Chunk {
    std::unique_ptr<std::byte[]> memory;
    std::byte* used_end = nullptr;  // Set once the next chunk is added.
  };

  void AddChunk(size_t at_least);

  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
  size_t chunk_size_ = 512;
  std::vector<Chunk> chunks_;
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_ARENA_H_
