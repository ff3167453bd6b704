// The functions of `operator` that Python writes with a sign.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_PYTHON_OPERATORS_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_PYTHON_OPERATORS_H_

#include <cstddef>
#include <string_view>

namespace fxir::internal::text {

struct PythonOperator {
  std::string_view function;
  size_t arity;
  std::string_view symbol;
};

inline constexpr PythonOperator kPythonOperators[] = {
    {"operator.add", 2, "+"},       {"operator.sub", 2, "-"},     {"operator.mul", 2, "*"},
    {"operator.truediv", 2, "/"},   {"operator.mod", 2, "%"},     {"operator.pow", 2, "**"},
    {"operator.floordiv", 2, "//"}, {"operator.lshift", 2, "<<"}, {"operator.rshift", 2, ">>"},
    {"operator.and_", 2, "&"},      {"operator.or_", 2, "|"},     {"operator.xor", 2, "^"},
    {"operator.matmul", 2, "@"},    {"operator.eq", 2, "=="},     {"operator.ne", 2, "!="},
    {"operator.lt", 2, "<"},        {"operator.le", 2, "<="},     {"operator.gt", 2, ">"},
    {"operator.ge", 2, ">="},       {"operator.neg", 1, "-"},     {"operator.pos", 1, "+"},
    {"operator.invert", 1, "~"},
};

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_PYTHON_OPERATORS_H_
