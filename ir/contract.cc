// Cutting a value down to what a contract promises, so that nobody can read more out of it.

#include "fxir/ir/contract.h"

#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {
namespace {

bool IsNumber(const Arg& arg) {
  return arg.is_int() || arg.is_float() || arg.is_bool() || arg.kind() == Arg::Kind::kSymbolic;
}

}  // namespace

InputContract::InputContract(const Value& value, Level level) {
  if (value.is_tensor()) {
    const TensorType& given = value.tensor();
    level_ = given.strides ? level : Level::kSizes;
    TensorType promised{.dtype = given.dtype, .sizes = given.sizes, .device = ""};
    if (level_ >= Level::kStrides) promised.strides = given.strides;
    if (level_ >= Level::kOffset) promised.offset = given.offset;
    value_ = std::move(promised);
  } else if (!value.is_known() || (value.is_scalar() && IsNumber(value.scalar()))) {
    value_ = value.WithOrigin(nullptr);
  } else {
    throw Error(ErrorCode::kInvalidArgument,
                internal::Cat("a contract describes a tensor or a number, not ", value.ToString()));
  }
}

}  // namespace fxir
