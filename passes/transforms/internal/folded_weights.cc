// Reduces the batch norms to one scale and one bias for each channel, then scales the weight's
// rows.

#include "fxir/passes/transforms/internal/folded_weights.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/state/weights.h"

namespace fxir::internal {
namespace {

bool IsFloatData(const Tensor& tensor) {
  return tensor.dtype() >= DType::kFloat16 && tensor.dtype() <= DType::kFloat64 &&
         tensor.numel() > 0 && IsReadable(tensor);
}

int64_t ChannelsOf(const LinearMap& map) {
  return map.is_transposed ? map.weight.sizes()[1] * map.groups : map.weight.sizes()[0];
}

std::vector<double> ValuesOr(const std::optional<Tensor>& tensor, size_t size, double absent) {
  return tensor ? tensor->ToValues() : std::vector<double>(size, absent);
}

bool IsFinite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.ToValues(), [](double value) { return std::isfinite(value); });
}

// A convolution's result follows the memory format of its weight, so that is kept: the values
// are stored with the axes in the order of their strides in `like`.
Tensor WithLayoutOf(const Tensor& like, std::span<const double> values) {
  Tensor contiguous = Tensor::FromValues(like.layout(), values);
  if (contiguous.layout().strides == like.layout().strides) return contiguous;

  std::vector<size_t> axes(like.sizes().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {},
                    [&](size_t axis) { return std::pair(-like.layout().strides[axis], axis); });
  Tensor::Layout permuted = contiguous.layout();
  for (size_t i = 0; i < axes.size(); ++i) {
    permuted.sizes[i] = like.sizes()[axes[i]];
    permuted.strides[i] = contiguous.layout().strides[axes[i]];
  }
  Tensor::Layout layout = contiguous.layout();
  int64_t stride = 1;
  for (size_t i = axes.size(); i-- > 0; stride *= permuted.sizes[i])
    layout.strides[axes[i]] = stride;
  return Tensor(layout, Storage::FromBytes(Tensor(permuted, contiguous.storage()).ToBytes()));
}

}  // namespace

bool CanFold(const LinearMap& map, const Norm& norm) {
  const std::vector<int64_t>& sizes = map.weight.sizes();
  if (sizes.size() < 2 || !IsFloatData(map.weight)) return false;
  if (map.is_transposed && (map.groups < 1 || sizes[0] % map.groups != 0)) return false;
  const std::vector<int64_t> one_each = {ChannelsOf(map)};
  const std::optional<Tensor> vectors[] = {map.bias, norm.mean, norm.variance, norm.weight,
                                           norm.bias};
  return std::ranges::all_of(vectors, [&](const std::optional<Tensor>& vector) {
    return !vector || (vector->sizes() == one_each && IsFloatData(*vector));
  });
}

std::optional<LinearMap> Fold(const LinearMap& map, std::span<const Norm> norms) {
  const auto channels = static_cast<size_t>(ChannelsOf(map));
  std::vector<double> scale(channels, 1);
  std::vector<double> bias = ValuesOr(map.bias, channels, 0);
  for (const Norm& norm : norms) {
    const std::vector<double> mean = norm.mean.ToValues();
    const std::vector<double> variance = norm.variance.ToValues();
    const std::vector<double> gain = ValuesOr(norm.weight, channels, 1);
    const std::vector<double> shift = ValuesOr(norm.bias, channels, 0);
    for (size_t c = 0; c < channels; ++c) {
      const double factor = gain[c] / std::sqrt(variance[c] + norm.eps);
      scale[c] *= factor;
      bias[c] = (bias[c] - mean[c]) * factor + shift[c];
    }
  }

  std::vector<double> weight = map.weight.ToValues();
  const auto rows = static_cast<size_t>(map.weight.sizes()[0]);
  const auto columns = static_cast<size_t>(map.weight.sizes()[1]);
  const size_t kernel = weight.size() / rows / columns;
  for (size_t row = 0, index = 0; row < rows; ++row) {
    for (size_t column = 0; column < columns; ++column) {
      const size_t channel = map.is_transposed
                                 ? row / (rows / static_cast<size_t>(map.groups)) * columns + column
                                 : row;
      for (size_t i = 0; i < kernel; ++i) weight[index++] *= scale[channel];
    }
  }

  Tensor::Layout bias_layout = map.bias.value_or(map.weight).layout();
  bias_layout.sizes = {ChannelsOf(map)};
  LinearMap folded = map;
  folded.weight = WithLayoutOf(map.weight, weight);
  folded.bias = Tensor::FromValues(bias_layout, bias);
  if (!IsFinite(folded.weight) || !IsFinite(*folded.bias)) return std::nullopt;
  return folded;
}

}  // namespace fxir::internal
