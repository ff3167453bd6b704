// Making, comparing and printing expression trees.

#include "fxir/ir/expr.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/expr_text.h"
#include "fxir/ir/internal/hash.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir {

using internal::Cat;
using internal::Mix;

struct Expr::Rep {
  Kind kind;
  size_t hash;
  size_t depth = 1;
  size_t size = 1;
  Number number{};
  Symbol symbol{};
  std::string function{};
  std::vector<Expr> operands{};
};

namespace {

uint64_t NumberBits(const Number& number) {
  if (const auto* real = std::get_if<double>(&number)) return std::bit_cast<uint64_t>(*real);
  return std::visit([](auto value) { return static_cast<uint64_t>(value); }, number);
}

struct Infix {
  std::string_view function;
  std::string_view sign;
  int precedence;
};

constexpr Infix kInfixes[] = {
    {"Or", " or ", 1},    {"And", " and ", 2},   {"Eq", " == ", 3},      {"Ne", " != ", 3},
    {"Lt", " < ", 3},     {"Le", " <= ", 3},     {"Gt", " > ", 3},       {"Ge", " >= ", 3},
    {"Add", " + ", 4},    {"Sub", " - ", 4},     {"Mul", "*", 5},        {"FloorDiv", "//", 5},
    {"Rational", "/", 5}, {"PythonMod", "%", 5}, {"IntTrueDiv", "/", 5}, {"Pow", "**", 6},
};

// `3*n` for `-3*n`, and `3` for `-3`, so that a sum can subtract it. Nothing for any other term.
std::optional<Expr> Subtracted(const Expr& term) {
  const bool is_product = term.function() == "Mul" && term.operands().size() > 1;
  const Expr& factor = is_product ? term.operands()[0] : term;
  if (!factor.is_int() || factor.as_int() >= 0 || factor.as_int() == INT64_MIN) return std::nullopt;
  if (!is_product) return -factor.as_int();
  std::vector<Expr> factors(term.operands().begin() + 1, term.operands().end());
  if (factor.as_int() != -1) factors.insert(factors.begin(), -factor.as_int());
  return factors.size() == 1 ? factors[0] : Expr("Mul", std::move(factors));
}

std::string Spell(const Expr& expr, int enclosing_precedence, internal::Operators operators,
                  const std::function<std::string(const Expr&)>& leaf) {
  if (expr.function().empty()) {
    const std::string text = leaf(expr);
    return text.starts_with('-') && enclosing_precedence > 5 ? Cat("(", text, ")") : text;
  }
  const Infix* infix = std::ranges::find(kInfixes, expr.function(), &Infix::function);
  const bool is_infix = infix != std::end(kInfixes) && expr.operands().size() > 1 &&
                        (operators == internal::Operators::kAll || expr.function() == "Add" ||
                         expr.function() == "Mul");
  std::string text;
  for (const Expr& operand : expr.operands()) {
    const bool may_subtract =
        !text.empty() && expr.function() == "Add" && operators == internal::Operators::kAll;
    const std::optional<Expr> subtracted = may_subtract ? Subtracted(operand) : std::nullopt;
    if (!text.empty()) text += subtracted ? " - " : is_infix ? infix->sign : ", ";
    text += Spell(subtracted.value_or(operand), is_infix ? infix->precedence : 0, operators, leaf);
  }
  if (!is_infix) return Cat(expr.function(), "(", text, ")");
  return infix->precedence <= enclosing_precedence ? Cat("(", text, ")") : text;
}

}  // namespace

Expr::Expr(Number number) {
  if (const auto* integer = std::get_if<int64_t>(&number)) {
    int_ = *integer;
    return;
  }
  rep_ = std::make_shared<const Rep>(
      Rep{.kind = std::holds_alternative<bool>(number) ? Kind::kBool : Kind::kFloat,
          .hash = Mix(number.index(), NumberBits(number)),
          .number = number});
}

Expr::Expr(Symbol symbol)
    : rep_(std::make_shared<const Rep>(
          Rep{.kind = Kind::kSymbol, .hash = Mix(0, symbol.name), .symbol = std::move(symbol)})) {}

Expr::Expr(std::string_view function, std::vector<Expr> operands) {
  if (!internal::IsIdentifier(function)) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("'", function, "' cannot name a function in an expression"));
  }
  Rep rep{.kind = Kind::kCall, .hash = Mix(1, function), .function = std::string(function)};
  for (const Expr& operand : operands) {
    rep.hash = Mix(rep.hash, operand.Hash());
    rep.depth = std::max(rep.depth, 1 + (operand.rep_ ? operand.rep_->depth : 1));
    rep.size += operand.rep_ ? operand.rep_->size : 1;
  }
  if (rep.depth > kMaxExprDepth || rep.size > kMaxExprSize) {
    throw Error(ErrorCode::kLimitExceeded, Cat("an expression may nest ", kMaxExprDepth,
                                               " deep and hold ", kMaxExprSize, " terms"));
  }
  rep.operands = std::move(operands);
  rep_ = std::make_shared<const Rep>(std::move(rep));
}

Expr::Kind Expr::kind() const { return rep_ ? rep_->kind : Kind::kInt; }

int64_t Expr::as_int() const {
  if (rep_) throw Error(ErrorCode::kInvalidArgument, Cat(ToString(), " is not a plain integer"));
  return int_;
}

Number Expr::number() const {
  if (kind() == Kind::kSymbol || kind() == Kind::kCall) {
    throw Error(ErrorCode::kInvalidArgument, Cat(ToString(), " is not a plain number"));
  }
  return rep_ ? rep_->number : Number(int_);
}

const Symbol& Expr::symbol() const {
  if (kind() != Kind::kSymbol) {
    throw Error(ErrorCode::kInvalidArgument, Cat(ToString(), " is not a symbol"));
  }
  return rep_->symbol;
}

std::string_view Expr::function() const {
  return rep_ ? std::string_view(rep_->function) : std::string_view();
}

std::span<const Expr> Expr::operands() const {
  return rep_ ? std::span<const Expr>(rep_->operands) : std::span<const Expr>();
}

void Expr::ForEachSymbol(const std::function<void(const Symbol&)>& visit) const {
  if (kind() == Kind::kSymbol) visit(rep_->symbol);
  for (const Expr& operand : operands()) operand.ForEachSymbol(visit);
}

std::string Expr::ToString() const {
  switch (kind()) {
    case Kind::kInt:
      return std::to_string(int_);
    case Kind::kFloat:
      return internal::FloatRepr(std::get<double>(rep_->number));
    case Kind::kBool:
      return std::get<bool>(rep_->number) ? "True" : "False";
    case Kind::kSymbol:
      return rep_->symbol.name;
    case Kind::kCall:
      break;
  }
  return Spell(*this, 0, internal::Operators::kAll, &Expr::ToString);
}

std::string internal::ExprText(const Expr& expr, Operators operators,
                               const std::function<std::string(const Expr&)>& leaf) {
  return Spell(expr, 0, operators, leaf);
}

size_t Expr::Hash() const { return rep_ ? rep_->hash : Mix(0, static_cast<uint64_t>(int_)); }

bool operator==(const Expr& a, const Expr& b) {
  if (a.rep_ == b.rep_) return a.int_ == b.int_;
  return a.rep_ && b.rep_ && a.rep_->hash == b.rep_->hash && a.rep_->kind == b.rep_->kind &&
         NumberBits(a.rep_->number) == NumberBits(b.rep_->number) &&
         a.rep_->symbol == b.rep_->symbol && a.rep_->function == b.rep_->function &&
         a.rep_->operands == b.rep_->operands;
}

}  // namespace fxir
