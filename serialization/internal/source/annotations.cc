// torch's abbreviations of dtypes, and sympy's way of printing an expression.

#include "fxir/serialization/internal/source/annotations.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "fxir/ir/internal/expr_text.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/literals.h"

namespace fxir::internal::text {
namespace {

using Kind = Syntax::Kind;

constexpr size_t npos = std::string_view::npos;

// Another dtype goes by its full name.
constexpr std::pair<std::string_view, DType> kAbbreviations[] = {
    {"f32", DType::kFloat32},
    {"bf16", DType::kBFloat16},
    {"f16", DType::kFloat16},
    {"f64", DType::kFloat64},
    {"i64", DType::kInt64},
    {"i32", DType::kInt32},
    {"i16", DType::kInt16},
    {"i8", DType::kInt8},
    {"b8", DType::kBool},
    {"u8", DType::kUInt8},
    {"u16", DType::kUInt16},
    {"u32", DType::kUInt32},
    {"u64", DType::kUInt64},
    {"c32", DType::kComplex32},
    {"bc32", DType::kBComplex32},
    {"c64", DType::kComplex64},
    {"c128", DType::kComplex128},
    {"f8e4m3fn", DType::kFloat8E4M3Fn},
    {"f8e4m3fnuz", DType::kFloat8E4M3Fnuz},
    {"f8e5m2", DType::kFloat8E5M2},
    {"f8e5m2fnuz", DType::kFloat8E5M2Fnuz},
    {"f8e8m0fnu", DType::kFloat8E8M0Fnu},
    {"f4e2m1fnx2", DType::kFloat4E2M1FnX2},
    {"b1x8", DType::kBits1x8},
    {"b2x4", DType::kBits2x4},
    {"b4x2", DType::kBits4x2},
    {"b8x1", DType::kBits8},
    {"b16x1", DType::kBits16},
};

constexpr std::pair<std::string_view, std::string_view> kFunctionsOfSigns[] = {
    {"//", "FloorDiv"}, {"%", "Mod"}, {"**", "Pow"}, {"==", "Eq"},   {"!=", "Ne"},
    {"<", "Lt"},        {"<=", "Le"}, {">", "Gt"},   {">=", "Ge"},   {"&", "And"},
    {"|", "Or"},        {"^", "Xor"}, {"or", "Or"},  {"and", "And"},
};

std::optional<DType> DTypeNamed(std::string_view word) {
  for (const auto& [abbreviation, dtype] : kAbbreviations) {
    if (word == abbreviation) return dtype;
  }
  return ParseDType(word);
}

std::string_view NameOfDType(DType wanted) {
  for (const auto& [abbreviation, dtype] : kAbbreviations) {
    if (dtype == wanted) return abbreviation;
  }
  return DTypeName(wanted);
}

bool StartsTensor(std::string_view text) {
  const std::string_view word = ConsumeWord(text);
  return text.starts_with('[') && DTypeNamed(word);
}

std::string_view WithoutQuotes(std::string_view text) {
  const bool is_quoted = text.size() > 1 && (text[0] == '"' || text[0] == '\'');
  return is_quoted && text.back() == text[0] ? Inside(text) : text;
}

// A subclass goes around its tensor: `DTensor(f32[2, 4], S(0))`.
std::string_view WithoutSubclass(std::string_view text) {
  std::string_view rest = text;
  ConsumeWord(rest);
  return Consume(rest, "(") && StartsTensor(rest) ? rest : text;
}

// Takes `[2, s0]` from the front of `rest`. Sizes hold no square brackets themselves.
Syntax ConsumeList(std::string_view& rest) {
  const size_t end = rest.find(']');
  if (end == npos) Fail(rest, "this '[' is never closed");
  const std::string_view list = rest.substr(0, end + 1);
  rest.remove_prefix(list.size());
  return ParseExpression(list);
}

// A sum or product takes over the operands of those among its own.
Expr Flattened(std::string_view function, const Expr& left, const Expr& right) {
  std::vector<Expr> operands;
  for (const Expr& side : {left, right}) {
    if (side.function() == function) {
      operands.insert(operands.end(), side.operands().begin(), side.operands().end());
    } else {
      operands.push_back(side);
    }
  }
  return {function, std::move(operands)};
}

Expr Negative(const Expr& expr) {
  if (expr.is_int() && expr.as_int() != INT64_MIN) return -expr.as_int();
  if (expr.kind() == Expr::Kind::kFloat) return Expr(Number(-std::get<double>(expr.number())));
  return Flattened("Mul", -1, expr);
}

NumberType TypeOf(const Expr& expr) {
  if (expr.kind() == Expr::Kind::kSymbol) return expr.symbol().type;
  if (expr.kind() == Expr::Kind::kBool) return NumberType::kBool;
  if (expr.kind() == Expr::Kind::kFloat) return NumberType::kFloat;
  const std::string_view function = expr.function();
  for (const std::string_view test :
       {"Eq", "Ne", "Lt", "Le", "Gt", "Ge", "And", "Or", "Xor", "Not"}) {
    if (function == test) return NumberType::kBool;
  }
  if (function.ends_with("ToInt") || function == "floor" || function == "ceiling") {
    return NumberType::kInt;
  }
  const auto is_float = [](const Expr& operand) { return TypeOf(operand) == NumberType::kFloat; };
  const bool gives_float = function.find("Float") != npos || function == "IntTrueDiv" ||
                           function.starts_with("OpaqueUnaryFn_") ||
                           std::ranges::any_of(expr.operands(), is_float);
  return gives_float ? NumberType::kFloat : NumberType::kInt;
}

// What stands before a symbol's number, by which torch tells its kind: `zf0` is a float, and `u0`
// and `zuf0` depend on data. Empty if it has no number.
std::string_view PrefixOf(std::string_view symbol) {
  const size_t number = symbol.find_first_of("0123456789");
  return number == npos ? std::string_view() : symbol.substr(0, number);
}

std::string Spelled(const Expr& expr) {
  return ExprText(expr, Operators::kSumsAndProducts, &Expr::ToString);
}

std::string ListOf(const std::vector<Expr>& exprs) {
  const auto add = [](std::string* out, const Expr& expr) { *out += Spelled(expr); };
  return Cat("[", absl::StrJoin(exprs, ", ", add), "]");
}

// FX's source has aliases for what is outside torch: `typing_List[int]`, `tuple[int,_]`.
std::string TypeText(std::string_view annotation) {
  return absl::StrReplaceAll(
      Piece(annotation), {{"typing_", "typing."}, {",_]", ", ...]"}, {", ", ", "}, {",", ", "}});
}

}  // namespace

std::string AnnotationOf(const Value& value) {
  std::string text;
  if (value.is_tensor()) {
    const TensorType& tensor = value.tensor();
    text = Cat(NameOfDType(tensor.dtype), ListOf(tensor.sizes),
               tensor.strides ? ListOf(*tensor.strides) : "", tensor.device);
  } else if (value.is_scalar() && value.scalar().kind() == Arg::Kind::kSymbolic) {
    text = Cat("Sym(", Spelled(value.scalar().as_symbolic().expr), ")");
  } else {
    return "";
  }
  // A symbol's or a device's name may need escapes.
  std::string literal = Quote(text);
  if (literal.find('"') == npos) literal.front() = literal.back() = '"';
  return literal;
}

bool StartsValueAnnotation(std::string_view text) {
  if (text.starts_with('"') || text.starts_with('\'')) text.remove_prefix(1);
  return text.starts_with("Sym(") || StartsTensor(WithoutSubclass(text));
}

Symbol& AnnotationReader::SymbolNamed(std::string_view name) {
  const auto [entry, is_new] = symbols_.try_emplace(name);
  if (is_new) {
    const bool is_float = PrefixOf(name) == "zf" || PrefixOf(name) == "zuf";
    entry->second = {std::string(name), is_float ? NumberType::kFloat : NumberType::kInt};
  }
  return entry->second;
}

void AnnotationReader::SetRange(std::string_view symbol, std::optional<Number> lower,
                                std::optional<Number> upper) {
  Symbol& entry = SymbolNamed(symbol);
  entry.lower = lower;
  entry.upper = upper;
  // torch gives a symbol that depends on data no sign, and fails where sympy then folds `u0 >= 0`.
  const bool depends_on_data = PrefixOf(symbol) == "u" || PrefixOf(symbol) == "zuf";
  entry.nonnegative = !depends_on_data && lower &&
                      std::visit([](auto n) { return static_cast<double>(n) >= 0; }, *lower);
}

void AnnotationReader::NoteSizes(std::string_view annotation) {
  std::string_view rest = WithoutSubclass(WithoutQuotes(annotation));
  if (!StartsTensor(rest)) return;
  rest = rest.substr(0, rest.find(']'));
  rest.remove_prefix(rest.find('[') + 1);
  while (!rest.empty()) {
    const size_t end = std::min(rest.find(','), rest.size());
    // An operand of `Max(a, b, c)` need not be a size.
    if (rest.substr(0, end).find('(') != npos) return;
    const std::string_view size = Trim(rest.substr(0, end));
    if (IsIdentifier(size) && !SymbolNamed(size).lower) {
      SetRange(size, int64_t{0}, SymbolNamed(size).upper);
    }
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
}

void AnnotationReader::Read(std::string_view annotation, Meta& meta) {
  if (annotation.empty()) return;
  const std::string_view text = WithoutQuotes(annotation);
  if (!StartsValueAnnotation(text)) {
    meta.type.text = TypeText(text);
    return;
  }
  const auto [entry, is_new] = values_.try_emplace(text);
  try {
    if (is_new) entry->second = Located(text, [&] { return ReadValue(text); });
  } catch (const SyntaxError& error) {
    if (error.code() == ErrorCode::kLimitExceeded) throw;
    if (!std::exchange(has_warned_, true)) {
      warnings_.push_back({error.position(), Cat("this value is left unknown: ", error.what())});
    }
  }
  meta.value = entry->second;
}

Value AnnotationReader::ReadValue(std::string_view text) {
  if (!text.starts_with("Sym(")) return ReadTensor(text);
  return Value::Scalar(ReadNumber(ParseExpression(text.substr(text.find('(')))));
}

Value AnnotationReader::ReadTensor(std::string_view text) {
  std::string_view rest = WithoutSubclass(text);
  if (rest.size() < text.size()) rest = rest.substr(0, rest.find_first_of(",)", rest.rfind(']')));
  const auto read_list = [&] {
    std::vector<Expr> exprs;
    for (const Syntax& item : ConsumeList(rest).parts) exprs.push_back(ReadExpr(item));
    return exprs;
  };
  const std::optional<DType> dtype = DTypeNamed(ConsumeWord(rest));
  if (!dtype || !rest.starts_with('[')) FailExpecting("a tensor such as f32[2, 3]", text);
  TensorType tensor{.dtype = *dtype, .sizes = read_list()};
  if (rest.starts_with('[')) tensor.strides = read_list();
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == ':'; };
  if (!std::ranges::all_of(rest, is_plain)) FailExpecting("a device", rest);
  if (!rest.empty()) tensor.device = rest;
  return tensor;
}

std::optional<Arg> AnnotationReader::FindSymbol(std::string_view name) const {
  const auto found = symbols_.find(name);
  if (found == symbols_.end()) return std::nullopt;
  return SymbolicNumber{found->second.type, Expr(found->second)};
}

Arg AnnotationReader::ReadNumber(const Syntax& syntax) {
  const Expr expr = ReadExpr(syntax);
  if (expr.kind() == Expr::Kind::kSymbol || expr.kind() == Expr::Kind::kCall) {
    return SymbolicNumber{TypeOf(expr), expr};
  }
  return std::visit([](auto number) { return Arg(number); }, expr.number());
}

Expr AnnotationReader::ReadExpr(const Syntax& syntax) {
  if (syntax.kind == Kind::kLiteral) {
    if (syntax.value.is_int()) return syntax.value.as_int();
    if (syntax.value.is_float()) return Expr(Number(syntax.value.as_float()));
    if (syntax.value.is_bool()) return Expr(Number(syntax.value.as_bool()));
  } else if (syntax.IsName("oo") || syntax.IsName("inf")) {
    return Expr(Number(std::numeric_limits<double>::infinity()));
  } else if (syntax.IsName("int_oo")) {
    return {"IntInfinity", {}};
  } else if (syntax.kind == Kind::kName) {
    return Expr(SymbolNamed(syntax.word));
  } else if (syntax.kind == Kind::kCall && syntax.parts[0].kind == Kind::kName) {
    std::vector<Expr> operands;
    for (const Syntax& argument : syntax.arguments()) operands.push_back(ReadExpr(argument));
    return {syntax.parts[0].word, std::move(operands)};
  } else if (syntax.kind == Kind::kUnary || syntax.kind == Kind::kBinary) {
    return ReadOperation(syntax);
  }
  FailExpecting("a number or a symbol", syntax.text);
}

Expr AnnotationReader::ReadOperation(const Syntax& syntax) {
  const std::string_view sign = syntax.word;
  Expr left = ReadExpr(syntax.parts[0]);
  if (syntax.kind == Kind::kUnary) {
    return sign == "-" ? Negative(left) : sign == "~" ? Expr("Not", {left}) : left;
  }
  const Expr right = ReadExpr(syntax.parts[1]);
  if (sign == "+" || sign == "-")
    return Flattened("Add", left, sign == "+" ? right : Negative(right));
  if (sign == "*") return Flattened("Mul", left, right);
  if (sign == "/" && right.is_int()) {
    return left.is_int() ? Expr("Rational", {left, right})
                         : Flattened("Mul", Expr("Rational", {1, right}), left);
  }
  if (sign == "/") return Flattened("Mul", left, Expr("Pow", {right, -1}));
  for (const auto& [known, function] : kFunctionsOfSigns) {
    if (sign == known) return {function, {left, right}};
  }
  FailExpecting("an operator of sympy's", sign);
}

}  // namespace fxir::internal::text
