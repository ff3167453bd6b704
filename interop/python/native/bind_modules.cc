// The module table, as the package's Python half fills and reads it. None of this is public.

#include "absl/container/flat_hash_set.h"
#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/decode.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/weights.h"
#include "fxir/ir/graph_module.h"

namespace fxir::python {
namespace {

using namespace nb::literals;
using Entries = std::vector<std::pair<std::string, Arg>>;

Entries ToEntries(const Attributes& table) { return {table.begin(), table.end()}; }

// The first Python object that a value in this graph was read from and `accept` takes.
nb::object FindValueOrigin(const GraphModule& module, const nb::callable& accept) {
  for (const Node* node : module.graph().nodes()) {
    const nb::handle origin = Held(node->value().origin());
    if (origin && nb::cast<bool>(accept(origin))) return nb::borrow(origin);
  }
  return nb::none();
}

// Each distinct symbol in the values of this graph's own nodes, as a tree.
nb::list SymbolsOf(const GraphModule& module) {
  std::vector<Symbol> symbols;
  absl::flat_hash_set<std::string> names;
  const auto add = [&](const Expr& expr) {
    if (expr.is_int()) return;
    expr.ForEachSymbol([&](const Symbol& symbol) {
      if (names.insert(symbol.name).second) symbols.push_back(symbol);
    });
  };
  std::vector<Value> pending;
  for (const Node* node : module.graph().nodes()) pending.push_back(node->value());
  while (!pending.empty()) {
    const Value value = std::move(pending.back());
    pending.pop_back();
    if (value.is_tensor()) {
      for (const Expr& size : value.tensor().sizes) add(size);
    } else if (value.is_sequence()) {
      for (const Value& item : value.items()) pending.push_back(item);
    } else if (value.is_scalar() && value.scalar().kind() == Arg::Kind::kSymbolic) {
      add(value.scalar().as_symbolic().expr);
    }
  }
  nb::list trees;
  for (const Symbol& symbol : symbols) trees.append(ToTree(Expr(symbol)));
  return trees;
}

const PyType_Slot kModuleSlots[] = {{Py_tp_traverse, reinterpret_cast<void*>(TraverseModule)},
                                    {Py_tp_clear, reinterpret_cast<void*>(ClearModule)},
                                    {}};

void BindConvention(nb::module_& m) {
  nb::class_<TreeSpec>(m, "TreeSpec")
      .def(nb::init<>())
      .def(nb::init<Arg, Arg, std::vector<TreeSpec>>())
      .def_ro("type", &TreeSpec::type)
      .def_ro("context", &TreeSpec::context)
      .def_ro("children", &TreeSpec::children)
      .def_prop_ro("is_leaf", &TreeSpec::is_leaf);

  nb::class_<CallingConvention> convention(m, "Convention");
  nb::enum_<CallingConvention::Kind>(convention, "Kind")
      .value("PLAIN", CallingConvention::Kind::kPlain)
      .value("PYTREE", CallingConvention::Kind::kPytree)
      .value("BOXED", CallingConvention::Kind::kBoxed)
      .value("CUSTOM", CallingConvention::Kind::kCustom);
  convention.def(nb::init<>())
      .def_rw("kind", &CallingConvention::kind)
      .def_rw("arg_names", &CallingConvention::arg_names)
      .def_rw("in_spec", &CallingConvention::in_spec)
      .def_rw("out_spec", &CallingConvention::out_spec, nb::for_setter(nb::arg("value").none()))
      .def_rw("custom", &CallingConvention::custom)
      .def("equals", [](const CallingConvention& a, const CallingConvention& b) { return a == b; });
}

void BindModule(nb::module_& m) {
  nb::class_<Module>(m, "Module", nb::type_slots(kModuleSlots))
      .def_static("create", [] { return Module::Create(); })
      .def_prop_ro("key", [](const Module& module) { return reinterpret_cast<uintptr_t>(&module); })
      .def_prop_rw(
          "type",
          [](const Module& module) {
            return std::pair(module.type().module(), module.type().path());
          },
          [](Module& module, const std::pair<std::string, std::string>& name) {
            module.set_type({name.first, name.second});
          })
      .def_prop_rw("training", &Module::training, &Module::set_training)
      .def_prop_rw("is_snapshot", &Module::is_snapshot, &Module::set_is_snapshot)
      .def_prop_rw(
          "origin",
          [](const Module& module) {
            const nb::handle origin = OriginOf(module);
            return origin ? nb::borrow(origin) : nb::none();
          },
          [](Module& module, nb::handle origin) { module.set_origin(Hold(origin)); })
      .def_prop_ro("settings", [](const Module& module) { return ToEntries(module.settings()); })
      .def_prop_ro("parameters",
                   [](const Module& module) { return ToEntries(module.parameters()); })
      .def_prop_ro("buffers", [](const Module& module) { return ToEntries(module.buffers()); })
      .def_prop_ro("hooks", [](const Module& module) { return ToEntries(module.hooks()); })
      .def_prop_ro("meta", [](const Module& module) { return ToEntries(module.meta()); })
      .def_prop_ro("children",
                   [](const Module& module) {
                     return std::vector<std::pair<std::string, std::shared_ptr<Module>>>(
                         module.children().begin(), module.children().end());
                   })
      .def("is_persistent", &Module::IsPersistent)
      .def("set_setting", [](Module& module, std::string_view name,
                             const Arg& value) { module.settings().Set(name, value); })
      .def("set_hook", [](Module& module, std::string_view name,
                          const Arg& value) { module.hooks().Set(name, value); })
      .def("set_meta", [](Module& module, std::string_view name,
                          const Arg& value) { module.meta().Set(name, value); })
      .def("add_submodule",
           [](Module& module, std::string_view path, std::shared_ptr<Module> child) {
             module.AddSubmodule(path, std::move(child));
           })
      .def("add_parameter", &Module::AddParameter)
      .def("add_buffer", &Module::AddBuffer)
      .def("add_setting", &Module::AddSetting)
      .def("delete", &Module::Delete)
      .def("find_submodule",
           [](Module& module, std::string_view path) -> std::optional<std::shared_ptr<Module>> {
             Module* found = module.FindSubmodule(path);
             if (found == nullptr) return std::nullopt;
             return found->shared_from_this();
           })
      .def("find_attribute",
           [](const Module& module, std::string_view path) {
             const Arg* found = module.FindAttribute(path);
             return found != nullptr ? std::optional(*found) : std::nullopt;
           })
      .def("modules",
           [](Module& root) {
             std::vector<std::pair<std::string, std::shared_ptr<Module>>> modules;
             root.ForEachModule([&modules](const std::string& path, Module& module) {
               modules.emplace_back(path, module.shared_from_this());
             });
             return modules;
           })
      .def("shared_tensors", SharedTensors)
      .def("refresh_weights", RefreshWeights)
      .def("erase_meta", [](Module& module, std::string_view name) { module.meta().Erase(name); })
      .def("clone", &Module::CloneModule);
}

}  // namespace

void BindModules(nb::module_& m) {
  BindConvention(m);
  BindModule(m);
  nb::class_<GraphModule, Module>(m, "GraphModule", nb::type_slots(kModuleSlots))
      .def_static("create", &GraphModule::Create)
      .def_prop_ro("graph", [](GraphModule& module) { return Wrap(module); })
      .def_prop_rw("name", &GraphModule::name, &GraphModule::set_name)
      .def_prop_rw("is_bare", &GraphModule::is_bare, &GraphModule::set_is_bare)
      .def_prop_rw("convention", &GraphModule::convention, &GraphModule::set_convention,
                   nb::rv_policy::copy)
      .def("graphs",
           [](GraphModule& root) {
             std::vector<std::pair<std::string, std::shared_ptr<GraphModule>>> graphs;
             root.ForEachGraph([&graphs](const std::string& path, GraphModule& each) {
               graphs.emplace_back(path,
                                   std::static_pointer_cast<GraphModule>(each.shared_from_this()));
             });
             return graphs;
           })
      .def("find_value_origin", FindValueOrigin)
      .def("symbols", SymbolsOf)
      .def("adopt_named", Private().AdoptNamed)
      .def("lint",
           [](GraphModule& module) {
             TakeEdits(module);
             module.Lint();
           })
      .def("clone", &GraphModule::Clone);
}

}  // namespace fxir::python
