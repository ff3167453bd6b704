// Export's guards as Python text and as trees: `L['x'].size()[0] % 2 == 0` is
// `Eq(PythonMod(Size(Input(0), 0), 2), 0)`. torch evaluates this text, so only what is printed from
// a tree is ever handed to it.

#ifndef FXIR_INTEROP_PT2_INTERNAL_GUARD_TEXT_H_
#define FXIR_INTEROP_PT2_INTERNAL_GUARD_TEXT_H_

#include <span>
#include <string>
#include <string_view>

#include "fxir/ir/expr.h"

namespace fxir::internal::pt2 {

// A string within a guard: `Text` of its code points.
Expr TextExpr(std::string_view text);

// `paths[i]`, `L['flat_args'][i]` and `args[i]` become `Input(i)`; `.key` and `['key']` count as
// the same step. Throws kUnsupported, quoting the guard, for anything but arithmetic over the
// inputs.
Expr ParseGuard(std::string_view text, std::span<const std::string> paths);

// Without `paths`, the inputs are `args[i]`.
// With the parentheses that Python's `ast.unparse` would write. Throws kMalformed for a function
// that no guard has, or an input past `paths`.
std::string PrintGuard(const Expr& guard, std::span<const std::string> paths);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_GUARD_TEXT_H_
