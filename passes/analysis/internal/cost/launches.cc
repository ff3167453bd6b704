// Which family a kernel falls into, by its operands' layouts and dtypes.

#include "fxir/passes/analysis/internal/cost/launches.h"

#include <algorithm>

namespace fxir::internal::inference {
namespace {

// Matrix units read rows that start at multiples of this.
constexpr int kAlignmentBytes = 16;

// The family for reading `operand` in the order in which `result` is written.
Family FamilyOfAccess(const Shape& operand, const Shape& result) {
  if (operand.numel() == 1 || operand.rank() > result.rank()) return Family::kPointwise;
  const Shape spread = operand.Expanded(result.sizes);
  std::optional<size_t> innermost;
  bool is_alike = true;
  for (size_t i = 0; i < result.rank(); ++i) {
    if (result.sizes[i] == 1) continue;
    is_alike = is_alike && spread.strides[i] == result.strides[i];
    if (!innermost || result.strides[i] < result.strides[*innermost]) innermost = i;
  }
  if (is_alike) return result.IsDense() ? Family::kPointwise : Family::kStrided;
  const bool is_scattered = spread.strides[*innermost] * ItemSize(operand.dtype) > kAlignmentBytes;
  return is_scattered ? Family::kTransposing : Family::kStrided;
}

// Comparisons, masks and narrowing from float32 have kernels of their own, as fast as any.
bool NeedsCast(DType operand, DType result) {
  if (operand == result || operand == DType::kBool || result == DType::kBool) return false;
  return operand != Accumulator(result);
}

}  // namespace

Shape Write(Site& site, const Shape& result, const std::vector<Shape>& operands, Int flops) {
  Kernel kernel{.dtype = result.dtype, .operations = result.numel(), .bytes = result.bytes()};
  for (const Shape& operand : operands) {
    kernel.bytes += operand.bytes();
    kernel.family = std::max(kernel.family, FamilyOfAccess(operand, result));
    if (operand.rank() > 0 && NeedsCast(operand.dtype, result.dtype)) {
      kernel.family = std::max(kernel.family, Family::kCast);
    }
  }
  if (kernel.operations > 0) site.Launch(kernel, flops * kernel.operations);
  return result;
}

Shape Elementwise(Site& site, const std::vector<Shape>& operands, DType dtype, Int flops) {
  Shape result{.dtype = dtype};
  for (const Shape& operand : operands) {
    result.sizes = Broadcast(result.sizes, operand.sizes);
    if (result.device == "cpu") result.device = operand.device;
  }
  return Write(site, LaidOut(result, MemoryOrder(operands, result.sizes)), operands, flops);
}

Shape Gather(Site& site, const Shape& result, Int index_bytes) {
  site.Launch({Family::kStrided, result.dtype, result.numel(), 2 * result.bytes() + index_bytes});
  return result;
}

Shape Reduce(Site& site, const Shape& input, const Shape& result, Int flops) {
  site.Launch(
      {Family::kReduce, input.dtype, input.numel(), input.bytes() + result.bytes(), result.numel()},
      flops * input.numel());
  return result;
}

Shape Contiguous(Site& site, const Shape& input) {
  if (input.IsContiguous()) return input;
  site.set_helping(true);
  const Shape copy = Write(site, input.With(input.sizes), {input});
  site.set_helping(false);
  return copy;
}

void Multiply(Site& site, const Gemm& gemm) {
  const auto [batch, m, k, n, dtype, times] = gemm;
  const Int item = ItemSize(dtype);
  const bool is_aligned = k * item % kAlignmentBytes == 0 && n * item % kAlignmentBytes == 0;
  const Int macs = batch * m * k * n;
  site.Launch({is_aligned ? Family::kMatmul : Family::kMatmulUnaligned, dtype, macs,
               batch * (m * k + k * n + m * n) * item, k, times});
  site.Count(&Work::matmul_macs, macs * times);
}

Shape Linear(Site& site, const Shape& input, const Shape& weight, bool has_bias) {
  if (input.rank() == 0 || weight.rank() == 0 || weight.rank() > 2 ||
      input.size(-1) != weight.size(-1)) {
    Mismatch("the input ", input, " does not fit the weight ", weight);
  }
  const Sizes rows = Part(input.sizes, 0, -1);
  const Sizes columns = Part(weight.sizes, 0, -1);
  const Shape result = input.With(Join(rows, columns), site.ProductType(input.dtype));
  const Gemm gemm{1, Product(rows), input.size(-1), Product(columns), result.dtype};
  if (!input.Viewed({gemm.m, gemm.k})) Contiguous(site, input);
  Multiply(site, gemm);
  if (!has_bias) return result;
  site.Count(&Work::other_flops, result.numel());
  site.Count(&Work::bytes_moved, gemm.n * ItemSize(weight.dtype));
  // The product adds the bias itself, but only to a matrix or to a contiguous batch of them.
  if (input.rank() > 2 && !input.IsContiguous()) {
    site.LaunchHelper({Family::kStrided, result.dtype, result.numel(), 2 * result.bytes()});
  }
  return result;
}

Shape Softmax(Site& site, const Shape& input, DType dtype) {
  const Shape result = input.With(input.sizes, dtype);
  Contiguous(site, input);
  site.Launch({Family::kSoftmax, dtype, input.numel(), input.bytes() + result.bytes()},
              5 * input.numel());
  return result;
}

Shape LayerNorm(Site& site, const Shape& input, Int width) {
  const Shape result = input.With(input.sizes);
  Contiguous(site, input);
  site.Launch({Family::kLayerNorm, input.dtype, input.numel(), input.bytes() + result.bytes(),
               input.numel() / Max(width, 1)},
              5 * input.numel());
  return result;
}

bool HasWeight(const Module& layer, std::string_view path) {
  const Arg* weight = layer.FindAttribute(path);
  return weight != nullptr && weight->kind() == Arg::Kind::kTensor;
}

Shape WeightOf(const Module& layer, std::string_view path) {
  if (!HasWeight(layer, path)) throw Undetermined{Cat("its layer has no weight '", path, "'")};
  return Shape::Of(Value::Of(layer.FindAttribute(path)->as_tensor()));
}

Int SettingOf(const Module& layer, std::string_view path, std::optional<Int> fallback) {
  if (const Arg* setting = layer.FindAttribute(path)) return IntOf(ValueOf(*setting, nullptr));
  if (!fallback) throw Undetermined{Cat("its layer has no setting '", path, "'")};
  return *fallback;
}

const Module& LayerOf(const Site& site) {
  if (site.call().module() == nullptr) throw Undetermined{"it calls no layer"};
  return *site.call().module();
}

}  // namespace fxir::internal::inference
