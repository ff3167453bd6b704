#include "fxir/passes/operators/internal/decompositions/padding.h"

#include <string>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

// For each position of a dimension of `length` once it is padded, the one that it is copied from.
// A negative padding crops, and a circle is made of what is left.
Term Sources(const Term& like, std::string_view mode, const Dim& length, const Dim& before,
             const Dim& after) {
  const Term positions = Arange(like, 0, before + length + after);
  if (mode == "replicate") return Clamp(positions - before, 0, length - 1);
  if (mode == "reflect") return length - 1 - Abs(length - 1 - Abs(positions - before));
  const Dim first = Max(-before, 0);
  const Term wrapped =
      (positions - Max(before, 0)).Emit("remainder", {length - first + Min(after, 0)});
  return first.Is(0) ? wrapped : wrapped + first;
}

}  // namespace

Arg Pad(Context& call) {
  const std::string mode = call.Text("mode");
  const Sizes pads = call.SizeList("pad");
  Term x = call[0];
  if (mode == "constant") return x.Emit("constant_pad_nd", {pads, call["value"]});
  if (mode == "reflect") return x.Emit(Cat("reflection_pad", pads.size() / 2, "d"), {pads});
  if (mode == "replicate") return x.Emit(Cat("replication_pad", pads.size() / 2, "d"), {pads});
  if (mode != "circular") GiveUp("torch has no mode '", mode, "'");
  for (size_t i = 0; i < pads.size(); i += 2) {
    const size_t axis = x.rank() - 1 - i / 2;
    x = x.Emit("index_select", {axis, Sources(x, mode, x.size(axis), pads[i], pads[i + 1])});
  }
  return x;
}

Arg ReplicateLine(Context& call) {
  const Sizes pads = Join(call.SizeList("padding", 2, 0), {0, 0});
  return Squeeze(Unsqueeze(call[0], -2).Emit("replication_pad2d", {pads}), -2);
}

BuiltinDecomposition PadBackward(std::string_view mode) {
  return [=](Context& call) -> Arg {
    const Sizes pads = call.SizeList("padding");
    Term gradient = Operand(call, 0);
    for (size_t i = 0; i < pads.size(); i += 2) {
      Sizes sizes = gradient.sizes();
      const size_t axis = sizes.size() - 1 - i / 2;
      sizes[axis] = call["self"].size(axis);
      const Term sources = Sources(gradient, mode, sizes[axis], pads[i], pads[i + 1]);
      gradient =
          Full(gradient, sizes, 0, gradient.dtype()).Emit("index_add", {axis, sources, gradient});
    }
    return call.AsResult(gradient);
  };
}

}  // namespace fxir::internal::lowering
