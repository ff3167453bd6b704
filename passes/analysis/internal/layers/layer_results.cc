// A pass may have erased a result that nothing used. The structure then no longer fits its nodes,
// and is not used.

#include "fxir/passes/analysis/internal/layers/layer_results.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/passes/analysis/internal/scopes/scope_path.h"

namespace fxir::internal {
namespace {

// As kReturnedKey describes it. None if it is malformed, which then fits no nodes.
Arg ReadStructure(const Arg& noted) {
  const std::string_view type =
      noted.size() > 0 && noted[0].is_string() ? noted.begin()->text() : "";
  if (type == "tensor") return Arg::Ellipsis();
  if (type.empty() || type == "constant") return noted.size() == 2 ? noted[1] : Arg();
  std::vector<Arg> items;
  std::transform(noted.begin() + 1, noted.end(), std::back_inserter(items), ReadStructure);
  if (type == "dict")
    return items.size() % 2 == 0 ? Arg::Container(Arg::Kind::kDict, items) : Arg();
  if (type == "list") return List(items);
  return type == "tuple" ? Tuple(items) : Arg::NamedTuple(std::string(type), items);
}

size_t CountHoles(const Arg& structure) {
  size_t holes = structure.kind() == Arg::Kind::kEllipsis ? 1 : 0;
  for (const Arg& item : structure) holes += CountHoles(item);
  return holes;
}

Arg Fill(const Arg& structure, std::vector<Node*>::const_iterator& next) {
  if (structure.kind() == Arg::Kind::kEllipsis) return *next++;
  if (!structure.is_container()) return structure;
  std::vector<Arg> items;
  for (const Arg& item : structure) items.push_back(Fill(item, next));
  const bool has_class =
      structure.kind() == Arg::Kind::kNamedTuple || structure.kind() == Arg::Kind::kObject;
  return Arg::Container(structure.kind(), items, has_class ? structure.reference() : Reference());
}

std::optional<LayerResult> IfItFits(LayerResult result) {
  if (CountHoles(result.structure) != result.nodes.size()) return std::nullopt;
  return result;
}

}  // namespace

Arg LayerResult::Assemble() const {
  auto next = nodes.cbegin();
  return Fill(structure, next);
}

LayerResults::LayerResults(const Graph& graph, const ModuleCalls& calls, const DataFlow& flow)
    : calls_(calls), flow_(flow) {
  for (Node* node : graph.nodes()) {
    for (const Arg& mark : node->meta().extra.Get(kReturnedKey)) {
      if (mark.size() != 3 || !mark[0].is_string() || !mark[2].is_int()) continue;
      Marks& marks = marks_[std::string(mark.begin()->text())];
      marks.structure = ReadStructure(mark[1]);
      marks.nodes.try_emplace(mark[2].as_int(), node);
    }
  }
}

LayerResult LayerResults::Of(const ModuleCall* call, std::span<Node* const> nodes) const {
  if (call != nullptr) {
    if (std::optional<LayerResult> marked = Marked(*call)) return *std::move(marked);
    if (std::optional<LayerResult> known = OfTorchLayer(*call, nodes)) return *std::move(known);
  }
  std::vector<Node*> results =
      flow_.ResultsOf(nodes, [&](const Node* node) { return IsWithin(calls_.Of(node), call); });
  const std::vector<Arg> holes(results.size(), Arg::Ellipsis());
  return {results.size() == 1 ? holes.front() : Tuple(holes), std::move(results)};
}

std::optional<LayerResult> LayerResults::Marked(const ModuleCall& call) const {
  const auto marks = marks_.find(call.recorded_id);
  if (marks == marks_.end()) return std::nullopt;
  LayerResult result{marks->second.structure, {}};
  for (const auto& [position, node] : marks->second.nodes) result.nodes.push_back(node);
  return IfItFits(std::move(result));
}

// Export keeps every result of these, so they are the values that the layer itself does not read.
std::optional<LayerResult> LayerResults::OfTorchLayer(const ModuleCall& call,
                                                      std::span<Node* const> nodes) const {
  if (!call.type.starts_with("torch.nn.")) return std::nullopt;
  std::vector<Node*> ends;
  std::ranges::copy_if(nodes, std::back_inserter(ends), [&](const Node* node) {
    return node->value().is_tensor() && std::ranges::none_of(node->users(), [&](const Node* user) {
             return flow_.IsData(user) && IsWithin(calls_.Of(user), &call);
           });
  });
  const Arg hole = Arg::Ellipsis();
  if (call.type == "torch.nn.LSTM") return IfItFits({Tuple{hole, Tuple{hole, hole}}, ends});
  if (call.type == "torch.nn.GRU" || call.type == "torch.nn.RNN" ||
      call.type == "torch.nn.LSTMCell") {
    return IfItFits({Tuple{hole, hole}, ends});
  }
  if (call.type != "torch.nn.MultiheadAttention") return std::nullopt;

  // The attention's weights come second. They are None where it took the fused kernel.
  CallResolver resolver(nodes.front()->graph());
  absl::flat_hash_set<const Node*> projected;  // What follows from the last use of a weight.
  bool is_fused = false;
  for (const Node* node : nodes) {
    const NodeList inputs = node->inputs();
    const auto is_weight = [this](const Node* input) {
      return flow_.CategoryOf(input) == DataFlow::Category::kWeight;
    };
    if (std::ranges::any_of(inputs, is_weight)) {
      projected = {node};
    } else if (std::ranges::any_of(inputs,
                                   [&](Node* input) { return projected.contains(input); })) {
      projected.insert(node);
    }
    is_fused |=
        resolver.Resolve(node).FindArg("is_causal").has_value() && node->value().is_tensor();
  }
  if (ends.size() == 2 && projected.contains(ends[1])) std::swap(ends[0], ends[1]);
  return IfItFits({Tuple{hole, is_fused ? Arg() : hole}, ends});
}

}  // namespace fxir::internal
