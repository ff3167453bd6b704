// Which family each primitive falls into, by its layouts and dtypes. Tiles, alignment and changes
// of layout are known here alone.

#include "fxir/passes/analysis/internal/latency/kernels.h"

#include <algorithm>
#include <optional>
#include <variant>

#include "fxir/passes/analysis/internal/shapes/promotion.h"

namespace fxir::internal::inference {
namespace {

// Matrix units read rows that start at multiples of this, and channels in groups of that many.
constexpr int kAlignmentBytes = 16;
constexpr int kChannelTile = 8;
// A causal kernel skips the blocks of this many keys that lie wholly above the diagonal.
constexpr int kKeyBlock = 128;

// A tensor whose strides are unknown is timed as a contiguous one.
Shape Plain(const Shape& tensor) {
  const bool is_plain = std::ranges::all_of(tensor.strides, &Dim::is_int);
  return is_plain ? tensor : tensor.With(tensor.sizes);
}

bool IsContiguous(const Shape& tensor) { return IsProvedContiguous(Plain(tensor)); }

bool IsOnlyChannelsLast(const Shape& tensor) {
  return !IsContiguous(tensor) && IsChannelsLast(tensor).value_or(false);
}

Int Elements(const Sizes& sizes) { return Concrete(Product(sizes)); }

// The family for reading `operand` in the order in which `result` is written.
Family FamilyOfAccess(const Shape& operand, const Shape& result) {
  if (operand.numel().Is(1) || operand.rank() > result.rank()) return Family::kPointwise;
  const size_t missing = result.rank() - operand.rank();
  const auto stride_at = [&](size_t axis) {
    const bool is_there = axis >= missing && !operand.sizes[axis - missing].Is(1);
    return is_there ? operand.strides[axis - missing].as_int() : 0;
  };
  std::optional<size_t> innermost;
  bool is_alike = true;
  for (size_t i = 0; i < result.rank(); ++i) {
    if (result.sizes[i].Is(1)) continue;
    is_alike = is_alike && stride_at(i) == result.strides[i].as_int();
    if (!innermost || result.strides[i].as_int() < result.strides[*innermost].as_int())
      innermost = i;
  }
  if (is_alike) return IsProvedDense(result) ? Family::kPointwise : Family::kStrided;
  const bool is_scattered = stride_at(*innermost) * ItemSize(operand.dtype) > kAlignmentBytes;
  return is_scattered ? Family::kTransposing : Family::kStrided;
}

// Comparisons, masks and narrowing from float32 have kernels of their own, as fast as any.
bool NeedsCast(DType operand, DType result) {
  if (operand == result || operand == DType::kBool || result == DType::kBool) return false;
  return operand != Accumulator(result);
}

// Launches the kernels of one primitive.
class Launcher {
 public:
  Launcher(const Primitive& primitive, std::vector<Kernel>& kernels)
      : primitive_(primitive), work_(WorkOfOne(primitive)), kernels_(kernels) {}

  void operator()(const primitive::Elementwise& map) const {
    const Shape result = Plain(map.result);
    Family family = Family::kPointwise;
    for (const Shape& operand : map.operands) {
      family = std::max(family, FamilyOfAccess(Plain(operand), result));
      if (operand.rank() > 0 && NeedsCast(operand.dtype, result.dtype)) {
        family = std::max(family, Family::kCast);
      }
    }
    Launch(family, result.dtype, result.numel(), work_.bytes_moved);
  }

  void operator()(const primitive::Copy& copy) const {
    using Kind = primitive::Copy::Kind;
    const Shape& result = copy.result;
    const bool is_dense = std::ranges::all_of(copy.sources, IsContiguous) ||
                          std::ranges::all_of(copy.sources, IsOnlyChannelsLast);
    const Family family = copy.kind == Kind::kRows               ? Family::kPointwise
                          : copy.kind == Kind::kJoin && is_dense ? Family::kConcat
                                                                 : Family::kStrided;
    const bool pads = copy.kind == Kind::kPad;  // It fills the result, and copies into the middle.
    if (pads) Launch(Family::kPointwise, result.dtype, result.numel(), result.bytes());
    for (Int pass = 0; pass < std::min<Int>(copy.passes, kMaxRank); pass += 1) {
      Launch(family, result.dtype, (pads ? copy.sources[0] : result).numel(), work_.bytes_moved);
    }
  }

  void operator()(const primitive::MatrixProduct& product) const {
    const auto& [batch, m, k, n, dtype, operands, addend_bytes] = product;
    // An operand is copied unless its batch can be addressed as one dimension.
    for (const auto& [tensor, as_matrices] : operands) {
      if (Reshape(Plain(tensor), as_matrices).is_view != true) MakeContiguous(tensor);
    }
    const auto is_aligned = [&](const Dim& row) {
      return (row * ItemSize(product.dtype) % kAlignmentBytes).Is(0);
    };
    Launch(is_aligned(k) && is_aligned(n) ? Family::kMatmul : Family::kMatmulUnaligned, dtype,
           work_.matmul_macs, work_.bytes_moved - addend_bytes, k);
    // A linear layer adds its bias within the product, but only to a matrix or a contiguous batch.
    if (!addend_bytes.Is(0) && operands.size() == 1 && operands[0].tensor.rank() > 2 &&
        !IsContiguous(operands[0].tensor)) {
      Rewrite(Family::kStrided, dtype, m * n);
    }
  }

  // Dense and grouped convolutions work with channels last, and have other operands moved there
  // and back.
  void operator()(const primitive::Convolution& conv) const {
    const Shape& output = conv.output;
    if (!conv.is_backward && !IsOnlyChannelsLast(conv.input)) MakeContiguous(conv.input);
    const Int groups = Concrete(conv.groups);
    const Int channels = Concrete(conv.weight.sizes[1]);
    const Int positions = Elements(Part(output.sizes, 2));
    const bool channels_last = IsOnlyChannelsLast(output) || positions == 1;
    Family family = Family::kConv;
    Dim operations = work_.conv_macs;
    Dim steps = Elements(Part(conv.weight.sizes, 1));
    if (groups == 1 && Elements(Part(conv.weight.sizes, 2)) == 1 &&
        Identical(Part(conv.input.sizes, 2), Part(output.sizes, 2))) {
      const Int row = channels_last ? channels : positions;
      const bool is_aligned = row % kChannelTile == 0 && channels % kChannelTile == 0;
      family = is_aligned ? Family::kMatmul : Family::kMatmulUnaligned;
    } else if (groups > 1 && conv.input.sizes[1].Is(groups.get()) && !channels_last) {
      family = Family::kConvDepthwise;
      steps = output.numel();
    } else {
      if (groups > 1) {
        family = Family::kConvGrouped;
        operations = operations / Max(channels, 1) * CeilDiv(channels, kChannelTile) * kChannelTile;
      } else if (channels < kChannelTile) {
        family = Family::kConvThin;
      }
      for (const Shape* operand : {&conv.input, &conv.weight, &output}) {
        if (IsOnlyChannelsLast(*operand) || Elements(Part(operand->sizes, 2)) == 1) continue;
        Launch(Family::kRelayout, output.dtype, operand->numel(), 2 * operand->bytes());
      }
    }
    Launch(family, output.dtype, operations, work_.bytes_moved - conv.bias_bytes, steps);
    if (!conv.bias_bytes.Is(0) && family != Family::kConvDepthwise) {
      Rewrite(Family::kStrided, output.dtype, output.numel());
    }
  }

  void operator()(const primitive::Reduction& reduction) const {
    using Kind = primitive::Reduction::Kind;
    const Shape& input = reduction.input;
    const auto launch = [&](Family family, const Dim& steps) {
      Launch(family, input.dtype, reduction.reads.value_or(input.numel()),
             work_.bytes_moved - reduction.weight_bytes, steps);
    };
    switch (reduction.kind) {
      case Kind::kWhole:
        return launch(Family::kReduce, reduction.result.numel());
      case Kind::kWindows:
        return launch(Family::kPool, 0);
      case Kind::kPairs:
        return launch(Family::kStrided, 0);
      case Kind::kSoftmax:
      case Kind::kLayerNorm:
        MakeContiguous(input);
        return launch(reduction.kind == Kind::kSoftmax ? Family::kSoftmax : Family::kLayerNorm,
                      reduction.groups);
      case Kind::kBatchNorm:
        const bool has_planes = input.rank() > 2 && !IsOnlyChannelsLast(reduction.result);
        return launch(Family::kBatchNorm, has_planes ? input.size(0) * input.size(1) : 0);
    }
  }

  void operator()(const primitive::Attention& attention) const {
    // A mask of truths is first turned into one that is added.
    if (attention.mask && attention.mask->dtype == DType::kBool) {
      Rewrite(Family::kStrided, attention.dtype, attention.mask->numel());
    }
    const Dim& keys = attention.keys;
    const Dim visited = attention.is_causal ? Min(keys, (keys + kKeyBlock) / 2) : keys;
    Launch(Family::kAttention, attention.dtype, work_.attention_macs / Max(keys, 1) * visited,
           work_.bytes_moved);
  }

  // One kernel, of the family that most of the work is in.
  void operator()(const primitive::Counted& counted) const {
    const Family family = work_.macs() == 0                         ? Family::kPointwise
                          : work_.attention_macs > work_.macs() / 2 ? Family::kAttention
                          : work_.conv_macs > work_.matmul_macs     ? Family::kConv
                                                                    : Family::kMatmul;
    Launch(family, counted.dtype, work_.macs() > 0 ? work_.macs() : work_.other_flops,
           work_.bytes_moved);
  }

 private:
  void Launch(Family family, DType dtype, const Dim& operations, const Dim& bytes,
              const Dim& steps = 0) const {
    if (bytes.Is(0) || primitive_.times == 0) return;
    kernels_.push_back({family, dtype, Concrete(operations) * primitive_.batch,
                        Concrete(bytes) * primitive_.batch, Concrete(steps), primitive_.times});
  }

  // Reads and writes that many elements.
  void Rewrite(Family family, DType dtype, const Dim& elements) const {
    Launch(family, dtype, elements, 2 * elements * ItemSize(dtype));
  }

  void MakeContiguous(const Shape& tensor) const {
    if (IsContiguous(tensor)) return;
    const Shape copy = tensor.With(tensor.sizes);
    Launch(FamilyOfAccess(tensor, copy), copy.dtype, copy.numel(), tensor.bytes() + copy.bytes());
  }

  const Primitive& primitive_;
  const Work work_;
  std::vector<Kernel>& kernels_;
};

}  // namespace

std::vector<Kernel> KernelsOf(std::span<const Primitive> primitives, bool is_fused) {
  std::vector<Kernel> kernels;
  for (const Primitive& primitive : primitives) {
    std::visit(Launcher(primitive, kernels), primitive.what);
  }
  std::erase_if(kernels, [&](const Kernel& kernel) {
    return is_fused && (kernel.family == Family::kStrided || kernel.family == Family::kTransposing);
  });
  return kernels;
}

// That is batch-first self-attention, which starts by transposing its one input.
absl::flat_hash_set<const ModuleCall*> FusedAttention(const Run& run, const ModuleCalls& calls) {
  absl::flat_hash_set<const ModuleCall*> begun, fused;
  for (const Step& step : run.steps) {
    const ModuleCall* call = calls.Of(step.node());
    if (call == nullptr || call->type != "torch.nn.MultiheadAttention") continue;
    const bool transposes = step.call.name() == "transpose";
    if (begun.insert(call).second) {
      if (transposes) fused.insert(call);
    } else if (transposes && step.view_of != nullptr && calls.Of(step.view_of) != call) {
      fused.erase(call);
    }
  }
  return fused;
}

}  // namespace fxir::internal::inference
