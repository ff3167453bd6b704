// Symbolic expressions as an archive spells them. torch evaluates this text as Python, so it is
// parsed here, and what is written is printed from trees, with known functions only.

#ifndef FXIR_INTEROP_PT2_INTERNAL_SYMPY_TEXT_H_
#define FXIR_INTEROP_PT2_INTERNAL_SYMPY_TEXT_H_

#include <functional>
#include <string>
#include <string_view>

#include "fxir/ir/expr.h"

namespace fxir::internal::pt2 {

// Reads sympy's `srepr`: "FloorDiv(Symbol('s0', positive=True, integer=True), Integer(2))".
// `declare` is given what the text says of each symbol, and returns the whole symbol. Throws
// kMalformed, kUnsupported or kLimitExceeded.
Expr ParseSrepr(std::string_view text, const std::function<Expr(Symbol)>& declare);

// Throws kUnsupported for a function that torch lacks.
std::string PrintSrepr(const Expr& expr);

// sympy's `str`, by which ranges are keyed: "2*s0 + 1".
std::string SympyStr(const Expr& expr);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_SYMPY_TEXT_H_
