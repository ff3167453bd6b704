// What an evaluation rule works with: one call whose operands are constants. The operator's shape
// rule has given the result's sizes, dtype and strides, so a rule only fills in the elements.
//
//   Arg Fill(Context& call) {
//     const Array result = call.Output();
//     result.CopyFrom(call.Input("value"));
//     return result;
//   }

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_CONTEXT_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_CONTEXT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/arguments.h"
#include "fxir/passes/analysis/internal/shapes/step.h"
#include "fxir/passes/operators/internal/evaluation/array.h"

namespace fxir::internal::evaluation {

using inference::Param;

// Thrown by the rule of a call that has no one result, so that no Evaluator is asked either.
struct NotConstant {};

// Wherever it cannot tell, it declines: see Decline.
class Context {
 public:
  // `operands` has a constant for each of the node's. A tensor among them may lack its data until
  // Compute is called. Throws as ApplyShapeRule does.
  Context(const Call& call, std::span<const Arg> operands);

  // ---- For whoever folds.

  // The result as far as the shape rule tells it. Unknown if there is none.
  const Value& value() const { return step_.outcome.value; }
  // Whether Compute reads no element: the result is a view, an item of a tuple or a size.
  bool needs_no_data() const;
  // The result, with new storages that have no data. Nothing unless all its layouts are known.
  std::optional<Arg> Outline() const;
  bool has_rule() const;
  Arg Compute();

  // ---- For rules. An argument that the call lacks is None.

  const Call& call() const { return step_.call; }
  // The arguments as a shape rule sees them.
  inference::Arguments shapes() const { return {step_.call, step_.operands}; }

  Arg Get(Param param) const;
  bool Has(Param param) const { return !Get(param).is_none(); }
  Array Input(Param param = 0) const { return ArrayOf(Get(param)); }  // A tensor or a number.
  Element Scalar(Param param, Element fallback) const;
  int64_t Integer(Param param, int64_t fallback = 0) const;
  Index Integers(Param param) const;

  // New zeros, laid out as the result is, or as one item of it.
  Array Output() const;
  Array Output(size_t item) const;
  // What `shape_rule` gives for these arguments, as views of `base`.
  Arg ViewOf(const Tensor& base, const BuiltinShapeRule& shape_rule) const;
  // The same for the call's own result, if it is a view of an argument.
  Arg AsView() const;

  static Array ArrayOf(const Arg& constant);

 private:
  const Definition& definition() const;
  bool IsPlainView() const;

  inference::Step step_;
  std::span<const Arg> operands_;
  std::optional<Arg> plain_;  // The result, if it holds no tensor and needs no rule.
};

}  // namespace fxir::internal::evaluation

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_CONTEXT_H_
