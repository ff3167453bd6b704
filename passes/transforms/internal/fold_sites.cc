// Batch norm scales axis 1. That is a layer's channel axis only if the layer's result has the rank
// of its weight: Linear scales the last axis, and a convolution without a batch the first.

#include "fxir/passes/transforms/internal/fold_sites.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "fxir/ir/internal/lifting.h"
#include "fxir/passes/internal/edit/sweep_state.h"

namespace fxir::internal {
namespace {

using Kind = FoldSite::Kind;

bool IsBatchNormInEval(const Call& call) {
  return call.has(Trait::kBatchNorm) && !call.is_out() &&
         (!call.FindArg("training") || call.arg("training") == Arg(false));
}

// Whether the result has the rank of the first argument.
bool KeepsRank(const Call& call) {
  if (call.name() == "linear") {
    const Arg weight = call.arg("weight");
    return TensorOf(weight) != nullptr && TensorOf(weight)->sizes().size() == 2;
  }
  if (!call.has(Trait::kPointwise)) {
    return call.has(Trait::kKeepsRank) || call.has(Trait::kConvolution) ||
           call.has(Trait::kBatchNorm) || call.has(Trait::kDropout);
  }
  for (size_t i = 1; i < call.num_args(); ++i) {
    const Arg other = call.arg(i);
    if (other.node_count() > 0 || HoldsTensor(other)) return false;  // It may broadcast.
  }
  return true;
}

Node* NodeIn(const Arg& arg) { return arg.is_node() ? arg.as_node() : nullptr; }

class SiteFinder {
 public:
  SiteFinder(const GraphModule& module, const WrittenWeights& written, ProvedValues& proved,
             ProvedValues& examples)
      : sweep_(module.graph()), written_(written), proved_(proved), examples_(examples) {}

  std::vector<FoldSite> Run() {
    std::vector<FoldSite> sites;
    for (Node* node : sweep_.originals()) {
      const Node* user = node->only_user();
      if (user == nullptr || !IsBatchNormInEval(sweep_.Resolve(user))) continue;
      std::optional<FoldSite> site = ReadLayer(node);
      if (!site || !HasChannelsOnAxisOne(*site, user)) continue;
      while (AddNextNorm(*site)) {
      }
      if (!site->norms.empty()) sites.push_back(std::move(*site));
    }
    return sites;
  }

 private:
  struct Rank {
    size_t proved = 0;             // For any input, as far as that is plain to see. Otherwise 0.
    const Node* source = nullptr;  // The earliest node that is sure to have the same rank.
  };

  void FindRanks() {
    if (std::exchange(ranks_are_found_, true)) return;
    for (const Node* node : sweep_.originals()) {
      const Call call = sweep_.Resolve(node);
      Rank rank{.source = node};
      if (call.name() == "flatten") {
        rank.proved = call.arg("start_dim") == Arg(1) && call.arg("end_dim") == Arg(-1) ? 2 : 0;
      } else if (call.has(Trait::kReshape)) {
        // A lone node may be a whole shape.
        const Arg sizes = call.arg(call.FindArg("shape") ? "shape" : "size");
        rank.proved = sizes.is_sequence() && sizes.size() > 1 ? sizes.size() : 0;
      } else if (call.num_args() > 0 && KeepsRank(call)) {
        const Node* input = NodeIn(call.arg(0));
        if (input != nullptr && !sweep_.IsReshapedBefore(input, node)) rank = ranks_[input];
      }
      ranks_[node] = rank;
    }
  }

  bool HasChannelsOnAxisOne(FoldSite& site, const Node* norm) {
    const size_t wanted = site.map.weight.sizes().size();
    // A matrix product takes only matrices, and ATen's general convolution only a batch.
    if (site.kind == Kind::kAddmm || site.kind == Kind::kMm) return true;
    if (sweep_.Resolve(site.node).FindArg("transposed")) return true;
    // These layers accept one rank only, and so did the operators that they left behind.
    const std::string norm_class = norm->module_type();
    if (norm_class == "torch.nn.BatchNorm2d") return wanted == 4;
    if (norm_class == "torch.nn.BatchNorm3d") return wanted == 5;

    FindRanks();
    const Rank rank = ranks_[site.node];
    if (rank.proved != 0) return rank.proved == wanted;
    const auto has_rank = [&](const Evaluation& each) {
      return each.result().is_tensor() && each.result().tensor().sizes.size() == wanted;
    };
    if (proved_.Always(site.node, has_rank)) return true;
    site.input_to_check = NodeIn(sweep_.Resolve(site.node).arg(0));
    site.rank_source = rank.source;
    return site.input_to_check != nullptr && examples_.Always(site.node, has_rank);
  }

  // Fails on a weight that is not fixed, and leaves `weight` empty for None.
  bool ReadWeight(const Arg& arg, std::optional<Tensor>& weight) const {
    const Tensor* tensor = TensorOf(arg);
    if (tensor != nullptr && !written_.Contains(*tensor)) weight = *tensor;
    return weight || arg.is_none();
  }

  std::optional<FoldSite> ReadLayer(Node* node) {
    const Call call = sweep_.Resolve(node);
    const std::string_view name = call.name();
    if (!call.effects().is_pure()) return std::nullopt;
    if (name == "addmm" || name == "mm") return ReadProduct(node);
    if (name != "linear" && !call.has(Trait::kConvolution)) return std::nullopt;

    std::optional<FoldSite> site = ReadWeights(node, call.arg("weight"), call.arg("bias"));
    if (!site || !TakesWeightsAsUsual(*site)) return std::nullopt;
    const Arg transposed = call.arg("transposed");
    site->map.is_transposed = call.FindArg("transposed")
                                  ? transposed == Arg(true)
                                  : call.FindArg("output_padding").has_value();
    if (transposed.is_node() || (site->map.is_transposed && !call.arg("groups").is_int())) {
      return std::nullopt;
    }
    if (site->map.is_transposed) site->map.groups = call.arg("groups").as_int();
    return site;
  }

  // A user's own spelling may keep them elsewhere.
  static bool TakesWeightsAsUsual(const FoldSite& site) {
    const Node* node = site.node;
    if (const Module* layer = SubmoduleOf(node)) {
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
    const Call call = sweep_.Resolve(node);
    const bool is_mm = call.name() == "mm";
    const bool is_plain = is_mm || (call.arg("beta") == Arg(1) && call.arg("alpha") == Arg(1));
    Node* matrix = NodeIn(call.arg("mat2"));
    if (!is_plain || matrix == nullptr || node->num_args() != (is_mm ? 2 : 3)) return std::nullopt;

    const Call inner = sweep_.Resolve(matrix);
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
                    .weight_path = weight_arg.is_node() ? PathOf(weight_arg.as_node()) : "",
                    .bias_path = bias_arg.is_node() ? PathOf(bias_arg.as_node()) : "",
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
      const Call call = sweep_.Resolve(user);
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
    const Call call = sweep_.Resolve(node);
    if (!IsBatchNormInEval(call) || call.arg(0) != Arg(site.result)) return false;
    const std::optional<Norm> norm = ReadNorm(call);
    Node* result = sweep_.BindingOf(node).result == Structure::kTensor ? node : FirstItem(node);
    if (!norm || result == nullptr || !CanFold(site.map, *norm) ||
        sweep_.effects().ModesChangeBetween(site.node, node)) {
      return false;
    }
    site.norms.push_back(*norm);
    site.removed.push_back(node);
    if (result != node) std::ranges::copy(node->users(), std::back_inserter(site.removed));
    site.result = result;
    return true;
  }

  SweepState sweep_;
  const WrittenWeights& written_;
  ProvedValues& proved_;
  ProvedValues& examples_;
  NodeMap<Rank> ranks_;
  bool ranks_are_found_ = false;
};

}  // namespace

std::vector<FoldSite> FindFoldSites(const GraphModule& module, const WrittenWeights& written,
                                    ProvedValues& proved, ProvedValues& examples) {
  return SiteFinder(module, written, proved, examples).Run();
}

}  // namespace fxir::internal
