// FX's source calls a function outside torch by its name with underscores for dots: `math_sqrt`.

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_GLOBAL_NAMES_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_GLOBAL_NAMES_H_

#include <string>
#include <string_view>

namespace fxir::internal::text {

// The function's dotted name, where only one is possible: for Python's builtins, `math` and
// `operator`, and ExecuTorch's edge operators. Otherwise `global` itself.
std::string FunctionOfGlobal(std::string_view global);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_GLOBAL_NAMES_H_
