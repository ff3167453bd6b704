// A tensor's elements as doubles, and back.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "fxir/ir/error.h"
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

// An IEEE-style float of 16 bits, which C++20 lacks. Rounds to nearest, ties to even.
template <int kFractionBits>
struct HalfCodec {
  using Stored = uint16_t;
  static constexpr int kSign = 0x8000;
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kInfinity = kSign - kOne;
  static constexpr int kLeastExponent = 2 - (1 << (14 - kFractionBits));

  static double Decode(uint16_t stored) {
    const int bits = stored & (kSign - 1);
    const int steps = std::max(bits / kOne - 1, 0);
    double magnitude = std::ldexp(bits - steps * kOne, kLeastExponent + steps - kFractionBits);
    if (bits >= kInfinity) magnitude = bits == kInfinity ? HUGE_VAL : std::nan("");
    return (stored & kSign) != 0 ? -magnitude : magnitude;
  }

  static uint16_t Encode(double value) {
    if (std::isnan(value)) return kInfinity + kOne / 2;
    const int sign = std::signbit(value) ? kSign : 0;
    if (std::isinf(value)) return sign | kInfinity;
    const int exponent = value == 0 ? kLeastExponent : std::max(std::ilogb(value), kLeastExponent);
    const auto digits =
        static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), kFractionBits - exponent)));
    return sign | std::min((exponent - kLeastExponent) * kOne + digits, kInfinity);
  }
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
    case DType::kFloat16: return use(HalfCodec<10>());
    case DType::kBFloat16: return use(HalfCodec<7>());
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
