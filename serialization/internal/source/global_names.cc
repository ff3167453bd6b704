#include "fxir/serialization/internal/source/global_names.h"

#include <optional>

#include "absl/strings/ascii.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/printed_names.h"

namespace fxir::internal::text {
namespace {

// `math_utils_f` may as well be of a module `math_utils`, so the functions are listed.
constexpr std::string_view kMathFunctions =
    " acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist erf erfc"
    " exp exp2 expm1 fabs factorial floor fmod frexp fsum gamma gcd hypot isclose isfinite isinf"
    " isnan isqrt lcm ldexp lgamma log log10 log1p log2 modf perm pow prod radians remainder sin"
    " sinh sqrt tan tanh trunc ";

// An overload's name starts with a capital, or is one of these. Each comes before its own ends.
constexpr std::string_view kLowerCaseOverloads[] = {
    "default",      "dim_IntList", "memory_format", "dim_out",
    "dims_out",     "dtype_out",   "int_out",       "dim_DimnameList",
    "dtype_layout", "start_step",  "no_stats",      "correction",
    "dim_max",      "dim_min",     "dim_int",       "using_ints",
    "value_reduce", "start",       "dim",           "dims",
    "int",          "self",        "vec",           "dtype",
    "value",        "src",         "two",           "stable",
    "tensor",       "out",         "input",         "reduce",
    "padding"};

// `add.Tensor` for `add_Tensor`.
std::optional<std::string> SplitOverload(std::string_view name) {
  const auto split_at = [name](size_t at) {
    return Cat(name.substr(0, at), ".", name.substr(at + 1));
  };
  size_t capital = 1;
  while (capital < name.size() &&
         !(name[capital - 1] == '_' && absl::ascii_isupper(name[capital]))) {
    ++capital;
  }
  for (const std::string_view overload : kLowerCaseOverloads) {
    if (name.size() <= overload.size() + 1 || !name.ends_with(Cat("_", overload))) continue;
    const size_t start = name.size() - overload.size();
    if (start <= capital) return split_at(start - 1);
  }
  return capital < name.size() ? std::optional(split_at(capital - 1)) : std::nullopt;
}

std::optional<std::string> EdgeOperator(std::string_view global) {
  if (!Consume(global, "executorch_exir_dialects_edge__ops_")) return std::nullopt;
  for (const std::string_view library : {"aten", "quantized_decomposed", "dim_order_ops"}) {
    if (!Consume(global, Cat(library, "_"))) continue;
    const std::optional<std::string> name = SplitOverload(global);
    if (!name) break;
    return Cat("executorch.exir.dialects.edge._ops.", library, ".", *name);
  }
  return std::nullopt;
}

}  // namespace

std::string FunctionOfGlobal(std::string_view global) {
  if (global == "device") return "torch.device";
  if (IsReservedName(global)) return Cat("builtins.", global);
  if (std::string_view name = global; Consume(name, "_operator_")) return Cat("operator.", name);
  if (std::string_view name = global; Consume(name, "math_") && IsAmong(name, kMathFunctions)) {
    return Cat("math.", name);
  }
  return EdgeOperator(global).value_or(std::string(global));
}

}  // namespace fxir::internal::text
