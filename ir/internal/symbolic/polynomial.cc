// Keeping sums in canonical form, and adding and multiplying them.

#include "fxir/ir/internal/symbolic/polynomial.h"

#include <algorithm>
#include <iterator>
#include <string_view>
#include <tuple>
#include <utility>

namespace fxir::internal {
namespace {

// A size that takes more to write is unknown. That bounds the time and depth of all operations.
constexpr size_t kMaxComplexity = 400;

bool AtomGoesFirst(const std::shared_ptr<const Atom>& a, const std::shared_ptr<const Atom>& b) {
  return CompareForms(*a, *b) < 0;
}

// By degree and then by atoms, an order that multiplication keeps, as long division needs.
std::weak_ordering CompareProducts(const Term& a, const Term& b) {
  if (a.atoms.size() != b.atoms.size()) return b.atoms.size() <=> a.atoms.size();
  for (size_t i = 0; i < a.atoms.size(); ++i) {
    if (const auto order = CompareForms(*a.atoms[i], *b.atoms[i]); order != 0) return order;
  }
  return std::weak_ordering::equivalent;
}

Dim FromAtom(Atom atom) {
  atom.bounds = {BoundsOf(atom, Range::kAccepted), BoundsOf(atom, Range::kRecorded)};
  if (atom.bounds[0].lower == atom.bounds[0].upper) return atom.bounds[0].lower;
  return Polynomial::Sum({{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

// Symbols of two graphs may share a name.
std::weak_ordering CompareSymbols(const Symbol& a, const Symbol& b) {
  if (a.name != b.name) return a.name <=> b.name;
  const auto facts = [](const Symbol& symbol) {
    return std::tie(symbol.hint, symbol.lower, symbol.upper);
  };
  if (facts(a) == facts(b)) return std::weak_ordering::equivalent;
  return facts(a) < facts(b) ? std::weak_ordering::less : std::weak_ordering::greater;
}

}  // namespace

Dim Polynomial::Sum(std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(),
            [](const Term& a, const Term& b) { return CompareProducts(a, b) < 0; });
  Polynomial sum;
  for (Term& term : terms) {
    if (!sum.terms.empty() && CompareProducts(sum.terms.back(), term) == 0) {
      sum.terms.back().coefficient += term.coefficient;
    } else {
      sum.terms.push_back(std::move(term));
    }
    if (sum.terms.back().coefficient == 0) sum.terms.pop_back();
  }
  if (sum.terms.empty()) return 0;
  if (sum.terms.front().atoms.empty()) return sum.terms.front().coefficient;
  for (const Term& term : sum.terms) {
    ++sum.complexity;
    for (const auto& atom : term.atoms) sum.complexity += Complexity(atom->a) + Complexity(atom->b);
  }
  if (sum.complexity > kMaxComplexity) return Unknown();
  sum.bounds = {BoundsOf(sum.terms, Range::kAccepted), BoundsOf(sum.terms, Range::kRecorded)};
  Dim dim;
  dim.polynomial_ = std::make_shared<const Polynomial>(std::move(sum));
  return dim;
}

Dim Polynomial::Unknown() {
  static const auto* const kUnknown = new std::shared_ptr<const Polynomial>(new Polynomial);
  Dim dim;
  dim.polynomial_ = *kUnknown;
  return dim;
}

std::vector<Term> TermsOf(const Dim& dim) {
  if (!dim.is_int()) return Polynomial::Of(dim)->terms;
  return dim.Is(0) ? std::vector<Term>() : std::vector<Term>{{dim.as_int()}};
}

Dim LeafAtom(const Expr& expr) {
  return FromAtom(
      {expr.kind() == Expr::Kind::kSymbol ? Atom::Kind::kSymbol : Atom::Kind::kOpaque, expr});
}

Dim OperationAtom(Atom::Kind kind, const Dim& a, const Dim& b) {
  if (!a.is_known() || !b.is_known()) return Dim::Unknown();
  // torch's `Mod` is only for operands that are not negative.
  const bool has_no_sign = BoundsOf(a).lower >= 0 && BoundsOf(b).lower >= 0;
  const std::string_view function = kind == Atom::Kind::kFloorDiv ? "FloorDiv"
                                    : kind == Atom::Kind::kMin    ? "Min"
                                    : kind == Atom::Kind::kMax    ? "Max"
                                    : has_no_sign                 ? "Mod"
                                                                  : "PythonMod";
  return FromAtom({kind, Expr(function, {a.ToExpr(), b.ToExpr()}), a, b});
}

std::weak_ordering CompareForms(const Atom& a, const Atom& b) {
  if (&a == &b) return std::weak_ordering::equivalent;
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.kind == Atom::Kind::kSymbol) return CompareSymbols(a.expr.symbol(), b.expr.symbol());
  if (a.kind == Atom::Kind::kOpaque) return a.expr.ToString() <=> b.expr.ToString();
  const std::weak_ordering order = CompareForms(a.a, b.a);
  return order != 0 ? order : CompareForms(a.b, b.b);
}

std::weak_ordering CompareForms(const Dim& a, const Dim& b) {
  if (a.is_int() && b.is_int()) return a.as_int() <=> b.as_int();
  if (a.is_int() || b.is_int()) return a.is_int() <=> b.is_int();
  const std::vector<Term>& x = Polynomial::Of(a)->terms;
  const std::vector<Term>& y = Polynomial::Of(b)->terms;
  if (&x == &y || x.size() != y.size()) return x.size() <=> y.size();
  for (size_t i = 0; i < x.size(); ++i) {
    if (const auto order = CompareProducts(x[i], y[i]); order != 0) return order;
    if (x[i].coefficient != y[i].coefficient) return x[i].coefficient <=> y[i].coefficient;
  }
  return std::weak_ordering::equivalent;
}

Dim Dim::Unknown() { return Polynomial::Unknown(); }

bool Dim::is_known() const { return is_int() || !polynomial_->terms.empty(); }

Dim Dim::Add(const Dim& a, const Dim& b) {
  if (!a.is_known() || b.Is(0)) return a;
  if (!b.is_known() || a.Is(0)) return b;
  std::vector<Term> terms = TermsOf(a);
  for (Term& term : TermsOf(b)) terms.push_back(std::move(term));
  return Polynomial::Sum(std::move(terms));
}

Dim Dim::Multiply(const Dim& a, const Dim& b) {
  if (a.Is(0) || b.Is(0)) return 0;
  if (!a.is_known() || b.Is(1)) return a;
  if (!b.is_known() || a.Is(1)) return b;
  std::vector<Term> terms;
  const std::vector<Term> factors = TermsOf(b);
  for (const Term& x : TermsOf(a)) {
    for (const Term& y : factors) {
      terms.push_back({x.coefficient * y.coefficient});
      std::merge(x.atoms.begin(), x.atoms.end(), y.atoms.begin(), y.atoms.end(),
                 std::back_inserter(terms.back().atoms), AtomGoesFirst);
    }
  }
  return Polynomial::Sum(std::move(terms));
}

bool Identical(const Dim& a, const Dim& b) { return a.is_known() && CompareForms(a, b) == 0; }

Dim WithoutConstant(const Dim& dim) {
  if (dim.is_int()) return 0;
  if (!dim.is_known()) return dim;
  const Term& last = Polynomial::Of(dim)->terms.back();
  return last.atoms.empty() ? dim - last.coefficient : dim;
}

size_t Complexity(const Dim& dim) { return dim.is_int() ? 1 : Polynomial::Of(dim)->complexity; }

}  // namespace fxir::internal
