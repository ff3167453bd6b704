// Working out one node, from a user's rule, a built-in one, or the calls that it was seen to make.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_STEP_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_STEP_H_

#include "fxir/passes/analysis/internal/shapes/site.h"

namespace fxir::internal::inference {

// Throws, naming the node, where the arguments do not fit together.
Step StepOfCall(const Call& call, Context& context);

// If the call has a user's cost rule. It is shown the value that the step has by then.
void PriceByUserRule(const Call& call, Context& context, Step& step);

// What a get_attr node fetches. Unknown for a module.
Value AttributeValue(const Node* node);

// Prices a step by the calls that RecordTrace kept, if its arguments are still what they were
// then, and returns whether they are.
bool ReplayTrace(Step& step, Context& context);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_STEP_H_
