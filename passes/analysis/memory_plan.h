// A place in one arena for each tensor that a graph computes. See docs/lowering.md.

#ifndef FXIR_PASSES_ANALYSIS_MEMORY_PLAN_H_
#define FXIR_PASSES_ANALYSIS_MEMORY_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/analysis/shapes.h"

namespace fxir {

struct MemoryPlanOptions {
  ShapeOptions shapes{};   // A plan is for numbers: a symbol that these leave open takes its hint.
  int64_t alignment = 64;  // Of each offset, in bytes. A power of two.
};

// The memory of one computed tensor, which its views and the calls that work on it in place share.
// The graph's results have buffers; its inputs and weights have none.
struct PlannedBuffer {
  // The node that makes it. Within a nested graph, after that graph's path: "submod_0.gate", and
  // "submod_0@1.gate" for the second call of it.
  std::string name{};
  std::optional<size_t> item{};  // Which of the node's results it is, if that has several.
  int64_t offset = 0;
  int64_t size = 0;  // In bytes, not rounded up. For a size that depends on data, the most.
  // The same in terms of the graph's symbols, where it can be told without their values.
  std::optional<Expr> symbolic_size{};
  size_t first = 0;  // The steps during which it is needed, both included.
  size_t last = 0;
};

// An immutable result; copying is O(1). It does not refer to the module.
class MemoryPlan {
 public:
  int64_t size() const;  // Of the arena, in bytes.
  // The most bytes that are alive at one step, with each buffer's rounded up to the alignment.
  int64_t lower_bound() const;
  std::span<const PlannedBuffer> buffers() const;  // In the order in which they are made.
  // The name of each node, in the order in which they run. A nested graph's come before its call.
  std::span<const std::string> steps() const;
  std::span<const SymbolValue> symbols() const;

  // Where the buffer of a node's result, or of one `item` of its results, begins. That of a view is
  // its base's, so the view's own offset into the storage is still to be added. Nothing for a
  // number, an input, a weight, or a view of one.
  //
  // Throws kNotFound for a node or item that was not planned, and kInvalidArgument for a node whose
  // graph is called more than once: that has a name for each call.
  std::optional<int64_t> OffsetOf(const Node* node, size_t item = 0) const;
  std::optional<int64_t> OffsetOf(std::string_view name, size_t item = 0) const;

 private:
  friend MemoryPlan PlanMemory(const GraphModule& module, const MemoryPlanOptions& options);

  struct Rep;

  explicit MemoryPlan(std::shared_ptr<const Rep> rep) : rep_(std::move(rep)) {}

  std::shared_ptr<const Rep> rep_;
};

// For a run of the nodes in their order. No result overlaps an operand of its call, unless it is a
// view of that or works in place. Needs no weights. About O(size log size).
//
// Throws as InferShapes does, and kUnsupported, naming the node, for a result whose size is unknown
// or depends on data without a bound.
MemoryPlan PlanMemory(const GraphModule& module, const MemoryPlanOptions& options = {});

// The buffers and the totals, for people and for programs.
std::string MemoryPlanTable(const MemoryPlan& plan);
std::string MemoryPlanJson(const MemoryPlan& plan);

// A picture of the arena over time. Each buffer has its name and size for a tooltip.
std::string MemoryPlanSvg(const MemoryPlan& plan);

}  // namespace fxir

#endif  // FXIR_PASSES_ANALYSIS_MEMORY_PLAN_H_
