// The parser of `srepr`, and the printers of `srepr` and `str`.

#include "fxir/interop/pt2/internal/sympy_text.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir::internal::pt2 {
namespace {

// Our name for each relation, and sympy's.
using Names = std::pair<std::string_view, std::string_view>;
constexpr Names kRelations[] = {{"Eq", "Equality"},          {"Ne", "Unequality"},
                                {"Lt", "StrictLessThan"},    {"Le", "LessThan"},
                                {"Gt", "StrictGreaterThan"}, {"Ge", "GreaterThan"}};

// The functions of sympy and of torch that go by their own names.
// clang-format off
constexpr std::string_view kFunctions[] = {
    "Abs", "Add", "And", "ExprCondPair", "ITE", "Max", "Min", "Mul", "Not", "Or", "Piecewise",
    "Pow", "Rational", "Xor", "ceiling", "floor",
    "CeilDiv", "CeilToInt", "CleanDiv", "FloatPow", "FloatTrueDiv", "FloorDiv", "FloorToInt",
    "Identity", "IntTrueDiv", "IsNonOverlappingAndDenseIndicator", "LShift", "Mod",
    "ModularIndexing", "PowByNatural", "PythonMod", "RShift", "RoundDecimal", "RoundToInt",
    "ToFloat", "TruncToFloat", "TruncToInt", "Where"};
// clang-format on

bool IsFunction(std::string_view name) {
  return std::ranges::count(kFunctions, name) > 0 || name.starts_with("OpaqueUnaryFn_") ||
         name.starts_with("BitwiseFn_");
}

// sympy would work a huge power out, digit by digit.
void CheckExponent(std::string_view function, std::span<const Expr> operands) {
  constexpr int64_t kLargest = 1024;
  if (function != "Pow" && function != "PowByNatural" && !function.ends_with("Shift")) return;
  if (operands.empty()) return;
  bool is_constant = true;
  operands.back().ForEachSymbol([&](const Symbol&) { is_constant = false; });
  if (!is_constant) return;
  const std::optional<Number> exponent = operands.back().Evaluate();
  const auto is_small = [](auto n) { return std::abs(static_cast<double>(n)) <= kLargest; };
  if (exponent && std::visit(is_small, *exponent)) return;
  throw Error(ErrorCode::kLimitExceeded,
              Cat("an exponent in a size may be ", kLargest, " at most"));
}

class SreprParser {
 public:
  SreprParser(std::string_view text, const std::function<Expr(Symbol)>& declare)
      : text_(text), rest_(text), declare_(declare) {}

  Expr ParseAll() {
    Expr expr = Parse(0);
    if (!rest_.empty()) Refuse("there is more after its end");
    return expr;
  }

 private:
  [[noreturn]] void Refuse(std::string_view cause, ErrorCode code = ErrorCode::kMalformed) const {
    constexpr size_t kShown = 120;
    throw Error(code, Cat("cannot read the expression `", text_.substr(0, kShown),
                          text_.size() > kShown ? "..." : "", "`: ", cause));
  }

  bool Accept(std::string_view sign) {
    while (Consume(rest_, " ")) {
    }
    return Consume(rest_, sign);
  }

  void Expect(std::string_view sign) {
    if (!Accept(sign)) Refuse(Cat("expected `", sign, "`"));
  }

  // A name or a number, with its sign.
  std::string_view Word() {
    Accept("");
    const auto end = std::ranges::find_if_not(rest_, [](char c) {
      return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '+' || c == '.';
    });
    const std::string_view word = rest_.substr(0, end - rest_.begin());
    if (word.empty()) Refuse("expected a name or a number");
    rest_.remove_prefix(word.size());
    return word;
  }

  std::string_view QuotedWord() {
    Expect("'");
    const std::string_view word = Word();
    Expect("'");
    return word;
  }

  Expr Constant(std::string_view word) const {
    using Limits = std::numeric_limits<double>;
    if (int64_t value = 0; absl::SimpleAtoi(Piece(word), &value)) return value;
    if (word == "true" || word == "false") return Expr(Number(word == "true"));
    if (word == "oo") return Expr(Number(Limits::infinity()));
    if (word == "-oo") return Expr(Number(-Limits::infinity()));
    if (word == "nan") return Expr(Number(Limits::quiet_NaN()));
    if (word == "int_oo") return Expr("IntInfinity", {});
    if (word == "-int_oo") return Expr("NegativeIntInfinity", {});
    Refuse(Cat("'", word, "' is no constant of 64 bits"), ErrorCode::kUnsupported);
  }

  Expr ParseSymbol() {
    Symbol symbol{.name = std::string(QuotedWord()), .type = NumberType::kFloat};
    if (!IsIdentifier(symbol.name)) Refuse("a symbol's name must be an identifier");
    while (Accept(",")) {
      const std::string_view fact = Word();
      Expect("=True");
      if (fact == "integer") {
        symbol.type = NumberType::kInt;
      } else if (fact == "positive" || fact == "nonnegative") {
        symbol.positive |= fact == "positive";
        symbol.nonnegative = true;
      } else if (fact != "real") {
        Refuse(Cat("fxir does not know the assumption '", fact, "'"), ErrorCode::kUnsupported);
      }
    }
    Expect(")");
    return declare_(std::move(symbol));
  }

  Expr ParseFloat() {
    double value = 0;
    if (!absl::SimpleAtod(Piece(QuotedWord()), &value)) Refuse("expected a number");
    if (Accept(",")) {
      Expect("precision=");
      Word();
    }
    Expect(")");
    return Expr(Number(value));
  }

  Expr Parse(size_t depth) {
    if (depth > kMaxExprDepth) {
      Refuse(Cat("it nests more than ", kMaxExprDepth, " deep"), ErrorCode::kLimitExceeded);
    }
    std::string_view name = Word();
    if (!Accept("(")) return Constant(name);
    if (name == "Symbol") return ParseSymbol();
    if (name == "Float") return ParseFloat();
    if (name == "Integer") {
      Expr value = Constant(Word());
      Expect(")");
      return value;
    }
    if (const Names* relation = std::ranges::find(kRelations, name, &Names::second);
        relation != std::end(kRelations)) {
      name = relation->first;
    } else if (!IsFunction(name)) {
      Refuse(Cat("fxir does not know the function '", name, "'"), ErrorCode::kUnsupported);
    }
    std::vector<Expr> operands;
    do {
      operands.push_back(Parse(depth + 1));
    } while (operands.size() <= kMaxExprSize && Accept(","));
    CheckExponent(name, operands);
    Expr call(name, std::move(operands));
    Expect(")");
    return call;
  }

  std::string_view text_;
  std::string_view rest_;
  const std::function<Expr(Symbol)>& declare_;
};

// torch tells by its prefix whether a symbol depends on data, and so would take `units` for one.
std::string NameOf(const Symbol& symbol) {
  if (!IsIdentifier(symbol.name)) {
    throw Error(ErrorCode::kUnsupported, Cat("'", symbol.name, "' cannot name a symbol"));
  }
  std::string_view rest = symbol.name;
  if (!Consume(rest, "u") && !Consume(rest, "zuf")) return symbol.name;
  const bool is_torchs = !rest.empty() && std::ranges::all_of(rest, absl::ascii_isdigit);
  return is_torchs ? symbol.name : Cat("s_", symbol.name);
}

// sympy has no subtraction.
Expr WithoutMinus(const Expr& expr) {
  std::vector<Expr> operands(expr.operands().begin(), expr.operands().end());
  if (expr.function() == "Neg" && operands.size() == 1) return Expr("Mul", {-1, operands[0]});
  if (expr.function() != "Sub") return expr;
  for (size_t i = 1; i < operands.size(); ++i) operands[i] = Expr("Mul", {-1, operands[i]});
  return Expr("Add", std::move(operands));
}

// ---- `str`. It sorts the terms of a sum, and the factors of a product.

struct Term {
  int64_t coefficient = 1;
  // Each factor, after whether it is more than a symbol, with its exponent.
  std::map<std::pair<bool, std::string>, int64_t> factors;
};

std::string Enclosed(const Expr& expr) {
  const std::string_view function = expr.function();
  const bool binds_loosely = function == "Add" || function == "Mul" || function == "Pow" ||
                             function == "FloorDiv" || function.ends_with("Mod") ||
                             (expr.is_int() && expr.as_int() < 0);
  return binds_loosely ? Cat("(", SympyStr(expr), ")") : SympyStr(expr);
}

void Multiply(Term& term, const Expr& factor) {
  const std::span<const Expr> operands = factor.operands();
  if (factor.function() == "Mul") {
    for (const Expr& operand : operands) Multiply(term, operand);
    return;
  }
  if (int64_t product = 0;
      factor.is_int() && !__builtin_mul_overflow(term.coefficient, factor.as_int(), &product)) {
    term.coefficient = product;
    return;
  }
  const bool is_power = factor.function() == "Pow" && operands.size() == 2 && operands[1].is_int();
  if (is_power) CheckExponent("Pow", operands);
  const Expr& base = is_power ? operands[0] : factor;
  const bool is_odd_power = !is_power && factor.function() == "Pow";
  const std::string text = is_odd_power ? base.ToString() : Enclosed(base);
  term.factors[{base.kind() != Expr::Kind::kSymbol, text}] += is_power ? operands[1].as_int() : 1;
}

// The lexicographic order of monomials, which puts a constant last.
bool ComesFirst(const Term& a, const Term& b) {
  const auto [x, y] = std::ranges::mismatch(a.factors, b.factors);
  if (x == a.factors.end() || y == b.factors.end()) return x != a.factors.end();
  return std::tie(x->first, y->second) < std::tie(y->first, x->second);
}

std::string PolynomialStr(std::span<const Expr> summands) {
  std::vector<Term> terms(summands.size());
  for (size_t i = 0; i < terms.size(); ++i) Multiply(terms[i], summands[i]);
  std::ranges::sort(terms, ComesFirst);
  const bool is_difference = terms.size() == 2 && terms[0].coefficient < 0 &&
                             terms[0].factors.size() == 1 && terms[1].factors.empty() &&
                             terms[1].coefficient > 0;
  if (is_difference) std::swap(terms[0], terms[1]);  // "8 - s0"

  std::string text;
  for (const Term& term : terms) {
    const bool is_negative = term.coefficient < 0;
    text += text.empty() ? (is_negative ? "-" : "") : (is_negative ? " - " : " + ");
    std::vector<std::string> parts = {Cat(term.coefficient).substr(is_negative ? 1 : 0)};
    if (parts[0] == "1" && !term.factors.empty()) parts.clear();
    for (const auto& [factor, exponent] : term.factors) {
      parts.push_back(factor.second);
      if (exponent != 1) Append(parts.back(), "**", exponent);
    }
    text += absl::StrJoin(parts, "*");
  }
  return text;
}

}  // namespace

Expr ParseSrepr(std::string_view text, const std::function<Expr(Symbol)>& declare) {
  return SreprParser(text, declare).ParseAll();
}

std::string PrintSrepr(const Expr& whole) {
  const Expr expr = WithoutMinus(whole);
  if (expr.is_int()) return Cat("Integer(", expr.as_int(), ")");
  if (expr.kind() == Expr::Kind::kBool) return std::get<bool>(expr.number()) ? "true" : "false";
  if (expr.kind() == Expr::Kind::kFloat) {
    const double value = std::get<double>(expr.number());
    if (std::isfinite(value)) return Cat("Float('", FloatRepr(value), "', precision=53)");
    return std::isnan(value) ? "nan" : value > 0 ? "oo" : "-oo";
  }
  if (expr.kind() == Expr::Kind::kSymbol) {
    const Symbol& symbol = expr.symbol();
    return Cat("Symbol('", NameOf(symbol), "'",
               symbol.positive      ? ", positive=True"
               : symbol.nonnegative ? ", nonnegative=True"
                                    : "",
               symbol.type != NumberType::kFloat ? ", integer=True"
               : symbol.hint                     ? ", real=True"
                                                 : "",
               ")");
  }

  std::string_view name = expr.function();
  if (name == "IntInfinity") return "int_oo";
  if (name == "NegativeIntInfinity") return "-int_oo";
  if (const Names* relation = std::ranges::find(kRelations, name, &Names::first);
      relation != std::end(kRelations)) {
    name = relation->second;
  } else if (!IsFunction(name) || expr.operands().empty()) {
    throw Error(ErrorCode::kUnsupported, Cat("torch has no symbolic function '", name, "'"));
  }
  CheckExponent(name, expr.operands());
  std::vector<std::string> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(PrintSrepr(operand));
  return Cat(name, "(", absl::StrJoin(operands, ", "), ")");
}

std::string SympyStr(const Expr& whole) {
  const Expr expr = WithoutMinus(whole);
  const std::string_view function = expr.function();
  const std::span<const Expr> operands = expr.operands();
  if (expr.kind() == Expr::Kind::kSymbol) return NameOf(expr.symbol());
  if (function.empty()) return expr.ToString();
  if (function == "Add") return PolynomialStr(operands);
  if (function == "Mul" || function == "Pow") return PolynomialStr({&expr, 1});
  if (function == "FloorDiv" && operands.size() == 2) {
    const auto side = [](const Expr& operand) {
      return operand.function().empty() ? Enclosed(operand) : Cat("(", SympyStr(operand), ")");
    };
    return Cat("(", side(operands[0]), "//", side(operands[1]), ")");
  }
  std::vector<std::string> parts;
  for (const Expr& operand : operands) parts.push_back(SympyStr(operand));
  if (function == "Max" || function == "Min") std::ranges::sort(parts);
  return Cat(function, "(", absl::StrJoin(parts, ", "), ")");
}

}  // namespace fxir::internal::pt2
