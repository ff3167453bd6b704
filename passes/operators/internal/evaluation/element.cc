#include "fxir/passes/operators/internal/evaluation/element.h"

#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "fxir/ir/internal/half.h"
#include "fxir/passes/analysis/internal/shapes/sizes.h"

namespace fxir::internal::evaluation {
namespace {

template <typename T>
struct IntegerFormat {
  using Stored = T;
  static Element Decode(T stored) { return stored; }
  static T Encode(Element element) {
    if (!element.is_real()) return static_cast<T>(element.integer());
    const double whole = std::trunc(element.real());
    const double end = std::ldexp(1.0, std::numeric_limits<T>::digits);
    // Processors that saturate and those that do not agree on this. T5 converts log(0).
    if (std::is_signed_v<T> && sizeof(T) >= 4 && whole < -end) return std::numeric_limits<T>::min();
    if (!(whole >= (std::is_signed_v<T> ? -end : 0) && whole < end)) {
      Decline(Cat(FloatRepr(element.real()), " does not fit the integer that it is converted to"));
    }
    return static_cast<T>(whole);
  }
};

struct BoolFormat {
  using Stored = uint8_t;
  static Element Decode(uint8_t stored) { return stored != 0; }
  static uint8_t Encode(Element element) { return element != 0 ? 1 : 0; }
};

// An integer is converted directly, since a detour through double would round it twice.
template <typename T>
struct RealFormat {
  using Stored = T;
  static Element Decode(T stored) { return static_cast<double>(stored); }
  static T Encode(Element element) {
    return element.is_real() ? static_cast<T>(element.real()) : static_cast<T>(element.integer());
  }
};

// torch reaches the 16-bit floats by way of float32.
template <typename Codec>
struct HalfFormat {
  using Stored = uint16_t;
  static Element Decode(uint16_t stored) { return Codec::Decode(stored); }
  static uint16_t Encode(Element element) {
    return Codec::Encode(RealFormat<float>::Encode(element));
  }
};

template <typename Use>
auto WithFormat(DType dtype, Use use) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return use(BoolFormat());
    case DType::kUInt8: return use(IntegerFormat<uint8_t>());
    case DType::kUInt16: return use(IntegerFormat<uint16_t>());
    case DType::kUInt32: return use(IntegerFormat<uint32_t>());
    case DType::kInt8: return use(IntegerFormat<int8_t>());
    case DType::kInt16: return use(IntegerFormat<int16_t>());
    case DType::kInt32: return use(IntegerFormat<int32_t>());
    case DType::kInt64: return use(IntegerFormat<int64_t>());
    case DType::kFloat16: return use(HalfFormat<Float16Codec>());
    case DType::kBFloat16: return use(HalfFormat<BFloat16Codec>());
    case DType::kFloat32: return use(RealFormat<float>());
    case DType::kFloat64: return use(RealFormat<double>());
    default: Decline(Cat("fxir does not compute in ", DTypeName(dtype)));
  }
  // clang-format on
}

}  // namespace

void Decline(std::string reason) { throw inference::Undetermined{std::move(reason)}; }

Element Element::Load(const std::byte* from, DType dtype) {
  return WithFormat(dtype, [&](auto format) {
    typename decltype(format)::Stored stored{};
    std::memcpy(&stored, from, sizeof stored);
    return format.Decode(stored);
  });
}

void Element::Store(std::byte* to, DType dtype) const {
  WithFormat(dtype, [&](auto format) {
    const auto stored = format.Encode(*this);
    std::memcpy(to, &stored, sizeof stored);
  });
}

Element Element::As(DType dtype) const {
  return WithFormat(dtype, [&](auto format) { return format.Decode(format.Encode(*this)); });
}

}  // namespace fxir::internal::evaluation
