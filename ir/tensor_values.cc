// A tensor's elements as doubles, and back.

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/half.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/tensor.h"

namespace fxir {
namespace {

using internal::Cat;

template <typename T>
struct NativeCodec {
  using Stored = T;
  static double Decode(T stored) { return static_cast<double>(stored); }
  static T Encode(double value) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (std::isnan(value)) return 0;
      value = std::nearbyint(value);
      if (value <= static_cast<double>(Limits::min())) return Limits::min();
      if (value >= static_cast<double>(Limits::max())) return Limits::max();
    }
    return static_cast<T>(value);
  }
};

struct BoolCodec {
  using Stored = uint8_t;
  static double Decode(uint8_t stored) { return stored != 0 ? 1 : 0; }
  static uint8_t Encode(double value) { return value != 0 ? 1 : 0; }
};

template <typename Use>
auto WithCodec(DType dtype, Use use) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return use(BoolCodec());
    case DType::kUInt8: return use(NativeCodec<uint8_t>());
    case DType::kUInt16: return use(NativeCodec<uint16_t>());
    case DType::kUInt32: return use(NativeCodec<uint32_t>());
    case DType::kUInt64: return use(NativeCodec<uint64_t>());
    case DType::kInt8: return use(NativeCodec<int8_t>());
    case DType::kInt16: return use(NativeCodec<int16_t>());
    case DType::kInt32: return use(NativeCodec<int32_t>());
    case DType::kInt64: return use(NativeCodec<int64_t>());
    case DType::kFloat16: return use(internal::Float16Codec());
    case DType::kBFloat16: return use(internal::BFloat16Codec());
    case DType::kFloat32: return use(NativeCodec<float>());
    case DType::kFloat64: return use(NativeCodec<double>());
    default: break;
  }
  // clang-format on
  throw Error(ErrorCode::kUnsupported,
              Cat("cannot convert the elements of a ", DTypeName(dtype), " tensor"));
}

}  // namespace

Tensor Tensor::FromValues(Layout layout, std::span<const double> values) {
  layout.strides.clear();
  layout.offset = 0;
  if (const int64_t numel = Tensor(layout).numel(); std::cmp_not_equal(numel, values.size())) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("a tensor of ", numel, " elements was given ", values.size(), " values"));
  }
  std::vector<std::byte> bytes = WithCodec(layout.dtype, [&](auto codec) {
    std::vector<std::byte> encoded(values.size() * ItemSize(layout.dtype));
    for (size_t i = 0; i < values.size(); ++i) {
      const auto stored = codec.Encode(values[i]);
      std::memcpy(&encoded[i * sizeof stored], &stored, sizeof stored);
    }
    return encoded;
  });
  return Tensor(std::move(layout), Storage::FromBytes(std::move(bytes)));
}

std::vector<double> Tensor::ToValues() const {
  return WithCodec(dtype(), [&](auto codec) {
    const std::vector<std::byte> bytes = ToBytes();
    std::vector<double> values(numel());
    for (size_t i = 0; i < values.size(); ++i) {
      typename decltype(codec)::Stored stored{};
      std::memcpy(&stored, &bytes[i * sizeof stored], sizeof stored);
      values[i] = codec.Decode(stored);
    }
    return values;
  });
}

}  // namespace fxir
