// The weights that the constructors of torch.nn's layers make.

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_LAYER_WEIGHTS_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_LAYER_WEIGHTS_H_

#include <string_view>

#include "fxir/ir/module.h"

namespace fxir::internal::text {

// Gives `layer` the weights that its settings imply, with shapes but no data, so that analyses can
// size and count them. `family` is its class without a rank: "Conv". Throws if a setting is missing
// or is no size.
void AddImpliedWeights(std::string_view family, Module& layer);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_LAYER_WEIGHTS_H_
