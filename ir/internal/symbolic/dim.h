// A size that may be symbolic, and what can be proved about it.

#ifndef FXIR_IR_INTERNAL_SYMBOLIC_DIM_H_
#define FXIR_IR_INTERNAL_SYMBOLIC_DIM_H_

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>

#include "fxir/ir/expr.h"
#include "fxir/ir/internal/checked.h"

namespace fxir::internal {

struct Polynomial;

// torch records 2 as the least value of a dynamic size, yet lets a size of 1 through. Sizes are
// worked out for every value that is let through. Strides and aliasing, which have special cases
// at 1, hold for the range that is recorded, as torch's own do.
enum class Range : uint8_t { kAccepted, kRecorded };

// An integer, a polynomial in canonical form (see polynomial.h), or unknown. Arithmetic on an
// unknown gives an unknown, and so does an expression that grows too large. Copying is O(1).
//
// There is no `<` or `==`, since either may be undecidable. Code that branches on a size must ask
// for a proof, and so say what happens when there is none.
class Dim {
 public:
  Dim() = default;
  template <std::integral T>
  Dim(T value) : int_(value) {}
  Dim(Int value) : int_(value) {}
  // A part that is no polynomial becomes an atom of its own.
  explicit Dim(const Expr& expr);
  static Dim Unknown();

  bool is_int() const { return polynomial_ == nullptr; }
  bool is_known() const;
  // Whether it is that very integer. False says nothing: a symbol may still take the value.
  bool Is(int64_t value) const { return is_int() && int_ == value; }
  Int as_int() const { return int_; }  // Only if is_int().

  // An unknown becomes a call that Dim(Expr) reads back.
  Expr ToExpr() const;

  friend Dim operator+(const Dim& a, const Dim& b) {
    return a.is_int() && b.is_int() ? Dim(a.int_ + b.int_) : Add(a, b);
  }
  friend Dim operator*(const Dim& a, const Dim& b) {
    return a.is_int() && b.is_int() ? Dim(a.int_ * b.int_) : Multiply(a, b);
  }
  friend Dim operator-(const Dim& a, const Dim& b) {
    return a.is_int() && b.is_int() ? Dim(a.int_ - b.int_) : Add(a, -b);
  }
  // These two round down, as Python's // and % do.
  friend Dim operator/(const Dim& a, const Dim& b) {
    return a.is_int() && b.is_int() ? Dim(a.int_ / b.int_) : Divide(a, b);
  }
  friend Dim operator%(const Dim& a, const Dim& b) {
    return a.is_int() && b.is_int() ? Dim(a.int_ % b.int_) : Remainder(a, b);
  }
  Dim operator-() const { return *this * -1; }
  Dim& operator+=(const Dim& other) { return *this = *this + other; }
  Dim& operator*=(const Dim& other) { return *this = *this * other; }

 private:
  friend struct Polynomial;

  static Dim Add(const Dim& a, const Dim& b);
  static Dim Multiply(const Dim& a, const Dim& b);
  static Dim Divide(const Dim& a, const Dim& b);
  static Dim Remainder(const Dim& a, const Dim& b);

  Int int_;
  std::shared_ptr<const Polynomial> polynomial_;
};

Dim Min(const Dim& a, const Dim& b);
Dim Max(const Dim& a, const Dim& b);
Dim CeilDiv(const Dim& a, const Dim& b);

// Whether both are known and have the same canonical form. O(size).
bool Identical(const Dim& a, const Dim& b);

// Each is true only if it holds for all values of the symbols. The search has a fixed budget.
bool ProvedAtMost(const Dim& a, const Dim& b, Range range = Range::kAccepted);
bool ProvedLess(const Dim& a, const Dim& b, Range range = Range::kAccepted);
bool ProvedUnequal(const Dim& a, const Dim& b, Range range = Range::kAccepted);

// `dim` less its constant term: n for n + 3.
Dim WithoutConstant(const Dim& dim);

// How many symbols, numbers and operations it takes to write.
size_t Complexity(const Dim& dim);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_SYMBOLIC_DIM_H_
