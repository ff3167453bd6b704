// The floats of 16 bits, to and from double.

#ifndef FXIR_IR_INTERNAL_HALF_H_
#define FXIR_IR_INTERNAL_HALF_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace fxir::internal {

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

using Float16Codec = HalfCodec<10>;
using BFloat16Codec = HalfCodec<7>;

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_HALF_H_
