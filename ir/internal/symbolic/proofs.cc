// Proving that one symbolic size is at most another, by showing that their difference is never
// negative.
//
// Intervals settle most cases. They lose track of a symbol that occurs twice, as in `n - n // 2`
// or `n*m - n`, so two more steps follow: measuring each atom from its lower bound, and replacing
// an atom by a bound in terms of its own operands.

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/ir/internal/symbolic/polynomial.h"

namespace fxir::internal {
namespace {

class Prover {
 public:
  explicit Prover(Range range) : range_(range) {}

  bool IsNeverNegative(const Dim& dim) {
    const Interval bounds = BoundsOf(dim, range_);
    if (bounds.lower >= 0) return true;
    if (bounds.upper < 0 || !dim.is_known() || --steps_left_ < 0) return false;
    if (HoldsFromLowerBounds(dim)) return true;
    for (const Term& term : Polynomial::Of(dim)->terms) {
      const Atom* atom = OnlyAtom(term);
      if (atom == nullptr || atom->kind == Atom::Kind::kSymbol) continue;
      if (HoldsByOperands(*atom, term.coefficient, dim - Polynomial::Sum({term}))) return true;
    }
    return false;
  }

 private:
  // Writes each atom as its lower bound plus something that is not negative. If no coefficient of
  // the result is negative, neither is the sum: for n, m >= 1, n*m - n is n'*m' + m'.
  bool HoldsFromLowerBounds(const Dim& dim) const {
    const std::vector<Term>& terms = Polynomial::Of(dim)->terms;
    if (terms.front().atoms.size() < 2) return false;
    Dim shifted = 0;
    for (const Term& term : terms) {
      Dim product = term.coefficient;
      for (const auto& atom : term.atoms) {
        const int64_t lower = atom->bounds[static_cast<size_t>(range_)].lower;
        if (lower == INT64_MIN) return false;
        product *= Polynomial::Sum({{1, {atom}}, {lower}});
      }
      shifted += product;
    }
    return shifted.is_known() &&
           std::ranges::all_of(TermsOf(shifted), [](const Term& t) { return t.coefficient >= 0; });
  }

  // Whether `factor * atom + rest` is never negative.
  bool HoldsByOperands(const Atom& atom, Int factor, const Dim& rest) {
    const auto holds_with = [&](const Dim& value) {
      return IsNeverNegative(value * factor + rest);
    };
    if (atom.kind == Atom::Kind::kMin || atom.kind == Atom::Kind::kMax) {
      const bool needs_both = (atom.kind == Atom::Kind::kMin) == (factor > 0);
      return needs_both ? holds_with(atom.a) && holds_with(atom.b)
                        : holds_with(atom.a) || holds_with(atom.b);
    }
    if (atom.kind == Atom::Kind::kFloorDiv && atom.b.is_int()) {
      // b * (a // b) lies between a - b + 1 and a. An integer above -1 is at least 0.
      const Dim slack = atom.b - 1;
      return IsNeverNegative((factor > 0 ? atom.a - slack : atom.a) * factor + rest * atom.b +
                             slack);
    }
    if (atom.kind == Atom::Kind::kOpaque || factor > 0 || !IsNeverNegative(atom.b)) return false;
    if (atom.kind == Atom::Kind::kMod && holds_with(atom.b - 1)) return true;
    return IsNeverNegative(atom.a) && holds_with(atom.a);
  }

  Range range_;
  int steps_left_ = 24;
};

bool ProvedApart(const Dim& a, const Dim& b, int gap, Range range) {
  if (!a.is_known() || !b.is_known()) return false;
  const Interval x = BoundsOf(a, range);
  const Interval y = BoundsOf(b, range);
  if (x.upper < y.lower || (gap == 0 && x.upper == y.lower)) return true;
  if (x.lower > y.upper || (a.is_int() && b.is_int())) return false;
  try {
    return Prover(range).IsNeverNegative(b - a - gap);
  } catch (const Error&) {
    return false;  // A coefficient overflowed.
  }
}

// The operands in canonical order, with a number first, as sympy writes them.
Dim Extreme(Atom::Kind kind, const Dim& a, const Dim& b) {
  const bool swaps = b.is_int() || (!a.is_int() && CompareForms(b, a) < 0);
  return swaps ? OperationAtom(kind, b, a) : OperationAtom(kind, a, b);
}

}  // namespace

bool ProvedAtMost(const Dim& a, const Dim& b, Range range) { return ProvedApart(a, b, 0, range); }

bool ProvedLess(const Dim& a, const Dim& b, Range range) { return ProvedApart(a, b, 1, range); }

bool ProvedUnequal(const Dim& a, const Dim& b, Range range) {
  return ProvedLess(a, b, range) || ProvedLess(b, a, range);
}

Dim Min(const Dim& a, const Dim& b) {
  return ProvedAtMost(a, b) ? a : ProvedAtMost(b, a) ? b : Extreme(Atom::Kind::kMin, a, b);
}

Dim Max(const Dim& a, const Dim& b) {
  return ProvedAtMost(a, b) ? b : ProvedAtMost(b, a) ? a : Extreme(Atom::Kind::kMax, a, b);
}

}  // namespace fxir::internal
