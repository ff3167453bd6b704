// Operators that copy elements without arithmetic: conversions, joins, repeats and padding.

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// A new tensor like `input`, in the call's memory format, or else in `fallback`.
Shape Formatted(const Site& site, const Shape& input, std::string_view fallback) {
  std::string format = site.Text("memory_format");
  if (format.empty()) format = fallback;
  if (format == "contiguous_format") return input.With(input.sizes);
  if (format.starts_with("channels_last")) return LaidOut(input, ChannelsLastOrder(input.rank()));
  return input.Fresh();
}

Value Clone(Site& site) {
  return Write(site, Formatted(site, site.Tensor(), "preserve_format"), {site.Tensor()});
}

Value MakeContiguous(Site& site) {
  const Shape input = site.Tensor();
  const Shape result = Formatted(site, input, "contiguous_format");
  return SameLayouts(input, result) ? site.View(input) : Value(Write(site, result, {input}));
}

// Where a node is among the arguments of `to`, only its value tells which overload is meant.
Value Convert(Site& site) {
  const Shape input = site.Tensor();
  Shape result = Formatted(site, input, "preserve_format");
  for (size_t i = 1; i < site.call().num_args(); ++i) {
    const Value value = site.Get(i);
    if (!value.is_known()) throw Undetermined{};
    if (value.is_tensor()) {
      result.dtype = value.tensor().dtype;
      result.device = value.tensor().device;
    } else if (value.is_scalar() && value.scalar().kind() == Arg::Kind::kDType) {
      result.dtype = value.scalar().as_dtype();
    } else if (value.is_scalar() &&
               (value.scalar().is_string() || value.scalar().kind() == Arg::Kind::kDevice)) {
      if (site.name() == "type") throw Undetermined{"it names the type with a string"};
      result.device = value.scalar().text();
    }
  }
  if (site.name() == "type" && !site.Has(1)) return Value();
  const bool keeps_layout = site.Text("memory_format").empty() ||
                            site.Text("memory_format") == "preserve_format" ||
                            SameLayouts(input, result);
  const bool must_copy = site.name() == "_to_copy" || site.Flag("copy");
  if (!must_copy && keeps_layout && result.dtype == input.dtype &&
      input.device.starts_with(result.device)) {
    return site.View(input);
  }
  return Write(site, result, {input});
}

Value Copy(Site& site) {
  const Shape target = site.Tensor();
  const Shape result = site.call().is_in_place() ? target : target.Fresh();
  return Write(site, result, site.IsTensor(1) ? std::vector{site.Tensor(1)} : std::vector<Shape>());
}

Value Concatenated(Site& site, std::vector<Shape> tensors, Int dim) {
  DType dtype = tensors[0].dtype;
  for (const Shape& tensor : tensors) dtype = Promote(dtype, tensor.dtype);
  // An empty vector may be joined to anything.
  const Shape fallback = tensors[0];
  std::erase_if(tensors, [](const Shape& tensor) { return tensor.sizes == Sizes{0}; });
  if (tensors.empty()) return fallback.As(dtype);

  const Shape& first = tensors[0];
  const size_t axis = first.Axis(dim);
  Sizes sizes = first.Narrowed(axis, 0, 0).sizes;
  Int bytes = 0;
  for (const Shape& tensor : tensors) {
    if (tensor.rank() != first.rank() || tensor.Without(axis).sizes != first.Without(axis).sizes) {
      Mismatch(first, " and ", tensor, " cannot be joined in dimension ", axis);
    }
    sizes[axis] += tensor.sizes[axis];
    bytes += tensor.bytes();
  }
  const bool channels_last = std::ranges::all_of(tensors, &Shape::IsChannelsLast);
  const Shape result = (channels_last ? first.InSameFormat(sizes) : first.With(sizes)).As(dtype);
  const bool is_dense = channels_last || std::ranges::all_of(tensors, &Shape::IsContiguous);
  site.Launch({is_dense ? Family::kConcat : Family::kStrided, dtype, result.numel(),
               bytes + result.bytes()});
  return result;
}

Value Concatenate(Site& site) { return Concatenated(site, site.Tensors(0), site.Number("dim", 0)); }

Value Stack(Site& site) {
  std::vector<Shape> tensors = site.Tensors(0);
  const size_t axis = WrapAxis(site.Number("dim", 0), tensors[0].rank() + 1);
  for (Shape& tensor : tensors) tensor = tensor.Unsqueezed(axis);
  return Concatenated(site, std::move(tensors), axis);
}

Value StackSideways(Site& site) {
  const bool is_vertical = site.name() != "hstack";
  std::vector<Shape> tensors = site.Tensors(0);
  for (Shape& tensor : tensors) {
    while (tensor.rank() < (is_vertical ? 2 : 1)) tensor = tensor.Unsqueezed(0);
  }
  const Int dim = is_vertical || tensors[0].rank() == 1 ? 0 : 1;
  return Concatenated(site, std::move(tensors), dim);
}

Value Repeat(Site& site) {
  const Shape input = site.Tensor();
  Sizes sizes = site.Numbers(1);
  if (sizes.size() < input.rank()) {
    if (site.name() != "tile") Mismatch(input, " cannot be repeated by ", sizes);
    sizes = Join(Sizes(input.rank() - sizes.size(), 1), sizes);
  }
  for (size_t i = 0; i < input.rank(); ++i)
    sizes[sizes.size() - input.rank() + i] *= input.sizes[i];
  return Gather(site, input.With(sizes));
}

Value RepeatInterleave(Site& site) {
  const Shape input = site.Tensor();
  Sizes sizes = site.Has("dim") && input.rank() > 0 ? input.sizes : Sizes{input.numel()};
  Int& size = sizes[WrapAxis(site.Number("dim", 0), sizes.size())];
  if (site.Has("output_size")) {
    size = site.Number("output_size");
  } else if (site.IsTensor("repeats")) {
    throw Undetermined{"its sizes depend on data"};
  } else {
    size *= site.Number("repeats");
  }
  return Gather(site, input.With(sizes));
}

Value Pad(Site& site) {
  const Shape input = site.Tensor();
  const Sizes pads = site.Numbers(1);
  if (pads.size() % 2 != 0 || pads.size() / 2 > input.rank()) {
    Mismatch(input, " cannot be padded by ", pads);
  }
  Sizes sizes = input.sizes;
  for (size_t i = 0; i < pads.size(); ++i) sizes[sizes.size() - 1 - i / 2] += pads[i];
  const Shape result = input.InSameFormat(sizes);
  const std::string mode = site.name() == "pad" ? site.Text("mode") : std::string(site.name());
  if (!mode.starts_with("constant")) return Gather(site, result);
  // It fills the result, and copies the input into the middle.
  if (sizes == input.sizes) return Write(site, input.Fresh(), {input});
  site.LaunchHelper({Family::kPointwise, result.dtype, result.numel(), result.bytes()});
  site.Launch({Family::kStrided, result.dtype, input.numel(), input.bytes() + result.bytes()});
  return result;
}

Value Rearrange(Site& site) { return Gather(site, site.Tensor().Fresh()); }

// One kernel for each dimension.
Value Roll(Site& site) {
  const Shape result = Gather(site, site.Tensor().Fresh());
  site.LaunchHelper({Family::kStrided, result.dtype, result.numel(), 2 * result.bytes(), 0,
                     Int(site.Numbers("dims").size()) - 1});
  return result;
}

Value PixelShuffle(Site& site) {
  const Shape input = site.Tensor();
  const Int factor = site.Number(1);
  const auto [channels, height, width] = std::tuple(input.size(-3), input.size(-2), input.size(-1));
  const Sizes image = site.name() == "pixel_shuffle"
                          ? Sizes{channels / (factor * factor), height * factor, width * factor}
                          : Sizes{channels * factor * factor, height / factor, width / factor};
  if (Product(image) != channels * height * width) {
    Mismatch(input, " cannot be shuffled by a factor of ", factor);
  }
  return Gather(site, input.With(Join(Part(input.sizes, 0, -3), image)));
}

Value DiagonalMatrix(Site& site) {
  const Shape input = site.Tensor();
  const Int offset = site.Number(1, 0);
  if (site.name() == "diag" && input.rank() == 2) {
    const Int length = Min(input.size(0) + Min(offset, 0), input.size(1) - Max(offset, 0));
    return Gather(site, input.With({Max(length, 0)}));
  }
  const Int side = input.size(-1) + Max(offset, -offset);
  const size_t row = WrapAxis(site.Number("dim1", -2), input.rank() + 1);
  const size_t column = WrapAxis(site.Number("dim2", -1), input.rank() + 1);
  Shape result = input.Without(input.Axis(-1));
  result = result.Unsqueezed(std::min(row, column)).Unsqueezed(std::max(row, column));
  result.sizes[row] = result.sizes[column] = side;
  Gather(site, input);
  return Write(site, input.With(result.sizes));
}

// The gradient of padding, or of anything else whose second argument is the forward input.
Value LikeForwardInput(Site& site) {
  return Reduce(site, site.Tensor(), site.Tensor(1).InSameFormat(site.Tensor(1).sizes));
}

}  // namespace

std::vector<RuleRow> MovementRules() {
  return {
      {"clone lift_fresh_copy", Clone},
      {"contiguous", MakeContiguous},
      {"to _to_copy type_as type prims::convert_element_type", Convert},
      {"copy", Copy},
      {"cat", Concatenate},
      {"stack", Stack},
      {"hstack vstack", StackSideways},
      {"repeat tile", Repeat},
      {"repeat_interleave", RepeatInterleave},
      {"pad constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
       "replication_pad2d replication_pad3d",
       Pad},
      {"flip fliplr flipud channel_shuffle prims::rev", Rearrange},
      {"roll", Roll},
      {"pixel_shuffle pixel_unshuffle", PixelShuffle},
      {"diag diag_embed", DiagonalMatrix},
      {"reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward "
       "replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward "
       "avg_pool2d_backward avg_pool3d_backward _adaptive_avg_pool2d_backward "
       "_adaptive_avg_pool3d_backward adaptive_max_pool2d_backward adaptive_max_pool3d_backward "
       "max_pool2d_with_indices_backward max_pool3d_with_indices_backward max_pool2d_backward "
       "glu_backward nll_loss_backward nll_loss2d_backward mse_loss_backward huber_loss_backward "
       "smooth_l1_loss_backward binary_cross_entropy_backward",
       LikeForwardInput},
  };
}

}  // namespace fxir::internal::inference
