// Resizing and sampling of images. Resizing is separable, so it takes one dimension at a time: each
// position of the result is a weighted sum of a few of the input.

#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"
#include "fxir/passes/operators/internal/decompositions/pooling.h"

namespace fxir::internal::lowering {
namespace {

// One for each of `count` dimensions: the factor that the call gives, or None.
std::vector<Term> ScalesOf(Context& call, size_t count) {
  std::vector<Term> scales;
  if (const Param list = call.Either({"scale_factors", "scale_factor"}); call.Has(list)) {
    scales = inference::IsSequence(call.Get(list)) ? call[list].items() : std::vector{call[list]};
  }
  for (const char* name : {"scales", "scales_d", "scales_h", "scales_w"}) {
    if (call.Takes(name)) scales.push_back(call[name]);
  }
  scales.resize(count, scales.empty() ? Term() : Term(scales[0]));
  return scales;
}

bool HasScales(const std::vector<Term>& scales) {
  return !std::ranges::all_of(scales, &Term::is_none);
}

// torch takes None, 0 and less for no scale.
bool IsFactor(const Term& scale) { return !scale.is_none() && scale.as_double() > 0; }

// What the result takes from the input along one dimension.
struct Tap {
  Term index;
  Term weight;  // None if there is no other tap.
};

// One dimension, which is resized from `from` to `to` elements.
class Resampling {
 public:
  Resampling(Context& call, const Dim& from, const Dim& to, const Term& scale)
      : like_(call[0]), from_(from), to_(to), scale_(scale), aligns_(call.Flag("align_corners")) {
    dtype_ = like_.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  }

  std::vector<Tap> Taps(std::string_view mode) const {
    if (mode == "nearest") return {Nearest(Positions() * Step())};
    if (mode == "nearest-exact") return {Nearest((Positions() + 0.5) * Step())};
    if (!IsFloating(like_.dtype())) GiveUp("it interpolates integers in fixed point");
    return mode == "linear" ? Linear() : Cubic();
  }

 private:
  Term Number(const Term& value) const { return AsTensor(like_, value, dtype_); }
  Term Positions() const { return Arange(like_, 0, to_, 1, dtype_); }

  // The distance in the input between neighbours of the result, rounded as the kernels do.
  Term Step() const {
    if (!aligns_ && IsFactor(scale_)) return 1 / scale_.as_double();
    const Dim length = aligns_ ? from_ - 1 : from_;
    const Dim steps = Max(aligns_ ? to_ - 1 : to_, 1);
    if (length.is_int() && steps.is_int()) return length.as_int().real() / steps.as_int().real();
    return Number(length) / Number(steps);
  }

  Term Source(const Term& step) const {
    return aligns_ ? Positions() * step : (Positions() + 0.5) * step - 0.5;
  }

  Tap Nearest(const Term& source) const {
    return {Clamp(Cast(Cast(source, DType::kFloat32), DType::kInt64), {}, from_ - 1), {}};
  }

  // A dimension that keeps its size is copied, whatever its scale.
  std::vector<Tap> Linear() const {
    const Context& call = like_.context();
    if (call.ProveEqual(from_, to_)) return {{Arange(like_, 0, to_), {}}};
    Term step = Step();
    if (!scale_.is_none() && !call.ProveUnequal(from_, to_)) {
      step = Where(Eq(AsTensor(like_, from_, DType::kInt64), to_), 1, Number(step));
    }
    const Term source = Clamp(Source(step), 0);
    const Term left = Clamp(Cast(source, DType::kInt64), {}, from_ - 1);
    const Term fraction = Clamp(source - left, 0, 1);
    return {{left, 1 - fraction}, {Clamp(left + 1, {}, from_ - 1), fraction}};
  }

  // Keys' cubic convolution, whose kernel is one polynomial within a distance of 1 and another
  // beyond.
  std::vector<Tap> Cubic() const {
    constexpr double kA = -0.75;
    const auto inner = [](const Term& d) { return (d * (kA + 2) - (kA + 3)) * d * d + 1; };
    const auto outer = [](const Term& d) { return ((d * kA - 5 * kA) * d + 8 * kA) * d - 4 * kA; };
    const Term source = Source(Step());
    const Term left = Clamp(Cast(source.Emit("floor"), DType::kInt64), {}, from_ - 1);
    const Term t = Clamp(source - left, 0, 1);
    const auto at = [&](int offset) { return Clamp(left + offset, 0, from_ - 1); };
    return {
        {at(-1), outer(t + 1)}, {at(0), inner(t)}, {at(1), inner(1 - t)}, {at(2), outer(2 - t)}};
  }

  Term like_;
  Dim from_, to_;
  Term scale_;
  bool aligns_;
  DType dtype_;
};

// ATen's number for one of `names`, which is given by either.
Int ModeOf(const Context& call, Param param, std::initializer_list<std::string_view> names) {
  const std::string name = call.Text(param);
  if (name.empty()) return call.Number(param);
  const auto* const found = std::ranges::find(names, name);
  if (found == names.end()) GiveUp("torch has no mode '", name, "'");
  return found - names.begin();
}

}  // namespace

Arg Interpolate(Context& call) {
  const Term x = call[0];
  const size_t count = x.rank() - 2;
  const Sizes image = Part(call.result().sizes, 2);
  const std::string mode = call.Text("mode");
  if (mode == "area") return x.Emit(Cat("adaptive_avg_pool", count, "d"), {image});
  const bool is_exact = mode == "nearest-exact";
  const bool smooths = call.Flag("antialias");
  const std::string name =
      Cat(is_exact || smooths ? "_" : "", "upsample_", is_exact ? "nearest_exact" : mode, count,
          "d", smooths ? "_aa" : "", ".vec");
  const std::vector<Term> scales = ScalesOf(call, count);
  const bool uses_scales = HasScales(scales) && !call.Flag("recompute_scale_factor");
  std::vector<Term> args = {x, uses_scales ? Term() : Term(image)};
  if (!mode.starts_with("nearest")) args.emplace_back(call.Flag("align_corners"));
  args.push_back(uses_scales ? Term(scales) : Term());
  return call.Emit(name, args);
}

BuiltinDecomposition Upsample(std::string_view mode) {
  return [=](Context& call) -> Arg {
    const Sizes sizes = call.result().sizes;
    const std::vector<Term> scales = ScalesOf(call, sizes.size() - 2);
    if (sizes.size() == 4 && !HasScales(scales) && (mode == "nearest" || mode == "linear")) {
      return call.Forward(Cat(call.name(), ".vec"));
    }
    // This kernel may ignore a scale where the size stays or doubles, so it is called if it can be.
    if (sizes.size() == 4 && mode == "nearest" && std::ranges::all_of(scales, IsFactor)) {
      const Term scaled = call[0].Emit("upsample_nearest2d.vec", {Term(), scales});
      if (call.ProveEqual(scaled.sizes(), sizes)) return scaled;
    }
    Term x = mode.starts_with("nearest") ? call[0] : Operand(call, 0);
    for (size_t axis = sizes.size() - 1; axis >= 2; --axis) {
      Term sum;
      const Resampling resampling(call, x.size(axis), sizes[axis], scales[axis - 2]);
      for (const auto& [index, weight] : resampling.Taps(mode)) {
        Term part = x.Emit("index_select", {axis, index});
        if (!weight.is_none()) part = part * Along(weight, axis, x.rank());
        sum = sum.is_none() ? part : sum + part;
      }
      x = sum;
    }
    return call.AsResult(x);
  };
}

BuiltinDecomposition UpsampleBackward(std::string_view mode) {
  return [=](Context& call) -> Arg {
    const Sizes input = call.result().sizes;
    const std::vector<Term> scales = ScalesOf(call, input.size() - 2);
    Term gradient = Operand(call, 0);
    for (size_t axis = 2; axis < input.size(); ++axis) {
      Sizes sizes = gradient.sizes();
      const Resampling resampling(call, input[axis], sizes[axis], scales[axis - 2]);
      sizes[axis] = input[axis];
      Term sum = Full(gradient, sizes, 0, gradient.dtype());
      for (const auto& [index, weight] : resampling.Taps(mode)) {
        const Term part =
            weight.is_none() ? gradient : gradient * Along(weight, axis, sizes.size());
        sum = sum.Emit("index_add", {axis, index, part});
      }
      gradient = sum;
    }
    return call.AsResult(gradient);
  };
}

Arg UpsampleWithAntialiasing(Context& call) {
  if (call.overload() != "vec") GiveUp("core ATen has no antialiasing");
  const std::vector<Term> scales = ScalesOf(call, 2);
  return call[0].Emit(Cat(call.name(), ".default"),
                      {Part(call.result().sizes, 2), call["align_corners"], scales[0], scales[1]});
}

Arg GridSample(Context& call) {
  const Param mode = call.Either({"interpolation_mode", "mode"});
  return call[0].Emit(Cat("grid_sampler_", call[0].rank() - 2, "d"),
                      {call["grid"], ModeOf(call, mode, {"bilinear", "nearest", "bicubic"}),
                       ModeOf(call, "padding_mode", {"zeros", "border", "reflection"}),
                       call.Flag("align_corners")});
}

// Coordinates run from -1 to 1, between the centres of the outer pixels or else between their
// edges. The first column of `theta` belongs to the last dimension.
Arg AffineGrid(Context& call) {
  const Term theta = Operand(call, 0);
  const Sizes sizes = call.result().sizes;
  const size_t count = sizes.size() - 2;
  Sizes of_column(sizes.size(), 1);
  of_column.front() = theta.size(0);
  of_column.back() = theta.size(1);
  const auto column = [&](size_t k) { return Reshape(Select(theta, 2, k), of_column); };
  Term grid = column(count);
  for (size_t k = 0; k < count; ++k) {
    const Dim& length = sizes[count - k];
    const Term doubled = Arange(theta, 0, length, 1, theta.dtype()) * 2 - (length - 1);
    const Term coordinates = doubled / (call.Flag("align_corners") ? Max(length - 1, 1) : length);
    grid = grid + column(k) * Along(coordinates, count - k, sizes.size());
  }
  return call.AsResult(grid);
}

}  // namespace fxir::internal::lowering
