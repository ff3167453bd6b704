// The record of one walk over a graph, which the shape table and the cost report are read from.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_RUN_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_RUN_H_

#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "fxir/ir/graph_module.h"
#include "fxir/passes/analysis/internal/latency/kernel.h"
#include "fxir/passes/analysis/shapes.h"
#include "fxir/passes/analysis/work.h"

namespace fxir::internal::inference {

struct Run;

// One node. Its work and kernels leave out those of the graphs that it runs.
struct Step {
  explicit Step(const Node* of);

  // Forgets all that was worked out. An empty reason means that an input is unknown.
  void MakeUnknown(std::string why);

  const Node* node;
  std::string op{};
  Value value{};
  const Node* view_of = nullptr;
  bool is_priced = true;
  std::string reason{};  // Why the value or the price is unknown; empty if an input is the cause.
  Work work{};
  absl::InlinedVector<Kernel, 1> kernels{};
  Int scratch_bytes{};  // Held while it runs, beside its inputs and result.
  std::vector<Run> nested;
};

struct Run {
  const Graph* graph = nullptr;
  std::string path{};  // From the outermost module.
  std::vector<Step> steps{};
  Value result{};
  Int times = 1;  // How often its caller runs it: 0 for the cheaper branch of a `cond`.
};

inline Step::Step(const Node* of) : node(of) {}

struct Inference {
  Run run;
  std::vector<SymbolValue> symbols;
};

// Throws as InferShapes does.
Inference Infer(const GraphModule& module, const ShapeOptions& options);

// One node, with the values that are recorded on its inputs evaluated under `bindings`.
Step InferStep(const Node* node, const Bindings& bindings = {});

Work Scaled(Work work, Int times);

// Placeholders that stand for a model's state, by the names that Dynamo and export give them.
bool IsLiftedParameter(const Node* node);
bool IsLiftedWeight(const Node* node);

// Keeps in a node's metadata the ATen calls that it makes with the values that are now recorded on
// its inputs. Each of `calls` is (target, args, kwargs), in which a tensor is the dict
// {"dtype": ..., "sizes": ..., "strides": ...}.
void RecordTrace(Node* node, const Arg& calls);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_RUN_H_
