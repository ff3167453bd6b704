// Decompositions of attention, and of the transformer layers that are made of it.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_ATTENTION_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_ATTENTION_H_

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg Attention(Context& call);
// With the logarithm of each row's total, or with the weights, for a second result.
Arg AttentionAndTotals(Context& call);
Arg AttentionAndWeights(Context& call);

// Of the layer and of the function.
Arg MultiHeadAttention(Context& call);

// ---- In transformer.cc.

Arg EncoderLayer(Context& call);
Arg DecoderLayer(Context& call);
Arg Encoder(Context& call);
Arg Decoder(Context& call);
Arg Transformer(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_ATTENTION_H_
