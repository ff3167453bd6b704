// The arithmetic of expressions. It is Python's, but gives up where 64 bits do not suffice.

#include <algorithm>
#include <cmath>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "fxir/ir/expr.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {
namespace {

using Result = std::optional<Number>;

bool IsReal(Number n) { return std::holds_alternative<double>(n); }
double Real(Number n) {
  return std::visit([](auto value) { return static_cast<double>(value); }, n);
}
int64_t Whole(Number n) {  // Of an int or a bool.
  return std::visit([](auto value) { return static_cast<int64_t>(value); }, n);
}
bool Truth(Number n) { return Real(n) != 0; }

Result ToInteger(double whole) {
  return std::abs(whole) < 0x1p63 ? Result(static_cast<int64_t>(whole)) : std::nullopt;
}

Result Add(Number a, Number b) {
  if (IsReal(a) || IsReal(b)) return Real(a) + Real(b);
  int64_t sum = 0;
  return __builtin_add_overflow(Whole(a), Whole(b), &sum) ? std::nullopt : Result(sum);
}

Result Multiply(Number a, Number b) {
  if (IsReal(a) || IsReal(b)) return Real(a) * Real(b);
  int64_t product = 0;
  return __builtin_mul_overflow(Whole(a), Whole(b), &product) ? std::nullopt : Result(product);
}

Result Negate(Number a) { return Multiply(a, int64_t{-1}); }

Result Subtract(Number a, Number b) {
  const Result negated = Negate(b);
  return negated ? Add(a, *negated) : std::nullopt;
}

Result Divide(Number a, Number b) { return Truth(b) ? Result(Real(a) / Real(b)) : std::nullopt; }

Result FloorDivide(Number a, Number b) {
  if (!Truth(b)) return std::nullopt;
  if (IsReal(a) || IsReal(b)) return std::floor(Real(a) / Real(b));
  const int64_t x = Whole(a);
  const int64_t y = Whole(b);
  if (y == -1) return Negate(a);
  return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}

Result Modulo(Number a, Number b) {
  const Result quotient = FloorDivide(a, b);
  const Result multiple = quotient ? Multiply(*quotient, b) : std::nullopt;
  return multiple ? Subtract(a, *multiple) : std::nullopt;
}

Result CeilDivide(Number a, Number b) {
  const Result floor = FloorDivide(a, b);
  const Result rest = Modulo(a, b);
  return floor && rest ? Add(*floor, Truth(*rest)) : std::nullopt;
}

Result Power(Number base, Number exponent) {
  if (IsReal(base) || IsReal(exponent) || Whole(exponent) < 0) {
    return std::pow(Real(base), Real(exponent));
  }
  Result product = int64_t{1};
  Result square = base;
  for (int64_t bits = Whole(exponent); bits > 0 && product; bits >>= 1) {
    if (!square) return std::nullopt;
    if ((bits & 1) != 0) product = Multiply(*product, *square);
    square = Multiply(*square, *square);
  }
  return product;
}

template <typename Relation>
bool Holds(Number a, Number b) {
  return IsReal(a) || IsReal(b) ? Relation()(Real(a), Real(b)) : Relation()(Whole(a), Whole(b));
}

template <typename Relation>
Result Compare(Number a, Number b) {
  return Holds<Relation>(a, b);
}

template <typename Operation>
Result Bitwise(Number a, Number b) {
  return IsReal(a) || IsReal(b) ? std::nullopt : Result(Operation()(Whole(a), Whole(b)));
}

using Unary = Result (*)(Number);
using Binary = Result (*)(Number, Number);

Result Floor(Number a) { return IsReal(a) ? ToInteger(std::floor(Real(a))) : a; }
Result Ceiling(Number a) { return IsReal(a) ? ToInteger(std::ceil(Real(a))) : a; }

Unary FindUnary(std::string_view name) {
  static const absl::flat_hash_map<absl::string_view, Unary> kFunctions = {
      {"Identity", [](Number a) -> Result { return a; }},
      {"Neg", Negate},
      {"Abs", [](Number a) -> Result { return Real(a) < 0 ? Negate(a) : a; }},
      {"Not", [](Number a) -> Result { return !Truth(a); }},
      {"ToFloat", [](Number a) -> Result { return Real(a); }},
      {"floor", Floor},
      {"FloorToInt", Floor},
      {"ceiling", Ceiling},
      {"CeilToInt", Ceiling},
      {"TruncToInt", [](Number a) { return Real(a) < 0 ? Ceiling(a) : Floor(a); }},
      {"TruncToFloat", [](Number a) -> Result { return std::trunc(Real(a)); }},
      {"RoundToInt", [](Number a) { return IsReal(a) ? ToInteger(std::nearbyint(Real(a))) : a; }},
      {"OpaqueUnaryFn_sqrt", [](Number a) -> Result { return std::sqrt(Real(a)); }},
      {"OpaqueUnaryFn_log2", [](Number a) -> Result { return std::log2(Real(a)); }},
      {"OpaqueUnaryFn_log", [](Number a) -> Result { return std::log(Real(a)); }},
      {"OpaqueUnaryFn_exp", [](Number a) -> Result { return std::exp(Real(a)); }},
  };
  const auto found = kFunctions.find(internal::Piece(name));
  return found == kFunctions.end() ? nullptr : found->second;
}

// With more than two operands, these fold from the left.
Binary FindBinary(std::string_view name) {
  static const absl::flat_hash_map<absl::string_view, Binary> kFunctions = {
      {"Add", Add},
      {"Sub", Subtract},
      {"Mul", Multiply},
      {"FloorDiv", FloorDivide},
      {"CleanDiv", FloorDivide},
      {"CeilDiv", CeilDivide},
      {"Mod", Modulo},
      {"PythonMod", Modulo},
      {"Rational", Divide},
      {"IntTrueDiv", Divide},
      {"FloatTrueDiv", Divide},
      {"Pow", Power},
      {"PowByNatural", Power},
      {"FloatPow", Power},
      {"Max", [](Number a, Number b) -> Result { return Holds<std::less<>>(a, b) ? b : a; }},
      {"Min", [](Number a, Number b) -> Result { return Holds<std::less<>>(b, a) ? b : a; }},
      {"And", [](Number a, Number b) -> Result { return Truth(a) && Truth(b); }},
      {"Or", [](Number a, Number b) -> Result { return Truth(a) || Truth(b); }},
      {"BitwiseFn_bitwise_and", Bitwise<std::bit_and<>>},
      {"BitwiseFn_bitwise_or", Bitwise<std::bit_or<>>},
      {"BitwiseFn_bitwise_xor", Bitwise<std::bit_xor<>>},
      {"Eq", Compare<std::equal_to<>>},
      {"Ne", Compare<std::not_equal_to<>>},
      {"Lt", Compare<std::less<>>},
      {"Le", Compare<std::less_equal<>>},
      {"Gt", Compare<std::greater<>>},
      {"Ge", Compare<std::greater_equal<>>},
  };
  const auto found = kFunctions.find(internal::Piece(name));
  return found == kFunctions.end() ? nullptr : found->second;
}

Result Apply(std::string_view function, std::span<const Number> operands) {
  if (operands.empty()) return std::nullopt;
  if (operands.size() == 1) {
    const Unary unary = FindUnary(function);
    return unary != nullptr ? unary(operands[0]) : std::nullopt;
  }
  if (operands.size() == 3 && function == "Where") return operands[Truth(operands[0]) ? 1 : 2];
  if (operands.size() == 3 && function == "ModularIndexing") {
    const Result quotient = FloorDivide(operands[0], operands[1]);
    return quotient ? Modulo(*quotient, operands[2]) : std::nullopt;
  }
  const Binary binary = FindBinary(function);
  if (binary == nullptr) return std::nullopt;
  Result result = operands[0];
  for (size_t i = 1; i < operands.size() && result; ++i) result = binary(*result, operands[i]);
  return result;
}

}  // namespace

std::optional<Number> Expr::Evaluate(const Bindings& bindings) const {
  if (kind() == Kind::kSymbol) {
    const auto bound = bindings.find(symbol().name);
    return bound == bindings.end() ? symbol().hint : Result(bound->second);
  }
  if (kind() != Kind::kCall) return number();

  absl::InlinedVector<Number, 4> values;
  for (const Expr& operand : operands()) {
    const Result value = operand.Evaluate(bindings);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  const Result result = Apply(function(), {values.data(), values.size()});

  // sympy writes an exact s0/2 as a product with a fraction.
  const bool exact = function() == "Mul" && std::ranges::any_of(operands(), [](const Expr& factor) {
                       return factor.function() == "Rational";
                     });
  return exact && result && Real(*result) == std::floor(Real(*result)) ? Floor(*result) : result;
}

}  // namespace fxir
