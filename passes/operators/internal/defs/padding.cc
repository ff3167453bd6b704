// Padding with a number, or with a tensor's own elements.

#include "fxir/passes/operators/internal/decompositions/padding.h"

#include <algorithm>
#include <string>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::inference {
namespace {

Sizes PaddedSizes(const Arguments& call) {
  const Shape input = call.Tensor();
  const Sizes pads = call.SizeList(1);
  if (pads.size() % 2 != 0 || pads.size() / 2 > input.rank())
    Mismatch(input, " cannot be padded by ", pads);
  Sizes sizes = input.sizes;
  for (size_t i = 0; i < pads.size(); ++i) sizes[sizes.size() - 1 - i / 2] += pads[i];
  return sizes;
}

// Where no side grows, it clones a part of the input.
Value PadWithConstant(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Sizes pads = call.SizeList(1);
  const Shape padded = input.InSameFormat(PaddedSizes(call));
  if (IsProvedContiguous(input) ||
      std::ranges::any_of(pads, [](const Dim& pad) { return ProvedLess(0, pad); })) {
    return padded;
  }
  const bool is_clone = std::ranges::all_of(pads, [](const Dim& pad) { return pad.Is(0); });
  return is_clone ? input.Fresh() : call.Usually(padded);
}

Value PadWithOwnElements(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Sizes sizes = PaddedSizes(call);
  return IsChannelsLast(input) == false ? input.With(sizes)
                                        : call.Usually(input.InSameFormat(sizes));
}

void ConstantPadWork(WorkContext& call) {
  if (Identical(call.Tensor().sizes, call.Output().sizes)) return CopiesFirst(call);
  call.Add({primitive::Copy{primitive::Copy::Kind::kPad, call.Output(), {call.Tensor()}}});
}

bool PadsWithConstant(const Arguments& call) { return call.Text("mode") == "constant"; }

// On a CPU, autocast runs the kernels that replicate in float32, and those that reflect fewer than
// three dimensions.
void CastByMode(Binding& binding) {
  const Arg mode = binding.ValueOf("mode");
  const Arg pads = binding.ValueOf("pad");
  const bool reflects = mode == Arg("reflect");
  if (mode.node_count() > 0 || (reflects && !pads.is_sequence())) {
    binding.autocast.on_cpu = Autocast::kUnknown;
  } else if (mode == Arg("replicate") || (reflects && pads.size() < 6)) {
    binding.autocast.on_cpu = Autocast::kFloat32;
  }
}

// A layer may hold one number for all sides.
void PadEachSide(Binding& binding) {
  const Arg padding = binding.module->settings().Get("padding");
  const std::string& type = binding.module->type().str();
  const size_t sides = type.ends_with("3d") ? 6 : type.ends_with("2d") ? 4 : 2;
  if (padding.is_int()) binding.SetValue("pad", List(std::vector<Arg>(sides, padding)));
}

}  // namespace

void DefinePadding(Definitions& def) {
  Def pad = def("pad");
  pad.Functional("pad", "input, pad, mode='constant', value=None")
      .CompleteArguments(PadEachSide)
      .RefineEffects(CastByMode)
      .Shape([](ShapeContext& call) {
        return PadsWithConstant(call) ? PadWithConstant(call) : PadWithOwnElements(call);
      })
      .Work([](WorkContext& call) {
        PadsWithConstant(call) ? ConstantPadWork(call) : GathersResult(call);
      })
      .Decompose(lowering::Pad)
      .Evaluate(evaluation::Pad);
  for (const std::string_view n : {"1d", "2d", "3d"}) {
    pad.Layer(Cat("ZeroPad", n), "input; padding->pad, value=0.0")
        .Layer(Cat("ConstantPad", n), "input; padding->pad, value")
        .Layer(Cat("ReflectionPad", n), "input; padding->pad, mode='reflect'")
        .Layer(Cat("ReplicationPad", n), "input; padding->pad, mode='replicate'")
        .Layer(Cat("CircularPad", n), "input; padding->pad, mode='circular'");
    def(Cat("reflection_pad", n)).Shape(PadWithOwnElements).Work(GathersResult);
    Def replicate = def(Cat("replication_pad", n)).Shape(PadWithOwnElements).Work(GathersResult);
    if (n == "1d") replicate.Decompose(lowering::ReplicateLine);
    const auto gradient = [&](std::string_view name, std::string_view mode) {
      def(Cat(name, n, "_backward"))
          .Shape(LikeForwardInput)
          .Work(ReducesFirst())
          .Decompose(lowering::PadBackward(mode));
    };
    gradient("reflection_pad", "reflect");
    gradient("replication_pad", "replicate");
  }
  def("constant_pad_nd").Shape(PadWithConstant).Work(ConstantPadWork).Evaluate(evaluation::Pad);
}

}  // namespace fxir::internal::inference
