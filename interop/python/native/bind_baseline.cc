// What `fxir.edit` compares with at its end: each graph and each module as it was read.

#include <algorithm>

#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/graph_patch.h"

namespace fxir::python {
namespace {

// The modules of a table as they were when it was read, without their graphs.
class TableBaseline {
 public:
  explicit TableBaseline(Module& root) {
    root.ForEachModule([this](const std::string&, Module& module) {
      before_.try_emplace(
          &module, Entry{module.shared_from_this(), module.type(), module.training(),
                         module.settings(), module.parameters(), module.buffers(), module.hooks(),
                         Persistence(module), module.children()});
    });
  }

  // Whether the torch module that it was read from still stands for it. That of a graph is edited
  // in place, so it always does.
  bool IsReusable(const Module& module) const {
    return before_.contains(&module) &&
           (module.as_graph_module() != nullptr || IsUnchanged(module));
  }

  // Whether it holds all that it did, and no more. A graph's nodes do not count, nor does metadata.
  bool IsUnchanged(const Module& module) const {
    const Entry& old = before_.at(&module);
    return module.type() == old.type && module.training() == old.training &&
           module.settings() == old.settings && module.parameters() == old.parameters &&
           module.buffers() == old.buffers && module.hooks() == old.hooks &&
           Persistence(module) == old.persistence && module.children() == old.children &&
           std::ranges::all_of(module.children(),
                               [this](const auto& child) { return IsReusable(*child.second); });
  }

 private:
  struct Entry {
    std::shared_ptr<Module> kept;  // So that no other module gets its address.
    Reference type;
    bool training;
    Attributes settings, parameters, buffers, hooks;
    std::vector<bool> persistence;
    OrderedMap<std::shared_ptr<Module>> children;
  };

  static std::vector<bool> Persistence(const Module& module) {
    std::vector<bool> flags;
    for (const auto& buffer : module.buffers()) flags.push_back(module.IsPersistent(buffer.first));
    return flags;
  }

  absl::flat_hash_map<const Module*, Entry> before_;
};

}  // namespace

void BindBaseline(nb::module_& m) {
  nb::class_<GraphBaseline>(m, "GraphBaseline")
      .def(nb::init<std::shared_ptr<GraphModule>>())
      .def("is_unchanged", &GraphBaseline::IsUnchanged);
  nb::class_<GraphPatch>(m, "GraphPatch")
      .def(nb::init<const GraphBaseline&, nb::handle, nb::list, nb::object>())
      .def("apply", &GraphPatch::Apply);
  nb::class_<TableBaseline>(m, "TableBaseline")
      .def(nb::init<Module&>())
      .def("is_reusable", &TableBaseline::IsReusable)
      .def("is_unchanged", &TableBaseline::IsUnchanged);
}

}  // namespace fxir::python
