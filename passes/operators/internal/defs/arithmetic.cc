// Arithmetic, comparisons and mathematical functions, element by element. They differ only in the
// dtype that they give.

#include "fxir/passes/operators/internal/decompositions/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <functional>
#include <numbers>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/defs/python_numbers.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"
namespace fxir::internal::inference {
namespace {

// The parameters at which a number takes part in promotion, unlike `alpha` or `eps`.
constexpr std::array<std::string_view, 7> kOperandNames = {"self", "other", "exponent", "min",
                                                           "max",  "x",     "n"};

DType CommonType(const Arguments& call) {
  std::vector<Value> promoted;
  for (size_t i = 0; i < call.call().num_args(); ++i) {
    const Value value = call.Get(i);
    const std::string_view name = call.call().arg_name(i);
    if (name == "condition" || IsNone(value)) continue;
    if (value.is_tensor() || std::ranges::count(kOperandNames, name) > 0) promoted.push_back(value);
  }
  return ResultType(promoted);
}

// Of `x.__radd__(y)` and its like, some take `x` first and some `y`.
bool IsReflected(const Arguments& call) {
  const std::string& target = call.call().node()->target().str();
  const size_t name = target.rfind('.') + 1;
  return target.compare(name, 3, "__r") == 0 && !target.ends_with("__rshift__");
}

// `result_type` gives the result's dtype from the operands' common one.
BuiltinShapeRule Promoting(DType (*result_type)(DType)) {
  return [result_type](ShapeContext& call) -> Value {
    const std::vector<Shape> tensors = call.AllTensors();
    const Shape result = call.Elementwise(tensors, result_type(CommonType(call)));
    return tensors.size() > 1 && IsReflected(call) ? ContiguousIfInputsAre(call, result) : result;
  };
}

// For a function that is made of several kernels, each of which lays its result out anew.
BuiltinShapeRule InSteps(DType (*result_type)(DType)) {
  return [result_type](ShapeContext& call) -> Value {
    return ContiguousIfInputsAre(call, Shape::Of(Promoting(result_type)(call)));
  };
}

// A number's power has a kernel of its own, which Python's `**` does not call.
BuiltinShapeRule Power(DType (*result_type)(DType)) {
  return [result_type](ShapeContext& call) {
    return (call.IsTensor(0) ? Promoting : InSteps)(result_type)(call);
  };
}

DType Same(DType dtype) { return dtype; }
DType Boolean(DType) { return DType::kBool; }
DType BoolAsLong(DType dtype) { return dtype == DType::kBool ? DType::kInt64 : dtype; }
DType Widest(DType dtype) { return IsComplex(dtype) ? DType::kComplex128 : DType::kFloat64; }

Value Divide(ShapeContext& call) {
  return Promoting(call.Has("rounding_mode") ? Same : FloatingOrDefault)(call);
}

Value ReverseSubtract(ShapeContext& call) {
  std::vector<Shape> tensors = call.AllTensors();
  std::ranges::reverse(tensors);
  return call.Elementwise(tensors, CommonType(call));
}

Value Angle(ShapeContext& call) {
  const Shape input = call.Tensor();
  if (IsComplex(input.dtype)) return input.With(input.sizes, RealOf(input.dtype));
  return Promoting(FloatingOrDefault)(call);
}

// For a function that ends in a sum over a dimension of its own, which gives a contiguous result.
Value SumOfTerms(ShapeContext& call) {
  const Shape input = call.Tensor();
  return input.With(input.sizes, FloatingOrDefault(input.dtype));
}

Value PhysicalConjugate(ShapeContext& call) {
  return IsComplex(call.Tensor().dtype) ? Promoting(Same)(call) : call.Itself();
}

// With a condition alone it gives the indices at which that holds.
Value Where(ShapeContext& call) {
  if (call.Has("self")) return Promoting(Same)(call);
  const Shape condition = call.Tensor();
  const Shape indices = condition.With({call.NewSize(condition.numel())}, DType::kInt64);
  return Value::Tuple(
      std::vector<Value>(std::max<size_t>(condition.rank(), 1), indices.WithUnknownStrides()));
}

void WhereWork(WorkContext& call) {
  call.Has("self") ? MapsAll()(call) : call.Reduce(call.Tensor(), call.Tensor());
}

// It fills a contiguous copy.
Value MaskedFill(ShapeContext& call) {
  const Shape input = call.Tensor();
  return input.With(call.Broadcast(input.sizes, call.Tensor("mask").sizes));
}

Value Frexp(ShapeContext& call) {
  const Shape mantissa = call.Tensor().Fresh();
  return Value::Tuple({mantissa, mantissa.As(DType::kInt32)});
}

Value Search(ShapeContext& call) {
  const Shape values = call.IsTensor("self") ? call.Tensor("self") : call.Tensor().With({});
  return values.With(values.sizes, call.Flag("out_int32") ? DType::kInt32 : DType::kInt64);
}

void SearchWork(WorkContext& call) {
  const Shape result = call.Output();
  call.Write(result, {call.IsTensor("self") ? call.Tensor("self") : result}, 1);
}

// Of two sequences `a + b` and `a * n` hold the items, and so does `a | b` of sets and dicts.
void MayJoinContainers(Binding& binding) {
  const auto is_float = [](const Slot& slot) { return slot.value.is_float(); };
  if (binding.overloading == Overloading::kArithmetic &&
      std::ranges::none_of(binding.args, is_float)) {
    binding.overloading = Overloading::kJoin;
  }
}

void MayJoinUnlessNumberIsAdded(Binding& binding) {
  if (binding.uses.size() >= 2 || binding.has_sequence) MayJoinContainers(binding);
}

void DefinePythonOperators(Definitions& def) {
  const auto arithmetic = [&](std::string_view name, std::string_view word,
                              std::string_view function) {
    return def(name)
        .PythonArithmetic(word)
        .Is(Trait::kPointwise)
        .Shape(OrOnNumbers(function, Promoting(Same)));
  };
  arithmetic("add", "add", "Add")
      .Is(Trait::kCommutative, Trait::kWrapsNumbers)
      .RefineEffects(MayJoinUnlessNumberIsAdded)
      .Evaluate(evaluation::Add);
  arithmetic("sub", "sub", "Sub")
      .Synonyms("subtract")
      .Is(Trait::kWrapsNumbers)
      .Evaluate(evaluation::Subtract);
  arithmetic("mul", "mul", "Mul")
      .Synonyms("multiply")
      .Is(Trait::kCommutative, Trait::kWrapsNumbers)
      .RefineEffects(MayJoinContainers)
      .Evaluate(evaluation::Multiply);
  arithmetic("floor_divide", "floordiv", "FloorDiv")
      .Is(Trait::kWrapsNumbers)
      .Decompose(lowering::FloorDivide)
      .Evaluate(evaluation::FloorDivide);
  arithmetic("remainder", "mod", "PythonMod")
      .Decompose(lowering::WithTensorFirst)
      .Evaluate(evaluation::Remainder);
  arithmetic("bitwise_and", "and", "BitwiseFn_bitwise_and")
      .Synonyms("__and__")
      .Is(Trait::kCommutative)
      .Decompose(lowering::WithTensorFirst)
      .Evaluate(evaluation::Bitwise(std::bit_and()));
  arithmetic("bitwise_or", "or", "BitwiseFn_bitwise_or")
      .Synonyms("__or__")
      .Is(Trait::kCommutative)
      .RefineEffects(MayJoinContainers)
      .Decompose(lowering::WithTensorFirst)
      .Evaluate(evaluation::Bitwise(std::bit_or()));
  arithmetic("bitwise_xor", "xor", "BitwiseFn_bitwise_xor")
      .Synonyms("__xor__")
      .Is(Trait::kCommutative)
      .Decompose(lowering::WithTensorFirst)
      .Evaluate(evaluation::Bitwise(std::bit_xor()));
  arithmetic("bitwise_left_shift", "lshift", "LShift")
      .Synonyms("__lshift__")
      .Evaluate(evaluation::ShiftLeft);
  arithmetic("bitwise_right_shift", "rshift", "RShift")
      .Synonyms("__rshift__")
      .Evaluate(evaluation::ShiftRight);
  def("div")
      .Synonyms("divide true_divide")
      .PythonArithmetic("truediv")
      .Method("__div__", "self, other")
      .Method("__rdiv__", "a->other, b->self")
      .Is(Trait::kPointwise, Trait::kWrapsNumbers)
      .Shape(OrOnNumbers("IntTrueDiv", Divide))
      .Evaluate(evaluation::Divide);
  def("pow")
      .PythonArithmetic("pow", "exponent")
      .Function("builtins.pow", "self, exponent")
      .Shape(OrOnNumbers("Pow", Power(Same)))
      .Evaluate(evaluation::Power);

  const auto comparison = [&](std::string_view name, std::string_view function) {
    return def(name)
        .PythonOperator(name, "self, other")
        .Is(Trait::kPointwise)
        .Shape(OrOnNumbers(function, Promoting(Boolean)));
  };
  comparison("eq", "Eq").Is(Trait::kCommutative).Evaluate(evaluation::Comparing(std::is_eq));
  comparison("ne", "Ne")
      .Synonyms("not_equal")
      .Is(Trait::kCommutative)
      .Evaluate(evaluation::Comparing(std::is_neq));
  comparison("lt", "Lt").Synonyms("less").Evaluate(evaluation::Comparing(std::is_lt));
  comparison("le", "Le").Synonyms("less_equal").Evaluate(evaluation::Comparing(std::is_lteq));
  comparison("gt", "Gt").Synonyms("greater").Evaluate(evaluation::Comparing(std::is_gt));
  comparison("ge", "Ge").Synonyms("greater_equal").Evaluate(evaluation::Comparing(std::is_gteq));

  def("neg")
      .Synonyms("negative")
      .PythonOperator("neg", "self")
      .Is(Trait::kPointwise)
      .Shape(OrOnNumbers("Neg", Promoting(Same)))
      .Evaluate(evaluation::Negate);
  def("positive")
      .PythonOperator("pos", "self")
      .Shape(OrOnNumbers("Identity", FirstItself))
      .Decompose(lowering::Unchanged);
  def("abs")
      .Synonyms("absolute")
      .PythonOperator("abs", "self")
      .Function("builtins.abs", "self")
      .Is(Trait::kPointwise)
      .Shape(OrOnNumbers("Abs", Promoting(RealOf)))
      .Evaluate(evaluation::Abs);
  def("bitwise_not")
      .PythonOperator("invert", "self")
      .PythonOperator("inv", "self")
      .Shape(OrOnNumbers("Invert", Promoting(Same)))
      .Evaluate(evaluation::BitwiseNot);
}

}  // namespace

void DefineArithmetic(Definitions& def) {
  DefinePythonOperators(def);

  // torch leaves its tag off some of these.
  const auto pointwise = [&](std::string_view names, DType (*result_type)(DType)) {
    return def(names).Is(Trait::kPointwise).Shape(Promoting(result_type));
  };
  pointwise("fmod", Same).Evaluate(evaluation::Fmod);
  pointwise("maximum", Same).Evaluate(evaluation::Maximum);
  pointwise("minimum", Same).Evaluate(evaluation::Minimum);
  pointwise("ceil", Same).Evaluate(evaluation::Rounding(std::ceil));
  pointwise("floor", Same).Evaluate(evaluation::Rounding(std::floor));
  pointwise("sign", Same).Evaluate(evaluation::Sign);
  pointwise("gcd lcm hypot nextafter _conj_physical", Same);
  pointwise("fmax", Same).Decompose(lowering::SkippingNan("maximum"));
  pointwise("fmin", Same).Decompose(lowering::SkippingNan("minimum"));
  pointwise("clamp_min", Same).Decompose(lowering::ClampOneSide).Evaluate(evaluation::Maximum);
  pointwise("clamp_max", Same).Decompose(lowering::ClampOneSide).Evaluate(evaluation::Minimum);
  pointwise("addcmul", Same).Decompose(lowering::AddProduct);
  pointwise("addcdiv", Same).Decompose(lowering::AddQuotient);
  pointwise("lerp", Same).Decompose(lowering::Lerp);
  pointwise("round special_round", Same)
      .Decompose(lowering::RoundToDecimals)
      .Evaluate(evaluation::Round);
  pointwise("frac", Same).Decompose(lowering::Frac);
  pointwise("sgn", Same).Decompose(lowering::Sgn);
  pointwise("heaviside", Same).Decompose(lowering::Heaviside);
  pointwise("nan_to_num", Same).Decompose(lowering::NanToNumber);
  pointwise("logaddexp", Same).Decompose(lowering::LogAddExp(1));
  pointwise("logaddexp2", Same).Decompose(lowering::LogAddExp(std::numbers::ln2));
  pointwise("prims::div", Same).Decompose(lowering::PrimitiveDivide);
  for (const std::string_view name :
       SplitList("add sub mul neg pow maximum minimum sqrt rsqrt exp log tanh", ' ')) {
    pointwise(Cat("prims::", name), Same).Decompose(lowering::InOrder(name));
  }
  pointwise("prims::fma", Same)
      .Signature("(Tensor a, Tensor b, Tensor c) -> Tensor")
      .Decompose(lowering::MultiplyAdd);
  def("rsub")
      .Is(Trait::kPointwise, Trait::kWrapsNumbers)
      .Shape(ReverseSubtract)
      .Decompose(lowering::ReverseSubtract)
      .Evaluate(evaluation::ReverseSubtract);
  pointwise("clamp", Same).Synonyms("clip").Evaluate(evaluation::Clamp);
  pointwise("trunc", Same).Synonyms("fix").Evaluate(evaluation::Rounding(std::trunc));

  pointwise("cos", FloatingOrDefault).Evaluate(evaluation::OnReals(std::cos));
  pointwise("cosh", FloatingOrDefault).Evaluate(evaluation::OnReals(std::cosh));
  pointwise("sin", FloatingOrDefault).Evaluate(evaluation::OnReals(std::sin));
  pointwise("sinh", FloatingOrDefault).Evaluate(evaluation::OnReals(std::sinh));
  pointwise("tan", FloatingOrDefault).Evaluate(evaluation::OnReals(std::tan));
  pointwise("exp", FloatingOrDefault).Evaluate(evaluation::OnReals(std::exp));
  pointwise("exp2", FloatingOrDefault)
      .Decompose(lowering::Exp2)
      .Evaluate(evaluation::OnReals(std::exp2));
  pointwise("expm1", FloatingOrDefault).Evaluate(evaluation::OnReals(std::expm1));
  pointwise("log", FloatingOrDefault).Evaluate(evaluation::OnReals(std::log));
  pointwise("log10", FloatingOrDefault).Evaluate(evaluation::OnReals(std::log10));
  pointwise("log1p", FloatingOrDefault).Evaluate(evaluation::OnReals(std::log1p));
  pointwise("log2", FloatingOrDefault).Evaluate(evaluation::OnReals(std::log2));
  pointwise("sqrt", FloatingOrDefault).Evaluate(evaluation::OnReals(std::sqrt));
  pointwise("rsqrt", FloatingOrDefault).Evaluate(evaluation::OnReals([](double x) {
    return 1 / std::sqrt(x);
  }));
  pointwise("reciprocal", FloatingOrDefault).Evaluate(evaluation::OnReals([](double x) {
    return 1 / x;
  }));
  pointwise(
      "erfc erfinv "
      "lgamma digamma polygamma i0 igamma igammac copysign special_erfcx special_i0e special_i1 "
      "special_i1e special_log_ndtr special_ndtri special_zeta special_airy_ai special_bessel_j0 "
      "special_bessel_j1 special_bessel_y0 special_bessel_y1 special_spherical_bessel_j0 "
      "special_modified_bessel_i0 special_modified_bessel_i1 special_modified_bessel_k0 "
      "special_modified_bessel_k1 special_scaled_modified_bessel_k0 "
      "special_scaled_modified_bessel_k1 special_hermite_polynomial_h "
      "special_hermite_polynomial_he special_laguerre_polynomial_l special_legendre_polynomial_p",
      FloatingOrDefault);
  pointwise("sinc", FloatingOrDefault).Decompose(lowering::Sinc);
  pointwise("logit", FloatingOrDefault).Decompose(lowering::Logit);
  pointwise("deg2rad", FloatingOrDefault).Decompose(lowering::Scale(std::numbers::pi / 180));
  pointwise("rad2deg", FloatingOrDefault).Decompose(lowering::Scale(180 / std::numbers::pi));
  pointwise("xlogy", FloatingOrDefault).Decompose(lowering::TimesLogarithm("log"));
  pointwise("special_xlog1py", FloatingOrDefault).Decompose(lowering::TimesLogarithm("log1p"));
  pointwise("native_dropout_backward", FloatingOrDefault).Decompose(lowering::DropoutBackward);
  pointwise("special_entr", FloatingOrDefault).Decompose(lowering::Entropy);
  pointwise("special_ndtr", FloatingOrDefault).Decompose(lowering::NormalDistribution);
  pointwise("special_gammaln", FloatingOrDefault).Decompose(lowering::SameAs("lgamma"));
  pointwise("special_psi", FloatingOrDefault).Decompose(lowering::SameAs("digamma"));
  pointwise("special_gammainc", FloatingOrDefault).Decompose(lowering::SameAs("igamma"));
  pointwise("special_gammaincc", FloatingOrDefault).Decompose(lowering::SameAs("igammac"));
  for (const std::string_view name :
       SplitList("erfc erfinv exp2 expm1 i0 log1p logit xlogy digamma polygamma sinc", ' ')) {
    pointwise(Cat("special_", name), FloatingOrDefault).Decompose(lowering::SameAs(name));
  }
  for (const std::string_view kind : {"t", "u", "v", "w"}) {
    pointwise(
        Cat("special_chebyshev_polynomial_", kind, " special_shifted_chebyshev_polynomial_", kind),
        FloatingOrDefault);
  }
  const auto inverse = [&](std::string_view name) {
    return pointwise(name, FloatingOrDefault).Synonyms(Cat("arc", name.substr(1)));
  };
  inverse("acos").Evaluate(evaluation::OnReals(std::acos));
  inverse("acosh").Evaluate(evaluation::OnReals(std::acosh));
  inverse("asin").Evaluate(evaluation::OnReals(std::asin));
  inverse("asinh").Evaluate(evaluation::OnReals(std::asinh));
  inverse("atan").Evaluate(evaluation::OnReals(std::atan));
  inverse("atanh").Evaluate(evaluation::OnReals(std::atanh));
  inverse("atan2").Evaluate(evaluation::Atan2);
  pointwise("erf", FloatingOrDefault)
      .Synonyms("special_erf")
      .Evaluate(evaluation::OnReals(std::erf));
  pointwise("sigmoid", FloatingOrDefault)
      .Synonyms("special_expit")
      .Nn("Sigmoid")
      .Evaluate(evaluation::OnReals([](double x) { return 1 / (1 + std::exp(-x)); }));
  pointwise("tanh", FloatingOrDefault).Nn("Tanh").Evaluate(evaluation::OnReals(std::tanh));
  pointwise("softsign", FloatingOrDefault).NnOnly("Softsign").Decompose(lowering::Softsign);
  pointwise("tanhshrink", FloatingOrDefault).NnOnly("Tanhshrink").Decompose(lowering::Tanhshrink);

  pointwise("isnan", Boolean).Evaluate(evaluation::Testing([](double x) { return std::isnan(x); }));
  pointwise("isinf", Boolean).Evaluate(evaluation::Testing([](double x) { return std::isinf(x); }));
  pointwise("logical_not", Boolean).Evaluate(evaluation::Testing([](double x) { return x == 0; }));
  pointwise("logical_and", Boolean).Evaluate(evaluation::Logical(std::bit_and()));
  pointwise("logical_or", Boolean).Evaluate(evaluation::Logical(std::bit_or()));
  pointwise("logical_xor", Boolean).Evaluate(evaluation::Logical(std::bit_xor()));
  pointwise("signbit", Boolean);
  pointwise("isfinite", Boolean).Decompose(lowering::IsFinite);
  pointwise("isposinf", Boolean).Decompose(lowering::IsInfinity(true));
  pointwise("isneginf", Boolean).Decompose(lowering::IsInfinity(false));
  pointwise("isreal", Boolean).Decompose(lowering::IsReal);
  def("angle").Is(Trait::kPointwise).Shape(Angle);
  def("mvlgamma").Is(Trait::kPointwise).Shape(SumOfTerms);
  def("special_multigammaln")
      .Is(Trait::kPointwise)
      .Shape(SumOfTerms)
      .Decompose(lowering::SameAs("mvlgamma"));
  pointwise("square", BoolAsLong)
      .Autocasts(Autocast::kNone, Autocast::kFloat32)
      .Decompose(lowering::Square)
      .Evaluate(evaluation::Square);
  def("float_power").Is(Trait::kPointwise).Shape(Power(Widest)).Decompose(lowering::FloatPower);
  def("ldexp").Is(Trait::kPointwise).Shape(InSteps(FloatingOrDefault)).Decompose(lowering::Ldexp);
  def("isclose").Is(Trait::kPointwise).Shape(InSteps(Boolean)).Decompose(lowering::IsClose);
  pointwise("complex polar", ComplexOf);

  def("conj_physical").Aliases().Shape(PhysicalConjugate).Decompose(lowering::PhysicalConjugate);
  def("where").Shape(Where).Work(WhereWork).Decompose(lowering::Choose).Evaluate(evaluation::Where);
  def("masked_fill")
      .Shape(MaskedFill)
      .Work(MapsAll())
      .Decompose(lowering::MaskedFill)
      .Evaluate(evaluation::MaskedFill);
  def("tril")
      .Shape(ContiguousLikeFirst)
      .Work(MapsAll())
      .Decompose(lowering::Triangle(true))
      .Evaluate(evaluation::Triangle(true));
  def("triu")
      .Shape(ContiguousLikeFirst)
      .Work(MapsAll())
      .Decompose(lowering::Triangle(false))
      .Evaluate(evaluation::Triangle(false));
  def("frexp").Shape(Frexp);
  def("bucketize searchsorted").Shape(Search).Work(SearchWork);
}

}  // namespace fxir::internal::inference
