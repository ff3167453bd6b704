#include "fxir/tests/fuzz/arguments.h"

#include <limits>

namespace fxir {

int64_t Dice::Integer() {
  constexpr int64_t kExtremes[] = {INT64_MAX, INT64_MIN, INT64_MAX / 2 + 1, int64_t{1} << 32,
                                   1'000'000'000};
  const auto choice = static_cast<int64_t>(Below(16));
  if (choice == 15) return PickValueInArray(kExtremes);
  return choice < 10 ? choice : 9 - choice;
}

TensorType Dice::AnyTensorType() {
  TensorType type;
  if (Below(4) == 3) type.dtype = AnyDType();
  type.sizes.resize(Below(6));
  for (Expr& size : type.sizes) {
    const int64_t number = Integer();
    if (number >= 0) {
      size = number;
    } else {
      size =
          Expr(number % 2 == 0 ? Symbol{.name = "u0"} : Symbol{.name = "s0", .hint = int64_t{2}});
    }
  }
  if (Below(8) == 7) {
    type.strides.emplace(type.sizes.size());
    for (Expr& stride : *type.strides) stride = Integer();
  }
  return type;
}

Arg Dice::AnyArg(int depth) {
  switch (Below(depth > 0 ? 13 : 9)) {
    case 0:
    case 1:
      return AnyNode();
    case 2:
      return Integer();
    case 3:
      return nullptr;
    case 4:
      return ConsumeBool();
    case 5:
      return PickValueInArray(
          {0.0, 0.5, -1.0, 2.0, 1e300, std::numeric_limits<double>::quiet_NaN()});
    case 6:
      return PickValueInArray(
          {"same", "valid", "mean", "none", "floor", "cpu", "ij,jk->ik", "...i,i", ""});
    case 7:
      return AnyDType();
    case 8:
      return Arg::Ellipsis();
    case 9:
      return List(AnyArgs(depth - 1));
    case 10:
      return Tuple(AnyArgs(depth - 1));
    case 11:
      return Slice{AnyArg(0), AnyArg(0), AnyArg(0)};
    default:
      return Dict{{"key", AnyArg(depth - 1)}};
  }
}

std::vector<Arg> Dice::AnyArgs(int depth) {
  std::vector<Arg> args(Below(5));
  for (Arg& arg : args) arg = AnyArg(depth);
  return args;
}

}  // namespace fxir
