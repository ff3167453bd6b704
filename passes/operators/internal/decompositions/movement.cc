#include "fxir/passes/operators/internal/decompositions/movement.h"

#include <algorithm>
#include <string>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

// Splits the last three dimensions into `parts`, puts those in `order`, and merges them again.
Term Rearranged(Context& call, const Sizes& parts, const Axes& order) {
  const Sizes batch = Part(call[0].sizes(), 0, -3);
  Axes axes = AllAxes(batch.size());
  for (const size_t axis : order) axes.push_back(batch.size() + axis);
  return Reshape(Permute(Reshape(call[0], Join(batch, parts)), axes), call.result().sizes);
}

Term Rolled(const Term& x, Int dim, const Dim& shift) {
  const Dim size = x.size(dim);
  const Term sources = (Arange(x, 0, size) - shift).Emit("remainder", {Max(size, 1)});
  return x.Emit("index_select", {dim, sources});
}

}  // namespace

// ---- Copies and conversions.

bool NamesDevice(const inference::Arguments& call) {
  return call.Has("device") || (call.Has(1) && !inference::IsKind(call.Get(1), Arg::Kind::kDType));
}

bool IsAlreadyOn(std::string_view device, std::string_view wanted) {
  return device == wanted || device == Cat(wanted, ":0");
}

Arg Clone(Context& call) { return call[0].Emit("clone"); }

Arg MakeContiguous(Context& call) {
  const Term x = call[0];
  const std::string format = call.Text("memory_format");
  if (!format.starts_with("channels_last")) return Contiguous(x);
  const bool is_already =
      inference::IsDenseIn(x.shape(), inference::ChannelsLastOrder(x.rank())).value_or(false);
  return is_already ? x : UnprovedCopy(x, format);
}

// The result's value says what the arguments ask for, in whichever way they do.
Arg Convert(Context& call) {
  const Term x = call[0];
  const Shape& result = call.result();
  const bool names_device = NamesDevice(call);
  if (names_device && result.device.empty()) GiveUp("the device that it copies to is not known");
  const bool moves = names_device && !IsAlreadyOn(x.shape().device, result.device);
  if (call.Has("layout") && call["layout"].arg() != Arg::Layout("strided")) {
    GiveUp("it converts to another layout");
  }
  const std::string format = call.Text("memory_format");
  const bool has_format = !format.empty() && format != "preserve_format";
  if (!moves && result.dtype == x.dtype() && !call.Flag("copy")) {
    const bool is_kept =
        !has_format || inference::IsChannelsLast(x.shape()) == format.starts_with("channels_last");
    return is_kept ? x : UnprovedCopy(x, format);
  }
  return x.Emit("_to_copy", {},
                {{"dtype", result.dtype},
                 {"device", moves ? Arg::Device(result.device) : Arg()},
                 {"non_blocking", call["non_blocking"]},
                 {"memory_format", has_format ? Arg::MemoryFormat(format) : Arg()}});
}

// ---- Repeats.

Arg Tile(Context& call) {
  Sizes counts = call.SizeList(1);
  while (counts.size() < call[0].rank()) counts.insert(counts.begin(), 1);
  return call[0].Emit("repeat", {counts});
}

Arg RepeatInterleave(Context& call) {
  if (!call.Takes("self")) GiveUp("core ATen cannot repeat by counts that are data");
  const bool is_flat = !call.Has("dim") || call[0].rank() == 0;
  const Term x = is_flat ? Reshape(call[0], {call[0].shape().numel()}) : call[0];
  const size_t axis = x.shape().Axis(call.Number("dim", 0));
  if (call.IsTensor("repeats")) {
    const Term counts = Expand(call["repeats"], {x.size(axis)});
    return x.Emit("index_select",
                  {axis, counts.Emit("repeat_interleave.Tensor", {call["output_size"]})});
  }
  Sizes sizes = x.sizes();
  sizes.insert(sizes.begin() + axis + 1, call.Size("repeats"));
  return Reshape(Expand(Unsqueeze(x, axis + 1), sizes), call.result().sizes);
}

// ---- Rearranging.

BuiltinDecomposition FlipAxis(int dim) {
  return [=](Context& call) -> Arg { return call[0].Emit("flip", {Ints{dim}}); };
}

Arg Roll(Context& call) {
  Term x = call[0];
  const Sizes shifts = call.SizeList("shifts");
  const Ints dims = call.Numbers("dims");
  if (shifts.size() != std::max<size_t>(dims.size(), 1)) GiveUp("its shifts do not fit its dims");
  if (dims.empty())
    return Reshape(Rolled(Reshape(x, {x.shape().numel()}), 0, shifts[0]), x.sizes());
  for (size_t i = 0; i < dims.size() && x.rank() > 0; ++i) x = Rolled(x, dims[i], shifts[i]);
  return x;
}

Arg Rotate(Context& call) {
  const Ints dims = call.Numbers("dims");
  const Int turns = call.Number("k") % 4;
  if (turns == 0) return call[0];
  if (turns == 2) return call[0].Emit("flip", {dims});
  return Transpose(call[0].Emit("flip", {Ints{dims[turns == 1 ? 1 : 0]}}), dims[0], dims[1]);
}

Arg ChannelShuffle(Context& call) {
  const Term x = call[0];
  const Dim groups = call.Size("groups");
  const Sizes sizes = Join({x.size(0), groups, x.size(1) / groups}, Part(x.sizes(), 2));
  return Reshape(Transpose(Reshape(x, sizes), 1, 2), x.sizes());
}

Arg PixelShuffle(Context& call) {
  const Dim factor = call.Size(1);
  return Rearranged(call,
                    {call.result().size(-3), factor, factor, call[0].size(-2), call[0].size(-1)},
                    {0, 3, 1, 4, 2});
}

Arg PixelUnshuffle(Context& call) {
  if (call[0].shape().numel().Is(0)) GiveUp("its kernels disagree on the sizes of an empty result");
  const Dim factor = call.Size(1);
  const Shape& result = call.result();
  return Rearranged(call, {call[0].size(-3), result.size(-2), factor, result.size(-1), factor},
                    {0, 2, 4, 1, 3});
}

Arg Diag(Context& call) {
  return call[0].Emit(call[0].rank() == 2 ? "diagonal" : "diag_embed", {call[1]});
}

Arg DiagonalMatrix(Context& call) {
  const Term x = call[0];
  return Full(x, call.result().sizes, 0, x.dtype())
      .Emit("diagonal_scatter", {x, call["offset"], call["dim1"], call["dim2"]});
}

Arg FlatDiagonal(Context& call) {
  return Reshape(call[0], {call[0].shape().numel()}).Emit("diag_embed", {call["offset"]});
}

}  // namespace fxir::internal::lowering
