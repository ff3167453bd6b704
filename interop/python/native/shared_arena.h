// Memory for the many small objects that reading a graph makes. After tracing, the heap is full of
// scattered holes, and to fill and later free them would take a quarter of a crossing.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_SHARED_ARENA_H_
#define FXIR_INTEROP_PYTHON_NATIVE_SHARED_ARENA_H_

#include <nanobind/nanobind.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <memory_resource>
#include <utility>

#include "fxir/ir/opaque.h"

namespace fxir::python {

// Its objects lie side by side. They may outlive it and die on any thread; the last one to go frees
// the memory of all.
class SharedArena {
 public:
  SharedArena() = default;
  SharedArena(const SharedArena&) = delete;
  SharedArena& operator=(const SharedArena&) = delete;
  ~SharedArena() { memory_->Release(); }

  template <typename T, typename... Args>
  std::shared_ptr<const T> MakeShared(Args&&... args) {
    return std::allocate_shared<T>(Allocator<T>(memory_), std::forward<Args>(args)...);
  }

 private:
  struct Memory {
    void Release() {
      if (--users == 0) delete this;
    }

    std::pmr::monotonic_buffer_resource buffer{std::pmr::new_delete_resource()};
    std::atomic<size_t> users = 1;  // The arena, and each live object.
  };

  template <typename T>
  struct Allocator {
    using value_type = T;

    explicit Allocator(Memory* shared) : memory(shared) {}
    template <typename U>
    Allocator(const Allocator<U>& other) : memory(other.memory) {}

    T* allocate(size_t count) {
      void* block = memory->buffer.allocate(count * sizeof(T), alignof(T));
      ++memory->users;
      return static_cast<T*>(block);
    }
    void deallocate(T* /*block*/, size_t /*count*/) { memory->Release(); }

    friend bool operator==(const Allocator&, const Allocator&) = default;

    Memory* memory;
  };

  Memory* memory_ = new Memory;
};

// `Hold(object, Role::kMetadata)`, in the arena.
OpaquePtr HoldMetadata(nanobind::handle object, SharedArena& arena);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_SHARED_ARENA_H_
