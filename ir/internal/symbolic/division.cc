// Floor division and remainder of symbolic sizes. Whatever divides exactly is taken out, and the
// rest is reduced until it has one form: `(h - 1) // 2 + 1` and `(2*h + 2) // 4` both become
// `(h + 1) // 2`.

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "fxir/ir/internal/symbolic/polynomial.h"

namespace fxir::internal {
namespace {

constexpr int kMaxDivisionSteps = 64;

// Nothing unless `divisor` is a factor of `term`.
std::optional<Term> DivideTerm(Term term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient = term.coefficient / divisor.coefficient;
  for (const auto& factor : divisor.atoms) {
    const auto found = std::find_if(term.atoms.begin(), term.atoms.end(), [&](const auto& atom) {
      return CompareForms(*atom, *factor) == 0;
    });
    if (found == term.atoms.end()) return std::nullopt;
    term.atoms.erase(found);
  }
  return term;
}

// Long division. Nothing unless it leaves no remainder.
std::optional<Dim> ExactQuotient(Dim dividend, const Dim& divisor) {
  const Term leading = TermsOf(divisor).front();
  Dim quotient = 0;
  for (int step = 0; step < kMaxDivisionSteps && dividend.is_known(); ++step) {
    if (dividend.Is(0)) return quotient;
    std::optional<Term> term = DivideTerm(TermsOf(dividend).front(), leading);
    if (!term) break;
    const Dim part = Polynomial::Sum({*std::move(term)});
    quotient += part;
    dividend = dividend - part * divisor;
  }
  return std::nullopt;
}

// dividend = quotient * divisor + rest.
struct Division {
  Dim quotient;
  Dim rest;
};

// Takes out the terms that are multiples of `divisor`. Of a constant, an integer divisor leaves
// only the remainder.
Division TakeOutMultiples(const Dim& dividend, const Dim& divisor) {
  const std::vector<Term> factor = TermsOf(divisor);
  if (factor.size() > 1) {
    const std::optional<Dim> quotient = ExactQuotient(dividend, divisor);
    return quotient ? Division{*quotient, 0} : Division{0, dividend};
  }
  std::vector<Term> quotient;
  std::vector<Term> rest;
  for (Term& term : TermsOf(dividend)) {
    if (std::optional<Term> part = DivideTerm(term, factor.front())) {
      quotient.push_back(*std::move(part));
    } else if (term.atoms.empty() && divisor.is_int()) {
      quotient.push_back({term.coefficient / divisor.as_int()});
      rest.push_back({term.coefficient % divisor.as_int()});
    } else {
      rest.push_back(std::move(term));
    }
  }
  return {Polynomial::Sum(std::move(quotient)), Polynomial::Sum(std::move(rest))};
}

// The greatest integer that divides `number` and the coefficient of each term with an atom.
Int CommonFactor(const Dim& dim, Int number) {
  for (const Term& term : TermsOf(dim)) {
    if (!term.atoms.empty()) number = std::gcd(number.get(), (term.coefficient % number).get());
  }
  return number;
}

// For a positive divisor that divides no term.
Dim DivideRest(const Dim& rest, Int divisor) {
  if (rest.is_int()) return rest / divisor;
  if (const Int factor = CommonFactor(rest, divisor); factor > 1) {
    return TakeOutMultiples(rest, factor).quotient / (divisor / factor);
  }
  // (a // k + b) // c is (a + b*k) // (k*c).
  for (const Term& term : TermsOf(rest)) {
    const Atom* atom = OnlyAtom(term);
    if (atom == nullptr || atom->kind != Atom::Kind::kFloorDiv || term.coefficient != 1) continue;
    if (!atom->b.is_int() || atom->b.as_int() > INT64_MAX / divisor.get()) continue;
    return (atom->a + (rest - Polynomial::Sum({term})) * atom->b) / (atom->b * divisor);
  }
  return OperationAtom(Atom::Kind::kFloorDiv, rest, divisor);
}

bool IsRemainderAlready(const Dim& rest, const Dim& divisor) {
  return ProvedAtMost(0, rest) && ProvedLess(rest, divisor);
}

}  // namespace

Dim Dim::Divide(const Dim& a, const Dim& b) {
  if (b.Is(0)) return Int(1) / Int(0);  // Throws.
  if (!a.is_known() || !b.is_known()) return Unknown();
  if (b.is_int() && b.int_ < 0) return -a / -b;
  const auto [quotient, rest] = TakeOutMultiples(a, b);
  if (rest.Is(0) || IsRemainderAlready(rest, b)) return quotient;
  if (b.is_int()) return quotient + DivideRest(rest, b.int_);
  return quotient + OperationAtom(Atom::Kind::kFloorDiv, rest, b);
}

Dim Dim::Remainder(const Dim& a, const Dim& b) {
  if (b.Is(0)) return Int(1) % Int(0);  // Throws.
  if (!a.is_known() || !b.is_known()) return Unknown();
  Dim rest = TakeOutMultiples(a, b).rest;
  if (rest.Is(0) || (rest.is_int() && b.is_int()) || IsRemainderAlready(rest, b)) return rest;
  // (a % c + b) % c is (a + b) % c.
  for (const Term& term : TermsOf(rest)) {
    const Atom* atom = OnlyAtom(term);
    if (atom == nullptr || atom->kind != Atom::Kind::kMod || !Identical(atom->b, b)) continue;
    return (rest - Polynomial::Sum({term}) + atom->a * term.coefficient) % b;
  }
  return OperationAtom(Atom::Kind::kMod, rest, b);
}

Dim CeilDiv(const Dim& a, const Dim& b) {
  const bool is_plain = a.is_int() && b.is_int();
  return !is_plain && ProvedLess(0, b) ? (a + b - 1) / b : -(-a / b);
}

}  // namespace fxir::internal
