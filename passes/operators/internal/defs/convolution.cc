// Convolutions, forward and backward, and the kernels that a library picks for each kind.

#include <algorithm>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// Matrix units take channels in groups of this many.
constexpr int kChannelTile = 8;

// With a batch dimension, whether or not the call has one.
struct Convolution {
  Shape input;
  Shape weight;
  Shape output;
  Int groups;
  Int macs;
  bool is_pointwise = false;  // 1x1 with no stride or padding, and so a matrix product.
};

Convolution ConvolutionAt(const Site& site, Shape input) {
  const Shape weight = site.Tensor("weight");
  const bool transposed = site.name().starts_with("conv_transpose") || site.Flag("transposed");
  const Int groups = site.Number("groups", 1);
  if (input.rank() + 1 == weight.rank()) input = input.Unsqueezed(0);
  if (weight.rank() < 3 || input.rank() != weight.rank() || groups < 1 ||
      input.sizes[1] != (transposed ? weight.sizes[0] : weight.sizes[1] * groups)) {
    Mismatch("the input ", site.Tensor("self"), " does not fit the weight ", weight,
             groups == 1 ? "" : Cat(" in ", groups.get(), " groups"));
  }
  const size_t count = weight.rank() - 2;
  const std::string mode = site.Text("padding");
  const Sizes padding = mode.empty() ? site.Numbers("padding", count, 0) : Sizes(count, 0);
  const Sizes stride = site.Numbers("stride", count, 1);
  const Sizes dilation = site.Numbers("dilation", count, 1);
  const Sizes extra = site.Numbers("output_padding", count, 0);

  Sizes sizes = {input.sizes[0], transposed ? weight.sizes[1] * groups : weight.sizes[0]};
  for (size_t i = 0; i < count; ++i) {
    const Int size = input.sizes[i + 2];
    const Int window = dilation[i] * (weight.sizes[i + 2] - 1) + 1;
    sizes.push_back(mode == "same" ? size
                    : transposed   ? (size - 1) * stride[i] - 2 * padding[i] + window + extra[i]
                                   : (size + 2 * padding[i] - window) / stride[i] + 1);
    if (sizes.back() < 1) Mismatch("the input ", input, " is too small for the weight ", weight);
  }
  if (site.Has("output_size"))
    sizes = Join(Part(sizes, 0, 2), Part(site.Numbers("output_size"), -Int(count)));
  if (sizes.size() != weight.rank()) Mismatch("the output size does not fit the weight ", weight);
  const Shape& model = weight.IsChannelsLast() ? weight : input;
  Shape output = model.InSameFormat(sizes).As(site.ProductType(input.dtype));
  output.device = input.device;
  const Int macs = (transposed ? input : output).numel() * Product(Part(weight.sizes, 1));
  const bool is_pointwise =
      groups == 1 && Product(Part(weight.sizes, 2)) == 1 && Part(input.sizes, 2) == Part(sizes, 2);
  return {input, weight, output, groups, macs, is_pointwise};
}

// The kernel for one pass over the three tensors. Dense and grouped convolutions work with channels
// last, and have other operands moved there and back.
Kernel LaunchPass(Site& site, const Convolution& conv) {
  const auto& [input, weight, output, groups, macs, is_pointwise] = conv;
  const Int channels = weight.sizes[1];
  const Int positions = Product(Part(output.sizes, 2));
  const bool channels_last = output.IsChannelsLast() || positions == 1;
  Kernel kernel{Family::kConv, output.dtype, macs, input.bytes() + weight.bytes() + output.bytes(),
                Product(Part(weight.sizes, 1))};
  if (is_pointwise) {
    const Int row = channels_last ? channels : positions;
    const bool is_aligned = row % kChannelTile == 0 && channels % kChannelTile == 0;
    kernel.family = is_aligned ? Family::kMatmul : Family::kMatmulUnaligned;
  } else if (groups > 1 && groups == input.sizes[1] && !channels_last) {
    kernel.family = Family::kConvDepthwise;
    kernel.steps = output.numel();
  } else {
    if (groups > 1) {
      kernel.family = Family::kConvGrouped;
      kernel.operations = macs / Max(channels, 1) * CeilDiv(channels, kChannelTile) * kChannelTile;
    } else if (channels < kChannelTile) {
      kernel.family = Family::kConvThin;
    }
    for (const Shape* operand : {&input, &weight, &output}) {
      if (operand->IsChannelsLast() || Product(Part(operand->sizes, 2)) == 1) continue;
      site.LaunchHelper({Family::kRelayout, output.dtype, operand->numel(), 2 * operand->bytes()});
    }
  }
  site.Launch(kernel);
  site.Count(&Work::conv_macs, macs);
  return kernel;
}

Value Convolve(Site& site) {
  const Shape given = site.Tensor("self");
  const Convolution conv = ConvolutionAt(site, given);
  const Shape& output = conv.output;
  if (!conv.input.IsChannelsLast()) Contiguous(site, conv.input);
  const Kernel kernel = LaunchPass(site, conv);
  if (site.Has("bias")) {
    site.Count(&Work::other_flops, output.numel());
    site.Count(&Work::bytes_moved, site.Tensor("bias").bytes());
    if (kernel.family != Family::kConvDepthwise) {
      site.LaunchHelper({Family::kStrided, output.dtype, output.numel(), 2 * output.bytes()});
    }
  }
  return given.rank() == output.rank() ? output : output.Without(0);
}

// The gradients of the input and of the weight each take as many MACs as the forward call.
Value ConvolveBackward(Site& site) {
  const Convolution conv = ConvolutionAt(site, site.Tensor("self"));
  const Sizes wanted = site.Numbers("output_mask", 3, 1);
  std::vector<Value> gradients(3, None());
  for (const size_t i : {0, 1}) {
    if (wanted[i] == 0) continue;
    LaunchPass(site, conv);
    gradients[i] = conv.output.InSameFormat((i == 0 ? conv.input : conv.weight).sizes);
  }
  if (wanted[2] != 0) {
    gradients[2] = Reduce(site, conv.output, conv.output.With({conv.output.sizes[1]}));
  }
  return Value::Tuple(std::move(gradients));
}

// Where a window fits in an image, for im2col and col2im.
Int Placements(const Site& site, const Sizes& image) {
  const Sizes kernel = site.Numbers("kernel_size", 2, 1);
  Int placements = 1;
  for (const size_t i : {0, 1}) {
    const Int window = site.Numbers("dilation", 2, 1)[i] * (kernel[i] - 1) + 1;
    const Int room = image[i] + 2 * site.Numbers("padding", 2, 0)[i] - window;
    placements *= room / site.Numbers("stride", 2, 1)[i] + 1;
  }
  return placements;
}

Value ImageToColumns(Site& site) {
  const Shape input = site.Tensor();
  const Int rows = input.size(-3) * Product(site.Numbers("kernel_size", 2, 1));
  const Int columns = Placements(site, Part(input.sizes, -2));
  return Gather(site, input.With(Join(Part(input.sizes, 0, -3), {rows, columns})));
}

Value ColumnsToImage(Site& site) {
  const Shape input = site.Tensor();
  const Sizes image = site.Numbers("output_size", 2, 1);
  if (input.size(-1) != Placements(site, image)) Mismatch(input, " does not fold into ", image);
  const Int channels = input.size(-2) / Product(site.Numbers("kernel_size", 2, 1));
  return Reduce(site, input, input.With(Join(Part(input.sizes, 0, -2), Join({channels}, image))));
}

}  // namespace

std::vector<RuleRow> ConvolutionRules() {
  return {
      {"conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution "
       "_convolution cudnn_convolution mkldnn_convolution",
       Convolve},
      {"convolution_backward", ConvolveBackward},
      {"im2col", ImageToColumns},
      {"col2im", ColumnsToImage},
  };
}

}  // namespace fxir::internal::inference
