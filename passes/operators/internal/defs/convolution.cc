// Convolutions, forward and backward, and the patches that they are made of.

#include "fxir/passes/operators/internal/decompositions/convolution.h"

#include <algorithm>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/defs/windows.h"
namespace fxir::internal::inference {
namespace {

bool IsTransposed(const Arguments& call) {
  return call.Takes("transposed") ? call.Flag("transposed") : call.Takes("output_padding");
}

// Whether `pads`, in the order of `pad`, are those of a layer with padding="same".
bool AreSamePads(const Binding& binding, const Arg& pads) {
  const Arg weight = binding.ValueOf("weight");
  const Arg dilation = binding.ValueOf("dilation");
  if (weight.kind() != Arg::Kind::kTensor || !std::ranges::all_of(dilation, &Arg::is_int)) {
    return false;
  }
  const auto& sizes = weight.as_tensor().layout().sizes;
  if (sizes.size() != dilation.size() + 2) return false;
  std::vector<Arg> same;
  for (size_t i = dilation.size(); i-- > 0;) {
    const int64_t reach = (Int(dilation[i].as_int()) * (sizes[i + 2] - 1)).get();
    same.insert(same.end(), {reach / 2, reach - reach / 2});
  }
  return std::ranges::equal(pads, same);
}

// A layer that does not pad with zeros ignores its `padding`. It goes by the pads that its
// constructor worked out, even if `padding` or the weight was replaced since.
void UseConstructorsPads(Binding& binding) {
  const Arg pads = binding.module->settings().Get("_reversed_padding_repeated_twice");
  if (pads.is_none() || binding.ValueOf("padding_mode") == Arg("zeros")) return;
  if (binding.ValueOf("padding") == Arg("same") && AreSamePads(binding, pads)) return;
  std::vector<Arg> padding;
  for (size_t i = pads.size(); i >= 2 && pads[i - 1] == pads[i - 2]; i -= 2) {
    padding.push_back(pads[i - 1]);
  }
  // No `padding` can express uneven pads, and no rule takes `...` for one.
  const bool is_even = !padding.empty() && 2 * padding.size() == pads.size();
  binding.SetValue("padding", is_even ? Arg(List(padding)) : Arg::Ellipsis());
}

// With a batch dimension, whether or not the call has one.
Shape Batched(const Shape& image, const Shape& weight) {
  return image.rank() + 1 == weight.rank() ? image.Unsqueezed(0) : image;
}

// Channels last if the input or the weight is. With three dimensions, that is up to the library.
Shape LaidOutAfter(const ShapeContext& call, const Shape& input, const Shape& weight,
                   const Sizes& sizes) {
  const Shape result =
      (IsChannelsLast(weight) == true ? weight : input).InSameFormat(sizes).As(input.dtype);
  // A line is convolved as an image of height 1.
  const auto is_first = [](const Shape& operand) {
    return IsChannelsLast(operand.rank() == 3 ? operand.Unsqueezed(2) : operand) == false;
  };
  const bool is_plain = is_first(input) && is_first(weight);
  const bool is_sure = is_plain || (weight.rank() == 4 && IsChannelsLast(weight).has_value());
  Shape placed = is_sure ? result : call.Usually(result);
  placed.device = input.device;
  return placed;
}

Value Convolve(ShapeContext& call) {
  const Shape given = call.Tensor("self");
  const Shape weight = call.Tensor("weight");
  const Shape input = Batched(given, weight);
  const bool is_transposed = IsTransposed(call);
  const Dim groups = call.Size("groups", 1);
  const std::string in_groups = groups.Is(1) ? "" : Cat(" in ", Describe(groups), " groups");
  if (weight.rank() < 3 || input.rank() != weight.rank() || IsRefuted(1, groups)) {
    Mismatch("the input ", given, " does not fit the weight ", weight, in_groups);
  }
  call.RequireEqual(input.sizes[1], is_transposed ? weight.sizes[0] : weight.sizes[1] * groups,
                    "the input ", given, " does not fit the weight ", weight, in_groups);

  const Windows windows = WindowsOf(call, Part(weight.sizes, 2));
  Sizes image = Part(input.sizes, 2);
  if (call.Has("output_size")) {
    image = Part(call.SizeList("output_size"), -Int(image.size()));
    if (image.size() + 2 != weight.rank())
      Mismatch("the output size does not fit the weight ", weight);
  } else if (is_transposed) {
    const auto& [kernel, stride, padding, dilation] = windows;
    const Sizes extra = call.SizeList("output_padding", image.size(), 0);
    for (size_t i = 0; i < image.size(); ++i) {
      image[i] = (image[i] - 1) * stride[i] - 2 * padding[i] + dilation[i] * (kernel[i] - 1) + 1 +
                 extra[i];
    }
  } else if (call.Text("padding") != "same") {
    image = Placements(call, input, windows);
  }
  const Dim channels = is_transposed ? weight.sizes[1] * groups : weight.sizes[0];
  // torch first makes a batch of lines contiguous.
  const Shape output = LaidOutAfter(call, input.rank() == 3 ? input.With(input.sizes) : input,
                                    weight, Join({input.sizes[0], channels}, image));
  return given.rank() == output.rank() ? output : output.Without(0);
}

primitive::Convolution PassOf(const WorkContext& call, const Shape& output) {
  const Shape weight = call.Tensor("weight");
  const Shape input = Batched(call.Tensor("self"), weight);
  if (weight.rank() < 3 || input.rank() != weight.rank())
    throw Undetermined{"its weight is packed"};
  return {input, weight, Batched(output, weight), call.Size("groups", 1), IsTransposed(call)};
}

void ConvolveWork(WorkContext& call) {
  primitive::Convolution pass = PassOf(call, call.Output());
  if (call.Has("bias")) pass.bias_bytes = call.Tensor("bias").bytes();
  call.Add({pass});
}

Value ConvolveBackward(ShapeContext& call) {
  const Shape input = call.Tensor("self");
  const Shape weight = call.Tensor("weight");
  const Sizes wanted = call.SizeList("output_mask", 3, 1);
  const Shape gradients[] = {LaidOutAfter(call, input, weight, input.sizes),
                             LaidOutAfter(call, input, weight, weight.sizes),
                             input.With({call.Tensor(0).size(1)})};
  std::vector<Value> results;
  for (const Shape& each : gradients) {
    // Some libraries return a gradient of the weight or the bias that was not asked for.
    const bool is_wanted = Concrete(wanted[results.size()]) != 0;
    results.push_back(is_wanted ? Value(each) : results.empty() ? None() : Value());
  }
  return Value::Tuple(std::move(results));
}

// The gradients of the input and of the weight each take as many MACs as the forward call.
void ConvolveBackwardWork(WorkContext& call) {
  primitive::Convolution pass = PassOf(call, call.Tensor(0));
  pass.is_backward = true;
  const Sizes wanted = call.SizeList("output_mask", 3, 1);
  call.Add({pass, Concrete(wanted[0] + wanted[1])});
  if (!wanted[2].Is(0)) call.Reduce(pass.output, call.Output(2));
}

Value ImageToColumns(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Windows windows = WindowsOf(call, call.SizeList("kernel_size", 2, 1));
  const Dim rows = input.size(-3) * Product(windows.kernel);
  return input.With(
      Join(Part(input.sizes, 0, -3), {rows, Product(Placements(call, input, windows))}));
}

Value ColumnsToImage(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Windows windows = WindowsOf(call, call.SizeList("kernel_size", 2, 1));
  const Sizes image = call.SizeList("output_size", 2, 1);
  const Shape result = input.With(
      Join(Part(input.sizes, 0, -2), Join({input.size(-2) / Product(windows.kernel)}, image)));
  call.RequireEqual(input.size(-1), Product(Placements(call, result, windows)), input,
                    " does not fold into ", image);
  return result;
}

}  // namespace

void DefineConvolution(Definitions& def) {
  const auto convolution = [&](std::string_view names) {
    return def(names)
        .Is(Trait::kConvolution, Trait::kDenseResult)
        .Autocasts(Autocast::kLower, Autocast::kLower)
        .Shape(Convolve)
        .Work(ConvolveWork)
        .Decompose(lowering::Convolve);
  };
  constexpr std::string_view kSettings =
      "weight=None, bias=None, stride=1, padding=0, dilation=1, groups=1, padding_mode='zeros'";
  for (const std::string_view n : {"1d", "2d", "3d"}) {
    convolution(Cat("conv", n))
        .Layer(Cat("Conv", n), Cat("input; ", kSettings))
        .CompleteArguments(UseConstructorsPads);
    convolution(Cat("conv_transpose", n))
        .Layer(Cat("ConvTranspose", n),
               Cat("input, output_size=None; output_padding=0, ", kSettings));
  }
  convolution("convolution _convolution");
  def("cudnn_convolution mkldnn_convolution").Shape(Convolve).Work(ConvolveWork);
  def("convolution_backward").Shape(ConvolveBackward).Work(ConvolveBackwardWork);

  constexpr std::string_view kPatches = "kernel_size, dilation=1, padding=0, stride=1";
  def("im2col")
      .Nn("Unfold", kPatches, "input", "unfold")
      .Shape(ImageToColumns)
      .Work(GathersResult)
      .Decompose(lowering::ImageToColumns);
  def("col2im")
      .Nn("Fold", Cat("output_size, ", kPatches), "input", "fold")
      .Shape(ColumnsToImage)
      .Work(ReducesFirst());
}

}  // namespace fxir::internal::inference
