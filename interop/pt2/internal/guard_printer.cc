// Prints a guard as Python source. Only the functions of guard_syntax.h can appear in it.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "fxir/interop/pt2/internal/guard_syntax.h"
#include "fxir/interop/pt2/internal/guard_text.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/literals.h"

namespace fxir::internal::pt2 {
namespace {

using namespace guard_syntax;  // NOLINT(google-build-using-namespace)

class Printer {
 public:
  explicit Printer(std::span<const std::string> paths) : paths_(paths) {}

  // In parentheses, if its operator is looser than `level`.
  std::string Print(const Expr& expr, Level level) const {
    const auto [text, own] = expr.kind() == Expr::Kind::kCall ? Call(expr) : Constant(expr);
    return own < level ? Cat("(", text, ")") : text;
  }

 private:
  using Printed = std::pair<std::string, Level>;

  [[noreturn]] static void Refuse(const Expr& expr) {
    throw Error(ErrorCode::kMalformed,
                Cat("a guard's expression is not one that fxir knows: ", expr.ToString()));
  }

  static Printed Constant(const Expr& expr) {
    if (expr.kind() == Expr::Kind::kSymbol) Refuse(expr);
    if (expr.is_int()) return {Cat(expr.as_int()), expr.as_int() < 0 ? kSign : kAtom};
    if (expr.kind() == Expr::Kind::kBool) {
      return {std::get<bool>(expr.number()) ? "True" : "False", kAtom};
    }
    const double value = std::get<double>(expr.number());
    if (std::isnan(value)) return {"math.nan", kAtom};
    const std::string text =
        std::isinf(value) ? Cat(value < 0 ? "-" : "", "math.inf") : FloatRepr(value);
    return {text, std::signbit(value) ? kSign : kAtom};
  }

  Printed Call(const Expr& expr) const {
    const std::string_view function = expr.function();
    const std::span<const Expr> operands = expr.operands();
    const size_t count = operands.size();
    if (const Spelling* sign = Find(kInfixes, &Spelling::function, function); sign && count > 1) {
      return {Infix(*sign, operands), sign->level};
    }
    if (const Spelling* sign = Find(kPrefixes, &Spelling::function, function); sign && count == 1) {
      return {Cat(sign->text, Print(operands[0], sign->level)), sign->level};
    }
    if (function == "Where" && count == 3) {
      return {Cat(Print(operands[1], kOr), " if ", Print(operands[0], kOr), " else ",
                  Print(operands[2], kTernary)),
              kTernary};
    }
    return {Atom(expr), kAtom};
  }

  std::string Infix(const Spelling& sign, std::span<const Expr> operands) const {
    const bool binds_left = sign.level >= kBitOr && sign.level != kPower;
    Level level = Tighter(sign.level);
    std::string text = Print(operands[0], binds_left ? sign.level : level);
    for (size_t i = 1; i < operands.size(); ++i) {
      if (sign.level <= kAnd) level = Tighter(level);  // As `ast.unparse` does.
      if (sign.level == kPower && i > 1) text = Cat("(", text, ")");
      Append(text, " ", sign.text, " ", Print(operands[i], sign.level == kPower ? kPower : level));
    }
    return text;
  }

  std::string Atom(const Expr& expr) const {
    std::string_view function = expr.function();
    const std::span<const Expr> operands = expr.operands();
    const size_t count = operands.size();
    if (function == "Input" && count == 1 && operands[0].is_int() && operands[0].as_int() >= 0) {
      const auto index = static_cast<size_t>(operands[0].as_int());
      if (paths_.empty()) return Cat("args[", index, "]");
      if (index < paths_.size()) return paths_[index];
    }
    if (function == "NoneValue") return "None";
    if (function == "Text") return text::Quote(TextOf(expr));
    if (function == kOffset.function && count == 1)
      return Cat(Print(operands[0], kAtom), kOffset.text);
    if (const Spelling* each = Find(kProperties, &Spelling::function, function);
        each && count == 2) {
      return Cat(Print(operands[0], kAtom), each->text, Print(operands[1], kTernary), "]");
    }
    std::string text;
    if (const Spelling* known = Find(kFunctions, &Spelling::function, function)) {
      text = Cat(known->text, "(");
    } else if (Consume(function, "math_") && IsPublicName(function)) {
      text = Cat("math.", function, "(");
    } else {
      Refuse(expr);
    }
    for (size_t i = 0; i < count; ++i)
      Append(text, i > 0 ? ", " : "", Print(operands[i], kTernary));
    return text + ")";
  }

  // The code points of a `Text`, in UTF-8.
  static std::string TextOf(const Expr& expr) {
    std::string text;
    for (const Expr& each : expr.operands()) {
      if (!each.is_int() || each.as_int() < 0 || each.as_int() > 0x10FFFF) Refuse(expr);
      text::AppendUtf8(text, static_cast<char32_t>(each.as_int()));
    }
    return text;
  }

  std::span<const std::string> paths_;
};

}  // namespace

std::string PrintGuard(const Expr& guard, std::span<const std::string> paths) {
  return Printer(paths).Print(guard, kTernary);
}

}  // namespace fxir::internal::pt2
