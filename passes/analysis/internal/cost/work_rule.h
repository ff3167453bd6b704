// What a built-in work rule works with. A rule reads a call's arguments and its result, whose sizes
// are numbers, and lists the primitives that the call is made of. It knows nothing of devices.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_COST_WORK_RULE_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_COST_WORK_RULE_H_

#include <optional>
#include <string>
#include <vector>

#include "fxir/passes/analysis/internal/cost/primitives.h"
#include "fxir/passes/analysis/internal/shapes/arguments.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"

namespace fxir::internal::inference {

// One call, without the graphs that it runs.
struct Price {
  std::vector<Primitive> primitives{};
  Work work{};          // Their sum.
  Int scratch_bytes{};  // Held while it runs, beside its inputs and result.
  // Why it is not counted, or not in full. Empty if an unknown input is the cause.
  std::optional<std::string> failure{};
  bool depends_on_node = false;  // And not only on its arguments and result.
};

class WorkContext : public Arguments {
 public:
  WorkContext(const Step& step, const Run& run, Price& price)
      : Arguments(step.call, step.operands), step_(step), run_(run), price_(price) {}

  const Value& result() const { return step_.value; }
  // The result, or that item of it.
  Shape Output(size_t item = 0) const;
  // The step that made an argument, if the argument is a node.
  const Step* MakerOf(Param param) const;

  void Add(Primitive primitive) const { price_.primitives.push_back(std::move(primitive)); }
  void Hold(const Dim& scratch_bytes) const;

  // ---- Short for the commonest primitives. `flops` are for each element.

  void Write(const Shape& result, std::vector<Shape> operands = {}, const Dim& flops = 0) const;
  void Gather(const Shape& result, const Dim& index_bytes = 0, const Dim& flops = 0) const;
  void Reduce(const Shape& input, const Shape& result, const Dim& flops = 1) const;
  void Multiply(primitive::MatrixProduct product, const Dim& times = 1) const;
  // `input` times a weight with that many rows, in `dtype`. Returns the result.
  Shape Linear(const Shape& input, const Dim& columns, DType dtype, bool has_bias) const;

 private:
  const Step& step_;
  const Run& run_;
  Price& price_;
};

// The inference that prices are read from, which takes each kernel to be the usual one.
Inference InferForCost(const GraphModule& module, const ShapeOptions& options);

// By a user's cost rule, the definition's work rule, the operator's traits, or the calls that it
// was seen to make; the first that there is. `step` is a call of `run`.
Price PriceOf(const Step& step, const Run& run);

// Whether the call can be priced, given the values that are recorded on its inputs. Throws if they
// do not fit together.
bool HasPrice(const Node* node);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_COST_WORK_RULE_H_
