// Between expression trees, which are stored, and canonical forms, which are computed with.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "fxir/ir/expr.h"
#include "fxir/ir/internal/symbolic/polynomial.h"

namespace fxir {
namespace internal {
namespace {

constexpr std::string_view kUnknown = "Unknown";
constexpr int kMaxExponent = 16;

using Binary = Dim (*)(const Dim&, const Dim&);

// The functions that give an integer for integers. They fold their operands from the left.
Binary FindOperation(std::string_view function) {
  static constexpr Binary kDivide = [](const Dim& a, const Dim& b) { return a / b; };
  static constexpr Binary kRemainder = [](const Dim& a, const Dim& b) { return a % b; };
  static constexpr std::pair<std::string_view, Binary> kOperations[] = {
      {"Mul", [](const Dim& a, const Dim& b) { return a * b; }},
      {"Add", [](const Dim& a, const Dim& b) { return a + b; }},
      {"Sub", [](const Dim& a, const Dim& b) { return a - b; }},
      {"FloorDiv", kDivide},
      {"CleanDiv", kDivide},
      {"CeilDiv", CeilDiv},
      {"Mod", kRemainder},
      {"PythonMod", kRemainder},
      {"Min", Min},
      {"Max", Max}};
  for (const auto& [name, operation] : kOperations) {
    if (name == function) return operation;
  }
  return nullptr;
}

std::optional<Dim> AsInteger(const Expr& expr);

struct Fraction {
  Dim numerator;
  Int denominator = 1;
};

// A real number that floating point holds without rounding: an integer over a small power of two.
// sympy's rationals are exact whatever their denominator.
std::optional<Fraction> AsExactFraction(const Expr& expr) {
  constexpr int kDenominator = 1024;
  const std::string_view function = expr.function();
  const std::span<const Expr> operands = expr.operands();
  if (expr.kind() == Expr::Kind::kFloat) {
    const double scaled = std::get<double>(expr.number()) * kDenominator;
    if (scaled != std::floor(scaled) || std::abs(scaled) > 0x1p24) return std::nullopt;
    return Fraction{static_cast<int64_t>(scaled), kDenominator};
  }
  if (function == "Rational" && operands.size() == 2 && operands[0].is_int() &&
      operands[1].is_int()) {
    return Fraction{operands[0].as_int(), operands[1].as_int()};
  }
  if (function == "Mul" && operands.size() == 2) {
    const std::optional<Fraction> a = AsExactFraction(operands[0]);
    const std::optional<Fraction> b = a ? AsExactFraction(operands[1]) : std::nullopt;
    if (!b) return std::nullopt;
    return Fraction{a->numerator * b->numerator, a->denominator * b->denominator};
  }
  const std::optional<Dim> whole =
      AsInteger(function == "ToFloat" && operands.size() == 1 ? operands[0] : expr);
  return whole ? std::optional(Fraction{*whole}) : std::nullopt;
}

// Rounds `real`. A quotient of two integers may be inexact, but never crosses an integer.
Dim Rounded(const Expr& call, const Expr& real) {
  std::optional<Dim> numerator;
  std::optional<Dim> denominator;
  if (real.function() == "IntTrueDiv" && real.operands().size() == 2) {
    numerator = AsInteger(real.operands()[0]);
    denominator = AsInteger(real.operands()[1]);
  } else if (const std::optional<Fraction> fraction = AsExactFraction(real)) {
    numerator = fraction->numerator;
    denominator = fraction->denominator;
  }
  if (!numerator || !denominator || !ProvedLess(0, *denominator)) return LeafAtom(call);
  const std::string_view function = call.function();
  if (function == "CeilToInt" || function == "ceiling") return CeilDiv(*numerator, *denominator);
  const bool is_floor = function == "FloorToInt" || function == "floor" ||
                        (function == "TruncToInt" && ProvedAtMost(0, *numerator));
  return is_floor || (*numerator % *denominator).Is(0) ? *numerator / *denominator : LeafAtom(call);
}

// Nothing unless the expression is plainly of integer type.
std::optional<Dim> AsInteger(const Expr& expr) {
  if (expr.is_int()) return expr.as_int();
  if (expr.kind() == Expr::Kind::kSymbol && expr.symbol().type == NumberType::kInt) {
    return LeafAtom(expr);
  }
  const std::string_view function = expr.function();
  if (function == kUnknown) return Dim::Unknown();
  if (expr.operands().empty()) return std::nullopt;
  if (function.ends_with("ToInt") || function == "floor" || function == "ceiling") {
    return Rounded(expr, expr.operands()[0]);
  }
  std::vector<Dim> operands;
  for (const Expr& operand : expr.operands()) {
    std::optional<Dim> dim = AsInteger(operand);
    if (!dim) return std::nullopt;
    operands.push_back(*std::move(dim));
  }
  Dim result = operands[0];
  if (const Binary operation = FindOperation(function)) {
    for (size_t i = 1; i < operands.size(); ++i) result = operation(result, operands[i]);
    return result;
  }
  if (function == "Identity") return result;
  if (function == "Neg") return -result;
  if (function == "Abs") return Max(result, -result);
  if (function.starts_with("BitwiseFn_")) return LeafAtom(expr);
  const Dim& exponent = operands.back();
  if ((function != "Pow" && function != "PowByNatural") || !ProvedAtMost(0, exponent)) {
    return std::nullopt;
  }
  if (!exponent.is_int() || exponent.as_int() > kMaxExponent) return LeafAtom(expr);
  result = 1;
  for (int i = 0; i < exponent.as_int(); ++i) result *= operands[0];
  return result;
}

// Nothing if `function` is no comparison, or there is no proof either way.
std::optional<bool> Decide(std::string_view function, const Dim& a, const Dim& b) {
  if (function == "Gt" || function == "Ge") return Decide(function == "Gt" ? "Lt" : "Le", b, a);
  if (function == "Eq" || function == "Ne") {
    if (Identical(a, b) || ProvedUnequal(a, b)) return Identical(a, b) == (function == "Eq");
  } else if (function == "Lt") {
    if (ProvedLess(a, b) || ProvedAtMost(b, a)) return ProvedLess(a, b);
  } else if (function == "Le") {
    if (ProvedAtMost(a, b) || ProvedLess(b, a)) return ProvedAtMost(a, b);
  }
  return std::nullopt;
}

// For operands that are simplified already.
Expr Apply(std::string_view function, std::vector<Expr> operands) {
  Expr call(function, std::move(operands));
  bool has_symbol = false;
  call.ForEachSymbol([&](const Symbol&) { has_symbol = true; });
  if (const std::optional<Number> number = has_symbol ? std::nullopt : call.Evaluate()) {
    return Expr(*number);
  }
  if (const std::optional<Dim> dim = AsInteger(call)) return dim->is_known() ? dim->ToExpr() : call;
  if (call.operands().size() != 2) return call;
  const std::optional<Dim> a = AsInteger(call.operands()[0]);
  const std::optional<Dim> b = AsInteger(call.operands()[1]);
  const std::optional<bool> truth = a && b ? Decide(function, *a, *b) : std::nullopt;
  return truth ? Expr(Number(*truth)) : call;
}

}  // namespace

Dim::Dim(const Expr& expr) {
  if (expr.is_int()) {
    int_ = expr.as_int();
  } else if (std::optional<Dim> dim = AsInteger(expr)) {
    *this = *std::move(dim);
  } else {
    // sympy writes an exact s0/2 as a product with a fraction.
    const std::optional<Fraction> fraction = AsExactFraction(expr);
    *this = fraction ? fraction->numerator / fraction->denominator : LeafAtom(expr);
  }
}

Expr Dim::ToExpr() const {
  if (is_int()) return int_.get();
  if (!is_known()) return Expr(kUnknown, {});
  std::vector<Expr> summands;
  for (const Term& term : polynomial_->terms) {
    std::vector<Expr> factors;
    if (term.coefficient != 1 || term.atoms.empty()) factors.emplace_back(term.coefficient.get());
    for (const auto& atom : term.atoms) factors.push_back(atom->expr);
    summands.push_back(factors.size() == 1 ? factors[0] : Expr("Mul", std::move(factors)));
  }
  return summands.size() == 1 ? summands[0] : Expr("Add", std::move(summands));
}

}  // namespace internal

Expr Expr::Simplify(const Bindings& bindings) const {
  if (kind() == Kind::kSymbol) {
    const auto bound = bindings.find(symbol().name);
    return bound == bindings.end() ? *this : Expr(bound->second);
  }
  if (kind() != Kind::kCall) return *this;
  std::vector<Expr> simplified;
  for (const Expr& operand : operands()) simplified.push_back(operand.Simplify(bindings));
  return internal::Apply(function(), std::move(simplified));
}

Expr operator+(const Expr& a, const Expr& b) { return internal::Apply("Add", {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return a + -b; }
Expr operator-(const Expr& a) { return -1 * a; }
Expr operator*(const Expr& a, const Expr& b) { return internal::Apply("Mul", {a, b}); }
Expr FloorDiv(const Expr& a, const Expr& b) { return internal::Apply("FloorDiv", {a, b}); }
Expr Mod(const Expr& a, const Expr& b) { return internal::Apply("PythonMod", {a, b}); }
Expr Min(const Expr& a, const Expr& b) { return internal::Apply("Min", {a, b}); }
Expr Max(const Expr& a, const Expr& b) { return internal::Apply("Max", {a, b}); }

}  // namespace fxir
