// The record of one walk over a graph, which the shape table and the cost report are read from.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_STEP_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_STEP_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/internal/shapes/sizes.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir::internal::inference {

// The regions that a call is in, innermost last.
struct Modes {
  struct AutocastRegion {
    std::string device_type;
    std::optional<DType> dtype;  // Nothing where it is switched off.
  };

  std::vector<AutocastRegion> autocast{};
  Sizes vmap_sizes{};
};

// What a shape rule finds out. It names inputs by their place among the operands, so that calls
// with equal arguments can share one.
struct Outcome {
  Value value{};
  // The operand whose memory the result is proved to share; for a tuple, also item by item.
  std::optional<size_t> base{};
  std::vector<std::optional<size_t>> item_bases{};
  bool is_base_itself = false;  // The very tensor, and no new view of it.
  // Why there is no rule or it gave up. Empty if an unknown input is the cause.
  std::optional<std::string> failure{};
};

struct Run;

// One node.
struct Step {
  explicit Step(Call of);

  const Node* node() const { return call.node(); }

  Call call;
  // As they are when the call is made: a later `unsqueeze_` changes a tensor's sizes.
  absl::InlinedVector<Value, 2> operands{};
  std::shared_ptr<const Modes> modes{};
  Outcome outcome{};
  // The rule's, or what is recorded on the node where that holds and says more.
  Value value{};
  const Node* view_of = nullptr;
  std::vector<Run> nested;
};

// One graph, at one place that calls it.
struct Run {
  const Graph* graph = nullptr;
  std::string path{};  // From the outermost module.
  std::shared_ptr<Resolver> resolver{};
  std::vector<Step> steps{};  // One for each node.
  NodeMap<size_t> places{};   // In `steps`.
  Value result{};
  Dim times = 1;                 // How often its caller runs it. Unknown for a loop on data.
  bool is_branch = false;        // Its caller runs only one of its graphs.
  bool reshapes_inputs = false;  // In place, so that its caller sees it.

  const Step& StepOf(const Node* node) const { return steps[places[node]]; }
};

inline Step::Step(Call of) : call(std::move(of)) {}

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_STEP_H_
