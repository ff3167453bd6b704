// Fourier transforms.

#include <algorithm>
#include <bit>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

enum class Ends : uint8_t { kComplex, kFromReal, kToReal };

// The dimensions that are transformed: by default the last ones, as many as there are lengths.
Ints TransformedDims(const Arguments& call) {
  Ints dims = call.Numbers("dim");
  if (!dims.empty()) return dims;
  const size_t lengths = call.SizeList(call.Either({"s", "n"})).size();
  for (Int i = lengths == 0 ? call.Tensor().rank() : lengths; i > 0; i -= 1) dims.push_back(-i);
  return dims;
}

// Half of a real signal's spectrum is left out, since the other half mirrors it.
BuiltinShapeRule Fourier(Ends ends) {
  return [=](ShapeContext& call) -> Value {
    const Shape input = call.Tensor();
    const Sizes lengths = call.SizeList(call.Either({"s", "n"}));
    const Ints dims = TransformedDims(call);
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
    return result.rank() == 1 ? result : call.Usually(result);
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

}  // namespace

void DefineFourier(Definitions& def) {
  def("fft_fft fft_fft2 fft_fftn fft_ifft fft_ifft2 fft_ifftn _fft_c2c")
      .Shape(Fourier(Ends::kComplex))
      .Work(FourierWork);
  def("fft_rfft fft_rfft2 fft_rfftn _fft_r2c").Shape(Fourier(Ends::kFromReal)).Work(FourierWork);
  def("fft_irfft fft_irfft2 fft_irfftn _fft_c2r").Shape(Fourier(Ends::kToReal)).Work(FourierWork);
  constexpr std::string_view kStft =
      "input, n_fft, hop_length=None, win_length=None, window=None, center=True, "
      "pad_mode='reflect', normalized=False, onesided=None, return_complex=None, "
      "align_to_window=None";
  def("stft").FunctionIn("torch.", kStft).Method("", kStft);
  def("istft").Method();
}

}  // namespace fxir::internal::inference
