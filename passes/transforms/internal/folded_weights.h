// The arithmetic of folding. Batch norm in eval mode is `y * scale + shift` for each channel, and
// a layer that is linear in its weights can do that itself.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_FOLDED_WEIGHTS_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_FOLDED_WEIGHTS_H_

#include <cstdint>
#include <optional>
#include <span>

#include "fxir/ir/tensor.h"

namespace fxir::internal {

struct Norm {
  Tensor mean;
  Tensor variance;
  std::optional<Tensor> weight;
  std::optional<Tensor> bias;
  double eps;
};

struct LinearMap {
  Tensor weight;
  std::optional<Tensor> bias;
  // Whether the weight is [in, out / groups, ...], as a transposed convolution's is. Otherwise it
  // is [out, ...].
  bool is_transposed = false;
  int64_t groups = 1;
};

// Whether the sizes fit together, and every tensor is a float one with data.
bool CanFold(const LinearMap& map, const Norm& norm);

// `map` followed by `norms`, of each of which CanFold. The result has a bias, and the weight keeps
// its dtype, device and memory format. Nothing if a new weight would not be finite.
std::optional<LinearMap> Fold(const LinearMap& map, std::span<const Norm> norms);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_FOLDED_WEIGHTS_H_
