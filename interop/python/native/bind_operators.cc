// Operators' definitions, and the rules that users write in Python. Values cross as `fxir.Shape`
// and plain Python, so nothing needs torch.

#include <nanobind/operators.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include <utility>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/decode.h"
#include "fxir/interop/python/native/encode.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/shapes.h"
#include "fxir/passes/analysis/call_shapes.h"
#include "fxir/passes/analysis/verify.h"
#include "fxir/passes/operators/operator_info.h"

namespace fxir::python {
namespace {

using namespace nb::literals;

// The builder's methods return it, which Python has no use for.
template <auto kMethod, typename... Args>
void Apply(Operator& definition, Args... args) {
  (definition.*kMethod)(args...);
}

// A copy, so that a rule may keep it.
nb::object Describe(const CallShapes& shapes, Symbols symbols) {
  const Call& call = shapes.call();
  nb::dict args;
  for (size_t i = 0; i < call.num_args(); ++i)
    args[ToStr(call.arg_name(i))] = ToPython(shapes.arg(i), symbols);
  nb::dict layer;
  if (const Module* module = call.module()) {
    for (const Attributes* table :
         {&module->settings(), &module->parameters(), &module->buffers()}) {
      for (const auto& [name, arg] : *table)
        layer[ToStr(name)] = ToPython(Value::Scalar(arg), symbols);
    }
  }
  return Hook("CallShapes")(call.node()->name(), args, layer, ToPython(shapes.result(), symbols));
}

// A definition lasts for the rest of the process, so its functions are never released.
ShapeRule ShapeRuleOf(nb::handle function, Symbols symbols) {
  return [rule = function.inc_ref(), symbols](const CallShapes& call) {
    const WithGil gil;
    return ToValue(rule(Describe(call, symbols)));
  };
}

CostRule CostRuleOf(nb::handle function) {
  return [rule = function.inc_ref()](const CallShapes& call) {
    const WithGil gil;
    return nb::cast<Work>(Hook("returned_work")(rule(Describe(call, Symbols::kAsText))));
  };
}

void BindDefinitions(nb::module_& m) {
  using Text = std::string_view;
  nb::enum_<Autocast>(m, "Autocast")
      .value("none", Autocast::kNone)
      .value("lower", Autocast::kLower)
      .value("float32", Autocast::kFloat32)
      .value("widest", Autocast::kWidest)
      .value("unknown", Autocast::kUnknown);
  nb::class_<Operator>(m, "Operator")
      .def(nb::init<Text>())
      .def("signature", Apply<&Operator::Signature, Text>)
      .def("function", Apply<&Operator::Function, Text, Text>)
      .def("module", Apply<&Operator::Module, Text, Text>)
      .def("method", Apply<&Operator::Method, Text, Text>)
      .def("has_trait", [](Operator& self, Text name) { self.Is(ParseTrait(name)); })
      .def("runs_graphs", Apply<&Operator::RunsGraphs, std::vector<size_t>>)
      .def("autocasts", Apply<&Operator::Autocasts, Autocast, Autocast>)
      .def("in_place_flag", Apply<&Operator::InPlaceFlag, Text>)
      .def("writes", Apply<&Operator::Writes, Text, Text>)
      .def("aliases", Apply<&Operator::Aliases, Text>)
      .def("random", Apply<&Operator::Random, Text>)
      .def("checks", Apply<&Operator::Checks>)
      .def("changes_modes", Apply<&Operator::ChangesModes>)
      .def("unknown_effects", Apply<&Operator::UnknownEffects>)
      .def("shape",
           [](Operator& self, nb::handle rule) { self.Shape(ShapeRuleOf(rule, Symbols::kAsText)); })
      .def("symbolic_shape",
           [](Operator& self, nb::handle rule) {
             self.SymbolicShape(ShapeRuleOf(rule, Symbols::kAsExpr));
           })
      .def("cost", [](Operator& self, nb::handle rule) { self.Cost(CostRuleOf(rule)); });
  m.def("register_operator", RegisterOperator);
  m.def("operator_name", Private().OperatorSpelledBy);
}

nb::list ListAll() {
  nb::list all;
  for (const OperatorInfo& info : ListOperators()) {
    std::vector<std::string_view> traits;
    for (const Trait trait : info.traits) traits.push_back(TraitName(trait));
    all.append(nb::make_tuple(info.name, info.overloads, info.spellings, traits, info.effects,
                              info.has_shape_rule, info.has_work_rule, info.has_evaluation_rule,
                              info.has_decomposition));
  }
  return all;
}

// An operand is an Expr or an int, and so is the result.
template <Expr (*kOperation)(const Expr&, const Expr&)>
void BindArithmetic(nb::class_<Expr>& type, const char* name, const char* reflected) {
  type.def(
      name,
      [](const Expr& a, const Expr& b) { return ToPython(kOperation(a, b), Symbols::kAsExpr); },
      nb::is_operator());
  type.def(
      reflected,
      [](const Expr& b, const Expr& a) { return ToPython(kOperation(a, b), Symbols::kAsExpr); },
      nb::is_operator());
}

Expr Plus(const Expr& a, const Expr& b) { return a + b; }
Expr Minus(const Expr& a, const Expr& b) { return a - b; }
Expr Times(const Expr& a, const Expr& b) { return a * b; }

void BindExpr(nb::module_& m) {
  nb::class_<Expr> type(m, "Expr",
                        "A symbolic size, with Python's integer arithmetic. `Expr(\"n\")` is a new "
                        "one of at least 1.");
  type.def(nb::init_implicit<int64_t>(), "value"_a)
      .def(
          "__init__",
          [](Expr* self, const std::string& name) {
            new (self) Expr(Symbol{.name = name, .lower = int64_t{1}, .positive = true});
          },
          "name"_a)
      .def(
          "min", [](const Expr& a, const Expr& b) { return ToPython(Min(a, b), Symbols::kAsExpr); },
          "other"_a)
      .def(
          "max", [](const Expr& a, const Expr& b) { return ToPython(Max(a, b), Symbols::kAsExpr); },
          "other"_a)
      .def(
          "evaluate",
          [](const Expr& self, const std::map<std::string, int64_t>& dims) {
            return self.Evaluate(Bindings(dims.begin(), dims.end()));
          },
          "dims"_a,
          "Its value where the symbols have these values, or else their hints. None if there is "
          "none.")
      .def("__neg__", [](const Expr& self) { return -self; })
      .def("__bool__",
           [](const Expr& self) -> bool {
             throw Error(ErrorCode::kInvalidArgument,
                         "cannot branch on the symbolic size " + self.ToString());
           })
      .def(nb::self == Expr(), nb::sig("def __eq__(self, other: object, /) -> bool"),
           "Whether the two are the same expression.")
      .def("__getstate__", [](const Expr& self) { return nb::make_tuple(ToTree(self)); })
      .def("__setstate__",
           [](Expr* self, const nb::tuple& state) { new (self) Expr(ToExpr(state[0])); })
      .def("__hash__", &Expr::Hash)
      .def("__repr__", &Expr::ToString);
  BindArithmetic<Plus>(type, "__add__", "__radd__");
  BindArithmetic<Minus>(type, "__sub__", "__rsub__");
  BindArithmetic<Times>(type, "__mul__", "__rmul__");
  BindArithmetic<FloorDiv>(type, "__floordiv__", "__rfloordiv__");
  BindArithmetic<Mod>(type, "__mod__", "__rmod__");
}

}  // namespace

void BindOperators(nb::module_& m) {
  BindExpr(m);
  BindDefinitions(m);
  m.def("list_operators", ListAll);
  m.def("verify", [](const GraphModule& module) {
    const auto kept = KeepAlive(module);
    const WithoutGil unlocked;
    Verify(module);
  });
}

}  // namespace fxir::python
