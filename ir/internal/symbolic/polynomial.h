// The canonical form of a symbolic size: a sorted sum of products of atoms.
//
// An atom is a symbol, or an operation that does not distribute over sums, such as `a // b`. Two
// sizes that are equal as polynomials in their atoms have the same form, so most equalities are
// decided by comparing forms. Each part carries the bounds of its value.

#ifndef FXIR_IR_INTERNAL_SYMBOLIC_POLYNOMIAL_H_
#define FXIR_IR_INTERNAL_SYMBOLIC_POLYNOMIAL_H_

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "fxir/ir/internal/symbolic/dim.h"

namespace fxir::internal {

// Inclusive. The least and the greatest int64_t stand for no bound.
struct Interval {
  int64_t lower = INT64_MIN;
  int64_t upper = INT64_MAX;
};

using Bounds = std::array<Interval, 2>;  // By Range.

struct Atom {
  enum class Kind : uint8_t { kSymbol, kFloorDiv, kMod, kMin, kMax, kOpaque };

  Kind kind;
  Expr expr;
  Dim a{};  // The operands, but of a symbol or an opaque call.
  Dim b{};
  Bounds bounds{};
};

struct Term {
  Int coefficient;
  std::vector<std::shared_ptr<const Atom>> atoms{};  // Sorted, with repeats. None in a constant.
};

struct Polynomial {
  // Highest degree first, so a constant is last. No two have the same atoms, and no coefficient is
  // 0. An unknown has none.
  std::vector<Term> terms;
  Bounds bounds{};
  size_t complexity = 0;

  // Null for an integer.
  static const Polynomial* Of(const Dim& dim) { return dim.polynomial_.get(); }
  // The canonical form of a sum.
  static Dim Sum(std::vector<Term> terms);
  static Dim Unknown();
};

// None for 0.
std::vector<Term> TermsOf(const Dim& dim);
// The atom that `term` is a multiple of, or null if it has none or several.
inline const Atom* OnlyAtom(const Term& term) {
  return term.atoms.size() == 1 ? term.atoms.front().get() : nullptr;
}

// One atom, as it stands. The first is for a symbol or an opaque call.
Dim LeafAtom(const Expr& expr);
Dim OperationAtom(Atom::Kind kind, const Dim& a, const Dim& b);

// A total order of forms, which says nothing of values.
std::weak_ordering CompareForms(const Dim& a, const Dim& b);
std::weak_ordering CompareForms(const Atom& a, const Atom& b);

// Interval arithmetic, in bounds.cc.
Interval BoundsOf(const Dim& dim, Range range = Range::kAccepted);
Interval BoundsOf(const Atom& atom, Range range);
Interval BoundsOf(const std::vector<Term>& terms, Range range);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_SYMBOLIC_POLYNOMIAL_H_
