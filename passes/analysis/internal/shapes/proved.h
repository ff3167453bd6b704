// The values that a pass may rely on: those that follow from the contract, with no recorded value.
//
// A node of a nested graph is evaluated once for each place that calls the graph, so a pass asks
// whether something holds in all of its evaluations. A graph that may also run in a way that
// inference does not follow has none, and nothing holds in it.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_PROVED_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_PROVED_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "fxir/passes/analysis/internal/shapes/inputs.h"
#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal {

// One node, in one run of its graph.
struct Evaluation {
  const inference::Step& step;
  // Whether the operands have their dtypes also after `.half()` on the module, under autocast and
  // with another default dtype. Otherwise a floating dtype may turn out to be another.
  bool has_fixed_dtypes;
  // Not in the body of a loop, of which inference sees only the first round.
  bool has_fixed_strides;
  // As `has_fixed_dtypes`, of the result.
  bool has_fixed_result;

  const Value& result() const { return step.value; }
  // The first argument of a call, when the call is made. Unknown unless it is a node.
  Value Input() const;
};

// Whether a call that gives `dtype` without autocast gives it under autocast too.
bool AutocastKeeps(const AutocastPolicy& policy, DType dtype);

// It describes the module as it is at the first question. Later edits must keep the values of the
// nodes that are asked about.
class ProvedValues {
 public:
  // Infers only once it is asked. If the shapes do not fit together, nothing holds.
  explicit ProvedValues(const GraphModule& root) : root_(root) {}
  // From these contracts, one for each placeholder, instead. Throws as InferShapes does.
  ProvedValues(const GraphModule& root, std::span<const InputContract> contracts);
  // What holds for the recorded examples. That is no proof, but tells which check is worth adding.
  static ProvedValues ForExamples(const GraphModule& root);

  // Whether `node` has evaluations, and `test` accepts each.
  bool Always(const Node* node, absl::FunctionRef<bool(const Evaluation&)> test);

 private:
  struct GraphRun {
    const inference::Run* run;
    bool is_in_loop;
    NodeMap<bool> has_fixed_operands;
    NodeMap<bool> has_fixed_result;
  };

  void InferFrom(std::span<const InputContract> contracts);
  void Infer(const inference::Inputs& inputs);
  // Returns whether the dtypes of the run's result are fixed.
  bool Add(const inference::Run& run, bool has_fixed_inputs, bool is_in_loop);
  void FindUnfollowedUses(const inference::Step& step);
  void Exclude(const Module& module);

  const GraphModule& root_;
  bool uses_examples_ = false;
  bool is_inferred_ = false;
  std::unique_ptr<const inference::Run> outermost_;
  absl::flat_hash_map<const Graph*, std::vector<GraphRun>> runs_;
  absl::flat_hash_set<const Module*> excluded_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_PROVED_H_
