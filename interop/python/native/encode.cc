// Reads Python's own kinds of value, commonest first, and asks the Python half about the rest.

#include "fxir/interop/python/native/encode.h"

#include <nanobind/stl/variant.h>

#include "absl/cleanup/cleanup.h"
#include "fxir/interop/python/native/errors.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir::python {
namespace {

using internal::Cat;
using Kind = Arg::Kind;

Arg Integer(nb::handle object) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  return overflow == 0 ? Arg(value) : Arg::BigInt(View(nb::str(object)));
}

Number ToNumber(nb::handle number) {
  if (PyBool_Check(number.ptr())) return number.ptr() == Py_True;
  if (PyFloat_Check(number.ptr())) return nb::cast<double>(number);
  const Arg integer = Integer(nb::int_(number));
  return integer.is_int() ? Number(integer.as_int()) : Number(PyLong_AsDouble(number.ptr()));
}

std::optional<Number> ToBound(nb::handle number) {
  return number.is_none() ? std::nullopt : std::optional(ToNumber(number));
}

}  // namespace

Arg Encoder::Argument(nb::handle object) { return Encode(object, /*exact=*/false); }

Arg Encoder::Constant(nb::handle object) {
  if (depth_ > 0 || fallback_.is_valid()) return Encode(object, /*exact=*/true);
  try {
    return Encode(object, /*exact=*/true);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kLimitExceeded) throw;
    return Hold(object);  // Too deep, or cyclic: fine in memory, and refused by a save.
  }
}

Arguments Encoder::Call(nb::handle args, nb::handle kwargs) {
  Arguments call;
  if (PyTuple_Check(args.ptr())) {
    for (const nb::handle arg : nb::borrow<nb::tuple>(args)) call.args.push_back(Argument(arg));
  } else if (PyList_Check(args.ptr())) {
    return Call(nb::tuple(args), kwargs);
  } else if (!args.is_none()) {
    throw ArgumentError(Cat("args must be a tuple, not ", Py_TYPE(args.ptr())->tp_name));
  }
  if (kwargs.is_none()) return call;
  if (!PyDict_Check(kwargs.ptr())) {
    throw ArgumentError(Cat("kwargs must be a dict, not ", Py_TYPE(kwargs.ptr())->tp_name));
  }
  for (const auto& [key, value] : nb::borrow<nb::dict>(kwargs)) {
    call.kwargs.push_back({std::string(View(key)), Argument(value)});
  }
  return call;
}

void Encoder::Remember(const Arg& tensor) {
  if (tensor.kind() != Kind::kTensor) return;
  if (const nb::handle origin = Held(tensor.as_tensor().origin())) {
    seen_.try_emplace(origin.ptr(), nb::borrow(origin), tensor);
  }
}

Arg Encoder::Encode(nb::handle object, bool exact) {
  PyObject* raw = object.ptr();
  if (PyLong_CheckExact(raw)) return Integer(object);
  if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
  if (raw == Py_None) return {};
  if (PyBool_Check(raw)) return raw == Py_True;
  if (IsUtf8(object)) return Text(View(object));
  if (!exact) {
    if (Node* node = find_node_ ? find_node_(object) : Unwrap(object)) return node;
  }

  if (depth_ > kMaxArgDepth) {
    throw Error(ErrorCode::kLimitExceeded,
                Cat("a value is nested more than ", kMaxArgDepth, " deep, or contains itself"));
  }
  ++depth_;
  const absl::Cleanup leave = [this] { --depth_; };
  if (PyTuple_CheckExact(raw)) return Items(Kind::kTuple, object, exact);
  if (exact ? PyList_CheckExact(raw) : PyList_Check(raw)) return Items(Kind::kList, object, exact);
  if (exact ? PyDict_CheckExact(raw) : PyDict_Check(raw)) {
    std::vector<Arg> items;
    for (const nb::handle entry : nb::list(object.attr("items")())) {
      items.push_back(Encode(entry[0], exact));
      items.push_back(Encode(entry[1], exact));
    }
    return Arg::Container(Kind::kDict, items);
  }
  if (PySlice_Check(raw) || PyRange_Check(raw)) {
    return Items(PySlice_Check(raw) ? Kind::kSlice : Kind::kRange,
                 nb::make_tuple(object.attr("start"), object.attr("stop"), object.attr("step")),
                 exact);
  }
  if (raw == Py_Ellipsis) return Arg::Ellipsis();
  if (PyBytes_CheckExact(raw)) {
    return Arg::Bytes({PyBytes_AS_STRING(raw), static_cast<size_t>(PyBytes_GET_SIZE(raw))});
  }
  if (PyComplex_CheckExact(raw)) {
    return std::complex<double>(PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw));
  }
  return Other(object, exact);
}

// Long texts repeat, as does the function in each node's `torch_fn`. Short ones are mostly names.
Arg Encoder::Text(std::string_view text) {
  constexpr size_t kLongestName = 15;
  if (text.size() <= kLongestName) return text;
  if (const auto known = texts_.find(internal::Piece(text)); known != texts_.end()) {
    return known->second;
  }
  const Arg made(text);
  return texts_[internal::Piece(made.text())] = made;
}

Arg Encoder::Items(Kind kind, nb::handle sequence, bool exact) {
  absl::InlinedVector<Arg, 8> items;
  // The size is read anew each time, since the fallback runs Python code.
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(sequence.ptr()); ++i) {
    items.push_back(Encode(nb::borrow(PySequence_Fast_GET_ITEM(sequence.ptr(), i)), exact));
  }
  return Arg::Container(kind, {items.data(), items.size()});
}

Arg Encoder::Other(nb::handle object, bool exact) {
  if (nb::isinstance<Arg>(object)) return nb::cast<Arg>(object);
  if (const auto seen = seen_.find(object.ptr()); seen != seen_.end()) return seen->second.second;
  if (PyTuple_Check(object.ptr()) && !fallback_.is_valid()) {
    // A named tuple or torch.Size may hold nodes, so its items are read first.
    return nb::cast<Arg>(Hook("encode_tuple")(object, Items(Kind::kTuple, object, exact), exact));
  }
  Arg encoded = nb::cast<Arg>(fallback_.is_valid()
                                  ? fallback_(object, nb::cast(this, nb::rv_policy::reference))
                                  : Hook("encode")(object));
  seen_.try_emplace(object.ptr(), nb::borrow(object), encoded);
  return encoded;
}

Target InternCallable(Graph& graph, nb::handle callable) {
  const nb::object facts = Hook("describe_target")(callable);
  const auto name = nb::cast<std::string>(facts[0]);
  TargetDetails details{.module = nb::cast<std::string>(facts[1]),
                        .schema = nb::cast<std::string>(facts[2]),
                        .callable = facts[3].is_none() ? Arg() : nb::cast<Arg>(facts[3]),
                        .origin = Hold(callable)};
  const Target target = graph.Intern(name, details);
  if (Held(target.details().origin).equal(callable)) return target;

  // The name has been given to another function since this graph first used it.
  details.callable = details.origin;
  return graph.Intern(name, std::move(details));
}

Expr ToExpr(nb::handle tree) {
  if (!PyTuple_Check(tree.ptr())) return Expr(ToNumber(tree));
  const std::string_view head = View(tree[0]);
  if (head == "Symbol") {
    return Expr(Symbol{.name = nb::cast<std::string>(tree[1]),
                       .type = nb::cast<NumberType>(tree[2]),
                       .hint = ToBound(tree[3]),
                       .lower = ToBound(tree[4]),
                       .upper = ToBound(tree[5]),
                       .positive = nb::cast<bool>(tree[6]),
                       .nonnegative = nb::cast<bool>(tree[7]),
                       .size_like = nb::cast<bool>(tree[8])});
  }
  std::vector<Expr> operands;
  for (size_t i = 1; i < nb::len(tree); ++i) operands.push_back(ToExpr(tree[i]));
  return {head, std::move(operands)};
}

DType ToDType(std::string_view name) {
  if (const std::optional<DType> dtype = ParseDType(name)) return *dtype;
  throw Error(ErrorCode::kUnsupported, Cat("fxir does not know the dtype '", name, "'"));
}

Op ToOp(std::string_view name) {
  if (const std::optional<Op> op = ParseOp(name)) return *op;
  throw ArgumentError(Cat("'", name, "' is not an opcode"));
}

}  // namespace fxir::python
