// How an arena grows: by chunks that double in size, up to large ones in huge pages.

#include "fxir/ir/internal/arena.h"

#include <algorithm>
#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace fxir::internal {
namespace {

// Chunks double, so that a nested graph of five nodes stays small, and then take one large size.
constexpr size_t kLastDoubling = size_t{1} << 20;
constexpr size_t kLargeChunk = size_t{16} << 20;

// With small pages, a large graph spends most of its building in page faults, and much of each
// walk in translating addresses. This is only a hint, so its result does not matter.
void AskForHugePages([[maybe_unused]] std::byte* chunk, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t skipped = page - reinterpret_cast<uintptr_t>(chunk) % page;
  madvise(chunk + skipped, (size - skipped) / page * page, MADV_HUGEPAGE);
#endif
}

}  // namespace

void Arena::AddChunk(size_t at_least) {
  chunk_size_ = chunk_size_ < kLastDoubling ? 2 * chunk_size_ : kLargeChunk;
  const size_t size = std::max(chunk_size_, at_least);
  size_t space = size + kCacheLine;
  void* start = chunks_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(space)).get();
  next_ = static_cast<std::byte*>(std::align(kCacheLine, size, start, space));
  end_ = next_ + size;
  if (size >= kLargeChunk) AskForHugePages(next_, size);
}

}  // namespace fxir::internal
