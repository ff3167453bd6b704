// Interval arithmetic: the least and the greatest value that a symbolic size can take.

#include <algorithm>
#include <optional>
#include <string_view>
#include <variant>

#include "fxir/ir/internal/symbolic/polynomial.h"

namespace fxir::internal {
namespace {

// What torch records as the least value of a dynamic size. See Range.
constexpr int64_t kRecordedLeastSize = 2;

bool IsInfinite(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

// `unbounded` is the infinity on the side of the bounds that are added.
int64_t Plus(int64_t a, int64_t b, int64_t unbounded) {
  int64_t sum = 0;
  return a == unbounded || b == unbounded || __builtin_add_overflow(a, b, &sum) ? unbounded : sum;
}

int64_t Times(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (!IsInfinite(a) && !IsInfinite(b) && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

Interval Times(Interval a, Interval b) {
  const auto [lower, upper] = std::minmax({Times(a.lower, b.lower), Times(a.lower, b.upper),
                                           Times(a.upper, b.lower), Times(a.upper, b.upper)});
  return {lower, upper};
}

Interval Quotient(Interval a, Interval b) {
  if (b.lower < 0) return {};
  b = {std::max<int64_t>(b.lower, 1), std::max<int64_t>(b.upper, 1)};  // Dividing by 0 raises.
  const auto divide = [](int64_t x, int64_t y) { return IsInfinite(x) ? x : (Int(x) / y).get(); };
  return {divide(a.lower, a.lower < 0 ? b.lower : b.upper),
          divide(a.upper, a.upper < 0 ? b.upper : b.lower)};
}

Interval Remainder(Interval a, Interval b) {
  if (b.lower < 0) return {};
  const int64_t upper = IsInfinite(b.upper) ? b.upper : std::max<int64_t>(b.upper, 1) - 1;
  return {0, a.lower >= 0 ? std::min(a.upper, upper) : upper};
}

Interval RangeOf(const Symbol& symbol, Range range) {
  const auto bound = [](const std::optional<Number>& number, int64_t fallback) {
    const int64_t* integer = number ? std::get_if<int64_t>(&*number) : nullptr;
    return integer != nullptr ? *integer : fallback;
  };
  const int64_t least = symbol.positive                          ? 1
                        : symbol.nonnegative || symbol.size_like ? 0
                                                                 : INT64_MIN;
  Interval interval{bound(symbol.lower, least), bound(symbol.upper, INT64_MAX)};
  if (range == Range::kAccepted && symbol.hint && interval.lower == kRecordedLeastSize) {
    interval.lower = 1;
  }
  return interval.lower <= interval.upper ? interval : Interval();
}

// For what is no polynomial, such as `int(1.5 * n)`.
bool IsNeverNegative(const Expr& expr) {
  if (expr.kind() == Expr::Kind::kSymbol)
    return RangeOf(expr.symbol(), Range::kAccepted).lower >= 0;
  if (expr.kind() != Expr::Kind::kCall) {
    return std::visit([](auto number) { return static_cast<double>(number) >= 0; }, expr.number());
  }
  static constexpr std::string_view kKeepSign[] = {
      "Add",        "CeilToInt",  "FloatPow",           "FloatTrueDiv",
      "FloorDiv",   "FloorToInt", "IntTrueDiv",         "Max",
      "Min",        "Mul",        "OpaqueUnaryFn_sqrt", "PowByNatural",
      "RoundToInt", "ToFloat",    "TruncToInt",         "ceiling",
      "floor"};
  return std::ranges::count(kKeepSign, expr.function()) > 0 &&
         std::ranges::all_of(expr.operands(), IsNeverNegative);
}

}  // namespace

Interval BoundsOf(const Dim& dim, Range range) {
  if (dim.is_int()) return {dim.as_int().get(), dim.as_int().get()};
  return Polynomial::Of(dim)->bounds[static_cast<size_t>(range)];
}

Interval BoundsOf(const Atom& atom, Range range) {
  const Interval a = BoundsOf(atom.a, range);
  const Interval b = BoundsOf(atom.b, range);
  switch (atom.kind) {
    case Atom::Kind::kSymbol:
      return RangeOf(atom.expr.symbol(), range);
    case Atom::Kind::kFloorDiv:
      return Quotient(a, b);
    case Atom::Kind::kMod:
      return Remainder(a, b);
    case Atom::Kind::kMin:
      return {std::min(a.lower, b.lower), std::min(a.upper, b.upper)};
    case Atom::Kind::kMax:
      return {std::max(a.lower, b.lower), std::max(a.upper, b.upper)};
    case Atom::Kind::kOpaque:
      break;
  }
  return {.lower = IsNeverNegative(atom.expr) ? 0 : INT64_MIN};
}

Interval BoundsOf(const std::vector<Term>& terms, Range range) {
  Interval sum{0, 0};
  for (const Term& term : terms) {
    Interval product{term.coefficient.get(), term.coefficient.get()};
    for (const auto& atom : term.atoms) {
      product = Times(product, atom->bounds[static_cast<size_t>(range)]);
    }
    sum = {Plus(sum.lower, product.lower, INT64_MIN), Plus(sum.upper, product.upper, INT64_MAX)};
  }
  return sum;
}

}  // namespace fxir::internal
