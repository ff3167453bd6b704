// Operators that change an image's resolution: pooling, interpolation and sampling.

#include <algorithm>
#include <cmath>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// The 2 of "max_pool2d". The input must have that many dimensions after its channels.
size_t SpatialRank(const Site& site) {
  const size_t digit = site.name().find_first_of("123");
  const size_t count = static_cast<size_t>(site.name()[digit] - '0');
  const Shape input = site.Tensor();
  if (input.rank() != count + 1 && input.rank() != count + 2) {
    Mismatch(input, " is no image or batch of images of ", count, " dimensions");
  }
  return count;
}

Shape Resized(const Shape& input, const Sizes& image) {
  return input.InSameFormat(Join(Part(input.sizes, 0, input.rank() - image.size()), image));
}

// Reads `window` elements for each one that it writes.
Value Pooled(Site& site, const Shape& result, Int window, bool with_indices) {
  const Shape indices = result.As(DType::kInt64);
  const Int reads = result.numel() * window;
  site.Launch({Family::kPool, result.dtype, reads,
               site.Tensor().bytes() + result.bytes() + (with_indices ? indices.bytes() : 0)},
              reads);
  return with_indices ? Value::Tuple({result, indices}) : Value(result);
}

bool WantsIndices(const Site& site) {
  if (site.Takes("return_indices")) return site.Flag("return_indices");
  return site.name().ends_with("_with_indices");
}

Value Pool(Site& site) {
  const Shape input = site.Tensor();
  const size_t count = SpatialRank(site);
  const Sizes kernel = site.Numbers("kernel_size", count, 1);
  const Sizes stride = site.Numbers("stride").empty() ? kernel : site.Numbers("stride", count, 1);
  const Sizes padding = site.Numbers("padding", count, 0);
  const Sizes dilation = site.Numbers("dilation", count, 1);
  Sizes image = Part(input.sizes, -Int(count));
  for (size_t i = 0; i < count; ++i) {
    const Int room = image[i] + 2 * padding[i] - dilation[i] * (kernel[i] - 1) - 1;
    // In ceil mode the last window may overhang, but may not start in the padding.
    image[i] = site.Flag("ceil_mode")
                   ? Min(CeilDiv(room, stride[i]) + 1, CeilDiv(image[i] + padding[i], stride[i]))
                   : room / stride[i] + 1;
    if (image[i] < 1) Mismatch("the input ", input, " is too small for a window of ", kernel);
  }
  return Pooled(site, Resized(input, image), Product(kernel), WantsIndices(site));
}

Value AdaptivePool(Site& site) {
  const Shape input = site.Tensor();
  const size_t count = SpatialRank(site);
  const Value asked = site.Get("output_size");
  std::vector<Value> wanted = IsSequence(asked) ? ItemsOf(asked) : std::vector{asked};
  if (wanted.size() == 1 && IsSequence(wanted[0])) wanted = ItemsOf(wanted[0]);
  if (wanted.size() == 1) wanted.resize(count, wanted[0]);
  if (wanted.size() != count) Mismatch(input, " cannot be pooled to ", asked.ToString());
  Sizes image = Part(input.sizes, -Int(count));
  Int window = 1;
  for (size_t i = 0; i < count; ++i) {
    const Int size = IsNone(wanted[i]) ? image[i] : IntOf(wanted[i]);
    window *= CeilDiv(std::exchange(image[i], size), Max(size, 1));
  }
  const Shape result = Resized(input, image);
  if (site.name().find("avg") != std::string_view::npos) {
    return Product(image) == 1 ? Value(Reduce(site, input, result))
                               : Pooled(site, result, window, false);
  }
  // ATen's always returns the indices; the layers and functions only when they are asked to.
  const Node* node = site.call().node();
  const bool is_aten =
      node->op() == Op::kCallFunction && !node->target().str().starts_with("torch.nn.");
  return Pooled(site, result, window, is_aten || WantsIndices(site));
}

Value Interpolate(Site& site) {
  const Shape input = site.Tensor();
  if (input.rank() < 3) Mismatch(input, " is no batch of images");
  const size_t count = input.rank() - 2;
  const Param size = site.Either({"output_size", "size"});
  if (site.Has(size)) return Gather(site, Resized(input, site.Numbers(size, count, 1)));
  const Value given = site.Get(site.Either({"scale_factors", "scale_factor"}));
  const std::vector<Value> scales = IsSequence(given) ? ItemsOf(given) : std::vector{given};
  if (scales.size() != 1 && scales.size() != count) {
    Mismatch(input, " cannot be scaled by ", given.ToString());
  }
  Sizes image = Part(input.sizes, 2);
  for (size_t i = 0; i < count; ++i) {
    image[i] = Int::Truncate(image[i].real() * RealNumberOf(scales[i % scales.size()]));
  }
  return Gather(site, Resized(input, image));
}

Value InterpolateBackward(Site& site) {
  return Reduce(site, site.Tensor(), site.Tensor().InSameFormat(site.Numbers("input_size")));
}

Value GridSample(Site& site) {
  const Shape input = site.Tensor();
  const Shape grid = site.Tensor("grid");
  if (grid.rank() != input.rank() || grid.size(0) != input.size(0)) {
    Mismatch("the grid ", grid, " does not fit the input ", input);
  }
  return Gather(site, input.With(Join(Part(input.sizes, 0, 2), Part(grid.sizes, 1, -1))),
                grid.bytes());
}

Value AffineGrid(Site& site) {
  const Shape theta = site.Tensor();
  const Sizes sizes = site.Numbers("size");
  return Gather(site, theta.With(Join(Join(Part(sizes, 0, 1), Part(sizes, 2)), {theta.size(1)})));
}

}  // namespace

std::vector<RuleRow> PoolingRules() {
  return {
      {"max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices "
       "max_pool3d_with_indices avg_pool1d avg_pool2d avg_pool3d lp_pool1d lp_pool2d lp_pool3d",
       Pool},
      {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d "
       "_adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
       AdaptivePool},
      {"interpolate upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d "
       "upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d _upsample_nearest_exact1d "
       "_upsample_nearest_exact2d _upsample_nearest_exact3d _upsample_bilinear2d_aa "
       "_upsample_bicubic2d_aa",
       Interpolate},
      {"upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward "
       "upsample_linear1d_backward upsample_bilinear2d_backward upsample_bicubic2d_backward "
       "upsample_trilinear3d_backward",
       InterpolateBackward},
      {"grid_sample grid_sampler grid_sampler_2d grid_sampler_3d", GridSample},
      {"affine_grid affine_grid_generator", AffineGrid},
  };
}

}  // namespace fxir::internal::inference
