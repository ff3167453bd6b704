// Counting the arithmetic and the memory traffic of each primitive.

#include "fxir/passes/analysis/internal/cost/primitives.h"

namespace fxir::internal::inference {
namespace {

int64_t Count(const Dim& amount) {
  const Int count = Concrete(amount);
  if (count < 0) Mismatch("its arguments make a count negative");
  return count.get();
}

Dim BytesOfAll(const std::vector<Shape>& tensors) {
  Dim bytes = 0;
  for (const Shape& tensor : tensors) bytes += tensor.bytes();
  return bytes;
}

Work WorkOf(const primitive::Elementwise& map) {
  if (map.result.numel().Is(0)) return {};
  return {.other_flops = Count(map.flops * map.result.numel()),
          .bytes_moved = Count(map.result.bytes() + BytesOfAll(map.operands))};
}

Work WorkOf(const primitive::Copy& copy) {
  const Dim read = copy.sources.empty() ? copy.result.bytes() : BytesOfAll(copy.sources);
  return {.other_flops = Count(copy.flops * copy.result.numel()),
          .bytes_moved = Count(read + copy.result.bytes() + copy.index_bytes)};
}

Work WorkOf(const primitive::MatrixProduct& product) {
  const auto& [batch, m, k, n, dtype, operands, addend_bytes] = product;
  return {.matmul_macs = Count(batch * m * k * n),
          .other_flops = addend_bytes.Is(0) ? 0 : Count(batch * m * n),
          .bytes_moved = Count(batch * (m * k + k * n + m * n) * ItemSize(dtype) + addend_bytes)};
}

Work WorkOf(const primitive::Convolution& conv) {
  const Dim window = Product(Part(conv.weight.sizes, 1));
  return {
      .conv_macs = Count((conv.is_transposed ? conv.input : conv.output).numel() * window),
      .other_flops = conv.bias_bytes.Is(0) ? 0 : Count(conv.output.numel()),
      .bytes_moved = Count(BytesOfAll({conv.input, conv.weight, conv.output}) + conv.bias_bytes)};
}

Work WorkOf(const primitive::Reduction& reduction) {
  const Dim reads = reduction.reads.value_or(reduction.input.numel());
  return {.matmul_macs = reduction.sums_products ? Count(reads) : 0,
          .other_flops = reduction.sums_products ? 0 : Count(reads * reduction.flops),
          .bytes_moved = Count(reduction.input.bytes() + reduction.result.bytes() +
                               reduction.other_bytes + reduction.weight_bytes)};
}

// A mask of truths is read as one of numbers.
Work WorkOf(const primitive::Attention& attention) {
  const std::optional<Shape>& mask = attention.mask;
  const Dim mask_bytes = !mask                         ? 0
                         : mask->dtype == DType::kBool ? mask->numel() * ItemSize(attention.dtype)
                                                       : mask->bytes();
  return {.attention_macs = Count(attention.scores * attention.macs_per_score),
          .other_flops = Count(attention.scores * attention.flops_per_score),
          .bytes_moved = Count(attention.bytes + mask_bytes)};
}

Work WorkOf(const primitive::Counted& counted) { return counted.work; }

}  // namespace

Work WorkOfOne(const Primitive& primitive) {
  return std::visit([](const auto& what) { return WorkOf(what); }, primitive.what);
}

Work Scaled(Work work, Int factor) {
  for (int64_t* count : {&work.matmul_macs, &work.conv_macs, &work.attention_macs,
                         &work.other_flops, &work.bytes_moved}) {
    *count = Count(factor * *count);
  }
  return work;
}

}  // namespace fxir::internal::inference
