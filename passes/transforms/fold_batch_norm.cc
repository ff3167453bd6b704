// All folds of a graph first let go of their old weights, and only then place the new ones. So a
// layer that is called twice with the same batch norm keeps its path, while one that is also used
// in another way is left as it is, and the fold gets a copy.

#include "fxir/passes/transforms/fold_batch_norm.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/analysis/internal/state/state_uses.h"
#include "fxir/passes/internal/edit/partial_layers.h"
#include "fxir/passes/internal/edit/returned_marks.h"
#include "fxir/passes/transforms/internal/added_checks.h"
#include "fxir/passes/transforms/internal/fold_sites.h"

namespace fxir {
namespace {

using internal::Cat;
using internal::FoldSite;
using internal::LinearMap;
using internal::Norm;
using Kind = FoldSite::Kind;

// What the sites that fold the same batch norms into the same weights share.
struct Folded {
  std::optional<LinearMap> map;
  std::shared_ptr<Module> layer{};
  std::string path{};  // Of the layer or weight, once it is in the table.
  std::string bias_path{};
};

std::vector<uint64_t> IdentityOf(const FoldSite& site) {
  std::vector<uint64_t> key = {std::bit_cast<uintptr_t>(internal::SubmoduleOf(site.node)),
                               site.map.is_transposed, static_cast<uint64_t>(site.map.groups)};
  const auto add = [&](const std::optional<Tensor>& tensor) {
    key.push_back(tensor ? std::bit_cast<uintptr_t>(tensor->identity()) : 0);
  };
  add(site.map.weight);
  add(site.map.bias);
  for (const Norm& norm : site.norms) {
    add(norm.mean);
    add(norm.variance);
    add(norm.weight);
    add(norm.bias);
    key.push_back(std::bit_cast<uint64_t>(norm.eps));
  }
  return key;
}

std::shared_ptr<Module> WithWeights(const Module& layer, const LinearMap& map) {
  std::shared_ptr<Module> copy = layer.CloneModule();
  copy->set_origin(nullptr);
  copy->AddParameter("weight", map.weight);
  copy->AddParameter("bias", *map.bias);  // This also drops a setting `bias=False`.
  return copy;
}

class Folder {
 public:
  Folder(GraphModule& module, internal::StateUses& uses)
      : module_(module), graph_(module.graph()), uses_(uses) {}

  size_t Run(const std::vector<FoldSite>& sites) {
    std::vector<std::pair<const FoldSite*, Folded*>> folds;
    for (const FoldSite& site : sites) {
      const auto [entry, is_new] = folded_.try_emplace(IdentityOf(site));
      Folded& folded = entry->second;
      if (is_new) folded.map = Fold(site.map, site.norms);
      if (!folded.map) continue;
      const Module* layer = internal::SubmoduleOf(site.node);
      if (is_new && layer != nullptr) folded.layer = WithWeights(*layer, *folded.map);
      folds.emplace_back(&site, &folded);
    }

    absl::flat_hash_set<const Node*> checked;
    for (const auto& [site, folded] : folds) {
      if (site->input_to_check == nullptr || !checked.insert(site->rank_source).second) continue;
      internal::AssertRank(site->input_to_check, site->map.weight.sizes().size(), site->node,
                           "fold_batch_norm");
    }

    size_t count = 0;
    internal::PartialLayers partial;
    for (const auto& [site, folded] : folds) {
      partial.Note(site->removed, site->node);
      Detach(*site);
      count += site->norms.size();
    }
    for (const auto& [site, folded] : folds) {
      folded->layer != nullptr ? AttachLayer(*site, *folded) : AttachWeights(*site, *folded);
    }
    partial.Mark(graph_);
    return count;
  }

 private:
  // For a weight or its transpose.
  void EraseIfUnused(Node* node) {
    if (node == nullptr || node->is_erased() || node->has_users()) return;
    uses_.Remove(node);
    graph_.EraseNode(node);
  }

  static void SetArgument(Node* node, size_t index, std::string_view key, const Arg& value) {
    if (index < node->num_args()) {
      node->UpdateArg(index, value);
    } else if (index == node->num_args() && !node->kwarg(key)) {
      node->InsertArg(index, value);
    } else {
      node->UpdateKwarg(key, value);
    }
  }

  static void SetWeights(const FoldSite& site, const Arg& weight, const Arg& bias) {
    const bool is_product = site.kind == Kind::kAddmm || site.kind == Kind::kMm;
    SetArgument(site.node, is_product ? 2 : 1, "weight", weight);
    SetArgument(site.node, is_product ? 0 : 2, "bias", bias);
  }

  void Detach(const FoldSite& site) {
    internal::HandOverReturnedMarks(site.result, site.node);
    site.result->ReplaceAllUsesWith(site.node);
    for (auto node = site.removed.rbegin(); node != site.removed.rend(); ++node) {
      const NodeList inputs = (*node)->inputs();
      uses_.Remove(*node);
      graph_.EraseNode(*node);
      for (Node* input : inputs) {
        if (internal::TensorOf(input) != nullptr) EraseIfUnused(input);
      }
    }
    if (site.kind == Kind::kLayer) return uses_.Remove(site.node);

    if (site.kind == Kind::kMm) {
      site.node->SetTarget(Op::kCallFunction, "torch.ops.aten.addmm.default");
      site.node->InsertArg(0, nullptr);
    }
    SetWeights(site, nullptr, nullptr);
    for (Node* node : {site.transpose, site.weight, site.bias}) EraseIfUnused(node);
  }

  // `wanted` if nothing uses that any more.
  std::string PathFor(const std::string& wanted) const {
    if (!uses_.IsUsed(module_, wanted)) return wanted;
    // A layer that is in use must not gain attributes, so the copy goes to the top.
    std::string flat = wanted;
    std::ranges::replace(flat, '.', '_');
    return module_.UniquePath(Cat(flat, "_folded"));
  }

  void AttachLayer(const FoldSite& site, Folded& folded) {
    if (folded.path.empty()) {
      folded.path = PathFor(site.node->target());
      module_.AddSubmodule(folded.path, folded.layer);
    }
    site.node->SetTarget(folded.path);
    uses_.Add(site.node);
  }

  // A weight stays a parameter or a buffer, and a new bias is the same.
  Node* Fetch(std::string& path, const std::string& wanted, const Tensor& tensor, bool is_parameter,
              const FoldSite& site) {
    if (path.empty()) {
      path = PathFor(wanted);
      is_parameter ? module_.AddParameter(path, tensor) : module_.AddBuffer(path, tensor);
    }
    Node*& input = lifted_[path];
    if (input != nullptr) return input;
    const InputKind kind = is_parameter ? InputKind::kParameter : InputKind::kBuffer;
    Node* node = site.weight->op() == Op::kPlaceholder
                     ? input = internal::AddLiftedInput(graph_, {kind, path})
                     : graph_.GetAttr(path);
    uses_.Add(node);
    const Meta& meta = site.weight->meta();
    if (meta.value.is_known()) {
      node->SetMeta({.value = Value::Of(tensor), .value_key = meta.value_key});
    }
    return node;
  }

  std::string BiasPath(const FoldSite& site) const {
    if (site.bias != nullptr) return site.bias_path;
    const auto [parent, name] = internal::SplitLastName(site.weight_path);
    const std::string path =
        internal::JoinPath(parent, name == "weight" ? "bias" : Cat(name, "_bias"));
    const Arg* present = module_.FindAttribute(path);
    return present != nullptr && present->is_none() ? path : module_.UniquePath(path);
  }

  void AttachWeights(const FoldSite& site, Folded& folded) {
    const InsertionScope scope = graph_.InsertingBefore(site.node);
    const bool is_parameter = module_.FindParameter(site.weight_path) != nullptr;
    Node* weight = Fetch(folded.path, site.weight_path, folded.map->weight, is_parameter, site);
    Node* bias = Fetch(folded.bias_path, BiasPath(site), *folded.map->bias, is_parameter, site);
    if (site.transpose != nullptr) {
      weight = graph_.CallFunction("torch.ops.aten.permute.default", {weight, List{1, 0}});
      Meta meta = site.transpose->meta();
      meta.value = meta.value.WithOrigin(nullptr);
      weight->SetMeta(std::move(meta));
    }
    SetWeights(site, weight, bias);
  }

  GraphModule& module_;
  Graph& graph_;
  internal::StateUses& uses_;
  std::map<std::vector<uint64_t>, Folded> folded_;
  std::map<std::string, Node*> lifted_;  // The new inputs, by path.
};

}  // namespace

PassResult FoldBatchNorm(GraphModule& module) {
  internal::UpdateValues(module);
  const internal::WrittenWeights written(module);
  internal::StateUses uses;
  module.ForEachGraph([&](const std::string&, const GraphModule& each) { uses.AddGraph(each); });
  internal::ProvedValues proved(module);
  internal::ProvedValues examples = internal::ProvedValues::ForExamples(module);
  PassResult result;
  module.ForEachGraph([&](const std::string&, GraphModule& each) {
    result.changes +=
        Folder(each, uses).Run(internal::FindFoldSites(each, written, proved, examples));
  });
  if (result.changes > 0) internal::AcceptRecords(module);  // Each layer computes what it did.
  return result;
}

}  // namespace fxir
