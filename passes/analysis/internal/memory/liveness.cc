// Buffers, and which nodes keep them alive.

#include "fxir/passes/analysis/internal/memory/liveness.h"

#include <algorithm>

#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::inference {
namespace {

struct Buffer {
  Int bytes;
  size_t first;  // Steps.
  size_t last;
};

// The buffers that a value keeps alive. A new tuple has one for each item.
struct Span {
  size_t begin = 0;
  size_t size = 0;
};

// Taking an item out of a tuple keeps only that item alive.
Span SpanOfView(const Step& step, Span base) {
  if (step.call.name() != "getitem" || base.size < 2) return base;
  const Arg index = step.call.arg(1);
  if (!index.is_int()) return base;
  return {base.begin + static_cast<size_t>((Int(index.as_int()) % base.size).get()), 1};
}

}  // namespace

Liveness LivenessOf(const Run& run, bool is_outermost) {
  const size_t count = run.steps.size();
  Liveness liveness{std::vector<Int>(count + 1), NodeMap<Int>(*run.graph)};
  std::vector<Buffer> buffers;
  NodeMap<Span> spans(*run.graph);
  for (size_t i = 0; i < count; ++i) {
    const Step& step = run.steps[i];
    const Node* node = step.node();
    for (size_t k = 0; k < node->num_operands(); ++k) {
      const Span used = spans[node->operand(k)];
      const Span needed = step.view_of == node->operand(k) ? SpanOfView(step, used) : used;
      for (size_t b = needed.begin; b < needed.begin + needed.size; ++b) {
        buffers[b].last = std::max(buffers[b].last, i);
      }
    }
    if (step.view_of != nullptr) {
      spans[node] = SpanOfView(step, spans[step.view_of]);
      if (liveness.weight_bytes[step.view_of] > 0)
        liveness.weight_bytes[node] = BytesOf(step.value);
    } else if (node->op() == Op::kGetAttr || node->input_spec().is_weight()) {
      liveness.weight_bytes[node] = BytesOf(step.value);
    } else if (node->is_call() || (node->op() == Op::kPlaceholder && is_outermost)) {
      const std::span<const Value> items =
          step.value.is_sequence() ? step.value.items() : std::span(&step.value, 1);
      spans[node] = {buffers.size(), items.size()};
      const auto& bases = step.outcome.item_bases;
      for (size_t item = 0; item < items.size(); ++item) {
        const bool is_view = item < bases.size() && bases[item];
        buffers.push_back({is_view ? 0 : BytesOf(items[item]), i, node->is_call() ? i : count - 1});
      }
    }
  }

  std::vector<Int>& bytes = liveness.bytes;
  for (const Buffer& buffer : buffers) {
    bytes[buffer.first] += buffer.bytes;
    bytes[buffer.last + 1] -= buffer.bytes;
  }
  bytes.pop_back();
  for (size_t i = 1; i < count; ++i) bytes[i] += bytes[i - 1];
  return liveness;
}

}  // namespace fxir::internal::inference
