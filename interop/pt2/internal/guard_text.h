// Export's guards as Python text and as trees: `L['x'].size()[0] % 2 == 0` is
// `Eq(PythonMod(Size(Input(0), 0), 2), 0)`. torch evaluates this text, so only what is printed from
// a tree is ever handed to it.

#ifndef FXIR_INTEROP_PT2_INTERNAL_GUARD_TEXT_H_
#define FXIR_INTEROP_PT2_INTERNAL_GUARD_TEXT_H_

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/convention.h"
#include "fxir/ir/expr.h"

namespace fxir::internal::pt2 {

// The fields of named tuples, by the class's dotted name.
using TupleFields = std::map<std::string, std::vector<std::string>, std::less<>>;

// What a guard calls each flattened input of a pytree convention: `L['batch']['ids'][0]`. Within a
// container whose keys are not known here it is `L['flat_args'][i]`, which torch also takes.
std::vector<std::string> InputPaths(const CallingConvention& convention,
                                    const TupleFields& fields = {});

// `L['flat_args'][index]`. Unlike a path that InputPaths gives, it holds none of a user's text.
std::string FlatInputPath(size_t index);

// `arg_names`, or those that torch makes up where there are none.
std::vector<std::string> ParameterNames(const CallingConvention& convention);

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
