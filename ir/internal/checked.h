// An integer whose arithmetic throws where it would overflow.

#ifndef FXIR_IR_INTERNAL_CHECKED_H_
#define FXIR_IR_INTERNAL_CHECKED_H_

#include <compare>
#include <concepts>
#include <cstdint>

#include "fxir/ir/error.h"

namespace fxir::internal {

class Int {
 public:
  Int() = default;
  template <std::integral T>
  Int(T value) : value_(static_cast<int64_t>(value)) {}

  int64_t get() const { return value_; }
  double real() const { return static_cast<double>(value_); }

  friend Int operator+(Int a, Int b) {
    if (__builtin_add_overflow(a.value_, b.value_, &a.value_)) Overflow();
    return a;
  }
  friend Int operator-(Int a, Int b) {
    if (__builtin_sub_overflow(a.value_, b.value_, &a.value_)) Overflow();
    return a;
  }
  friend Int operator*(Int a, Int b) {
    if (__builtin_mul_overflow(a.value_, b.value_, &a.value_)) Overflow();
    return a;
  }
  // These two round down, as Python's // and % do.
  friend Int operator/(Int a, Int b) {
    if (b == 0) throw Error(ErrorCode::kInvalidGraph, "a size is divided by zero");
    if (b == -1) return -a;
    const bool rounded_up = a.value_ % b.value_ != 0 && (a < 0) != (b < 0);
    return a.value_ / b.value_ - (rounded_up ? 1 : 0);
  }
  friend Int operator%(Int a, Int b) { return a - a / b * b; }
  Int operator-() const { return Int(0) - *this; }
  Int& operator+=(Int other) { return *this = *this + other; }
  Int& operator-=(Int other) { return *this = *this - other; }
  Int& operator*=(Int other) { return *this = *this * other; }

  friend auto operator<=>(Int, Int) = default;

 private:
  [[noreturn]] static void Overflow() {
    throw Error(ErrorCode::kLimitExceeded, "a size or a count overflows 64 bits");
  }

  int64_t value_ = 0;
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_CHECKED_H_
