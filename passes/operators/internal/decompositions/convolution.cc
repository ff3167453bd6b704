#include "fxir/passes/operators/internal/decompositions/convolution.h"

#include <algorithm>
#include <string>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"
#include "fxir/passes/operators/internal/decompositions/views.h"

namespace fxir::internal::lowering {
namespace {

// As `pad` takes them: the last dimension first.
Sizes PadsOf(const Sizes& before, const Sizes& after) {
  Sizes pads;
  for (size_t i = before.size(); i-- > 0;) pads.insert(pads.end(), {before[i], after[i]});
  return pads;
}

bool AreZeros(const Sizes& sizes) {
  return std::ranges::all_of(sizes, [](const Dim& size) { return size.Is(0); });
}

}  // namespace

Arg Convolve(Context& call) {
  const Term weight = RequireReal(call["weight"]);
  const bool has_batch = call[0].rank() == weight.rank();
  Term x = has_batch ? call[0] : Unsqueeze(call[0], 0);
  const size_t count = weight.rank() - 2;
  const bool is_transposed =
      call.Takes("transposed") ? call.Flag("transposed") : call.Takes("output_padding");
  const Sizes stride = call.SizeList("stride", count, 1);
  const Sizes dilation = call.SizeList("dilation", count, 1);
  const auto reach = [&](size_t i) { return dilation[i] * (weight.size(2 + i) - 1); };

  // "same" puts an odd element at the end.
  const std::string named = call.Text("padding");
  Sizes padding = named.empty() ? call.SizeList("padding", count, 0) : Sizes(count, 0);
  Sizes surplus(count, 0);
  for (size_t i = 0; i < count && named == "same"; ++i) {
    padding[i] = reach(i) / 2;
    surplus[i] = reach(i) % 2;
  }
  if (const std::string mode = call.Text("padding_mode"); !mode.empty() && mode != "zeros") {
    for (size_t i = 0; i < count; ++i) surplus[i] += padding[i];
    x = x.Emit("pad", {PadsOf(padding, surplus), mode});
    padding.assign(count, 0);
  } else if (!AreZeros(surplus)) {
    x = x.Emit("constant_pad_nd", {PadsOf(Sizes(count, 0), surplus)});
  }

  Sizes extra = call.SizeList("output_padding", count, 0);
  for (size_t i = 0; i < count && call.Has("output_size"); ++i) {
    const Dim least = (x.size(2 + i) - 1) * stride[i] - 2 * padding[i] + reach(i) + 1;
    extra[i] = call.result().size(Int(i) - count) - least;
  }
  const Term result = x.Emit("convolution", {weight, call["bias"], stride, padding, dilation,
                                             is_transposed, extra, call.Size("groups", 1)});
  return has_batch ? result : Squeeze(result, 0);
}

// Indexing gives [..., channel, kernel row, kernel column, row, column].
Arg ImageToColumns(Context& call) {
  const Sizes kernel = call.SizeList("kernel_size", 2, 1);
  const Sizes stride = call.SizeList("stride", 2, 1);
  const Sizes dilation = call.SizeList("dilation", 2, 1);
  const Sizes padding = call.SizeList("padding", 2, 0);
  const Term x =
      AreZeros(padding) ? call[0] : call[0].Emit("constant_pad_nd", {PadsOf(padding, padding)});
  std::vector<Term> indices(x.rank() - 2);
  for (const size_t i : {0, 1}) {
    const Dim count = (x.size(Int(i) - 2) - dilation[i] * (kernel[i] - 1) - 1) / stride[i] + 1;
    const Term positions = WindowPositions(x, kernel[i], count, dilation[i], stride[i]);
    indices.push_back(
        Reshape(positions, i == 0 ? Sizes{kernel[i], 1, count, 1} : Sizes{kernel[i], 1, count}));
  }
  return Reshape(x.Emit("index.Tensor", {ListOf(indices)}), call.result().sizes);
}

}  // namespace fxir::internal::lowering
