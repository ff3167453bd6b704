#include "fxir/passes/analysis/internal/shapes/promotion.h"

#include <algorithm>
#include <array>
#include <optional>

#include "fxir/passes/analysis/internal/shapes/sizes.h"

namespace fxir::internal::inference {
namespace {

int Category(DType dtype) {
  return IsComplex(dtype) ? 3 : IsFloating(dtype) ? 2 : dtype == DType::kBool ? 0 : 1;
}

DType TypeOfNumber(const Value& number) {
  if (!number.is_known()) throw Undetermined{};
  switch (number.is_scalar() ? number.scalar().kind() : Arg::Kind::kTuple) {
    case Arg::Kind::kBool:
      return DType::kBool;
    case Arg::Kind::kInt:
    case Arg::Kind::kBigInt:
      return DType::kInt64;
    case Arg::Kind::kFloat:
      return DType::kFloat32;
    case Arg::Kind::kComplex:
      return DType::kComplex64;
    case Arg::Kind::kSymbolic: {
      const NumberType type = number.scalar().as_symbolic().type;
      if (type == NumberType::kFloat) return DType::kFloat32;
      return type == NumberType::kInt ? DType::kInt64 : DType::kBool;
    }
    default:
      throw Undetermined{Cat("it is given ", number.ToString(), " for a number")};
  }
}

// An operand of lesser standing counts only where it is of a higher category.
std::optional<DType> Outrank(std::optional<DType> greater, std::optional<DType> lesser) {
  if (!greater || !lesser) return greater ? greater : lesser;
  if (Category(*lesser) <= Category(*greater)) return greater;
  return IsFloating(*greater) ? ComplexOf(*greater) : *lesser;
}

}  // namespace

DType Promote(DType a, DType b) {
  if (a == b) return a;
  if (IsComplex(a) || IsComplex(b)) return ComplexOf(Promote(RealOf(a), RealOf(b)));
  if (Category(a) != Category(b)) return Category(a) > Category(b) ? a : b;
  if (ItemSize(a) != ItemSize(b)) return ItemSize(a) > ItemSize(b) ? a : b;
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::kUInt8 && high == DType::kInt8) return DType::kInt16;
  if (low == DType::kFloat16 && high == DType::kBFloat16) return DType::kFloat32;
  throw Undetermined{Cat(DTypeName(a), " and ", DTypeName(b), " have no common dtype")};
}

DType ResultType(std::span<const Value> operands) {
  // Of tensors with dimensions, of those without, and of numbers.
  std::array<std::optional<DType>, 3> types;
  for (const Value& operand : operands) {
    const bool is_tensor = operand.is_tensor();
    const DType dtype = is_tensor ? operand.tensor().dtype : TypeOfNumber(operand);
    std::optional<DType>& type = types[!is_tensor ? 2 : operand.tensor().sizes.empty() ? 1 : 0];
    type = type ? Promote(*type, dtype) : dtype;
  }
  return Outrank(types[0], Outrank(types[1], types[2])).value_or(DType::kFloat32);
}

DType FloatingOrDefault(DType dtype) { return Category(dtype) >= 2 ? dtype : DType::kFloat32; }

DType RealOf(DType dtype) {
  switch (dtype) {
    case DType::kComplex32:
      return DType::kFloat16;
    case DType::kBComplex32:
      return DType::kBFloat16;
    case DType::kComplex64:
      return DType::kFloat32;
    case DType::kComplex128:
      return DType::kFloat64;
    default:
      return dtype;
  }
}

DType ComplexOf(DType dtype) {
  if (IsComplex(dtype)) return dtype;
  if (dtype == DType::kFloat16) return DType::kComplex32;
  return dtype == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

DType Accumulator(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

}  // namespace fxir::internal::inference
