// `decompose`, and the decompositions that users write in Python.

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/encode.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/shapes.h"
#include "fxir/ir/error.h"
#include "fxir/passes/transforms/builder.h"
#include "fxir/passes/transforms/decompose.h"

namespace fxir::python {
namespace {

// A Builder as `fxir._api.decompose` uses it. Python may keep it after its rule has returned.
class RuleRun {
 public:
  explicit RuleRun(Builder& builder)
      : builder_(&builder), node_(Wrap(const_cast<Node*>(builder.call().node()))) {}

  void End() { builder_ = nullptr; }

  nb::list Arguments(nb::handle operand) const {
    const Call& call = builder().call();
    nb::list all;
    for (size_t i = 0; i < call.num_args(); ++i) {
      all.append(nb::make_tuple(call.arg_name(i), Show(call.arg(i), operand)));
    }
    return all;
  }

  // `target` is a function, or the name of a method.
  nb::object Emit(nb::handle target, nb::handle args, nb::handle kwargs, nb::handle operand) const {
    Builder& open = builder();
    const python::Arguments call = Encoder().Call(args, kwargs);
    const Target interned = graph().Intern(target);
    return Show(nb::isinstance<nb::str>(target)
                    ? open.CallMethod(interned, call.positional(), call.kwargs)
                    : open.CallFunction(interned, call.positional(), call.kwargs),
                operand);
  }

 private:
  Builder& builder() const {
    if (builder_ != nullptr) return *builder_;
    throw Error(ErrorCode::kInvalidArgument, "a decomposition's value is used after it returned");
  }

  PyGraph& graph() const { return nb::cast<PyNode&>(node_).owner; }

  // What is the same in every call becomes plain Python, and anything else
  // `operand(arg, is_tensor, number_type)`.
  nb::object Show(const Arg& arg, nb::handle operand) const {
    const Value value = builder().ValueOf(arg);
    const bool is_constant = value.is_scalar() && value.scalar().kind() != Arg::Kind::kSymbolic;
    if (is_constant && !arg.is_sequence()) return graph().Decode(value.scalar());
    if (!arg.is_sequence() && !value.is_sequence()) {
      std::optional<NumberType> number;
      if (value.is_scalar()) number = value.scalar().as_symbolic().type;
      return operand(arg, value.is_tensor(), number);
    }
    nb::list items;
    const size_t count = arg.is_sequence() ? arg.size() : value.items().size();
    for (size_t i = 0; i < count; ++i) items.append(Show(builder().Item(arg, i), operand));
    return arg.kind() == Arg::Kind::kList ? nb::object(items) : nb::tuple(items);
  }

  Builder* builder_;
  nb::object node_;
};

// `function(run)` returns the result, NotImplemented, or the fxir.Error by which it gives up. A
// definition lasts for the rest of the process, so the function is never released.
Decomposition DecompositionOf(nb::handle function) {
  return [rule = function.inc_ref()](Builder& builder) {
    const WithGil gil;
    const nb::object run = nb::cast(RuleRun(builder));
    const absl::Cleanup end = [&] { nb::cast<RuleRun&>(run).End(); };
    const nb::object result = rule(run);
    if (nb::isinstance(result, Hook("Error"))) {
      throw Error(ErrorCode::kUnsupported, std::string(View(nb::str(result))));
    }
    return result.ptr() == Py_NotImplemented ? builder.Decline() : Encoder().Argument(result);
  };
}

}  // namespace

void BindDecompose(nb::module_& m) {
  nb::class_<RuleRun>(m, "RuleRun")
      .def("arguments", &RuleRun::Arguments)
      .def("emit", &RuleRun::Emit);
  m.def("set_decomposition",
        [](Operator& definition, nb::handle rule) { definition.Decompose(DecompositionOf(rule)); });
  m.def("decompose", [](GraphModule& module, std::vector<std::string> keep) {
    const auto kept = KeepAlive(module);
    const DecomposeResult result =
        CallWithoutGil([&] { return Decompose(module, {.keep = std::move(keep)}); });
    nb::list left;
    for (const auto& [node, graph, name, reason] : result.left) {
      left.append(nb::make_tuple(Wrap(node), graph, name, reason));
    }
    return left;
  });
}

}  // namespace fxir::python
