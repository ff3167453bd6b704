// Evaluates the operators that copy elements without arithmetic. They take any dtype.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/evaluation/context.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"
#include "fxir/passes/operators/internal/table/results.h"

namespace fxir::internal::evaluation {
namespace {

std::vector<Array> TensorsOf(const Context& call) {
  std::vector<Array> tensors;
  for (const Arg& tensor : call.Get(0)) tensors.push_back(Context::ArrayOf(tensor));
  return tensors;
}

Array Rolled(const Array& input, size_t axis, int64_t shift) {
  Array result =
      Array::New({.dtype = input.dtype(), .sizes = {input.sizes().begin(), input.sizes().end()}});
  const int64_t size = input.size(axis);
  const int64_t moved = size > 0 ? (shift % size + size) % size : 0;
  result.Narrowed(axis, 0, moved).CopyFrom(input.Narrowed(axis, size - moved, moved));
  result.Narrowed(axis, moved, size - moved).CopyFrom(input.Narrowed(axis, 0, size - moved));
  return result;
}

}  // namespace

Arg View(Context& call) { return call.AsView(); }

Arg RealView(Context& call) {
  const Value input = call.shapes().Get(0);
  if (input.is_tensor() && IsComplex(input.tensor().dtype)) Decline("it may conjugate lazily");
  return call.AsView();
}

Arg GetAttribute(Context& call) {
  const Arg object = call.Get(0);
  if (!object.is_sequence()) return RealView(call);
  const std::optional<size_t> item = PositionOfField(call.call().arg(0), call.shapes().Text(1));
  if (!item || *item >= object.size()) Decline("its attribute is not known");
  return object[*item];
}

EvaluationRule CopyOfView(BuiltinShapeRule view) {
  return [view = std::move(view)](Context& call) -> Arg {
    const auto copy = [](const Array& result, const Arg& source) -> Arg {
      result.CopyFrom(Context::ArrayOf(source));
      return result;
    };
    const Arg input = call.Get(0);
    if (input.kind() != Arg::Kind::kTensor) Decline("it is given no tensor");
    const Arg views = call.ViewOf(input.as_tensor(), view);
    if (!views.is_sequence()) return copy(call.Output(), views);
    std::vector<Arg> copies;
    for (const Arg& each : views) copies.push_back(copy(call.Output(copies.size()), each));
    return List(copies);
  };
}

Arg Convert(Context& call) {
  const Array result = call.Output();
  const Array input = call.Input();
  result.CopyFrom(input.sizes() == result.sizes() ? input : input.Reshaped(result.sizes()));
  return result;
}

Arg Concatenate(Context& call) {
  const Array result = call.Output();
  int64_t start = 0;
  for (const Array& part : TensorsOf(call)) {
    if (part.numel() == 0) continue;  // It may even have another rank.
    const size_t axis = result.Axis(call.Integer("dim"));
    result.Narrowed(axis, start, part.size(axis)).CopyFrom(part);
    start += part.size(axis);
  }
  return result;
}

Arg Stack(Context& call) {
  const Array result = call.Output();
  const size_t axis = result.Axis(call.Integer("dim"));
  int64_t position = 0;
  for (const Array& part : TensorsOf(call)) result.Selected(axis, position++).CopyFrom(part);
  return result;
}

Arg Flip(Context& call) {
  const Array result = call.Output();
  Array input = call.Input().AtLeast1d();
  for (const int64_t dim : call.Integers("dims")) input = input.Flipped(input.Axis(dim));
  result.AtLeast1d().CopyFrom(input);
  return result;
}

// A negative amount cuts the input instead.
Arg Pad(Context& call) {
  const Array result = call.Output();
  const std::string mode = call.shapes().Text("mode");
  if (!mode.empty() && mode != "constant") Decline("it pads with the input's own elements");
  if (call.Has("value")) result.CopyFrom(call.Input("value"));
  Array from = call.Input();
  Array to = result;
  const Index amounts = call.Integers("pad");
  for (size_t i = 0; i + 1 < amounts.size(); i += 2) {
    const size_t axis = result.Axis(-1 - static_cast<int64_t>(i / 2));
    const Int cut = -Int(std::min<int64_t>(amounts[i], 0));
    const int64_t kept = (from.size(axis) - cut + std::min<int64_t>(amounts[i + 1], 0)).get();
    from = from.Narrowed(axis, cut.get(), kept);
    to = to.Narrowed(axis, std::max<int64_t>(amounts[i], 0), kept);
  }
  to.CopyFrom(from);
  return result;
}

// Each dimension is taken for two, the outer of which counts the repeats.
Arg Repeat(Context& call) {
  const Array result = call.Output();
  if (result.numel() == 0) return result;
  Array input = call.Input();
  while (input.rank() < result.rank()) input = input.Unsqueezed(0);
  Index sizes;
  for (size_t i = 0; i < result.rank(); ++i) {
    sizes.insert(sizes.end(), {result.size(i) / input.size(2 * i), input.size(2 * i)});
    input = input.Unsqueezed(2 * i);
  }
  result.CopyFrom(input.Expanded(sizes).Reshaped(result.sizes()));
  return result;
}

Arg Roll(Context& call) {
  const Array result = call.Output();
  const Index shifts = call.Integers("shifts");
  Index dims = call.Integers("dims");
  Array rolled = call.Input();
  if (dims.empty()) {
    rolled = rolled.Reshaped({rolled.numel()});
    dims = {0};
  }
  if (shifts.size() != dims.size()) Decline("its shifts and dimensions differ in number");
  for (size_t i = 0; i < dims.size(); ++i) rolled = Rolled(rolled, rolled.Axis(dims[i]), shifts[i]);
  result.CopyFrom(rolled.Reshaped(result.sizes()));
  return result;
}

EvaluationRule Triangle(bool is_lower) {
  return [=](Context& call) -> Arg {
    const Array result = call.Output();
    const Array input = call.Input();
    const size_t rows = result.Axis(-2);
    const Int columns = result.size(rows + 1);
    const Int diagonal = call.Integer("diagonal");
    for (int64_t row = 0; result.numel() > 0 && row < result.size(rows); ++row) {
      const int64_t edge = std::clamp<Int>(row + diagonal + (is_lower ? 1 : 0), 0, columns).get();
      const auto kept = [&](const Array& matrices) {
        return matrices.Selected(rows, row).Narrowed(rows, is_lower ? 0 : edge,
                                                     is_lower ? edge : columns.get() - edge);
      };
      kept(result).CopyFrom(kept(input));
    }
    return result;
  };
}

}  // namespace fxir::internal::evaluation
