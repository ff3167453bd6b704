// The table of each dtype's name, alias and size.

#include "fxir/ir/dtype.h"

#include <iterator>

namespace fxir {
namespace {

struct DTypeRow {
  std::string_view name;
  size_t item_size;
  std::string_view alias{};
};

// In the order of the enumeration.
// clang-format off
constexpr DTypeRow kDTypes[] = {
    {"bool", 1},
    {"uint8", 1}, {"uint16", 2}, {"uint32", 4}, {"uint64", 8},
    {"int8", 1}, {"int16", 2, "short"}, {"int32", 4, "int"}, {"int64", 8, "long"},
    {"float16", 2, "half"}, {"bfloat16", 2}, {"float32", 4, "float"}, {"float64", 8, "double"},
    {"float8_e4m3fn", 1}, {"float8_e4m3fnuz", 1}, {"float8_e5m2", 1}, {"float8_e5m2fnuz", 1},
    {"float8_e8m0fnu", 1}, {"float4_e2m1fn_x2", 1},
    {"complex32", 4, "chalf"}, {"bcomplex32", 4}, {"complex64", 8, "cfloat"},
    {"complex128", 16, "cdouble"},
    {"qint8", 1}, {"quint8", 1}, {"qint32", 4}, {"quint4x2", 1}, {"quint2x4", 1},
    {"bits1x8", 1}, {"bits2x4", 1}, {"bits4x2", 1}, {"bits8", 1}, {"bits16", 2},
    {"uint1", 1, "bit"}, {"uint2", 1}, {"uint3", 1}, {"uint4", 1}, {"uint5", 1}, {"uint6", 1},
    {"uint7", 1},
    {"int1", 1}, {"int2", 1}, {"int3", 1}, {"int4", 1}, {"int5", 1}, {"int6", 1}, {"int7", 1},
};
// clang-format on
static_assert(std::size(kDTypes) == static_cast<size_t>(DType::kInt7) + 1);

}  // namespace

std::string_view DTypeName(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }

size_t ItemSize(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].item_size; }

std::optional<DType> ParseDType(std::string_view name) {
  for (size_t i = 0; i < std::size(kDTypes) && !name.empty(); ++i) {
    if (name == kDTypes[i].name || name == kDTypes[i].alias) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace fxir
