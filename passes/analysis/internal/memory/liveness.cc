// Adds up the buffers of buffers.h step by step.

#include "fxir/passes/analysis/internal/memory/liveness.h"

#include <optional>

#include "fxir/passes/analysis/internal/memory/buffers.h"
#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::inference {

Liveness LivenessOf(const Run& run, bool is_outermost) {
  const size_t count = run.steps.size();
  const Buffers found = FindBuffers(run, BufferUse::kEstimate);
  Liveness liveness{std::vector<Int>(count + 1), NodeMap<Int>(*run.graph)};
  std::vector<Int>& bytes = liveness.bytes;
  for (const Buffer& buffer : found.buffers) {
    const bool is_input = buffer.kind == Buffer::Kind::kInput;
    if (buffer.kind == Buffer::Kind::kWeight || (is_input && !is_outermost)) continue;
    const Int size = BytesOf(buffer.value);
    bytes[buffer.first] += size;
    bytes[is_input ? count : buffer.last + 1] -= size;
  }
  bytes.pop_back();
  for (size_t i = 1; i < count; ++i) bytes[i] += bytes[i - 1];

  for (const Buffers::Entry& entry : found.steps) {
    const std::optional<size_t> buffer = entry.results[0];
    if (buffer && found.buffers[*buffer].kind == Buffer::Kind::kWeight) {
      liveness.weight_bytes[entry.step->node()] = BytesOf(entry.step->value);
    }
  }
  return liveness;
}

}  // namespace fxir::internal::inference
