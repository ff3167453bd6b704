// Activation functions and dropout.

#include "fxir/passes/operators/internal/decompositions/activations.h"

#include <cmath>
#include <string>

#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::inference {
namespace {

Value LikeFirst(ShapeContext& call) {
  return call.Elementwise(call.AllTensors(), call.Tensor().dtype);
}

// The gradient comes first, but the kernel goes over the forward input before it.
Value LikeInputThenGradient(ShapeContext& call) {
  return call.Elementwise({call.Tensor(1), call.Tensor(0)}, call.Tensor().dtype);
}

Value PreluBackward(ShapeContext& call) {
  const Shape gradient =
      call.Elementwise({call.Tensor(1), call.Tensor(2), call.Tensor(0)}, call.Tensor(1).dtype);
  return Value::Tuple({gradient, gradient});
}

Value RandomReluAndNoise(ShapeContext& call) {
  return Value::Tuple({ContiguousLikeFirst(call), call.Tensor("noise").Fresh()});
}

Shape HalfOf(const Arguments& call) {
  const Shape input = call.Tensor();
  const Int dim = call.Number("dim");
  if (Conflict(input.size(dim) % 2, 0)) Mismatch(input, " cannot be halved in dimension ", dim);
  return input.Narrowed(input.Axis(dim), 0, input.size(dim) / 2);
}

Value Glu(ShapeContext& call) { return HalfOf(call).Fresh(); }
void GluWork(WorkContext& call) { call.Write(call.Output(), {HalfOf(call), HalfOf(call)}, 2); }

Value LogSigmoid(ShapeContext& call) {
  const Shape input = call.Tensor();
  if (input.device.empty() && !IsProvedContiguous(input)) return input.WithUnknownStrides();
  return input.is_on_cpu() ? input.With(input.sizes) : input.Fresh();
}

Value LogSigmoidForward(ShapeContext& call) {
  const Shape result = Shape::Of(LogSigmoid(call));
  if (result.device.empty()) return Value::Tuple({result, Value()});
  return Value::Tuple({result, result.is_on_cpu() ? result : result.With({0})});
}

// Outside training, and with nothing to drop, it returns its input itself.
Value Dropout(ShapeContext& call) {
  const Value p = call.Get("p");
  const bool drops_nothing = p == Value::Scalar(0.0) || p == Value::Scalar(0);
  if (drops_nothing || !call.Flag(call.Either({"train", "training"}))) return call.Itself();
  const Shape result = call.Tensor().Fresh();
  return p.is_known() && !IsSymbolic(p) ? result : result.WithUnknownStrides();
}

void DropoutWork(WorkContext& call) {
  call.Write(call.Output().As(DType::kBool));
  call.Write(call.Output(), {call.Tensor()}, 2);
}

Value NativeDropout(ShapeContext& call) {
  const Shape result = call.Tensor().Fresh();
  return Value::Tuple({result, result.As(DType::kBool)});
}

void NativeDropoutWork(WorkContext& call) {
  call.Write(call.Output(), {call.Tensor(), call.Output(1)}, 2);
}

void DefineDropout(Definitions& def) {
  constexpr std::string_view kOn = "p=0.5, training->train=True";
  constexpr std::string_view kOff = "p=0.5, training->train=False";
  const auto dropout = [&](std::string_view name) {
    return def(name)
        .Is(Trait::kDropout)
        .Aliases("self")
        .Random("train, p")
        .Shape(Dropout)
        .Work(DropoutWork);
  };
  dropout("dropout").Nn("Dropout", kOn).InPlaceFlag().Decompose(lowering::Dropout);
  dropout("alpha_dropout").Nn("AlphaDropout", kOff).InPlaceFlag().Decompose(lowering::AlphaDropout);
  dropout("feature_alpha_dropout")
      .Nn("FeatureAlphaDropout", kOff)
      .InPlaceFlag()
      .Decompose(lowering::FeatureAlphaDropout);
  dropout("feature_dropout").Decompose(lowering::FeatureDropout);
  for (const std::string_view n : {"1d", "2d", "3d"}) {
    dropout(Cat("dropout", n))
        .Signature("(Tensor(a) self, float p, bool train) -> Tensor(a)")
        .Nn(Cat("Dropout", n), kOn)
        .InPlaceFlag()
        .Decompose(n == "2d" ? lowering::FeatureDropout
                             : lowering::ChannelDropout(n == "1d" ? 3 : 5));
  }
  dropout("stochastic_depth")
      .Signature("(Tensor(a) self, float p, str mode, bool training=True) -> Tensor(a)")
      .Random("training, p")
      .FunctionIn("torchvision.ops.stochastic_depth.")
      .FunctionIn("torchvision.ops.")
      .Module("torchvision.ops.stochastic_depth.StochasticDepth")
      .Decompose(lowering::StochasticDepth);
  def("native_dropout").Shape(NativeDropout).Work(NativeDropoutWork);
}

}  // namespace

void DefineActivations(Definitions& def) {
  const auto activation = [&](std::string_view names) {
    return def(names).Is(Trait::kPointwise).Shape(LikeFirst);
  };
  activation("relu").Nn("ReLU").InPlaceFlag().Evaluate(evaluation::Relu);
  activation("relu6").Nn("ReLU6").InPlaceFlag().Decompose(lowering::Relu6);
  activation("selu").Nn("SELU").InPlaceFlag().Decompose(lowering::Selu);
  activation("silu")
      .Nn("SiLU")
      .InPlaceFlag()
      .Decompose(lowering::Silu)
      .Evaluate(evaluation::OnReals([](double x) { return x / (1 + std::exp(-x)); }));
  activation("mish").Nn("Mish").InPlaceFlag().Decompose(lowering::Mish);
  activation("hardsigmoid").Nn("Hardsigmoid").InPlaceFlag().Decompose(lowering::Hardsigmoid);
  activation("hardswish").Nn("Hardswish").InPlaceFlag().Decompose(lowering::Hardswish);
  activation("gelu").Nn("GELU", "approximate='none'").Evaluate(evaluation::Gelu);
  activation("elu").Nn("ELU", "alpha=1.0").InPlaceFlag().Is(Trait::kRealScalars);
  activation("celu")
      .Nn("CELU", "alpha=1.0")
      .InPlaceFlag()
      .Is(Trait::kRealScalars)
      .Decompose(lowering::Celu);
  activation("leaky_relu")
      .Nn("LeakyReLU", "negative_slope=0.01")
      .InPlaceFlag()
      .Is(Trait::kRealScalars);
  activation("hardtanh")
      .Nn("Hardtanh", "min_val=-1.0, max_val=1.0")
      .InPlaceFlag()
      .Is(Trait::kRealScalars);
  activation("hardshrink")
      .Nn("Hardshrink", "lambd=0.5")
      .Is(Trait::kRealScalars)
      .Decompose(lowering::Hardshrink);
  activation("softshrink")
      .Nn("Softshrink", "lambd=0.5")
      .Is(Trait::kRealScalars)
      .Decompose(lowering::Softshrink);
  activation("softplus")
      .Nn("Softplus", "beta=1, threshold=20")
      .Is(Trait::kRealScalars)
      .Decompose(lowering::Softplus);
  activation("threshold")
      .Nn("Threshold", "threshold, value")
      .Functional("_threshold", "input, threshold, value")
      .InPlaceFlag()
      .Decompose(lowering::Threshold);
  activation("_prelu_kernel").Decompose(lowering::PreluKernel);
  activation("gelu_backward").Decompose(lowering::GeluBackward);
  activation("silu_backward").Decompose(lowering::SiluBackward);
  activation("mish_backward").Decompose(lowering::MishBackward);
  activation("elu_backward").Decompose(lowering::EluBackward);
  activation("tanh_backward").Decompose(lowering::TanhBackward);
  activation("sigmoid_backward").Decompose(lowering::SigmoidBackward);
  activation("logit_backward").Decompose(lowering::LogitBackward);
  activation("hardtanh_backward").Decompose(lowering::HardtanhBackward);
  activation("hardswish_backward").Decompose(lowering::HardswishBackward);
  activation("hardsigmoid_backward").Decompose(lowering::HardsigmoidBackward);
  activation("softplus_backward").Decompose(lowering::SoftplusBackward);
  activation("hardshrink_backward softshrink_backward").Decompose(lowering::ShrinkBackward);
  def("threshold_backward")
      .Shape(LikeInputThenGradient)
      .Work(MapsAll())
      .Decompose(lowering::ThresholdBackward);
  def("leaky_relu_backward")
      .Shape(LikeInputThenGradient)
      .Work(MapsAll())
      .Decompose(lowering::LeakyReluBackward);

  def("rrelu")
      .Nn("RReLU", "lower=0.125, upper=0.3333333333333333, training=False")
      .InPlaceFlag()
      .Random("training")
      .Shape(ContiguousLikeFirst)
      .Work(MapsFirst())
      .Decompose(lowering::RandomRelu);
  def("rrelu_with_noise").Random("training").Shape(ContiguousLikeFirst).Work(MapsFirst());
  def("rrelu_with_noise_functional")
      .Random("training")
      .Shape(RandomReluAndNoise)
      .Work(MapsFirst())
      .Decompose(lowering::RandomRelu);
  def("prelu")
      .Nn("PReLU", "weight=None")
      .Is(Trait::kDenseResult, Trait::kKeepsRank)
      .Shape(FreshLikeFirst)
      .Work(MapsFirst())
      .Decompose(lowering::Prelu);
  def("_prelu_kernel_backward")
      .Shape(PreluBackward)
      .Work(MapsAll())
      .Decompose(lowering::PreluKernelBackward);
  def("glu").Nn("GLU", "dim=-1").Shape(Glu).Work(GluWork).Decompose(lowering::Glu);
  def("glu_backward").Shape(LikeForwardInput).Work(ReducesFirst()).Decompose(lowering::GluBackward);
  def("log_sigmoid")
      .Nn("LogSigmoid", "", "input", "logsigmoid")
      .Shape(LogSigmoid)
      .Work(MapsFirst())
      .Decompose(lowering::LogSigmoid);
  def("log_sigmoid_forward")
      .Shape(LogSigmoidForward)
      .Work(MapsFirst())
      .Decompose(lowering::LogSigmoidForward);
  def("log_sigmoid_backward")
      .Shape(FreshLikeFirst)
      .Work(MapsFirst())
      .Decompose(lowering::LogSigmoidBackward);
  DefineDropout(def);
}

}  // namespace fxir::internal::inference
