// The one printer of expressions, behind Expr::ToString and the exact text.

#ifndef FXIR_IR_INTERNAL_EXPR_TEXT_H_
#define FXIR_IR_INTERNAL_EXPR_TEXT_H_

#include <cstdint>
#include <functional>
#include <string>

#include "fxir/ir/expr.h"

namespace fxir::internal {

// Which functions are written with an operator. Several share a sign, so text that is to be read
// back takes only the two that it can tell apart.
enum class Operators : uint8_t { kAll, kSumsAndProducts };

// `leaf` spells each number and symbol.
std::string ExprText(const Expr& expr, Operators operators,
                     const std::function<std::string(const Expr&)>& leaf);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_EXPR_TEXT_H_
