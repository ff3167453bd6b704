// A replacement in ATen, for a graph of ATen operators.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_LOWERED_BODY_H_
#define FXIR_PASSES_REWRITE_INTERNAL_LOWERED_BODY_H_

#include <memory>
#include <span>

#include "fxir/passes/rewrite/internal/instance.h"

namespace fxir::internal {

// A copy of `body` for inputs of these values, in which each call that can be is an overload of
// torch.ops. A layer's weights come out of it as get_attr nodes. Null if the copy cannot stand for
// the body.
std::shared_ptr<const Body> LowerBody(const Body& body, std::span<const Value> inputs);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_LOWERED_BODY_H_
