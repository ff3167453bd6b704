#include "fxir/interop/python/native/shapes.h"

#include <string>
#include <utility>

#include "fxir/interop/python/native/encode.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/error.h"
#include "fxir/ir/limits.h"

namespace fxir::python {
namespace {

nb::tuple ToTuple(const std::vector<Expr>& sizes, Symbols symbols) {
  nb::list items;
  for (const Expr& size : sizes) items.append(ToPython(size, symbols));
  return nb::tuple(items);
}

nb::object ConstantToPython(const Arg& constant, Symbols symbols) {
  if (constant.is_none()) return nb::none();
  if (constant.is_bool()) return nb::bool_(constant.as_bool());
  if (constant.is_int()) return nb::int_(constant.as_int());
  if (constant.is_float()) return nb::float_(constant.as_float());
  if (constant.kind() == Arg::Kind::kDType) return ToStr(DTypeName(constant.as_dtype()));
  if (constant.is_string() || constant.kind() == Arg::Kind::kDevice) return ToStr(constant.text());
  if (constant.kind() == Arg::Kind::kSymbolic)
    return ToPython(constant.as_symbolic().expr, symbols);
  if (constant.kind() == Arg::Kind::kTensor)
    return ToPython(Value::Of(constant.as_tensor()), symbols);
  if (!constant.is_sequence()) return ToStr(Value::Scalar(constant).ToString());
  nb::list items;
  for (const Arg& item : constant) items.append(ConstantToPython(item, symbols));
  return nb::tuple(items);
}

}  // namespace

nb::object ToPython(const Expr& size, Symbols symbols) {
  if (size.is_int()) return nb::int_(size.as_int());
  return symbols == Symbols::kAsExpr ? nb::cast(size) : ToStr(size.ToString());
}

nb::object ToPython(const Value& value, Symbols symbols) {
  if (value.is_tensor()) {
    const TensorType& type = value.tensor();
    return Hook("Shape")(ToTuple(type.sizes, symbols), DTypeName(type.dtype),
                         type.strides ? nb::object(ToTuple(*type.strides, symbols)) : nb::none(),
                         type.device);
  }
  if (!value.is_sequence())
    return ConstantToPython(value.is_known() ? value.scalar() : Arg(), symbols);
  nb::list items;
  for (const Value& item : value.items()) items.append(ToPython(item, symbols));
  return nb::tuple(items);
}

Value ToValue(nb::handle result, size_t depth) {
  if (result.is_none()) return {};
  if (nb::isinstance(result, Hook("Shape"))) {
    TensorType type{.dtype = ToDType(View(result.attr("dtype"))),
                    .device = std::string(View(result.attr("device")))};
    const nb::object strides = result.attr("strides");
    if (!nb::try_cast(result.attr("sizes"), type.sizes) ||
        (!strides.is_none() && !nb::try_cast(strides, type.strides.emplace()))) {
      throw Error(ErrorCode::kInvalidArgument,
                  "a shape rule must give each size as an int or a fxir.Expr");
    }
    if (type.strides && type.strides->size() != type.sizes.size()) type.strides.reset();
    return type;
  }
  if (depth < kMaxArgDepth &&
      (nb::isinstance<nb::tuple>(result) || nb::isinstance<nb::list>(result))) {
    std::vector<Value> items;
    for (const nb::handle item : result) items.push_back(ToValue(item, depth + 1));
    return Value::Tuple(std::move(items));
  }
  if (nb::isinstance<Expr>(result))
    return Value::Scalar(SymbolicNumber{NumberType::kInt, nb::cast<Expr>(result)});
  if (!nb::isinstance<nb::int_>(result) && !nb::isinstance<nb::float_>(result)) {
    throw Error(ErrorCode::kInvalidArgument,
                "a shape rule must return a fxir.Shape, a number, a tuple of these, or None");
  }
  return Value::Scalar(Encoder().Constant(result));
}

std::vector<std::shared_ptr<Module>> KeepAlive(const GraphModule& module) {
  std::vector<std::shared_ptr<Module>> kept;
  module.ForEachModule([&](const std::string&, const Module& parent) {
    for (const auto& [name, child] : parent.children()) kept.push_back(child);
  });
  return kept;
}

}  // namespace fxir::python
