// Operators that work element by element. They differ only in the dtype that they give.

#include <algorithm>
#include <array>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// The parameters at which a number takes part in promotion, unlike `alpha` or `negative_slope`.
constexpr std::array<std::string_view, 7> kOperandNames = {"self", "other", "exponent", "min",
                                                           "max",  "x",     "n"};

struct Operands {
  std::vector<Shape> tensors;
  DType common = DType::kFloat32;
};

Operands OperandsOf(const Site& site) {
  Operands operands;
  std::vector<Value> promoted;
  for (size_t i = 0; i < site.call().num_args(); ++i) {
    const Value value = site.Get(i);
    const std::string_view name = site.call().arg_name(i);
    if (!value.is_known()) throw Undetermined{};
    if (value.is_tensor()) operands.tensors.push_back(Shape::Of(value));
    if (name == "condition" || name == "mask" || IsNone(value)) continue;
    if (value.is_tensor() || std::ranges::count(kOperandNames, name) > 0) promoted.push_back(value);
  }
  operands.common = ResultType(promoted);
  return operands;
}

// `kResult` gives the result's dtype from the operands' common one.
template <DType (*kResult)(DType)>
Value Pointwise(Site& site) {
  const bool takes_no_tensor = !site.IsTensor(0) && !site.IsTensor(1);
  if (site.call().is_python_operator() && takes_no_tensor) return PythonOperator(site);
  const Operands operands = OperandsOf(site);
  return Elementwise(site, operands.tensors, kResult(operands.common));
}

DType Same(DType dtype) { return dtype; }
DType Boolean(DType) { return DType::kBool; }
DType BoolAsLong(DType dtype) { return dtype == DType::kBool ? DType::kInt64 : dtype; }
DType RealFloating(DType dtype) { return RealOf(FloatingOrDefault(dtype)); }
DType Widest(DType dtype) { return IsComplex(dtype) ? DType::kComplex128 : DType::kFloat64; }

Value Divide(Site& site) {
  return site.Has("rounding_mode") ? Pointwise<Same>(site) : Pointwise<FloatingOrDefault>(site);
}

// Where there is nothing to do, these two return their argument itself.
Value PositiveOrConjugate(Site& site) {
  const bool is_idle =
      site.IsTensor(0) && (site.name() == "positive" || !IsComplex(site.Tensor().dtype));
  return is_idle ? site.View(site.Get(0)) : Pointwise<Same>(site);
}

Value LikeFirst(Site& site) {
  return Elementwise(site, OperandsOf(site).tensors, site.Tensor().dtype);
}

Value Where(Site& site) { return site.Has("self") ? Pointwise<Same>(site) : Value(); }

Value Prelu(Site& site) { return Elementwise(site, {site.Tensor()}, site.Tensor().dtype); }

Value Glu(Site& site) {
  const Shape input = site.Tensor();
  const Int size = input.size(site.Number("dim"));
  if (size % 2 != 0) Mismatch(input, " cannot be halved in dimension ", site.Number("dim"));
  const Shape half = input.Narrowed(input.Axis(site.Number("dim")), 0, size / 2);
  return Elementwise(site, {half, half}, input.dtype, 2);
}

Value Frexp(Site& site) {
  const Shape mantissa = Elementwise(site, {site.Tensor()}, site.Tensor().dtype);
  return Value::Tuple({mantissa, mantissa.As(DType::kInt32)});
}

Value LogSigmoidForward(Site& site) {
  const Shape result = Elementwise(site, {site.Tensor()}, site.Tensor().dtype);
  return Value::Tuple({result, result.device == "cpu" ? result : result.With({0})});
}

// Outside training, and with nothing to drop, these return their input itself.
Value Dropout(Site& site) {
  const Value p = site.Get("p");
  const bool drops_nothing = p.is_scalar() && (p.scalar() == Arg(0.0) || p.scalar() == Arg(0));
  if (!site.Flag(site.Either({"train", "training"})) || drops_nothing) {
    return site.View(site.Get(0));
  }
  const Shape input = site.Tensor();
  Write(site, input.Fresh().As(DType::kBool));
  return Elementwise(site, {input}, input.dtype, 2);
}

Value NativeDropout(Site& site) {
  const Shape result = Elementwise(site, {site.Tensor()}, site.Tensor().dtype, 2);
  site.Count(&Work::bytes_moved, result.numel());
  return Value::Tuple({result, result.As(DType::kBool)});
}

// Scales and zero points, which may be tensors, do not broadcast.
Value Quantize(Site& site) {
  return Elementwise(site, {site.Tensor()}, site.DTypeOr(site.Tensor().dtype), 2);
}

Value Dequantize(Site& site) {
  return Elementwise(site, {site.Tensor()}, site.DTypeOr(DType::kFloat32, "out_dtype"), 2);
}

Value Search(Site& site) {
  const Shape values = site.IsTensor("self") ? site.Tensor("self") : site.Tensor().With({});
  const DType dtype = site.Flag("out_int32") ? DType::kInt32 : DType::kInt64;
  return Write(site, values.With(values.sizes, dtype), {values}, 1);
}

}  // namespace

std::vector<RuleRow> PointwiseRules() {
  return {
      {"add sub rsub mul neg floor_divide remainder fmod pow maximum minimum fmax fmin "
       "clamp clamp_min clamp_max addcmul addcdiv lerp ceil floor round trunc frac sign sgn gcd "
       "lcm hypot nextafter heaviside nan_to_num _conj_physical logaddexp logaddexp2 "
       "bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift "
       "prims::add prims::sub prims::mul prims::div prims::neg prims::pow prims::maximum "
       "prims::minimum prims::sqrt prims::rsqrt prims::exp prims::log prims::tanh prims::fma",
       Pointwise<Same>},
      {"acos acosh asin asinh atan atanh atan2 cos cosh sin sinh sinc tan tanh exp exp2 expm1 log "
       "log10 log1p log2 logit sqrt rsqrt reciprocal sigmoid erf erfc erfinv lgamma digamma "
       "polygamma mvlgamma i0 igamma igammac deg2rad rad2deg copysign xlogy ldexp special_entr "
       "special_erfc special_erfcx special_erfinv special_exp2 "
       "special_expm1 special_gammaln special_i0 special_i0e special_i1 special_i1e special_log1p "
       "special_log_ndtr special_logit special_ndtr special_ndtri special_xlog1py special_xlogy "
       "special_zeta softsign tanhshrink",
       Pointwise<FloatingOrDefault>},
      {"eq ne lt le gt ge isnan isinf isfinite isposinf isneginf isreal isclose signbit "
       "logical_and logical_or logical_xor logical_not",
       Pointwise<Boolean>},
      {"relu relu6 elu selu celu gelu silu mish leaky_relu rrelu hardtanh hardsigmoid hardswish "
       "hardshrink softshrink softplus log_sigmoid threshold "
       "masked_fill tril triu bernoulli poisson _prelu_kernel "
       "threshold_backward gelu_backward silu_backward mish_backward elu_backward tanh_backward "
       "sigmoid_backward logit_backward leaky_relu_backward hardtanh_backward hardswish_backward "
       "hardsigmoid_backward hardshrink_backward softshrink_backward softplus_backward",
       LikeFirst},
      {"native_dropout_backward", Pointwise<FloatingOrDefault>},
      {"abs", Pointwise<RealOf>},
      {"angle", Pointwise<RealFloating>},
      {"square", Pointwise<BoolAsLong>},
      {"float_power", Pointwise<Widest>},
      {"complex polar", Pointwise<ComplexOf>},
      {"positive conj_physical", PositiveOrConjugate},
      {"div", Divide},
      {"where", Where},
      {"prelu log_sigmoid_backward", Prelu},
      {"glu", Glu},
      {"frexp", Frexp},
      {"log_sigmoid_forward", LogSigmoidForward},
      {"dropout dropout1d dropout2d dropout3d feature_dropout alpha_dropout feature_alpha_dropout "
       "stochastic_depth",
       Dropout},
      {"native_dropout", NativeDropout},
      {"quantize_per_tensor quantize_per_channel fake_quantize_per_tensor_affine "
       "fake_quantize_per_channel_affine quantized_decomposed::quantize_per_tensor "
       "quantized_decomposed::quantize_per_channel quantized::add quantized::add_relu",
       Quantize},
      {"dequantize quantized_decomposed::dequantize_per_tensor "
       "quantized_decomposed::dequantize_per_channel",
       Dequantize},
      {"bucketize searchsorted", Search},
  };
}

}  // namespace fxir::internal::inference
