// Exported programs and guards, for `fxir._crossing.programs` and `guards`. None of this is public.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/extension/internal/program_api.h"
#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/decode.h"
#include "fxir/interop/python/native/encode.h"

namespace fxir::python {
namespace {

using internal::pt2::Argument;
using internal::pt2::CallSignature;
using internal::pt2::Program;

using Bound = std::optional<Number>;
using Paths = std::vector<std::string>;

// The placeholders and the results, each with its kind and its path or target.
using Described = std::vector<std::tuple<Argument, std::string_view, std::string>>;

std::pair<Described, Described> Describe(const Program& program) {
  const GraphSignature signature = program.module->signature();
  const Arg results = program.module->graph().output_node()->arg(0);
  Described inputs;
  Described outputs;
  for (const auto& [node, spec] : signature.inputs) {
    inputs.emplace_back(Programs().ArgumentOf(node), KindName(spec.kind), spec.path);
  }
  for (const auto& [kind, target] : signature.outputs) {
    outputs.emplace_back(Programs().ArgumentOf(results[outputs.size()]), KindName(kind), target);
  }
  return {std::move(inputs), std::move(outputs)};
}

// Makes all values ones that `to_fx` builds anew, in one fake mode.
void ForgetFakes(GraphModule& module) {
  const auto forget = [](const auto& self, const Value& value) -> Value {
    if (value.is_scalar() && value.scalar().kind() == Arg::Kind::kOpaque) return value;
    std::vector<Value> items;
    for (const Value& item : value.items()) items.push_back(self(self, item));
    if (!value.is_sequence()) return value.WithOrigin(nullptr);
    return value.kind() == Value::Kind::kList ? Value::List(items) : Value::Tuple(items);
  };
  module.ForEachGraph([&](const std::string&, GraphModule& each) {
    for (Node* node : each.graph().nodes()) {
      if (!node->value().is_known()) continue;
      const Meta meta = Programs().WithValue(node->meta(), forget(forget, node->value()));
      Private().ShareMeta(node, std::make_shared<const Meta>(meta));
    }
  });
  Private().AcceptRecords(module);
}

void BindParts(nb::module_& m) {
  nb::class_<Argument> argument(m, "Argument");
  nb::enum_<Argument::Kind>(argument, "Kind")
      .value("TENSOR", Argument::Kind::kTensor)
      .value("SYM_INT", Argument::Kind::kSymInt)
      .value("SYM_FLOAT", Argument::Kind::kSymFloat)
      .value("SYM_BOOL", Argument::Kind::kSymBool)
      .value("TOKEN", Argument::Kind::kToken)
      .value("OBJECT", Argument::Kind::kObject)
      .value("CONSTANT", Argument::Kind::kConstant);
  argument.def(nb::init<Argument::Kind, std::string, Arg>())
      .def_ro("kind", &Argument::kind)
      .def_ro("name", &Argument::name)
      .def_ro("value", &Argument::value);
  nb::class_<CallSignature>(m, "CallSignature")
      .def(nb::init<std::vector<Argument>, std::vector<Argument>, TreeSpec, TreeSpec,
                    std::optional<Paths>>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_ro("inputs", &CallSignature::inputs)
      .def_ro("outputs", &CallSignature::outputs)
      .def_ro("in_spec", &CallSignature::in_spec)
      .def_ro("out_spec", &CallSignature::out_spec)
      .def_ro("arg_names", &CallSignature::arg_names);
}

using Calls = std::vector<std::pair<std::string, std::optional<CallSignature>>>;
using Ranges = std::vector<std::tuple<nb::object, Bound, Bound>>;

void BindWhole(nb::module_& m) {
  nb::class_<Program>(m, "Program")
      .def(nb::init<>())
      .def_rw("module", &Program::module)
      .def_rw("input_paths", &Program::input_paths)
      .def_rw("has_sample_inputs", &Program::has_sample_inputs)
      .def_rw("dialects", &Program::dialects)
      .def_prop_rw(
          "calls",
          [](const Program& program) {
            Calls calls;
            for (const auto& [path, signature] : program.calls) calls.emplace_back(path, signature);
            return calls;
          },
          [](Program& program, const Calls& calls) {
            for (const auto& [path, signature] : calls) program.calls.push_back({path, signature});
          })
      .def_prop_rw(
          "ranges",
          [](const Program& program) {
            Ranges ranges;
            for (const auto& [size, lower, upper] : program.ranges) {
              ranges.emplace_back(ToTree(size), lower, upper);
            }
            return ranges;
          },
          [](Program& program, const Ranges& ranges) {
            for (const auto& [size, lower, upper] : ranges) {
              program.ranges.push_back({ToExpr(size), lower, upper});
            }
          })
      .def_prop_rw(
          "guards_code",
          [](const Program& program) {
            const Paths paths = Programs().InputPaths(program.module->convention(), {});
            Paths code;
            for (const Expr& guard : program.guards)
              code.push_back(Programs().PrintGuard(guard, paths));
            return code;
          },
          [](Program& program, const Paths& code) {
            const Paths paths = program.input_paths.empty()
                                    ? Programs().InputPaths(program.module->convention(), {})
                                    : program.input_paths;
            for (const std::string& text : code)
              program.guards.push_back(Programs().ParseGuard(text, paths));
          })
      .def_prop_ro("extras",
                   [](const Program& program) {
                     return std::map<std::string, Arg>(program.extras.begin(),
                                                       program.extras.end());
                   })
      .def("set_extra", [](Program& program, std::string_view key,
                           const Arg& value) { program.extras.Set(key, value); })
      .def("describe", Describe)
      .def("to_module", [](const Program& program) { return Programs().ToModule(program); });
}

}  // namespace

void BindProgram(nb::module_& m) {
  BindParts(m);
  BindWhole(m);
  m.def("to_program", Programs().ToProgram);
  m.def("strip_to_graph", Programs().StripToGraph);
  m.def("make_like", Programs().MakeLike);
  m.def("forget_fakes", ForgetFakes);
  m.def("intern_callable",
        [](GraphModule& module, nb::handle function) { InternCallable(module.graph(), function); });
  m.def("move_to_device", Programs().MoveToDevice);
  m.def("parse_guards", [](const Paths& code) {
    std::vector<Arg> guards;
    for (const std::string& text : code) {
      guards.emplace_back(SymbolicNumber{NumberType::kBool, Programs().ParseGuard(text, {})});
    }
    return guards;
  });
  m.def("print_guards", [](const std::vector<Arg>& guards) {
    Paths code;
    for (const Arg& guard : guards)
      code.push_back(Programs().PrintGuard(guard.as_symbolic().expr, {}));
    return code;
  });
}

}  // namespace fxir::python
