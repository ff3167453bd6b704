// Writes are traced to storages, so one through a tied or viewed weight counts for all of them.

#include "fxir/passes/analysis/internal/state/weights.h"

#include <cstdint>

#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/analysis/internal/alias/written_values.h"
#include "fxir/passes/analysis/internal/state/held_tensors.h"

namespace fxir::internal {

std::pair<std::string_view, std::string_view> SplitLastName(std::string_view path) {
  const size_t dot = path.rfind('.');
  if (dot == std::string_view::npos) return {{}, path};
  return {path.substr(0, dot), path.substr(dot + 1)};
}

const Module* SubmoduleOf(const Node* node) {
  const GraphModule* owner = node->graph().owner();
  const bool names_path = node->op() == Op::kCallModule || node->op() == Op::kGetAttr;
  return owner != nullptr && names_path ? owner->FindSubmodule(node->target()) : nullptr;
}

const Tensor* TensorOf(const Arg& arg) {
  if (!arg.is_node()) return arg.kind() == Arg::Kind::kTensor ? &arg.as_tensor() : nullptr;
  const Node* node = arg.as_node();
  const GraphModule* owner = node->graph().owner();
  return owner == nullptr || node->is_call() || node->is_erased() ? nullptr : owner->WeightOf(node);
}

void ShareEntry(const Module& from, std::string_view path, Module& to, std::string_view new_path) {
  const auto [parent_path, name] = SplitLastName(path);
  const Module* parent = from.FindSubmodule(parent_path);
  // The parent may be shared already.
  if (parent == nullptr || (to.FindSubmodule(parent_path) == parent && new_path == path)) return;
  if (const Arg* parameter = parent->parameters().Find(name)) {
    to.AddParameter(new_path, *parameter);
  } else if (const Arg* buffer = parent->buffers().Find(name)) {
    to.AddBuffer(new_path, *buffer, parent->IsPersistent(name));
  } else if (const auto* child = parent->children().Find(name)) {
    if (to.FindSubmodule(new_path) != child->get()) to.AddSubmodule(new_path, *child);
  } else if (const Arg* setting = parent->settings().Find(name)) {
    to.AddSetting(new_path, *setting);
  }
}

std::string_view NameOfWeight(const Module& layer, const Tensor& tensor) {
  for (const Attributes* table : {&layer.parameters(), &layer.buffers()}) {
    for (const auto& [name, value] : *table) {
      if (value.kind() == Arg::Kind::kTensor && value.as_tensor() == tensor) return name;
    }
  }
  return {};
}

bool IsReadable(const Tensor& tensor) {
  constexpr size_t kFew = size_t{1} << 16;
  return tensor.has_data() &&
         static_cast<size_t>(tensor.numel()) <= tensor.storage()->size() + kFew;
}

bool SameValues(const Tensor& a, const Tensor& b) {
  if (a.storage() == b.storage() && a.layout() == b.layout()) return true;
  return a.dtype() == b.dtype() && a.sizes() == b.sizes() && IsReadable(a) && IsReadable(b) &&
         a.ToBytes() == b.ToBytes();
}

WrittenWeights::WrittenWeights(const GraphModule& module) {
  module.ForEachGraph([&](const std::string&, const GraphModule& each) { Scan(each.graph()); });
  for (const auto& [kind, target] : module.output_specs()) {
    if (kind != OutputKind::kParameterMutation && kind != OutputKind::kBufferMutation) continue;
    if (const Arg* weight = module.FindAttribute(target)) Add(*weight);
  }
}

void WrittenWeights::Scan(const Graph& graph) {
  const EffectAnalysis effects(graph);
  CallResolver resolver(graph);
  absl::flat_hash_set<uint32_t> written_sets;
  for (const Node* node : graph.nodes()) {
    if (!effects.EffectsOf(node).writes) continue;
    for (const Node* input : effects.WrittenInputs(node)) {
      written_sets.insert(effects.AliasSetOf(input));
    }
    // A nested graph has a scan of its own.
    const Module* layer = SubmoduleOf(node);
    if (layer != nullptr && !layer->as_graph_module() && !resolver.Resolve(node).is_in_place()) {
      Add(*layer);
    }
  }
  if (written_sets.empty()) return;
  // All inputs are one alias set, so a lifted weight needs a closer look.
  const NodeMap<bool> is_written = FindWrittenValues(graph, effects);
  for (Node* node : graph.nodes()) {
    if (node->is_call() || !written_sets.contains(effects.AliasSetOf(node))) continue;
    if (node->op() == Op::kPlaceholder && !is_written[node]) continue;
    if (const Tensor* tensor = TensorOf(node)) Add(*tensor);
    if (const Module* layer = SubmoduleOf(node)) Add(*layer);
  }
}

void WrittenWeights::Add(const Arg& arg) {
  ForEachTensor(arg, [&](const Tensor& tensor) { storages_.insert(tensor.storage().get()); });
}

void WrittenWeights::Add(const Module& layer) {
  if (!layers_.insert(&layer).second) return;
  ForEachTensor(layer, [&](const Tensor& tensor) { Add(tensor); });
}

}  // namespace fxir::internal
