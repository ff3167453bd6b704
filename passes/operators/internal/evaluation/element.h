// One element of a tensor, whatever its dtype. The evaluator computes in double and int64, and
// rounds or wraps each result to its dtype, so that no kernel is compiled once for each of them.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_ELEMENT_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_ELEMENT_H_

#include <cmath>
#include <compare>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>

#include "fxir/ir/dtype.h"

namespace fxir::internal::evaluation {

// Gives up on a call, which is then left to an Evaluator or to run time. Throws Undetermined.
[[noreturn]] void Decline(std::string reason);

// A real or an integer; a bool is 0 or 1. Arithmetic on two integers wraps around, and any other is
// that of doubles.
class Element {
 public:
  Element() = default;
  Element(double real) : is_real_(true), real_(real) {}
  template <std::integral T>
  Element(T integer) : integer_(static_cast<int64_t>(integer)) {}

  // These three decline a dtype that is not bool, uint8 to uint32, a signed integer or a float of
  // 16 to 64 bits.
  static Element Load(const std::byte* from, DType dtype);
  void Store(std::byte* to, DType dtype) const;
  // As torch converts. Declines a real that an integer dtype cannot hold, on which devices differ.
  Element As(DType dtype) const;

  bool is_real() const { return is_real_; }
  bool is_nan() const { return is_real_ && std::isnan(real_); }
  double real() const { return is_real_ ? real_ : static_cast<double>(integer_); }
  int64_t integer() const { return is_real_ ? As(DType::kInt64).integer_ : integer_; }

  friend Element operator+(Element a, Element b) {
    return AreIntegers(a, b) ? Element(a.bits() + b.bits()) : Element(a.real() + b.real());
  }
  friend Element operator-(Element a, Element b) {
    return AreIntegers(a, b) ? Element(a.bits() - b.bits()) : Element(a.real() - b.real());
  }
  friend Element operator*(Element a, Element b) {
    return AreIntegers(a, b) ? Element(a.bits() * b.bits()) : Element(a.real() * b.real());
  }
  friend std::partial_ordering operator<=>(Element a, Element b) {
    if (AreIntegers(a, b)) return a.integer_ <=> b.integer_;
    return a.real() <=> b.real();
  }
  friend bool operator==(Element a, Element b) { return std::is_eq(a <=> b); }

 private:
  static bool AreIntegers(Element a, Element b) { return !a.is_real_ && !b.is_real_; }
  uint64_t bits() const { return static_cast<uint64_t>(integer_); }

  bool is_real_ = false;
  int64_t integer_ = 0;
  double real_ = 0;
};

// A NaN wins, as in torch.
inline Element Larger(Element a, Element b) { return a.is_nan() || a >= b ? a : b; }
inline Element Smaller(Element a, Element b) { return a.is_nan() || a <= b ? a : b; }

}  // namespace fxir::internal::evaluation

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_ELEMENT_H_
