// Passes, calls and the effect analysis.

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include <cstdint>
#include <tuple>
#include <utility>

#include "fxir/interop/python/native/errors.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/weights.h"
#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/internal/builtin_pass.h"
#include "fxir/passes/operators/call.h"
#include "fxir/passes/pipeline.h"
#include "fxir/passes/transforms/dead_code.h"

namespace fxir::python {
namespace {

using namespace nb::literals;

// `run` takes the module's graph and a dict of the options given. It returns the number of changes.
Pass PythonPass(std::string name, std::string summary, nb::handle run,
                const std::vector<std::pair<std::string, uint8_t>>& options) {
  Pass pass{std::move(name), std::move(summary), nullptr};
  for (const auto& [option, kind] : options) {
    pass.options.push_back({option, static_cast<PassOption::Kind>(kind)});
  }
  pass.configure = [held = Hold(run)](const PassOptions& given) {
    return [held, given](GraphModule& module) {
      const WithGil gil;
      nb::dict values;
      for (const auto& [option, value] : given.values) values[ToStr(option)] = value;
      const auto changes = nb::cast<size_t>(Held(held)(Wrap(module), values));
      RefreshWeights(module);
      return PassResult{changes};
    };
  };
  pass.run = pass.configure({});
  return pass;
}

std::vector<PassReport> RunWithoutGil(GraphModule& module, std::vector<Pass> passes) {
  for (Pass& pass : passes) {
    if (!pass.run || pass.run.target<internal::BuiltinPass>() != nullptr) continue;
    pass.run = [run = std::move(pass.run)](GraphModule& each) {
      const WithGil gil;  // A pass of a user's extension may call Python.
      return run(each);
    };
  }
  const WithoutGil unlocked;
  return RunPasses(module, passes);
}

void BindPipeline(nb::module_& m) {
  nb::class_<Pass>(m, "Pass").def_ro("name", &Pass::name).def_ro("summary", &Pass::summary);
  nb::class_<PassReport>(m, "PassReport")
      .def_ro("name", &PassReport::name)
      .def_ro("changes", &PassReport::changes)
      .def_ro("seconds", &PassReport::seconds)
      .def_ro("notes", &PassReport::notes);
  m.def("python_pass", PythonPass);
  m.def("register_pass", RegisterPass);
  m.def("list_passes", ListPasses);
  m.def("find_passes", FindPasses);
  m.def("run_passes", RunWithoutGil);
}

void TakeEditsOfLayer(PyNode& node) {
  if (node.node->op() == Op::kCallModule) TakeEditsAlong(*node.owner.module(), node.node->target());
}

// Decoding runs Python code, which may edit the node, so all is read before it.
nb::tuple ResolveCall(PyNode& node) {
  TakeEditsOfLayer(node);
  CallResolver resolver(node.node->graph());
  const Call call = resolver.Resolve(node.node);
  std::vector<Kwarg> read;
  for (size_t i = 0; i < call.num_args(); ++i)
    read.push_back({std::string(call.arg_name(i)), call.arg(i)});
  nb::dict args;
  for (const auto& [name, value] : read) args[ToStr(name)] = node.owner.Decode(value);
  return nb::make_tuple(call.name(), args, call.is_in_place(), call.is_out(),
                        Effects(call.effects()));
}

bool IsImpure(PyNode& self, bool impure_random) {
  const Node* node = self.node;
  if (node->op() == Op::kPlaceholder || node->op() == Op::kOutput) return true;
  TakeEditsOfLayer(self);
  Effects effects = CallResolver(node->graph()).Resolve(node).effects();
  effects.random &= impure_random;
  return !effects.is_pure();
}

bool EraseDeadNodes(PyGraph& self, nb::handle is_impure) {
  CheckCallback(is_impure, "is_impure_node");
  RefreshWeights(*self.module());
  Graph& graph = self.graph();
  graph.Lint();
  if (is_impure.is_none()) return EliminateDeadCode(*self.module()).changes > 0;
  bool changed = false;
  for (Node* node : graph.nodes().reversed()) {
    if (nb::bool_(is_impure(self.Wrap(node))) || node->has_users()) continue;
    if (self.hooks.is_valid()) self.hooks.attr("erasing")(self.Wrap(node));
    graph.EraseNode(node);
    changed = true;
  }
  return changed;
}

void BindCalls(nb::module_& m) {
  nb::class_<Effects>(m, "Effects",
                      "What a call does beside reading its arguments and returning a result.")
      .def_ro("writes", &Effects::writes)
      .def_ro("random", &Effects::random)
      .def_ro("checks", &Effects::checks)
      .def_ro("changes_modes", &Effects::changes_modes)
      .def_ro("unknown", &Effects::unknown)
      .def_prop_ro("is_pure", &Effects::is_pure)
      .def("__getstate__",
           [](const Effects& self) {
             return std::tuple(self.writes, self.random, self.checks, self.changes_modes,
                               self.unknown);
           })
      .def("__setstate__",
           [](Effects* self, const std::tuple<bool, bool, bool, bool, bool>& state) {
             new (self) Effects();
             std::tie(self->writes, self->random, self->checks, self->changes_modes,
                      self->unknown) = state;
           })
      .def("__repr__", [](const Effects& self) {
        return nb::str("Effects(writes={}, random={}, checks={}, changes_modes={}, unknown={})")
            .format(self.writes, self.random, self.checks, self.changes_modes, self.unknown);
      });
  m.def("resolve_call", ResolveCall);
  nb::borrow<nb::class_<PyNode>>(nb::type<PyNode>())
      .def("is_impure", IsImpure, "impure_random"_a = true,
           "Whether the node may matter even if its result is unused. True for an unknown call.");
  nb::borrow<nb::class_<PyGraph>>(nb::type<PyGraph>())
      .def("eliminate_dead_code", EraseDeadNodes, "is_impure_node"_a = nb::none(),
           "Runs the pass `dce`, and returns whether it erased anything. With `is_impure_node` it\n"
           "erases each unused node of this graph alone for which that returns False.");
}

class PyEffectAnalysis : public GraphRef {
 public:
  explicit PyEffectAnalysis(PyGraph& graph)
      : GraphRef(graph),
        swaps_(graph.swaps()),
        compactions_(graph.compactions()),
        analysis_(graph.graph()) {}

  const EffectAnalysis& get() const {
    if (owner->swaps() != swaps_) {
      throw Error(ErrorCode::kInvalidArgument,
                  "the graph has changed modules since it was analysed; analyse it again");
    }
    if (owner->compactions() != compactions_) {
      throw Error(ErrorCode::kInvalidArgument,
                  "the graph was compacted since it was analysed; analyse it again");
    }
    return analysis_;
  }

 private:
  uint32_t swaps_;
  uint32_t compactions_;
  EffectAnalysis analysis_;
};

// A method of EffectAnalysis with Python's nodes in place of the pointers.
template <auto kMethod, typename... Nodes>
auto Ask(const PyEffectAnalysis& self, Nodes&... nodes) {
  return (self.get().*kMethod)(nodes.node...);
}

template <auto kMethod>
std::vector<NodeObject> AskForNodes(const PyEffectAnalysis& self, PyNode& node) {
  std::vector<NodeObject> nodes;
  for (Node* input : (self.get().*kMethod)(node.node)) nodes.push_back(node.owner.Wrap(input));
  return nodes;
}

void BindEffectAnalysis(nb::module_& m) {
  using A = EffectAnalysis;
  static const PyType_Slot kSlots[] = {TraverseSlot<PyEffectAnalysis>(), {}};
  nb::class_<PyEffectAnalysis>(
      m, "EffectAnalysis", nb::type_slots(kSlots),
      "Which values of a graph may share memory, and when they are written.\n\n"
      "It describes the graph as it was when this was made, and errs towards \"may\".")
      .def(
          "__init__",
          [](PyEffectAnalysis* self, PyGraph& graph) {
            RefreshWeights(*graph.module());
            new (self) PyEffectAnalysis(graph);
          },
          "graph"_a)
      .def("effects_of", Ask<&A::EffectsOf, PyNode>, "node"_a)
      .def("written_inputs", AskForNodes<&A::WrittenInputs>, "node"_a)
      .def("aliased_inputs", AskForNodes<&A::AliasedInputs>, "node"_a)
      .def("may_alias", Ask<&A::MayAlias, PyNode, PyNode>, "a"_a, "b"_a)
      .def("_alias_set_of", Ask<&A::AliasSetOf, PyNode>, "value"_a)
      .def("escapes", Ask<&A::Escapes, PyNode>, "value"_a)
      .def("is_written_after", Ask<&A::IsWrittenAfter, PyNode, PyNode>, "value"_a, "position"_a)
      .def("is_written_between", Ask<&A::IsWrittenBetween, PyNode, PyNode, PyNode>, "value"_a,
           "a"_a, "b"_a)
      .def("reads_change_between", Ask<&A::ReadsChangeBetween, PyNode, PyNode, PyNode>, "node"_a,
           "a"_a, "b"_a);
}

}  // namespace

void BindPasses(nb::module_& m) {
  BindPipeline(m);
  BindCalls(m);
  BindEffectAnalysis(m);
}

}  // namespace fxir::python
