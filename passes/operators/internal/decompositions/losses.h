// Decompositions of loss functions and their gradients.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_LOSSES_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_LOSSES_H_

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg AbsoluteError(Context& call);
Arg SquaredError(Context& call);
Arg SmoothAbsoluteError(Context& call);
Arg Huber(Context& call);
Arg Divergence(Context& call);
Arg SoftMargin(Context& call);
Arg BinaryCrossEntropy(Context& call);
Arg BinaryCrossEntropyOfLogits(Context& call);
Arg Poisson(Context& call);
Arg HingeEmbedding(Context& call);
Arg MarginRanking(Context& call);
Arg CosineEmbedding(Context& call);
Arg TripletMargin(Context& call);

// ---- Over classes.

Arg NegativeLogLikelihood(Context& call);
Arg CrossEntropy(Context& call);
Arg MultiMargin(Context& call);
Arg MultiLabelMargin(Context& call);
Arg MultiLabelSoftMargin(Context& call);

// ---- Gradients.

Arg SquaredErrorBackward(Context& call);
Arg SmoothAbsoluteErrorBackward(Context& call);
Arg HuberBackward(Context& call);
Arg SoftMarginBackward(Context& call);
Arg BinaryCrossEntropyBackward(Context& call);
Arg NegativeLogLikelihoodBackward(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_LOSSES_H_
