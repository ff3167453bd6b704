// What an opaque call, such as a custom leaf module, was seen to do on example inputs: the ATen
// calls that it made. They are kept in its metadata, in a form that any writer can save.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_OPAQUE_CALLS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_OPAQUE_CALLS_H_

#include <memory>

#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {

// For the values that are now recorded on the node's inputs. Each of `calls` is (target, args,
// kwargs), in which a tensor is the dict {"dtype": ..., "sizes": ..., "strides": ...}.
void RecordCalls(Node* node, const Arg& calls);
void ForgetCalls(Meta& meta);

bool HasRecordedCalls(const Node* node);

// Null unless the step's arguments are still those for which they were recorded.
const Arg* FindRecordedCalls(const Step& step);

// A graph that makes those calls. Throws Error or Undetermined if they cannot be read.
std::shared_ptr<GraphModule> GraphOfCalls(const Arg& calls);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_OPAQUE_CALLS_H_
