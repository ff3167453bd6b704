// Computes the calls on constants that fxir has no rule for, so that FoldConstants can fold them.

#ifndef FXIR_PASSES_TRANSFORMS_EVALUATOR_H_
#define FXIR_PASSES_TRANSFORMS_EVALUATOR_H_

#include <functional>
#include <memory>
#include <optional>

#include "fxir/ir/arg.h"
#include "fxir/passes/operators/call.h"

namespace fxir {

class Evaluator {
 public:
  virtual ~Evaluator() = default;

  // The result of a call that has no effects, with autocast off: a tensor with the strides that
  // torch gives it, a number, or a tuple or list of those. Nothing leaves the call in the graph.
  // `constant_of` gives the value of each of the node's inputs:
  //
  //   const Arg input = call.arg("self").MapNodes(constant_of);
  virtual std::optional<Arg> Evaluate(const Call& call,
                                      const std::function<Arg(Node*)>& constant_of) = 0;
};

// The one that is used where the options name none, for the whole process. Importing the Python
// package sets one that asks torch. Both are safe from several threads.
void SetDefaultEvaluator(std::shared_ptr<Evaluator> evaluator);
std::shared_ptr<Evaluator> DefaultEvaluator();

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_EVALUATOR_H_
