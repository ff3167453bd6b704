#include "fxir/passes/operators/internal/decompositions/factories.h"

#include <numbers>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

// As a factory takes it.
Term DeviceOfResult(Context& call) {
  if (call.Has("device")) return call["device"];
  if (!call.Takes("self") && !call.IsTensor(0)) return {};
  if (call.result().device.empty()) GiveUp("the device of its input is not known");
  return Arg::Device(call.result().device);
}

// A call of the factory `name`, on the result's device.
Term Made(Context& call, std::string_view name, Terms args, DType dtype) {
  return call.Emit(name, args,
                   {{"dtype", dtype},
                    {"layout", call["layout"]},
                    {"device", DeviceOfResult(call)},
                    {"pin_memory", call["pin_memory"]}});
}

Term Positions(Context& call, const Dim& count, DType dtype = DType::kInt64) {
  return Made(call, "arange.start_step", {0, count}, dtype);
}

void AppendNumbers(const Term& data, std::vector<Term>& numbers) {
  if (!inference::IsSequence(data.value())) return numbers.push_back(data);
  for (const Term& item : data.items()) AppendNumbers(item, numbers);
}

// As torch's kernels do, it takes the ends in the result's dtype, and counts from the nearer one.
Term Line(Context& call) {
  const DType dtype = call.result().dtype;
  const DType wide = IsInexact(dtype) ? inference::Accumulator(dtype) : DType::kFloat64;
  const Dim steps = call.Size("steps");
  const Term positions = Positions(call, steps);
  const auto bound = [&](const char* name) {
    const DType exact = IsComplex(dtype) ? DType::kComplex128 : DType::kFloat64;
    const Term given = AsTensor(positions, call[name], IsInexact(dtype) ? dtype : exact);
    return Cast(Cast(given, dtype), wide);
  };
  const Term start = bound("start");
  const Term end = bound("end");
  const Term step = (end - start) / Max(steps - 1, 1);
  const Term counts = Cast(positions, wide);
  const Term rising = start + step * counts;
  const Term falling = end + step * (counts - (steps - 1));
  return Where(positions < Max(steps / 2, 1), rising, falling);
}

// From 0 to 1 over the window, and a half where that has one element.
Term Phases(Context& call) {
  const Dim length = call.Size("window_length");
  const Term positions = Positions(call, length, inference::Accumulator(call.result().dtype));
  if (call.Decide(length, 1)) return positions + 0.5;
  const bool is_periodic = !call.Has("periodic") || call.Flag("periodic");
  return positions / (is_periodic ? length : length - 1);
}

}  // namespace

BuiltinDecomposition Filled(const Arg& value) {
  return [=](Context& call) -> Arg {
    const Term fill = value.is_none() ? call["fill_value"] : Term(value);
    return Made(call, "full", {call["size"], fill}, call.result().dtype);
  };
}

BuiltinDecomposition FilledLike(int value) {
  return [=](Context& call) -> Arg { return call.Forward("full_like", {{"fill_value", value}}); };
}

Arg FillFromTensor(Context& call) { return call[0].Emit("copy", {call["value"]}); }

// It keeps its order in memory where that is known, since a random fill draws in that order.
Arg Empty(Context& call) {
  const Shape& result = call.result();
  if (!inference::IsProvedContiguous(result) && inference::IsProvedDense(result)) {
    return Made(call, "empty_strided", {result.sizes, result.strides}, result.dtype);
  }
  return Made(call, "empty.memory_format", {result.sizes}, result.dtype);
}

Arg EmptyStrided(Context& call) {
  return Made(call, "empty_strided", {call["size"], call["stride"]}, call.result().dtype);
}

// One call for each number, which `fold_constants` makes one weight again.
Arg FromData(Context& call) {
  constexpr size_t kMostNumbers = 256;
  const Shape& result = call.result();
  const Term data = call["data"];
  if (data.is_tensor()) {
    return data.Emit("to.device", {DeviceOfResult(call), result.dtype});
  }
  std::vector<Term> numbers;
  AppendNumbers(data, numbers);
  if (numbers.size() > kMostNumbers) GiveUp("it has over ", kMostNumbers, " numbers; use a buffer");
  if (numbers.size() < 2) {
    return Made(call, "full", {result.sizes, numbers.empty() ? 0 : numbers[0]}, result.dtype);
  }
  for (Term& number : numbers) number = Made(call, "full", {Sizes{1}, number}, result.dtype);
  return Reshape(Concat(numbers, 0), result.sizes);
}

// ---- Sequences.

Arg Range(Context& call) {
  return call.Forward("arange.start_step", {{"start", call.Has("start") ? call["start"] : 0}});
}

Arg Eye(Context& call) {
  const Term rows = Unsqueeze(Positions(call, call.result().size(0)), 1);
  return call.AsResult(Eq(rows, Positions(call, call.result().size(1))));
}

Arg Linspace(Context& call) { return call.AsResult(Line(call)); }

Arg Logspace(Context& call) {
  return call.AsResult(call.Emit("pow.Scalar", {call["base"], Line(call)}));
}

BuiltinDecomposition CosineWindow(double constant, double first, double second) {
  return [=](Context& call) -> Arg {
    if (call.Size("window_length").Is(1))
      return Made(call, "full", {Sizes{1}, 1}, call.result().dtype);
    const Term angles = Phases(call) * (2 * std::numbers::pi);
    const Term wave = angles.Emit("cos") * (call.Has("beta") ? call["beta"] : first);
    const Term window = (call.Has("alpha") ? call["alpha"] : constant) - wave;
    return call.AsResult(second == 0 ? window : window + (angles * 2).Emit("cos") * second);
  };
}

Arg TriangularWindow(Context& call) { return call.AsResult(1 - Abs(Phases(call) * 2 - 1)); }

// ---- Random numbers.

// The numbers are drawn in the order in which the result lies in memory.
BuiltinDecomposition RandomLike(std::string_view draw) {
  return [=](Context& call) -> Arg {
    if (call.Has("generator")) GiveUp("core ATen takes no generator");
    if (!inference::IsProvedContiguous(call.result()))
      GiveUp("its draws depend on its input's strides");
    return Made(call, draw, {call.result().sizes}, call.result().dtype);
  };
}

Arg Bernoulli(Context& call) {
  if (call.Has("generator")) GiveUp("core ATen takes no generator");
  if (call.Has("p")) GiveUp("core ATen cannot make the same draws");
  const Term p = Widened(call[0]);
  return call.AsResult(Made(call, "rand", {p.sizes()}, p.dtype()) < p);
}

}  // namespace fxir::internal::lowering
