// Operators that change an image's resolution: pooling, interpolation and sampling.

#include "fxir/passes/operators/internal/decompositions/pooling.h"

#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/defs/windows.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"
namespace fxir::internal::inference {
namespace {

Shape ImageOf(const Arguments& call, size_t dimensions) {
  const Shape input = call.Tensor();
  if (input.rank() != dimensions + 1 && input.rank() != dimensions + 2) {
    Mismatch(input, " is no image or batch of images of ", dimensions, " dimensions");
  }
  return input;
}

// Not every kernel keeps channels last, but for those on a batch of two-dimensional images.
Shape Resized(const ShapeContext& call, const Shape& input, const Sizes& image) {
  const Sizes sizes = Join(Part(input.sizes, 0, input.rank() - image.size()), image);
  // Kernels add a height to a line, and a batch to a single image.
  Shape batch = image.size() == 1 ? input.Unsqueezed(input.rank() - 1) : input;
  if (input.rank() == image.size() + 1) batch = batch.Unsqueezed(0);
  if (IsChannelsLast(input) == false &&
      (IsProvedContiguous(input) || IsChannelsLast(batch) == false))
    return input.With(sizes);
  const Shape result = input.InSameFormat(sizes);
  return input.rank() == 4 && image.size() == 2 ? result : call.Usually(result);
}

// The last `count` sizes of `input`, each times its factor and rounded down.
Sizes Scaled(const Shape& input, size_t count, const Value& factors) {
  const std::vector<Value> scales = IsSequence(factors) ? ItemsOf(factors) : std::vector{factors};
  if (scales.size() != 1 && scales.size() != count) {
    Mismatch(input, " cannot be scaled by ", factors.ToString());
  }
  Sizes image = Part(input.sizes, -Int(count));
  for (size_t i = 0; i < count; ++i) {
    const Expr scaled =
        Expr("ToFloat", {image[i].ToExpr()}).Simplify() * NumberOf(scales[i % scales.size()]).expr;
    image[i] = Dim(Expr("FloorToInt", {scaled}).Simplify());
  }
  return image;
}

// The layers and functions return indices when they are asked to.
bool WantsIndices(const Arguments& call) {
  if (call.Takes("return_indices")) return call.Flag("return_indices");
  return Resolver::BindingOf(call.call()).result == Structure::kTensors &&
         call.call().module() == nullptr &&
         !call.call().node()->target().str().starts_with("torch.nn.");
}

void MayReturnIndices(Binding& binding) {
  if (binding.FindArg("return_indices")) binding.result = Structure::kTensors;
}

BuiltinShapeRule Pool(size_t dimensions, bool always_has_indices = false) {
  return [=](ShapeContext& call) -> Value {
    const Shape input = ImageOf(call, dimensions);
    Windows windows = WindowsOf(call, call.SizeList("kernel_size", dimensions, 1));
    auto& [kernel, stride, padding, dilation] = windows;
    if (call.SizeList("stride").empty()) stride = kernel;
    Shape reach = input;
    // In ceil mode the last window may overhang, but may not start in the padding.
    for (size_t i = 0; i < dimensions && call.Flag("ceil_mode"); ++i) {
      const Dim window = dilation[i] * (kernel[i] - 1) + 1;
      reach.sizes[input.rank() - dimensions + i] += Min(stride[i], window - padding[i]) - 1;
    }
    const Shape result = Resized(call, input, Placements(call, reach, windows));
    return always_has_indices || WantsIndices(call) ? WithIndices(result) : Value(result);
  };
}

BuiltinShapeRule AdaptivePool(size_t dimensions) {
  return [=](ShapeContext& call) -> Value {
    const Shape input = ImageOf(call, dimensions);
    const Value asked = call.Get("output_size");
    std::vector<Value> wanted = IsSequence(asked) ? ItemsOf(asked) : std::vector{asked};
    if (wanted.size() == 1 && IsSequence(wanted[0])) wanted = ItemsOf(Value(wanted[0]));
    if (wanted.size() == 1) wanted.resize(dimensions, Value(wanted[0]));
    if (wanted.size() != dimensions) Mismatch(input, " cannot be pooled to ", asked.ToString());
    Sizes image = Part(input.sizes, -Int(dimensions));
    for (size_t i = 0; i < dimensions; ++i) {
      if (!IsNone(wanted[i])) image[i] = DimOf(wanted[i]);
    }
    const Shape result = Resized(call, input, image);
    return WantsIndices(call) ? WithIndices(result) : Value(result);
  };
}

BuiltinShapeRule FractionalPool(size_t dimensions) {
  return [=](ShapeContext& call) -> Value {
    const Shape input = ImageOf(call, dimensions);
    const Sizes image = call.Has("output_size")
                            ? call.SizeList("output_size", dimensions, 1)
                            : Scaled(input, dimensions, call.Get("output_ratio"));
    const Shape result = input.With(Join(Part(input.sizes, 0, -Int(dimensions)), image));
    return call.Number("return_indices", 1) != 0 ? WithIndices(result) : Value(result);
  };
}

BuiltinShapeRule Unpool(size_t dimensions) {
  return [=](ShapeContext& call) -> Value {
    const Shape input = ImageOf(call, dimensions);
    if (call.Has("output_size")) {
      return Resized(call, input, Part(call.SizeList("output_size"), -Int(dimensions)));
    }
    const Windows windows = WindowsOf(call, call.SizeList("kernel_size", dimensions, 1));
    const Sizes& stride = call.Has("stride") ? windows.stride : windows.kernel;
    Sizes image = Part(input.sizes, -Int(dimensions));
    for (size_t i = 0; i < dimensions; ++i) {
      image[i] = (image[i] - 1) * stride[i] + windows.kernel[i] - 2 * windows.padding[i];
    }
    return Resized(call, input, image);
  };
}

// Reads `window` elements for each one that it writes.
void ReadWindows(const WorkContext& call, const Dim& window) {
  const Shape result = call.Output();
  call.Add({primitive::Reduction{
      .kind = primitive::Reduction::Kind::kWindows,
      .input = call.Tensor(),
      .result = result,
      .reads = result.numel() * window,
      .other_bytes = call.result().is_sequence() ? call.Output(1).bytes() : 0}});
}

BuiltinWorkRule PoolWork(size_t dimensions) {
  return [=](WorkContext& call) {
    ReadWindows(call, Product(call.SizeList("kernel_size", dimensions, 1)));
  };
}

BuiltinWorkRule AdaptivePoolWork(size_t dimensions, bool averages) {
  return [=](WorkContext& call) {
    const Shape input = call.Tensor();
    const Shape result = call.Output();
    if (averages && Product(Part(result.sizes, -Int(dimensions))).Is(1))
      return call.Reduce(input, result);
    Dim window = 1;
    for (Int dim = -Int(dimensions); dim < 0; dim += 1)
      window *= CeilDiv(input.size(dim), Max(result.size(dim), 1));
    ReadWindows(call, window);
  };
}

Value Interpolate(ShapeContext& call) {
  const Shape input = call.Tensor();
  if (input.rank() < 3) Mismatch(input, " is no batch of images");
  const size_t count = input.rank() - 2;
  const Param size = call.Either({"output_size", "size"});
  const Sizes image =
      call.Has(size)
          ? call.SizeList(size, count, 1)
          : Scaled(input, count, call.Get(call.Either({"scale_factors", "scale_factor"})));
  if (call.Text("mode") == "area") return Resized(call, input, image);
  return input.InSameFormat(Join(Part(input.sizes, 0, 2), image));
}

// The mode "area" is an adaptive pool, which autocast runs in float32 for some ranks.
void MayAverageInFloat32(Binding& binding) {
  const Arg mode = binding.ValueOf("mode");
  if (mode == Arg("area") || mode.node_count() > 0) binding.autocast.on_cpu = Autocast::kUnknown;
}

// Only some of these keep channels last.
Value InterpolateBackward(ShapeContext& call) {
  const Shape gradient = call.Tensor();
  const Shape result = gradient.InSameFormat(call.SizeList("input_size", gradient.rank(), 1));
  return IsChannelsLast(gradient) == false ? result : call.Usually(result);
}

Value GridSample(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Shape grid = call.Tensor("grid");
  if (grid.rank() != input.rank() || Conflict(grid.size(0), input.size(0))) {
    Mismatch("the grid ", grid, " does not fit the input ", input);
  }
  return input.With(Join(Part(input.sizes, 0, 2), Part(grid.sizes, 1, -1)));
}

Value GridSampleBackward(ShapeContext& call) {
  const Shape input = call.Tensor(1);
  const Shape grid = call.Tensor("grid");
  const bool wants_input = Concrete(call.SizeList("output_mask", 2, 1)[0]) != 0;
  return Value::Tuple(
      {wants_input ? Value(input.With(input.sizes)) : None(), grid.With(grid.sizes)});
}

void GridSampleWork(WorkContext& call) { call.Gather(call.Output(), call.Tensor("grid").bytes()); }

Value AffineGrid(ShapeContext& call) {
  const Shape theta = call.Tensor();
  const Sizes sizes = call.SizeList("size");
  return theta.With(Join(Join(Part(sizes, 0, 1), Part(sizes, 2)), {theta.size(1)}));
}

void DefinePools(Definitions& def, size_t dimensions) {
  constexpr std::string_view kWindow = "kernel_size, stride=None, padding=0";
  const std::string n = Cat(dimensions, "d");
  const auto pool = [&](std::string_view name) {
    return def(Cat(name, n)).Shape(Pool(dimensions)).Work(PoolWork(dimensions));
  };
  const auto adaptive = [&](std::string_view name, bool averages) {
    return def(Cat(name, n))
        .Shape(AdaptivePool(dimensions))
        .Work(AdaptivePoolWork(dimensions, averages));
  };
  pool("max_pool")
      .Nn(Cat("MaxPool", n), Cat(kWindow, ", dilation=1, ceil_mode=False, return_indices=False"))
      .Is(Trait::kDenseResult, Trait::kKeepsRank)
      .RefineEffects(MayReturnIndices)
      .Decompose(lowering::MaxPool(dimensions));
  def(Cat("max_pool", n, "_with_indices"))
      .FunctionIn("torch.nn.functional.",
                  Cat("input, ", kWindow, ", dilation=1, ceil_mode=False, return_indices=True"))
      .Shape(Pool(dimensions, true))
      .Work(PoolWork(dimensions))
      .Decompose(lowering::MaxPool(dimensions));
  pool("avg_pool")
      .Nn(Cat("AvgPool", n),
          Cat(kWindow, ", ceil_mode=False, count_include_pad=True, divisor_override=None"))
      .Is(Trait::kDenseResult, Trait::kKeepsRank);
  pool("lp_pool")
      .NnOnly(Cat("LPPool", n), "norm_type, kernel_size, stride=None, ceil_mode=False")
      .Autocasts(Autocast::kUnknown, Autocast::kFloat32)
      .Decompose(lowering::PowerPool(dimensions));
  adaptive("adaptive_avg_pool", true)
      .Nn(Cat("AdaptiveAvgPool", n), "output_size")
      .Is(Trait::kDenseResult, Trait::kKeepsRank)
      .Decompose(lowering::AdaptiveAveragePool(dimensions));
  adaptive("adaptive_max_pool", false)
      .Nn(Cat("AdaptiveMaxPool", n), "output_size, return_indices=False")
      .Functional(Cat("adaptive_max_pool", n, "_with_indices"),
                  "input, output_size, return_indices")
      .RefineEffects(MayReturnIndices)
      .Decompose(lowering::AdaptiveMaxPool(dimensions));
  def(Cat("max_unpool", n))
      .Signature(
          "(Tensor self, Tensor indices, kernel_size, stride, padding, output_size) -> Tensor")
      .FunctionIn("torch.nn.functional.", Cat("input, indices, ", kWindow, ", output_size=None"))
      .Layer(Cat("MaxUnpool", n), Cat("input, indices, output_size=None; ", kWindow))
      .Autocasts(Autocast::kFloat32, Autocast::kNone)
      .Shape(Unpool(dimensions))
      .Work(GathersResult)
      .Decompose(lowering::MaxUnpool(dimensions));
  if (dimensions == 1) return;
  constexpr std::string_view kFractional =
      "kernel_size, output_size=None, output_ratio=None, return_indices";
  constexpr std::string_view kSamples = ", _random_samples->random_samples=None";
  def(Cat("fractional_max_pool", n))
      .Signature(
          "(Tensor self, kernel_size, output_size, *, output_ratio, return_indices, Tensor? "
          "random_samples) -> Any  # random")
      .Nn(Cat("FractionalMaxPool", n), Cat(kFractional, "=False", kSamples))
      .Functional(Cat("fractional_max_pool", n, "_with_indices"),
                  Cat("input, ", kFractional, "->ignored=False", kSamples, "; return_indices=True"))
      .Autocasts(Autocast::kFloat32, Autocast::kNone)
      .Shape(FractionalPool(dimensions))
      .Work(PoolWork(dimensions));
  adaptive("_adaptive_avg_pool", true);
  def(Cat("avg_pool", n, "_backward _adaptive_avg_pool", n, "_backward adaptive_max_pool", n,
          "_backward max_pool", n, "_with_indices_backward fractional_max_pool", n, "_backward"))
      .Shape(LikeForwardInput)
      .Work(ReducesFirst());
}

}  // namespace

void DefinePooling(Definitions& def) {
  for (const size_t dimensions : {1, 2, 3}) DefinePools(def, dimensions);
  def("max_pool2d_backward").Shape(LikeForwardInput).Work(ReducesFirst());

  def("interpolate")
      .NnOnly("Upsample",
              "size=None, scale_factor=None, mode='nearest', align_corners=None, "
              "recompute_scale_factor=None, antialias=False")
      .Functional("upsample")
      .Functional("upsample_nearest")
      .Functional("upsample_bilinear",
                  "input, size=None, scale_factor=None; mode='bilinear', align_corners=True")
      .Layer("UpsamplingNearest2d")
      .Layer("UpsamplingBilinear2d",
             "input; size=None, scale_factor=None, mode='bilinear', align_corners=True")
      .Autocasts(Autocast::kNone, Autocast::kUnknown)
      .RefineEffects(MayAverageInFloat32)
      .Shape(Interpolate)
      .Work(GathersResult)
      .Decompose(lowering::Interpolate);
  const auto upsample = [&](std::string_view names, std::string_view mode) {
    for (const std::string_view name : SplitList(names, ' ')) {
      def(Cat(name, "_backward"))
          .Shape(InterpolateBackward)
          .Work(ReducesFirst())
          .Decompose(lowering::UpsampleBackward(mode));
    }
    return def(names).Shape(Interpolate).Work(GathersResult).Decompose(lowering::Upsample(mode));
  };
  upsample("upsample_nearest1d upsample_nearest3d", "nearest");
  upsample("upsample_nearest2d", "nearest").Evaluate(evaluation::UpsampleNearest);
  upsample("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
           "nearest-exact");
  upsample("upsample_linear1d upsample_trilinear3d", "linear");
  upsample("upsample_bilinear2d", "linear").Evaluate(evaluation::UpsampleLinear);
  upsample("upsample_bicubic2d", "bicubic");
  def("_upsample_bilinear2d_aa _upsample_bicubic2d_aa")
      .Shape(Interpolate)
      .Work(GathersResult)
      .Decompose(lowering::UpsampleWithAntialiasing);
  def("_upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa_backward")
      .Shape(InterpolateBackward)
      .Work(ReducesFirst());

  def("grid_sample")
      .Signature(
          "(Tensor self, Tensor grid, mode='bilinear', padding_mode='zeros', align_corners=None) "
          "-> Tensor")
      .Functional("grid_sample")
      .Autocasts(Autocast::kFloat32, Autocast::kWidest)
      .Shape(GridSample)
      .Work(GridSampleWork)
      .Decompose(lowering::GridSample);
  def("grid_sampler_2d grid_sampler_3d").Shape(GridSample).Work(GridSampleWork);
  def("grid_sampler").Shape(GridSample).Work(GridSampleWork).Decompose(lowering::GridSample);
  def("grid_sampler_2d_backward grid_sampler_3d_backward").Shape(GridSampleBackward);
  def("affine_grid")
      .Signature("(Tensor theta, int[] size, align_corners=None) -> Tensor")
      .Functional("affine_grid")
      .Autocasts(Autocast::kLower, Autocast::kLower)
      .Shape(AffineGrid)
      .Work(GathersResult)
      .Decompose(lowering::AffineGrid);
  def("affine_grid_generator")
      .Autocasts(Autocast::kLower, Autocast::kLower)
      .Shape(AffineGrid)
      .Work(GathersResult)
      .Decompose(lowering::AffineGrid);
}

}  // namespace fxir::internal::inference
