// A weight goes to the replacement's of the same name, or else to the only one whose name ends
// alike. The replacement's other weights are copied, so that the new layers train apart.

#include "fxir/passes/rewrite/internal/carried_weights.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_replace.h"
#include "fxir/passes/analysis/internal/state/weights.h"

namespace fxir::internal {
namespace {

std::string_view LastName(std::string_view path) { return SplitLastName(path).second; }

// The paths of the parameters, and of the buffers that a state_dict holds and that are no counters.
std::vector<std::string> TrainedWeightsOf(const Module& layer) {
  std::vector<std::string> paths;
  layer.ForEachModule([&](const std::string& path, const Module& each) {
    for (const auto& [name, weight] : each.parameters()) {
      if (TensorOf(weight) != nullptr) paths.push_back(JoinPath(path, name));
    }
    for (const auto& [name, weight] : each.buffers()) {
      const Tensor* tensor = TensorOf(weight);
      if (tensor != nullptr && IsFloating(tensor->dtype()) && each.IsPersistent(name)) {
        paths.push_back(JoinPath(path, name));
      }
    }
  });
  return paths;
}

// Nothing unless `input` is a parameter or a buffer.
std::optional<std::string> NameWithin(const LayerCall& layer, const Node* input) {
  const GraphModule& owner = *input->graph().owner();
  const InputSpec spec = input->input_spec();
  const std::string& path = input->op() == Op::kGetAttr ? input->target().str() : spec.path;
  if (path.empty() && spec.is_weight() && spec.kind != InputKind::kConstant) {
    // torch.compile's input for `mlp.up.weight` is named
    // `..._modules_mlp_modules_up_parameters_weight_`, and export's `p_mlp_up_weight`.
    const std::string& name = input->target();
    std::string dotted =
        absl::StrReplaceAll(name, {{"_modules_", "."}, {"_parameters_", "."}, {"_buffers_", "."}});
    if (dotted == name) return name.substr(name.rfind('_') + 1);
    dotted.pop_back();
    const std::string prefix = Cat(".", layer.path, ".");
    const size_t start = dotted.find(prefix);
    return start != dotted.npos ? dotted.substr(start + prefix.size())
                                : std::string(LastName(dotted));
  }
  if (owner.FindParameter(path) == nullptr && owner.FindBuffer(path) == nullptr) return {};
  const std::string prefix = Cat(layer.path, ".");
  return path.starts_with(prefix) ? path.substr(prefix.size()) : std::string(LastName(path));
}

// A nested graph is given weights without their paths, so only its use of them tells their names.
std::optional<std::string> NameByUse(const LayerCall& layer, const Call& call, Node* input) {
  if (input->op() == Op::kGetAttr) return {};
  for (const std::string_view name : kWeightParameters) {
    if (call.arg(name) == Arg(input) && std::ranges::count(layer.nodes, input) == 0) {
      return std::string(name);
    }
  }
  return {};
}

void AddWeightsOf(const Bound& bound, SweepState& sweep, std::vector<MatchedWeight>& weights) {
  if (bound.layer == nullptr) {
    const Node* call = bound.value->as_node();
    const Module* layer = SubmoduleOf(call);
    if (layer == nullptr) return;
    for (const std::string& name : TrainedWeightsOf(*layer)) {
      weights.push_back({call->target(), name, JoinPath(call->target(), name)});
    }
    return;
  }
  absl::flat_hash_set<std::string> seen;
  for (Node* node : bound.layer->nodes) {
    for (Node* input : node->inputs()) {
      std::optional<std::string> name = NameWithin(*bound.layer, input);
      if (!name) name = NameByUse(*bound.layer, sweep.Resolve(node), input);
      if (!name || !seen.insert(input->is_call() ? input->name() : input->target().str()).second)
        continue;
      weights.push_back({.layer = bound.layer->path, .name = *name, .node = input});
    }
    const Module* inner = node->op() == Op::kCallModule ? SubmoduleOf(node) : nullptr;
    if (inner == nullptr || !seen.insert(node->target().str()).second) continue;
    for (const std::string& name : TrainedWeightsOf(*inner)) {
      const std::string path = JoinPath(node->target(), name);
      std::string_view relative = path;
      Consume(relative, Cat(bound.layer->path, "."));
      weights.push_back({bound.layer->path, std::string(relative), path});
    }
  }
}

// The one of `paths` for `weight`. Null if there is none, or if several would do.
const std::string* FindNamesake(const MatchedWeight& weight,
                                const std::vector<MatchedWeight>& weights,
                                const std::vector<std::string>& paths) {
  if (std::ranges::count(weights, weight.name, &MatchedWeight::name) > 1) return nullptr;
  const auto only = [&](const auto& fits) {
    return std::ranges::count_if(paths, fits) == 1 ? &*std::ranges::find_if(paths, fits) : nullptr;
  };
  if (const std::string* same =
          only([&](const std::string& path) { return path == weight.name; })) {
    return same;
  }
  const std::string suffix = Cat(".", weight.name);
  const std::string* below = only([&](const std::string& path) { return path.ends_with(suffix); });
  if (below != nullptr) return below;
  const auto ends_alike = [&](std::string_view name) {
    return LastName(name) == LastName(weight.name);
  };
  const bool is_alone = std::ranges::count_if(weights, ends_alike, &MatchedWeight::name) == 1;
  return is_alone ? only(ends_alike) : nullptr;
}

const Tensor* TensorBehind(const MatchedWeight& weight, const GraphModule& owner) {
  return weight.node != nullptr ? owner.WeightOf(weight.node)
                                : &owner.FindAttribute(weight.path)->as_tensor();
}

void SetWeight(Module& table, const std::string& path, const Tensor& tensor) {
  table.FindParameter(path) != nullptr ? table.AddParameter(path, tensor)
                                       : table.AddBuffer(path, tensor);
}

Tensor CopyOf(const Tensor& tensor) {
  if (!IsReadable(tensor)) return tensor;
  Tensor::Layout layout = tensor.layout();
  layout.strides.clear();
  layout.offset = 0;
  return Tensor(std::move(layout), Storage::FromBytes(tensor.ToBytes()));
}

// The pattern's layers that a fixed replacement does not put others in the place of.
absl::flat_hash_set<const Module*> FindKeptLayers(const Plan& plan) {
  const Pattern& replacement = plan.rule().replacement;
  if (!replacement) return {};
  absl::flat_hash_set<const Module*> kept;
  for (const Node* use : replacement.module()->graph().nodes()) {
    if (use->op() != Op::kCallModule && use->op() != Op::kGetAttr) continue;
    const std::string& target = use->target();
    const std::string_view path =
        use->op() == Op::kGetAttr ? SplitLastName(target).first : std::string_view(target);
    if (const Node* shared = plan.FindSharedLayer(replacement, path))
      kept.insert(SubmoduleOf(shared));
    // Where both sides have a live layer of one class and path, the replacement's is meant.
    const Module* ours = plan.module().FindSubmodule(path);
    const Module* theirs = replacement.module()->FindSubmodule(path);
    if (ours && theirs && ours->is_snapshot() && ours->type() == theirs->type()) kept.insert(ours);
  }
  return kept;
}

}  // namespace

WeightCarrier::WeightCarrier(const Plan& plan) : plan_(plan) {
  const absl::flat_hash_set<const Module*> kept = FindKeptLayers(plan);
  for (const Node* node : plan.module().graph().nodes()) {
    // A class that is matched as a call may have weights too, as `GRU` has.
    const bool is_layer =
        node->op() == Op::kCallModule && plan.TestOf(node) != Plan::Test::kIgnored;
    if (is_layer && !kept.contains(SubmoduleOf(node))) replaced_layers_.push_back(node);
  }
}

CarriedWeights WeightCarrier::Carry(const Pattern& replacement, const Candidate& candidate,
                                    SweepState& sweep) {
  CarriedWeights carried{replacement.module()};
  std::vector<MatchedWeight> weights;
  size_t num_layers = 0;
  for (const Node* layer : replaced_layers_) {
    const size_t before = weights.size();
    AddWeightsOf(candidate.bound[layer], sweep, weights);
    if (weights.size() > before || plan_.TestOf(layer) == Plan::Test::kLayerClass) ++num_layers;
  }
  if (weights.empty()) return carried;

  const GraphModule& owner = *candidate.nodes.front()->graph().owner();
  std::vector<std::string> paths = TrainedWeightsOf(*carried.table);
  std::erase_if(paths, [&](const std::string& path) {
    return plan_.FindSharedLayer(replacement, SplitLastName(path).first) != nullptr;
  });
  const bool is_fixed = static_cast<bool>(plan_.rule().replacement);
  std::vector<std::string> layers;
  for (const MatchedWeight& weight : weights) {
    layers.push_back(weight.layer);
    const std::string* path = FindNamesake(weight, weights, paths);
    if (path == nullptr) {
      if (is_fixed) {
        carried.dropped.push_back({weight, "the replacement has no one weight of that name"});
      }
      continue;
    }
    const Tensor* tensor = TensorBehind(weight, owner);
    const Tensor& namesake = carried.table->FindAttribute(*path)->as_tensor();
    if (!is_fixed && namesake.has_data()) {
      // In place of several layers, a weight is expected to be made from all of theirs.
      if (num_layers == 1 && (tensor == nullptr || !SameValues(*tensor, namesake))) {
        carried.dropped.push_back({weight,
                                   "the callback's layer keeps its own values; one that is made "
                                   "on the meta device takes the trained ones"});
      }
      continue;
    }
    const Value trained = tensor != nullptr ? Value::Of(*tensor) : weight.node->value();
    const Value own = Value::Of(namesake);
    if (trained.is_tensor() && trained.tensor().sizes != own.tensor().sizes) {
      carried.dropped.push_back(
          {weight, Cat("it is ", trained.ToString(), ", and the replacement's ", own.ToString())});
    } else {
      carried.by_path.emplace(*path, weight);
    }
  }
  if (carried.by_path.empty()) return carried;

  std::shared_ptr<const GraphModule>& table = tables_[layers];
  if (table == nullptr || !is_fixed) {
    const std::shared_ptr<GraphModule> copy = carried.table->Clone();
    for (const std::string& path : paths) {
      const auto found = carried.by_path.find(path);
      if (found == carried.by_path.end()) {
        if (is_fixed) SetWeight(*copy, path, CopyOf(copy->FindAttribute(path)->as_tensor()));
      } else if (const Tensor* tensor = TensorBehind(found->second, owner)) {
        SetWeight(*copy, path, *tensor);
      }
    }
    table = copy;
  }
  carried.table = table;
  return carried;
}

}  // namespace fxir::internal
