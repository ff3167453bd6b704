// A node that needs no change is not touched, so that whoever compares the graph with its earlier
// state finds only the real edits.

#include "fxir/interop/pt2/internal/in_place.h"

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/node_map.h"

namespace fxir::internal::pt2 {
namespace {

using Names = std::map<std::string, std::string>;

void DeleteMembers(Module& module, const std::function<bool(const std::string&)>& keeps) {
  std::vector<std::string> names;
  for (const Attributes* table :
       {&module.parameters(), &module.buffers(), &std::as_const(module).settings()}) {
    for (const auto& [name, value] : *table) names.push_back(name);
  }
  for (const auto& [name, child] : module.children()) names.push_back(name);
  for (const std::string& name : names) {
    if (!keeps(name)) module.Delete(name);
  }
}

Names MakeGraphLike(Graph& target, const Graph& source) {
  absl::flat_hash_map<std::string, Node*> unmatched;
  for (Node* node : target.nodes()) unmatched[node->name()] = node;
  Names renamed;
  NodeMap<Node*> twins(source);
  const auto twin_of = [&twins](Node* node) { return Arg(twins[node]); };
  Node* last = nullptr;
  for (const Node* node : source.nodes()) {
    const std::string name = node->name();
    const Arg args = node->args().MapNodes(twin_of);
    std::vector<Kwarg> kwargs = node->kwargs();
    for (Kwarg& kwarg : kwargs) kwarg.value = kwarg.value.MapNodes(twin_of);

    Node* twin = nullptr;
    if (const auto found = unmatched.find(name);
        found != unmatched.end() && found->second->op() == node->op()) {
      twin = found->second;
      unmatched.erase(found);
      if (twin->target() != node->target()) twin->SetTarget(node->target());
      if (twin->args() != args) twin->SetArgs(args);
      if (twin->kwargs() != kwargs) twin->SetKwargs(kwargs);
    } else {
      twin = target.CreateNode(node->op(), node->target(), args, kwargs, name);
      if (twin->name() != name) renamed[name] = twin->name();
      if (twin->op() == Op::kPlaceholder) twin->SetTarget(twin->name());
    }
    if (twin->meta() != node->meta()) ShareMeta(twin, SharedMetaOf(node));
    if (twin->prev() != last) {
      last != nullptr ? last->Append(twin) : (*target.nodes().begin())->Prepend(twin);
    }
    last = twins[node] = twin;
  }

  // What is left has been pushed to the end, and only its like use it.
  for (Node* node = last->next(); node != nullptr; node = node->next()) {
    node->SetArgs({});
    node->SetKwargs({});
  }
  while (last->next() != nullptr) target.EraseNode(last->next());
  return renamed;
}

Names MakeModuleLike(Module& target, Module& source) {
  DeleteMembers(target, [&source](const std::string& name) { return source.Contains(name); });
  for (const auto& [name, value] : source.parameters()) target.AddParameter(name, value);
  for (const auto& [name, value] : source.buffers()) {
    target.AddBuffer(name, value, source.IsPersistent(name));
  }
  for (const auto& [name, value] : source.settings()) target.AddSetting(name, value);
  for (const auto& [name, child] : source.children()) {
    Module* old = target.FindSubmodule(name);
    if (old != nullptr && old->origin() != nullptr && old->origin() == child->origin()) {
      MakeModuleLike(*old, *child);
    } else {
      target.AddSubmodule(name, child);
    }
  }
  GraphModule* graph = target.as_graph_module();
  return graph != nullptr ? MakeGraphLike(graph->graph(), source.as_graph_module()->graph())
                          : Names();
}

}  // namespace

void StripToGraph(GraphModule& module) {
  absl::flat_hash_set<std::string> read;
  for (Node* node : module.graph().nodes()) {
    const std::string& target = node->target().str();
    if (node->op() == Op::kGetAttr) read.insert(target.substr(0, target.find('.')));
    if (node->op() != Op::kPlaceholder) continue;
    if (const InputSpec spec = node->input_spec(); !spec.path.empty()) module.Delete(spec.path);
    node->SetInputSpec({});
  }
  DeleteMembers(module, [&read](const std::string& name) { return read.contains(name); });
  module.set_output_specs({});
  module.set_convention({});
  AcceptRecords(module);
}

Names MakeLike(GraphModule& target, GraphModule& source) {
  Names renamed = MakeModuleLike(target, source);
  AcceptRecords(target);
  return renamed;
}

}  // namespace fxir::internal::pt2
