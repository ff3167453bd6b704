// Quantization, and layers whose weights are packed into objects that only their kernel can read.
// Such a layer's settings tell its sizes; of a bare call, only the recorded result does.

#include <string>

#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/defs/windows.h"
namespace fxir::internal::inference {
namespace {

// Scales and zero points, which may be tensors, do not broadcast.
Value Quantize(ShapeContext& call) {
  return call.Usually(call.Tensor().Fresh().As(call.DTypeOr(call.Tensor().dtype)));
}

Value Dequantize(ShapeContext& call) {
  return call.Usually(call.Tensor().Fresh().As(call.DTypeOr(DType::kFloat32, "out_dtype")));
}

Value QuantizedPointwise(ShapeContext& call) {
  return call.Usually(call.Elementwise({call.Tensor(0), call.Tensor(1)}, call.Tensor().dtype));
}

Value WithColumns(const Arguments& call, const Dim& columns) {
  const Shape input = call.Tensor();
  return input.With(Join(Part(input.sizes, 0, -1), {columns}));
}

Value LinearLayer(ShapeContext& call) {
  const Int features = SettingOf(call.layer(), "in_features");
  call.RequireEqual(call.Tensor().size(-1), features, "the input ", call.Tensor(),
                    " does not fit a layer of ", features, " features");
  return WithColumns(call, SettingOf(call.layer(), "out_features"));
}

// Whatever the activations are, the product is one of bytes.
void LinearWork(WorkContext& call) {
  call.Linear(call.Tensor(), call.Output().size(-1), DType::kInt8, false);
}

// The weight is dequantized on the way, so the product is in the input's dtype.
void WeightOnlyWork(WorkContext& call) {
  call.Linear(call.Tensor(), call.Output().size(-1), call.Tensor().dtype, false);
}

Sizes Setting(const Module& layer, std::string_view name, size_t count) {
  const Arg* setting = layer.FindAttribute(name);
  const Sizes sizes = setting != nullptr ? SizesOf(ValueOf(*setting)) : Sizes();
  if (sizes.size() != count) throw Undetermined{Cat("its layer has no setting '", name, "'")};
  return sizes;
}

BuiltinShapeRule ConvolutionLayer(size_t dimensions) {
  return [=](ShapeContext& call) -> Value {
    const Module& layer = call.layer();
    const Shape input = call.Tensor();
    const Int channels = SettingOf(layer, "in_channels");
    if (input.rank() != dimensions + 2 || Conflict(input.size(1), channels)) {
      Mismatch("the input ", input, " does not fit a layer of ", channels, " channels");
    }
    const auto setting = [&](const char* name) { return Setting(layer, name, dimensions); };
    const Sizes image = Placements(
        call, input,
        {setting("kernel_size"), setting("stride"), setting("padding"), setting("dilation")});
    const Shape result = input.With(Join({input.size(0), SettingOf(layer, "out_channels")}, image));
    return call.Usually(LaidOut(result, ChannelsLastOrder(result.rank())));
  };
}

void ConvolutionLayerWork(WorkContext& call) {
  const Shape input = call.Tensor();
  const Shape output = call.Output();
  const Int groups = SettingOf(call.layer(), "groups");
  const Sizes kernel = Setting(call.layer(), "kernel_size", input.rank() - 2);
  const Shape weight =
      input.With(Join({output.size(1), input.size(1) / groups}, kernel), DType::kInt8);
  call.Add({primitive::Convolution{input, weight, output, groups}});
}

// ---- oneDNN's, whose weight is an ordinary tensor in the graph.

void OneDnnConvolutionWork(WorkContext& call) {
  const Shape weight = call.Tensor("qw");
  if (weight.rank() < 3 || weight.rank() != call.Tensor().rank())
    throw Undetermined{"its weight is packed"};
  call.Add({primitive::Convolution{call.Tensor(), weight, call.Output(), call.Size("groups")}});
}

}  // namespace

void DefineQuantized(Definitions& def) {
  def("quantize_per_tensor quantize_per_channel fake_quantize_per_tensor_affine "
      "fake_quantize_per_channel_affine quantized_decomposed::quantize_per_tensor "
      "quantized_decomposed::quantize_per_channel")
      .Shape(Quantize)
      .Work(MapsFirst(2));
  def("quantized_decomposed::dequantize_per_tensor quantized_decomposed::dequantize_per_channel")
      .Shape(Dequantize)
      .Work(MapsFirst(2));
  def("dequantize").Aliases().Shape(Dequantize).Work(MapsFirst(2));
  def("quantized::add quantized::add_relu quantized::mul quantized::mul_relu")
      .Signature("(Tensor qa, Tensor qb, float scale, int zero_point) -> Tensor")
      .Shape(QuantizedPointwise)
      .Work(MapsFirst(2));

  const auto layer = [&](std::string_view name, std::string_view type) {
    return def(Cat("quantized.", name))
        .Signature("(Tensor self) -> Tensor")
        .Module(Cat("torch.ao.nn.", type));
  };
  layer("Quantize", "quantized.modules.Quantize")
      .Work(MapsFirst(2))
      .Shape([](ShapeContext& call) -> Value {
        const Arg dtype = call.layer().settings().Get("dtype");
        if (dtype.kind() != Arg::Kind::kDType)
          throw Undetermined{"its layer has no setting 'dtype'"};
        return Shape::Of(Quantize(call)).As(dtype.as_dtype());
      });
  layer("DeQuantize", "quantized.modules.DeQuantize")
      .Aliases()
      .Shape(Dequantize)
      .Work(MapsFirst(2));
  layer("Linear", "quantized.modules.linear.Linear").Shape(LinearLayer).Work(LinearWork);
  layer("LinearReLU", "intrinsic.quantized.modules.linear_relu.LinearReLU")
      .Shape(LinearLayer)
      .Work(LinearWork);
  layer("dynamic.Linear", "quantized.dynamic.modules.linear.Linear")
      .Shape(LinearLayer)
      .Work(LinearWork);
  layer("dynamic.LinearReLU", "intrinsic.quantized.dynamic.modules.linear_relu.LinearReLU")
      .Shape(LinearLayer)
      .Work(LinearWork);
  for (const size_t n : {1, 2, 3}) {
    layer(Cat("Conv", n, "d"), Cat("quantized.modules.conv.Conv", n, "d"))
        .Shape(ConvolutionLayer(n))
        .Work(ConvolutionLayerWork);
    layer(Cat("ConvReLU", n, "d"), Cat("intrinsic.quantized.modules.conv_relu.ConvReLU", n, "d"))
        .Shape(ConvolutionLayer(n))
        .Work(ConvolutionLayerWork);
  }

  def("quantized::linear quantized::linear_relu quantized::linear_dynamic "
      "quantized::linear_relu_dynamic "
      "onednn::qlinear_pointwise")
      .Work(LinearWork);
  def("onednn::qconv_pointwise onednn::qconv2d_pointwise").Work(OneDnnConvolutionWork);
  const auto columns = [](const char* name, int dim) {
    return [=](ShapeContext& call) { return WithColumns(call, call.Tensor(name).size(dim)); };
  };
  def("_weight_int8pack_mm").Shape(columns("mat2", 0)).Work(WeightOnlyWork);
  def("_weight_int4pack_mm _weight_int4pack_mm_for_cpu")
      .Shape(columns("qScaleAndZeros", 1))
      .Work(WeightOnlyWork);
  def("_dyn_quant_matmul_4bit").Work(LinearWork).Shape([](ShapeContext& call) {
    return WithColumns(call, call.Size("out_features"));
  });
}

}  // namespace fxir::internal::inference
