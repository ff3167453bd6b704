// Writing all of a graph's nodes into an empty torch.fx.Graph.

#include <algorithm>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/exporter.h"
#include "fxir/interop/python/native/fx_editor.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/graph_module.h"

namespace fxir::python {
namespace {

// The graph may be out of order, as it is in the middle of some passes.
void ExportNodes(const GraphModule& module, nb::object builder, nb::handle fx_graph) {
  FxEditor editor(fx_graph);
  Exporter exporter(std::move(builder), editor);
  nb::handle previous;
  for (const Node* node : module.graph().nodes()) {
    const nb::handle fx_node = exporter.FxNode(node);
    const FxArguments arguments = exporter.Arguments(node);
    editor.Insert(fx_node, previous, arguments, exporter.Metadata(node));
    previous = fx_node;
  }
  editor.Finish();
}

// The suffix that each base was last given.
nb::dict NameCounters(const GraphModule& module) {
  absl::flat_hash_map<uint32_t, uint32_t> highest;
  nb::dict counters;
  for (const Node* node : module.graph().nodes()) {
    const internal::Name name = Private().NameOf(node);
    if (name.suffix == internal::Name::kNoSuffix) continue;
    highest[name.base] = std::max(highest[name.base], name.suffix);
  }
  for (const auto& [base, suffix] : highest) {
    counters[ToStr(Private().BaseText(module.graph(), base))] = suffix;
  }
  return counters;
}

}  // namespace

void BindExport(nb::module_& m) {
  m.def("export_nodes", ExportNodes);
  m.def("name_counters", NameCounters);
}

}  // namespace fxir::python
