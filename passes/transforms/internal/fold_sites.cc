// Batch norm scales axis 1. That is a layer's channel axis only if the layer's result has the rank
// of its weight: Linear scales the last axis, and a convolution without a batch the first.

#include "fxir/passes/transforms/internal/fold_sites.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "fxir/passes/analysis/internal/shapes/inferred.h"
#include "fxir/passes/internal/edit/sweep_state.h"

namespace fxir::internal {
namespace {

using Kind = FoldSite::Kind;

bool IsConvolution(std::string_view name) {
  return IsAnyOf(name, {"conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
                        "conv_transpose3d", "convolution", "_convolution"});
}

bool IsBatchNormInEval(const Call& call) {
  if (IsAnyOf(call.name(), {"_batch_norm_no_update", "_native_batch_norm_legit_no_training"})) {
    return true;
  }
  return IsAnyOf(call.name(), {"batch_norm", "native_batch_norm", "_native_batch_norm_legit",
                               "_native_batch_norm_legit_functional", "_batch_norm_impl_index",
                               "cudnn_batch_norm", "miopen_batch_norm"}) &&
         call.arg("training") == Arg(false) && !call.is_out();
}

bool KeepsRank(std::string_view name) {
  return IsConvolution(name) ||
         IsAnyOf(name, {"linear", "batch_norm", "layer_norm", "dropout", "identity", "relu",
                        "relu6", "leaky_relu", "prelu", "elu", "gelu", "silu", "hardswish", "tanh",
                        "sigmoid", "max_pool1d", "avg_pool1d", "adaptive_avg_pool1d"});
}

Node* NodeIn(const Arg& arg) { return arg.is_node() ? arg.as_node() : nullptr; }

class SiteFinder {
 public:
  SiteFinder(const GraphModule& module, const WrittenWeights& written)
      : facts_(module.graph()), written_(written), inferred_(module) {}

  std::vector<FoldSite> Run() {
    std::vector<FoldSite> sites;
    for (Node* node : facts_.originals()) {
      NoteRank(node);
      const Node* user = node->only_user();
      if (user == nullptr || !IsBatchNormInEval(facts_.Resolve(user))) continue;
      std::optional<FoldSite> site = ReadLayer(node);
      if (!site || !HasChannelsOnAxisOne(*site, user)) continue;
      while (AddNextNorm(*site)) {
      }
      if (!site->norms.empty()) sites.push_back(std::move(*site));
    }
    return sites;
  }

 private:
  // The rank that a node has for any input, as far as that is plain to see. 0 if it is not.
  void NoteRank(const Node* node) {
    const Call call = facts_.Resolve(node);
    size_t rank = 0;
    if (IsAnyOf(call.name(), {"view", "reshape"}) && call.num_args() == 2) {
      // A lone node may be a whole shape.
      rank = call.arg(1).is_sequence() && call.arg(1).size() > 1 ? call.arg(1).size() : 0;
    } else if (call.name() == "flatten") {
      rank = call.arg("start_dim") == Arg(1) && call.arg("end_dim") == Arg(-1) ? 2 : 0;
    } else if (KeepsRank(call.name()) && call.arg(0).is_node()) {
      rank = ranks_[call.arg(0).as_node()];
    }
    ranks_[node] = rank;
  }

  bool HasChannelsOnAxisOne(const FoldSite& site, const Node* norm) {
    const size_t wanted = site.map.weight.sizes().size();
    const std::string_view name = facts_.Resolve(site.node).name();
    if (IsAnyOf(name, {"addmm", "mm", "convolution", "_convolution"})) return true;
    // These layers accept one rank only, and so did the operators that they left behind.
    const std::string norm_class = norm->module_type();
    if (norm_class == "torch.nn.BatchNorm2d") return wanted == 4;
    if (norm_class == "torch.nn.BatchNorm3d") return wanted == 5;
    if (ranks_[site.node] != 0) return ranks_[site.node] == wanted;
    const TensorType* type = inferred_.Of(site.node);
    return type != nullptr && type->sizes.size() == wanted;
  }

  // Fails on a weight that is not fixed, and leaves `weight` empty for None.
  bool ReadWeight(const Arg& arg, std::optional<Tensor>& weight) const {
    const Tensor* tensor = TensorOf(arg);
    if (tensor != nullptr && !written_.Contains(*tensor)) weight = *tensor;
    return weight || arg.is_none();
  }

  std::optional<FoldSite> ReadLayer(Node* node) {
    const Call call = facts_.Resolve(node);
    const std::string_view name = call.name();
    if (!call.effects().is_pure()) return std::nullopt;
    if (name == "addmm" || name == "mm") return ReadProduct(node);
    if (name != "linear" && !IsConvolution(name)) return std::nullopt;

    std::optional<FoldSite> site = ReadWeights(node, call.arg("weight"), call.arg("bias"));
    if (!site || !TakesWeightsAsUsual(*site)) return std::nullopt;
    const Arg transposed = call.arg("transposed");
    site->map.is_transposed = name.starts_with("conv_transpose") || transposed == Arg(true);
    if (transposed.is_node() || (site->map.is_transposed && !call.arg("groups").is_int())) {
      return std::nullopt;
    }
    if (site->map.is_transposed) site->map.groups = call.arg("groups").as_int();
    return site;
  }

  // A user's own spelling may keep them elsewhere.
  static bool TakesWeightsAsUsual(const FoldSite& site) {
    const Node* node = site.node;
    if (const Module* layer = LayerOf(node)) {
      return layer->parameters().Get("weight") == Arg(site.map.weight) &&
             layer->parameters().Get("bias") == (site.map.bias ? Arg(*site.map.bias) : Arg());
    }
    const auto at = [&](size_t index, std::string_view key) {
      return index < node->num_args() ? node->arg(index) : node->kwarg(key).value_or(Arg());
    };
    return at(1, "weight") == Arg(site.weight) &&
           at(2, "bias") == (site.bias != nullptr ? Arg(site.bias) : Arg());
  }

  // A decomposed Linear: `addmm(bias, x, t(weight))`.
  std::optional<FoldSite> ReadProduct(Node* node) {
    const Call call = facts_.Resolve(node);
    const bool is_mm = call.name() == "mm";
    const bool is_plain = is_mm || (call.arg("beta") == Arg(1) && call.arg("alpha") == Arg(1));
    Node* matrix = NodeIn(call.arg("mat2"));
    if (!is_plain || matrix == nullptr || node->num_args() != (is_mm ? 2 : 3)) return std::nullopt;

    const Call inner = facts_.Resolve(matrix);
    const bool is_turned =
        inner.effects().is_pure() &&
        (inner.name() == "t" || (inner.name() == "permute" && inner.arg("dims") == List{1, 0}));
    std::optional<FoldSite> site =
        ReadWeights(node, is_turned ? inner.arg(0) : matrix, is_mm ? Arg() : node->arg(0));
    if (!site || site->map.weight.sizes().size() != 2) return std::nullopt;
    site->transpose = is_turned ? matrix : nullptr;
    site->map.is_transposed = !is_turned;
    site->kind = is_mm ? Kind::kMm : Kind::kAddmm;
    return site;
  }

  std::optional<FoldSite> ReadWeights(Node* node, const Arg& weight_arg, const Arg& bias_arg) {
    std::optional<Tensor> weight;
    std::optional<Tensor> bias;
    if (!ReadWeight(weight_arg, weight) || !weight || !ReadWeight(bias_arg, bias)) {
      return std::nullopt;
    }
    if (node->op() != Op::kCallModule && !weight_arg.is_node()) return std::nullopt;
    return FoldSite{.kind = node->op() == Op::kCallModule ? Kind::kLayer : Kind::kFunction,
                    .node = node,
                    .map = {*weight, bias},
                    .weight = NodeIn(weight_arg),
                    .bias = NodeIn(bias_arg),
                    .result = node};
  }

  std::optional<Norm> ReadNorm(const Call& call) const {
    std::optional<Tensor> mean, variance, weight, bias;
    const Arg eps = call.arg(call.FindArg("eps") ? "eps" : "epsilon");
    const bool is_fixed = ReadWeight(call.arg("running_mean"), mean) &&
                          ReadWeight(call.arg("running_var"), variance) &&
                          ReadWeight(call.arg("weight"), weight) &&
                          ReadWeight(call.arg("bias"), bias);
    if (!is_fixed || !mean || !variance || !eps.is_float()) return std::nullopt;
    return Norm{*mean, *variance, weight, bias, eps.as_float()};
  }

  // Of a batch norm that returns a tuple: the one node that takes its first item, if no other item
  // is used.
  Node* FirstItem(const Node* norm) {
    Node* first = nullptr;
    for (Node* user : norm->users()) {
      const Call call = facts_.Resolve(user);
      if (call.name() != "getitem" || !call.arg(1).is_int()) return nullptr;
      if (!user->has_users()) continue;
      if (first != nullptr || call.arg(1) != Arg(0)) return nullptr;
      first = user;
    }
    return first;
  }

  bool AddNextNorm(FoldSite& site) {
    Node* node = site.result->only_user();
    if (node == nullptr) return false;
    const Call call = facts_.Resolve(node);
    if (!IsBatchNormInEval(call) || call.arg(0) != Arg(site.result)) return false;
    const std::optional<Norm> norm = ReadNorm(call);
    Node* result = call.name() == "batch_norm" ? node : FirstItem(node);
    if (!norm || result == nullptr || !CanFold(site.map, *norm) ||
        facts_.effects().ModesChangeBetween(site.node, node)) {
      return false;
    }
    site.norms.push_back(*norm);
    site.removed.push_back(node);
    if (result != node) std::ranges::copy(node->users(), std::back_inserter(site.removed));
    site.result = result;
    return true;
  }

  SweepState facts_;
  const WrittenWeights& written_;
  InferredTypes inferred_;
  NodeMap<size_t> ranks_;
};

}  // namespace

std::vector<FoldSite> FindFoldSites(const GraphModule& module, const WrittenWeights& written) {
  return SiteFinder(module, written).Run();
}

}  // namespace fxir::internal
