// Builds the Python object for each kind of constant, value and scope.

#include "fxir/interop/python/native/decode.h"

#include <nanobind/stl/variant.h>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/python/native/objects.h"

namespace fxir::python {
namespace {

using Kind = Arg::Kind;

template <typename Range, typename Convert>
nb::tuple ToTuple(const Range& items, Convert convert) {
  auto tuple =
      nb::steal<nb::tuple>(Checked(PyTuple_New(static_cast<Py_ssize_t>(items.size()))).release());
  Py_ssize_t index = 0;
  for (const auto& item : items) {
    PyTuple_SET_ITEM(tuple.ptr(), index++, nb::object(convert(item)).release().ptr());
  }
  return tuple;
}

// `Hook("frozen")` for a list, which is asked only until torch has given a class for those.
nb::object FrozenList(const nb::tuple& items) {
  static PyObject* type = nullptr;
  if (type != nullptr) return Checked(PyObject_CallOneArg(type, items.ptr()));
  nb::object list = Hook("frozen")(nb::list(items));
  if (!PyList_CheckExact(list.ptr())) type = Py_NewRef(list.type().ptr());
  return list;
}

}  // namespace

nb::tuple ToPair(const Reference& name) {
  return nb::make_tuple(ToStr(name.module()), ToStr(name.path()));
}

nb::object ToTree(const Expr& expr) {
  if (expr.kind() == Expr::Kind::kSymbol) {
    const Symbol& s = expr.symbol();
    return nb::make_tuple("Symbol", s.name, s.type, s.hint, s.lower, s.upper, s.positive,
                          s.nonnegative, s.size_like);
  }
  if (expr.kind() != Expr::Kind::kCall) return nb::cast(expr.number());
  return nb::make_tuple(ToStr(expr.function())) + ToTrees(expr.operands());
}

nb::tuple ToTrees(std::span<const Expr> exprs) { return ToTuple(exprs, ToTree); }

nb::tuple Decoder::Items(const Arg& container) const {
  return ToTuple(container, [this](const Arg& item) { return Decode(item); });
}

nb::object Decoder::Frozen(nb::object container) const {
  return read_only_ ? Hook("frozen")(container) : std::move(container);
}

// There are few of these, and they are the same for every builder, so each is made once.
nb::object Decoder::TorchConstant(const Arg& arg) const {
  static auto* known = new absl::flat_hash_map<Arg, nb::object, std::hash<Arg>>;
  if (const auto found = known->find(arg); found != known->end()) return found->second;
  nb::object made;
  if (arg.kind() == Kind::kDevice) {
    made = Build("device")(arg.text());
  } else if (arg.kind() == Kind::kDType) {
    made = Build("torch_constant")("dtype", DTypeName(arg.as_dtype()));
  } else {
    made = Build("torch_constant")(arg.kind() == Kind::kLayout ? "layout" : "memory_format",
                                   arg.text());
  }
  return known->try_emplace(arg, std::move(made)).first->second;
}

nb::object Decoder::Decode(const Arg& arg) const {
  switch (arg.kind()) {
    case Kind::kNone:
      break;
    case Kind::kNode:
      return node_(arg.as_node());
    case Kind::kBool:
      return nb::bool_(arg.as_bool());
    case Kind::kInt:
      return nb::int_(arg.as_int());
    case Kind::kBigInt:
      return nb::int_(ToStr(arg.text()));
    case Kind::kFloat:
      return nb::float_(arg.as_float());
    case Kind::kComplex:
      return Checked(PyComplex_FromDoubles(arg.as_complex().real(), arg.as_complex().imag()));
    case Kind::kEllipsis:
      return nb::ellipsis();
    case Kind::kString:
      return ToStr(arg.text());
    case Kind::kBytes:
      return nb::bytes(arg.text().data(), arg.text().size());
    case Kind::kTuple:
      return Items(arg);
    case Kind::kList:
      return read_only_ ? FrozenList(Items(arg)) : nb::list(Items(arg));
    case Kind::kDict: {
      nb::dict dict;
      for (size_t i = 0; i < arg.size(); i += 2) dict[Decode(arg[i])] = Decode(arg[i + 1]);
      return Frozen(dict);
    }
    case Kind::kSlice:
      return nb::handle(reinterpret_cast<PyObject*>(&PySlice_Type))(*Items(arg));
    case Kind::kRange:
      return Hook("make_range")(*Items(arg));
    case Kind::kDType:
    case Kind::kLayout:
    case Kind::kMemoryFormat:
    case Kind::kDevice:
      return TorchConstant(arg);
    case Kind::kSize:
      return Build("size")(Items(arg));
    case Kind::kFunction:
    case Kind::kClass:
      return Build("named")(ToPair(arg.reference()));
    case Kind::kEnum:
      return Build("enum_member")(ToPair(arg.reference()), arg.text());
    case Kind::kNamedTuple:
      return Build("named_tuple")(ToPair(arg.reference()), Items(arg));
    case Kind::kObject:
      return Build("instance")(ToPair(arg.reference()), Decoder(builder_, node_).Items(arg));
    case Kind::kTensor:
      if (const nb::handle origin = Held(arg.as_tensor().origin())) return nb::borrow(origin);
      return Build("tensor")(nb::cast(arg.as_tensor(), nb::rv_policy::copy));
    case Kind::kSymbolic:
      return Build("symbolic")(arg.as_symbolic().type, ToTree(arg.as_symbolic().expr));
    case Kind::kOpaque:
      if (const nb::handle object = Held(arg.as_opaque())) return nb::borrow(object);
      return Decode(arg.as_opaque()->Portable());
  }
  return nb::none();
}

nb::object Decoder::Kwargs(const Node* node) const {
  nb::dict kwargs;
  for (const Kwarg& kwarg : node->kwargs()) kwargs[ToStr(kwarg.key)] = Decode(kwarg.value);
  return Frozen(kwargs);
}

nb::object Decoder::Callable(Target target) const {
  const TargetDetails& details = target.details();
  if (const nb::handle origin = Held(details.origin)) return nb::borrow(origin);
  if (!details.callable.is_none()) return Decode(details.callable);
  return Build("target")(target.str(), details.module);
}

nb::object Decoder::Decode(const Value& value) const {
  if (const nb::handle origin = Held(value.origin())) return nb::borrow(origin);
  if (!value.is_known()) return nb::none();
  if (value.is_scalar()) return Decode(value.scalar());
  if (value.is_sequence()) {
    nb::tuple items = ToTuple(value.items(), [this](const Value& item) { return Decode(item); });
    return value.kind() == Value::Kind::kList ? nb::object(nb::list(items)) : nb::object(items);
  }
  const TensorType& type = value.tensor();
  return Build("fake_tensor")(DTypeName(type.dtype), ToTrees(type.sizes),
                              type.strides ? ToTrees(*type.strides) : nb::object(nb::none()),
                              ToTree(type.offset), type.device, type.requires_grad);
}

nb::object Decoder::Decode(const Scope& scope) const {
  if (const nb::handle origin = Held(scope.origin())) return nb::borrow(origin);
  nb::dict stack;
  for (const ScopeFrame& frame : scope.frames()) {
    const nb::str type = ToStr(frame.type);
    stack[ToStr(frame.key)] = nb::make_tuple(
        frame.path, frame.type_is_text ? nb::object(type) : Build("annotation")(type));
  }
  return stack;
}

nb::object Decoder::Decode(const Annotation& type) const {
  if (const nb::handle origin = Held(type.origin)) return nb::borrow(origin);
  return type.text.empty() ? nb::none() : Build("annotation")(type.text.view());
}

}  // namespace fxir::python
