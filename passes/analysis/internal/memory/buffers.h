// The pieces of memory that a run makes, and from which step to which each is needed: from the call
// that makes it to the last use of any view of it, as in FX's generated code without autograd.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_BUFFERS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_BUFFERS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {

struct Buffer {
  enum class Kind : uint8_t { kIntermediate, kInput, kWeight };

  Kind kind;
  size_t first;  // In Buffers::steps, as are the next two. Both ends are included.
  size_t last;
  size_t maker;                // That of a call which runs graphs comes after theirs.
  std::optional<size_t> item;  // Which of the maker's results it is, if that has several.
  // The tensor that needs the most of it: the first, unless one is resized. It may be unknown.
  Value value;
};

struct Buffers {
  struct Entry {
    const Run* run;
    const Step* step;
    // The buffer of the result, or one for each item of a tuple. A number has none.
    absl::InlinedVector<std::optional<size_t>, 1> results;
  };

  std::vector<Buffer> buffers;  // In the order of their makers.
  std::vector<Entry> steps;
};

enum class BufferUse : uint8_t {
  // Nested graphs are left out, and a result that only may be a view is taken for a copy.
  kEstimate,
  // The steps of a nested graph come before that of its call. A result that only may be a view has
  // a buffer and keeps its operands' alive too, so that either is safe.
  kPlan,
};

// O(steps).
Buffers FindBuffers(const Run& run, BufferUse use);

// Of the memory that a new tensor lies in, with any gaps that its strides leave.
Dim BytesSpanned(const Value& tensor);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_BUFFERS_H_
