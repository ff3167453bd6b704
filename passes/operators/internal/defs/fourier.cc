// Fourier transforms.

#include "fxir/passes/operators/internal/decompositions/fourier.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

enum class Ends : uint8_t { kComplex, kFromReal, kToReal };

// The dimensions that are transformed: by default the last ones, as many as there are lengths.
Ints TransformedDims(const Arguments& call) {
  Ints dims = call.Numbers("dim");
  if (call.Has("dim")) return dims;
  const size_t lengths = call.SizeList(call.Either({"s", "n"})).size();
  for (Int i = lengths == 0 ? call.Tensor().rank() : lengths; i > 0; i -= 1) dims.push_back(-i);
  return dims;
}

// MKL and cuFFT put the transformed dimensions innermost, and pocketfft gives a contiguous result,
// so the layout is certain only where these are the same.
bool IsContiguousInEachLibrary(const Shape& input, const Ints& dims, Ends ends) {
  if (input.rank() == 1) return true;
  if (!IsProvedContiguous(input) || (dims.size() > 1 && !input.is_on_cpu())) return false;
  return (ends == Ends::kComplex || input.Axis(dims.back()) + 1 == input.rank()) &&
         std::ranges::all_of(
             dims, [&](Int dim) { return input.Axis(dim) + dims.size() >= input.rank(); });
}

// Half of a real signal's spectrum is left out, since the other half mirrors it.
BuiltinShapeRule Fourier(Ends ends) {
  return [=](ShapeContext& call) -> Value {
    const Shape input = call.Tensor();
    const Sizes lengths = call.SizeList(call.Either({"s", "n"}));
    const Ints dims = TransformedDims(call);
    if (dims.empty()) throw Undetermined{"it transforms no dimension"};
    if (input.rank() == 0 || (!lengths.empty() && lengths.size() != dims.size())) {
      Mismatch(input, " cannot be transformed to ", lengths, " in the dimensions ", dims);
    }
    Sizes sizes = input.sizes;
    Dim& last = sizes[input.Axis(dims.back())];
    if (ends == Ends::kToReal) last = call.Size("last_dim_size", 2 * (last - 1));
    for (size_t i = 0; i < lengths.size(); ++i) {
      if (!lengths[i].Is(-1)) sizes[input.Axis(dims[i])] = lengths[i];
    }
    if (ends == Ends::kFromReal && call.Number("onesided", 1) != 0) last = last / 2 + 1;
    const DType complex = ComplexOf(input.dtype);
    const Shape result = input.With(sizes, ends == Ends::kToReal ? RealOf(complex) : complex);
    return IsContiguousInEachLibrary(input, dims, ends) ? result : call.Usually(result);
  };
}

void FourierWork(WorkContext& call) {
  const Shape result = call.Output();
  int rounds = 0;
  for (const Int dim : TransformedDims(call)) {
    const Int length = Concrete(Max(result.size(dim), call.Tensor().size(dim)));
    rounds += std::bit_width(static_cast<uint64_t>(std::max<Int>(length - 1, 1).get()));
  }
  call.Gather(result, 0, 5 * rounds);
}

BuiltinShapeRule Frequencies(bool is_onesided) {
  return [=](ShapeContext& call) -> Value {
    return Asked(call, {}, {is_onesided ? call.Size("n") / 2 + 1 : call.Size("n")});
  };
}

Value Shifted(ShapeContext& call) { return ContiguousIfInputsAre(call, call.Tensor()); }

// ---- Short-time transforms.

Dim HopOf(const Arguments& call) {
  const Dim hop = call.Size("hop_length", call.Size("n_fft") / 4);
  if (IsRefuted(1, hop)) Mismatch("its frames are ", hop, " apart");
  return hop;
}

// Each frame is transformed where it lies, and the result is then transposed.
Value ShortTime(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Dim frame = call.Size("n_fft");
  const Dim length = input.size(-1) + (call.Flag("center") ? frame / 2 * 2 : 0);
  const Dim covered = call.Flag("align_to_window") ? call.Size("win_length", frame) : frame;
  call.RequireAtMost(covered, length, input, " is shorter than a frame of ", frame);
  const DType dtype =
      call.Has("window") ? Promote(input.dtype, call.Tensor("window").dtype) : input.dtype;
  const Dim bins = call.Number("onesided", !IsComplex(dtype)) != 0 ? frame / 2 + 1 : frame;
  const Dim frames = (length - covered) / HopOf(call) + 1;
  const bool has_pairs = call.Number("return_complex", IsComplex(dtype)) == 0;
  const Sizes batch = Part(input.sizes, 0, -1);
  Shape result = input.With(Join(batch, {frames, bins}), ComplexOf(dtype));
  if (has_pairs) result = result.With(Join(result.sizes, {2}), RealOf(dtype));
  Axes order = AllAxes(result.rank());
  std::swap(order[batch.size()], order[batch.size() + 1]);
  return ContiguousIfInputsAre(call, result).Permuted(order);
}

Value InverseShortTime(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Dim frame = call.Size("n_fft");
  const Dim whole = frame + HopOf(call) * (input.size(-1) - 1);
  const Dim length = call.Size("length", whole - (call.Flag("center") ? frame / 2 * 2 : 0));
  return input.With(Join(Part(input.sizes, 0, -2), {length}),
                    call.Flag("return_complex") ? input.dtype : RealOf(input.dtype));
}

}  // namespace

void DefineFourier(Definitions& def) {
  const auto transform = [&](std::string_view names, Ends ends) {
    return def(names).Shape(Fourier(ends)).Work(FourierWork);
  };
  transform("_fft_c2c", Ends::kComplex);
  transform("fft_fft fft_fft2 fft_fftn", Ends::kComplex)
      .Decompose(lowering::ComplexTransform(false));
  transform("fft_ifft fft_ifft2 fft_ifftn", Ends::kComplex)
      .Decompose(lowering::ComplexTransform(true));
  transform("_fft_r2c", Ends::kFromReal);
  transform("fft_rfft fft_rfft2 fft_rfftn", Ends::kFromReal)
      .Decompose(lowering::TransformFromReal(false));
  transform("fft_ihfft", Ends::kFromReal).Decompose(lowering::TransformFromReal(true));
  // These transform the last dimension first, and then the others.
  def("fft_ihfft2 fft_ihfftn")
      .Shape([](ShapeContext& call) -> Value {
        return call.Usually(Shape::Of(Fourier(Ends::kFromReal)(call)));
      })
      .Work(FourierWork)
      .Decompose(lowering::TransformFromReal(true));
  transform("_fft_c2r", Ends::kToReal);
  transform("fft_irfft fft_irfft2 fft_irfftn", Ends::kToReal)
      .Decompose(lowering::TransformToReal(true));
  transform("fft_hfft fft_hfft2 fft_hfftn", Ends::kToReal)
      .Decompose(lowering::TransformToReal(false));
  def("fft_fftfreq")
      .Shape(Frequencies(false))
      .Work(FillsResult)
      .Decompose(lowering::Frequencies(false));
  def("fft_rfftfreq")
      .Shape(Frequencies(true))
      .Work(FillsResult)
      .Decompose(lowering::Frequencies(true));
  def("fft_fftshift").Shape(Shifted).Work(GathersResult).Decompose(lowering::ShiftSpectrum(false));
  def("fft_ifftshift").Shape(Shifted).Work(GathersResult).Decompose(lowering::ShiftSpectrum(true));

  constexpr std::string_view kStft =
      "input, n_fft, hop_length=None, win_length=None, window=None, center=True, "
      "pad_mode='reflect', normalized=False, onesided=None, return_complex=None, "
      "align_to_window=None";
  // Python's function centres its frames by default, which ATen's first overload cannot.
  def("stft")
      .Signature(
          "(Tensor self, int n_fft, int? hop_length, int? win_length, Tensor? window, *, bool "
          "center, "
          "str pad_mode, bool normalized, bool? onesided, bool? return_complex, bool? "
          "align_to_window) -> Tensor")
      .Autocasts(Autocast::kFloat32, Autocast::kNone)
      .FunctionIn("torch.", kStft)
      .Method("", kStft)
      .Shape(ShortTime)
      .Decompose(lowering::ShortTimeTransform);
  def("istft").Method().Shape(InverseShortTime);
}

}  // namespace fxir::internal::inference
