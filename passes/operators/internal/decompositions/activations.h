// Decompositions of activation functions, their gradients, and dropout.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_ACTIVATIONS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_ACTIVATIONS_H_

#include <cstddef>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg Celu(Context& call);
Arg Glu(Context& call);
Arg Hardshrink(Context& call);
Arg Hardsigmoid(Context& call);
Arg Hardswish(Context& call);
Arg LogSigmoid(Context& call);
Arg LogSigmoidForward(Context& call);
Arg Mish(Context& call);
Arg Prelu(Context& call);
Arg PreluKernel(Context& call);
Arg RandomRelu(Context& call);
Arg Relu6(Context& call);
Arg Selu(Context& call);
Arg Silu(Context& call);
Arg Softplus(Context& call);
Arg Softshrink(Context& call);
Arg Threshold(Context& call);

// ---- Gradients, in activation_gradients.cc.

Arg EluBackward(Context& call);
Arg GeluBackward(Context& call);
Arg GluBackward(Context& call);
Arg HardsigmoidBackward(Context& call);
Arg HardswishBackward(Context& call);
Arg HardtanhBackward(Context& call);
Arg LeakyReluBackward(Context& call);
Arg LogSigmoidBackward(Context& call);
Arg LogitBackward(Context& call);
Arg MishBackward(Context& call);
Arg PreluKernelBackward(Context& call);
Arg ShrinkBackward(Context& call);
Arg SigmoidBackward(Context& call);
Arg SiluBackward(Context& call);
Arg SoftplusBackward(Context& call);
Arg TanhBackward(Context& call);
Arg ThresholdBackward(Context& call);

// ---- Dropout. One draw decides for an element, a channel, or what `mode` says.

Arg Dropout(Context& call);
Arg AlphaDropout(Context& call);
Arg FeatureDropout(Context& call);
Arg FeatureAlphaDropout(Context& call);
// An input whose rank is not `batch_rank` is a single sample.
BuiltinDecomposition ChannelDropout(size_t batch_rank);
Arg StochasticDepth(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_ACTIVATIONS_H_
