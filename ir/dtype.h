// torch's element types.

#ifndef FXIR_IR_DTYPE_H_
#define FXIR_IR_DTYPE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace fxir {

// Files and text store a dtype by name, never by number.
// clang-format off
enum class DType : uint8_t {
  kBool,
  kUInt8, kUInt16, kUInt32, kUInt64, kInt8, kInt16, kInt32, kInt64,
  kFloat16, kBFloat16, kFloat32, kFloat64,
  kFloat8E4M3Fn, kFloat8E4M3Fnuz, kFloat8E5M2, kFloat8E5M2Fnuz, kFloat8E8M0Fnu, kFloat4E2M1FnX2,
  kComplex32, kBComplex32, kComplex64, kComplex128,
  kQInt8, kQUInt8, kQInt32, kQUInt4x2, kQUInt2x4,
  kBits1x8, kBits2x4, kBits4x2, kBits8, kBits16,
  kUInt1, kUInt2, kUInt3, kUInt4, kUInt5, kUInt6, kUInt7,
  kInt1, kInt2, kInt3, kInt4, kInt5, kInt6, kInt7,
};
// clang-format on

// torch's name without the prefix: "float32".
std::string_view DTypeName(DType dtype);

// The inverse of DTypeName. Also reads torch's aliases, such as "float" and "long".
std::optional<DType> ParseDType(std::string_view name);

// Bytes for each element.
size_t ItemSize(DType dtype);

inline bool IsFloating(DType dtype) {
  return dtype >= DType::kFloat16 && dtype <= DType::kFloat4E2M1FnX2;
}
inline bool IsComplex(DType dtype) {
  return dtype >= DType::kComplex32 && dtype <= DType::kComplex128;
}

}  // namespace fxir

#endif  // FXIR_IR_DTYPE_H_
