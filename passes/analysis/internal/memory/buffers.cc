// Each value is given a *cell*, which a view shares with its base. A use keeps a cell alive, and a
// cell keeps others alive: a tuple its items, a doubtful view its operands. Those come before it,
// so one backward pass over the cells finishes the lifetimes.

#include "fxir/passes/analysis/internal/memory/buffers.h"

#include <algorithm>
#include <span>
#include <utility>

#include "fxir/passes/analysis/internal/memory/view_chains.h"
#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::inference {
namespace {

using CellId = size_t;
using CellIds = absl::InlinedVector<CellId, 2>;

constexpr CellId kNoMemory = 0;

struct Cell {
  std::optional<size_t> buffer{};
  CellIds items{};
  CellIds kept{};
  size_t last = 0;
};

// Whether a call may make its operand at `index` hold the memory of its other operands, as
// `x.set_(y)` and `items[0] = y` do.
bool StoresInto(const Step& step, size_t index, const Run& run, const Link& link) {
  if (!Resolver::BindingOf(step.call).uses[index].is_written) return false;
  if (step.call.has(Trait::kInPlaceView)) return link.kind == Link::Kind::kBase;
  const bool is_list = run.StepOf(step.node()->operand(index)).value.kind() == Value::Kind::kList;
  return is_list && (step.call.is_python_operator() || step.call.effects().unknown);
}

class BufferFinder {
 public:
  explicit BufferFinder(BufferUse use) : use_(use), cells_(1) {}

  Buffers Find(const Run& run) && {
    Walk(run, nullptr);
    for (const CellId id : stored_) KeepUntil(id, now() - 1);
    for (size_t id = cells_.size(); id-- > 0;) {
      const Cell& cell = cells_[id];
      if (cell.buffer) found_.buffers[*cell.buffer].last = cell.last;
      for (const CellId item : cell.items) KeepUntil(item, cell.last);
      for (const CellId kept : cell.kept) KeepUntil(kept, cell.last);
    }
    return std::move(found_);
  }

 private:
  // One run of one graph.
  struct Frame {
    const Run& run;
    ViewChains chains;
    NodeMap<CellId> cells;
  };

  size_t now() const { return found_.steps.size(); }
  void KeepUntil(CellId id, size_t step) { cells_[id].last = std::max(cells_[id].last, step); }

  CellId Add(Cell cell) {
    cell.last = now();
    cells_.push_back(std::move(cell));
    return cells_.size() - 1;
  }

  // Returns the cell of the graph's result. `inputs` is null for the outermost graph.
  CellId Walk(const Run& run, const CellIds* inputs) {
    Frame frame{run,
                ViewChains(
                    *run.graph, [&](const Node* node) { return &run.StepOf(node); }, context_),
                NodeMap<CellId>(*run.graph)};
    CellId result = kNoMemory;
    size_t placeholders = 0;
    for (const Step& step : run.steps) {
      const Node* node = step.node();
      CellId cell = kNoMemory;
      if (node->is_call()) {
        cell = OfCall(step, frame);
        if (use_ == BufferUse::kPlan) NoteStoredOperands(step, frame);
      } else if (node->op() == Op::kOutput) {
        if (node->num_args() > 0) result = OfArgument(node->arg(0), frame);
      } else if (node->op() == Op::kPlaceholder && inputs != nullptr) {
        if (placeholders < inputs->size()) cell = (*inputs)[placeholders++];
      } else {
        const bool is_weight = node->op() == Op::kGetAttr || node->input_spec().is_weight();
        cell = Allocate(step, is_weight ? Buffer::Kind::kWeight : Buffer::Kind::kInput, now());
      }
      frame.cells[node] = cell;
      KeepUntil(cell, now());
      // Taking an item out of a tuple keeps only that item alive.
      for (size_t i = 0; i < node->num_operands() && !frame.chains[node].item; ++i) {
        KeepUntil(frame.cells[node->operand(i)], now());
      }
      Buffers::Entry entry{&run, &step, {}};
      if (cells_[cell].items.empty()) {
        entry.results.assign(std::max<size_t>(step.value.items().size(), 1), cells_[cell].buffer);
      }
      for (const CellId item : cells_[cell].items) entry.results.push_back(cells_[item].buffer);
      found_.steps.push_back(std::move(entry));
    }
    return result;
  }

  // Who reads them through their new holder is not followed, so they stay alive to the end.
  void NoteStoredOperands(const Step& step, const Frame& frame) {
    const Node* node = step.node();
    for (size_t holder = 0; holder < node->num_operands(); ++holder) {
      if (!StoresInto(step, holder, frame.run, frame.chains[node])) continue;
      for (size_t i = 0; i < node->num_operands(); ++i) {
        if (i != holder) stored_.push_back(frame.cells[node->operand(i)]);
      }
      return;
    }
  }

  CellId OfArgument(const Arg& arg, const Frame& frame) {
    if (arg.is_node()) return frame.cells[arg.as_node()];
    if (arg.node_count() == 0) return kNoMemory;
    Cell tuple;
    for (const Arg& item : arg) tuple.items.push_back(OfArgument(item, frame));
    return Add(std::move(tuple));
  }

  CellId OfCall(const Step& step, const Frame& frame) {
    const Node* node = step.node();
    const Link& link = frame.chains[node];
    if (link.item) {
      const CellId tuple = frame.cells[node->operand(0)];
      return *link.item < cells_[tuple].items.size() ? cells_[tuple].items[*link.item] : tuple;
    }
    const size_t first = now();
    if (use_ == BufferUse::kPlan && !step.nested.empty()) {
      if (const std::optional<CellId> result = WalkNested(step, frame)) return *result;
    }
    if (link.kind != Link::Kind::kBase) return Share(step, frame.cells[link.parent]);
    if (step.view_of != nullptr && cells_[frame.cells[step.view_of]].items.empty()) {
      return frame.cells[step.view_of];
    }
    CellIds kept;
    if (use_ == BufferUse::kPlan) {
      for (const Node* operand : link.may_share) kept.push_back(frame.cells[operand]);
    }
    return Allocate(step, Buffer::Kind::kIntermediate, first, kept, &frame);
  }

  // `resize_` and `out=` may make a tensor outgrow its memory.
  CellId Share(const Step& step, CellId base) {
    const std::optional<size_t> index = cells_[base].buffer;
    if (index && step.value.is_tensor() &&
        (step.call.is_out() || step.call.has(Trait::kInPlaceView))) {
      Value& largest = found_.buffers[*index].value;
      if (largest.is_tensor() && !ProvedAtMost(BytesSpanned(step.value), BytesSpanned(largest))) {
        largest = step.value;
      }
    }
    return base;
  }

  CellId Allocate(const Step& step, Buffer::Kind kind, size_t first, const CellIds& kept = {},
                  const Frame* frame = nullptr) {
    const auto allocate = [&](const Value& value, std::optional<size_t> item) {
      if (value.is_known() && !HasTensor(value)) return kNoMemory;
      found_.buffers.push_back({kind, first, now(), now(), item, value});
      return Add({.buffer = found_.buffers.size() - 1, .kept = kept});
    };
    if (!step.value.is_sequence()) return allocate(step.value, std::nullopt);
    const auto& bases = step.outcome.item_bases;
    Cell tuple;
    for (const Value& value : step.value.items()) {
      const size_t item = tuple.items.size();
      const bool is_view = item < bases.size() && bases[item] && frame != nullptr;
      tuple.items.push_back(is_view ? frame->cells[step.node()->operand(*bases[item])]
                                    : allocate(value, item));
    }
    return Add(std::move(tuple));
  }

  // A graph that simply runs once works on its caller's buffers, and its results are the call's.
  // Control flow has results of its own, for which this returns nothing: they are alive, as its
  // operands are, while any of its graphs runs.
  std::optional<CellId> WalkNested(const Step& step, const Frame& frame) {
    const Node* node = step.node();
    const bool is_plain = node->op() == Op::kCallModule || step.call.has(Trait::kRegion);
    CellIds inputs;
    if (!is_plain) {
      for (const Run& nested : step.nested) Walk(nested, &inputs);
      return std::nullopt;
    }
    const std::span<const size_t> graphs = step.call.graph_arguments();
    for (size_t i = graphs.empty() ? 0 : graphs[0] + 1; i < node->num_args(); ++i) {
      inputs.push_back(OfArgument(node->arg(i), frame));
    }
    return Walk(step.nested[0], &inputs);
  }

  const BufferUse use_;
  const std::shared_ptr<ResolverContext> context_ = std::make_shared<ResolverContext>();
  std::vector<Cell> cells_;
  CellIds stored_;
  Buffers found_;
};

}  // namespace

Buffers FindBuffers(const Run& run, BufferUse use) { return BufferFinder(use).Find(run); }

Dim BytesSpanned(const Value& tensor) {
  if (tensor.tensor().sizes.size() > kMaxRank) return Dim::Unknown();
  const Shape shape = Shape::Of(tensor);
  const Dim offset = shape.offset.is_known() ? shape.offset : 0;
  const Dim item = ItemSize(shape.dtype);
  if (shape.numel().Is(0)) return 0;
  // A stride that is symbolic, like one that is unknown, is that of a dense tensor in practice.
  if (IsProvedDense(shape) || !std::ranges::all_of(shape.strides, &Dim::is_int)) {
    return offset * item + shape.bytes();
  }
  Dim last = offset;
  for (size_t i = 0; i < shape.rank(); ++i) last += (shape.sizes[i] - 1) * shape.strides[i];
  return (last + 1) * item;
}

}  // namespace fxir::internal::inference
