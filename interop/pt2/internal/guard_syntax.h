// How Python spells each function of a guard. The parser and the printer share these tables.

#ifndef FXIR_INTEROP_PT2_INTERNAL_GUARD_SYNTAX_H_
#define FXIR_INTEROP_PT2_INTERNAL_GUARD_SYNTAX_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "fxir/ir/internal/strings.h"

namespace fxir::internal::pt2::guard_syntax {

// Python's levels of precedence, loosest first.
enum Level : uint8_t {
  kTernary,
  kOr,
  kAnd,
  kNot,
  kComparison,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kSign,
  kPower,
  kAtom,
};

inline Level Tighter(Level level) { return level == kAtom ? kAtom : static_cast<Level>(level + 1); }

struct Spelling {
  std::string_view function;
  std::string_view text;
  Level level = kAtom;
};

// A sign comes before any that it starts with.
inline constexpr Spelling kInfixes[] = {
    {"Or", "or", kOr},
    {"And", "and", kAnd},
    {"LShift", "<<", kShift},
    {"RShift", ">>", kShift},
    {"Eq", "==", kComparison},
    {"Ne", "!=", kComparison},
    {"Le", "<=", kComparison},
    {"Ge", ">=", kComparison},
    {"Lt", "<", kComparison},
    {"Gt", ">", kComparison},
    {"IsNot", "is not", kComparison},
    {"Is", "is", kComparison},
    {"BitwiseOr", "|", kBitOr},
    {"BitwiseXor", "^", kBitXor},
    {"BitwiseAnd", "&", kBitAnd},
    {"Add", "+", kSum},
    {"Sub", "-", kSum},
    {"Pow", "**", kPower},
    {"Mul", "*", kProduct},
    {"FloorDiv", "//", kProduct},
    {"IntTrueDiv", "/", kProduct},
    {"PythonMod", "%", kProduct},
};
inline constexpr Spelling kPrefixes[] = {
    {"Not", "not ", kNot}, {"Neg", "-", kSign}, {"Identity", "+", kSign}};
inline constexpr Spelling kProperties[] = {{"Size", ".size()["}, {"Stride", ".stride()["}};
inline constexpr Spelling kOffset = {"StorageOffset", ".storage_offset()"};
// Any other function of `math` is `math_NAME`.
inline constexpr Spelling kFunctions[] = {
    {"Max", "max"},
    {"Min", "min"},
    {"Abs", "abs"},
    {"RoundToInt", "round"},
    {"Len", "len"},
    {"ToInt", "int"},
    {"ParseFloat", "float"},
    {"ToBool", "bool"},
    {"FloorToInt", "math.floor"},
    {"CeilToInt", "math.ceil"},
    {"TruncToInt", "math.trunc"},
    {"sym_max", "torch.sym_max"},
    {"sym_min", "torch.sym_min"},
    {"sym_int", "torch.sym_int"},
    {"sym_not", "torch.sym_not"},
    {"sym_ite", "torch.sym_ite"},
    {"ToFloat", "torch.sym_float"},
    {"OpaqueUnaryFn_sqrt", "torch._sym_sqrt"},
    {"IsNonOverlappingAndDenseIndicator", "IsNonOverlappingAndDenseIndicator"},
    {"cast_symbool_to_symint_guardless", "cast_symbool_to_symint_guardless"},
};

inline const Spelling* Find(std::span<const Spelling> table, std::string_view Spelling::* field,
                            std::string_view wanted) {
  const auto found = std::ranges::find(table, wanted, field);
  return found == table.end() ? nullptr : &*found;
}

inline bool IsPublicName(std::string_view name) {
  return IsIdentifier(name) && !name.starts_with('_');
}

}  // namespace fxir::internal::pt2::guard_syntax

#endif  // FXIR_INTEROP_PT2_INTERNAL_GUARD_SYNTAX_H_
