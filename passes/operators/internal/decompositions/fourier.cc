#include "fxir/passes/operators/internal/decompositions/fourier.h"

#include <algorithm>
#include <string>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

// ATen's numbers for what a transform is divided by.
enum Scaling : int { kUnscaled = 0, kByRootOfLength = 1, kByLength = 2 };

int ScalingOf(const Context& call, bool is_inverse) {
  const std::string norm = call.Text("norm");
  if (norm == "ortho") return kByRootOfLength;
  return (norm == "forward") != is_inverse ? kByLength : kUnscaled;
}

// The transformed dimensions, and the input cut or filled with zeros to the lengths in them.
struct Signal {
  // With `is_half`, the last dimension holds half of the result's spectrum.
  Signal(Context& call, bool is_half) : x(call[0]) {
    const Sizes lengths = call.SizeList(call.Either({"s", "n"}));
    axes = ReducedAxes(call);
    if (!call.Has("dim") && !lengths.empty()) axes.erase(axes.begin(), axes.end() - lengths.size());
    Sizes padding(2 * x.rank(), 0);
    for (size_t i = 0; i < lengths.size(); ++i) {
      if (lengths[i].Is(-1)) continue;
      const Dim length = is_half && i + 1 == lengths.size() ? lengths[i] / 2 + 1 : lengths[i];
      padding[padding.size() - 1 - 2 * axes[i]] = length - x.size(axes[i]);
    }
    x = Cast(x, inference::FloatingOrDefault(x.dtype()));
    if (!std::ranges::all_of(padding, [](const Dim& each) { return each.Is(0); })) {
      x = x.Emit("constant_pad_nd", {padding});
    }
  }

  Term x;
  Axes axes;
};

// The kernels on real numbers go one way only. The other way is the conjugate.
Term ConjugateIf(bool conjugates, const Term& z) {
  return conjugates ? z.Emit("_conj").Emit("clone") : z;
}

}  // namespace

BuiltinDecomposition ComplexTransform(bool is_inverse) {
  return [=](Context& call) -> Arg {
    const auto [x, axes] = Signal(call, false);
    const int scaling = ScalingOf(call, is_inverse);
    if (IsComplex(x.dtype()) || !call.Takes("n")) {
      return call.AsResult(x).Emit("_fft_c2c", {axes, scaling, !is_inverse});
    }
    return ConjugateIf(is_inverse, x.Emit("_fft_r2c", {axes, scaling, false}));
  };
}

BuiltinDecomposition TransformFromReal(bool is_inverse) {
  return [=](Context& call) -> Arg {
    const auto [x, axes] = Signal(call, false);
    return ConjugateIf(is_inverse, x.Emit("_fft_r2c", {axes, ScalingOf(call, is_inverse), true}));
  };
}

BuiltinDecomposition TransformToReal(bool is_inverse) {
  return [=](Context& call) -> Arg {
    const auto [x, axes] = Signal(call, true);
    const Term z = Cast(x, inference::ComplexOf(x.dtype()));
    return ConjugateIf(!is_inverse && IsComplex(x.dtype()), z)
        .Emit("_fft_c2r", {axes, ScalingOf(call, is_inverse), call.result().sizes[axes.back()]});
  };
}

// The second half of a whole spectrum has the negative frequencies.
BuiltinDecomposition Frequencies(bool is_onesided) {
  return [=](Context& call) -> Arg {
    const Dim length = call.Size("n");
    Term bins =
        call.Emit("arange.start_step", {0, call.result().sizes[0]}, {{"device", call["device"]}});
    if (!is_onesided) bins = Where(bins < (length + 1) / 2, bins, bins - length);
    return call.AsResult(Widened(call.AsResult(bins)) / length / call["d"]);
  };
}

BuiltinDecomposition ShiftSpectrum(bool is_inverse) {
  return [=](Context& call) -> Arg {
    const Axes axes = ReducedAxes(call);
    Sizes shifts;
    for (const size_t axis : axes)
      shifts.push_back((call[0].size(axis) + (is_inverse ? 1 : 0)) / 2);
    return call[0].Emit("roll", {shifts, axes});
  };
}

// A window that is shorter than a frame lies in its middle.
Arg ShortTimeTransform(Context& call) {
  if (call.Flag("align_to_window")) GiveUp("it aligns its frames to the window");
  const Dim frame = call.Size("n_fft");
  const Dim covered = call.Size("win_length", frame);
  Term x = call[0];
  if (call.Flag("center")) {
    const Sizes pads = {frame / 2, frame / 2};
    x = Squeeze(Unsqueeze(x, 0).Emit("pad", {pads, call["pad_mode"]}), 0);
  }
  const Dim count = call.result().sizes[x.rank()];
  const Term starts = Arange(x, 0, count) * call.Size("hop_length", frame / 4);
  Term frames = x.Emit("index_select",
                       {-1, Reshape(Unsqueeze(starts, 1) + Arange(x, 0, frame), {count * frame})});
  frames = Reshape(frames, Join(Part(x.sizes(), 0, -1), {count, frame}));
  Term window = call["window"];
  if (!call.Decide(covered, frame)) {
    const Dim left = (frame - covered) / 2;
    if (window.is_none()) window = Full(x, {covered}, 1, x.dtype());
    window = window.Emit("constant_pad_nd", {Sizes{left, frame - covered - left}});
  }
  frames = Times(frames, window);
  const bool is_complex = IsComplex(frames.dtype());
  const Axes last = {x.rank()};
  const int scaling = call.Flag("normalized") ? kByRootOfLength : kUnscaled;
  const Term spectra = frames.Emit(is_complex ? "_fft_c2c" : "_fft_r2c",
                                   {last, scaling, is_complex || call.Number("onesided", 1) != 0});
  const Term result = Transpose(spectra, -1, -2);
  return IsComplex(call.result().dtype) ? result : result.Emit("view_as_real");
}

}  // namespace fxir::internal::lowering
