#include "fxir/passes/operators/internal/decompositions/attention.h"

#include <cmath>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

// ---- Scaled dot products, as torch's own formula has them: in float32 for the 16-bit floats.

// Keys and values may have one head for each group of the query's.
Term WithHeadsOfQuery(Context& call, Param param) {
  Term x = Widened(call[param]);
  if (x.rank() < 3 || (call.Takes("enable_gqa") && !call.Flag("enable_gqa"))) return x;
  const Dim groups = call[0].size(-3) / x.size(-3);
  return groups.Is(1) ? x : x.Emit("repeat_interleave.self_int", {groups, -3});
}

// A mask to add to the scores. `is_hidden` says what true means in a boolean one.
Term Additive(const Term& mask, DType dtype, bool is_hidden) {
  if (mask.is_none() || mask.dtype() != DType::kBool) return mask;
  const Term shown = AsTensor(mask, 0, dtype);
  const Term hidden = AsTensor(mask, -kInfinity, dtype);
  return is_hidden ? Where(mask, hidden, shown) : Where(mask, shown, hidden);
}

// Each side takes the root of the scale, so that the product cannot overflow before it is scaled.
Term Scores(Context& call) {
  Term query = Widened(call[0]);
  Term key = Transpose(WithHeadsOfQuery(call, 1), -2, -1);
  const Dim width = query.size(-1);
  if (call.Has("scale") ? inference::IsSymbolic(call.Get("scale")) : !width.is_int()) {
    query = query * (call.Has("scale") ? call["scale"]
                                       : AsTensor(query, width, query.dtype()).Emit("rsqrt"));
  } else {
    const double scale =
        call.Has("scale") ? call["scale"].as_double() : 1 / std::sqrt(width.as_int().real());
    const double root = std::sqrt(std::abs(scale));
    query = query.Emit("mul.Scalar", {std::copysign(root, scale)});
    key = key.Emit("mul.Scalar", {root});
  }
  Term scores = query.Emit("matmul", {key});
  if (call.Flag("is_causal")) {
    const Term rows = Unsqueeze(Arange(scores, 0, scores.size(-2)), -1);
    scores = Where(Arange(scores, 0, scores.size(-1)) <= rows, scores, -kInfinity);
  }
  if (!call.Has("attn_mask")) return scores;
  return scores + Cast(Additive(call["attn_mask"], scores.dtype(), false), scores.dtype());
}

Term WeightsOf(Context& call, const Term& scores) {
  if (call.Has("dropout_mask")) GiveUp("it is given a mask for its dropout");
  const Term weights = scores.Emit("_safe_softmax", {-1});
  return call["dropout_p"].Is(0) ? weights : weights.Emit("dropout", {call["dropout_p"], true});
}

Term Attended(Context& call, const Term& weights) {
  return Cast(weights.Emit("matmul", {WithHeadsOfQuery(call, 2)}), call[0].dtype());
}

// ---- Multi-head attention.

struct Heads {
  Dim count;
  bool is_batch_first = false;
  bool adds_zero = false;
  Term dropout = 0.0;
  Term packed{};  // The weights of the query, key and value in one, or else None.
  std::vector<Term> separate{};
  Term bias{}, bias_k{}, bias_v{}, out_weight{}, out_bias{};
};

Heads HeadsOfLayer(Context& call) {
  const Module& layer = call.layer();
  const auto setting = [&](const char* name) { return inference::SettingOf(layer, name, 0); };
  return {
      setting("num_heads"),
      setting("batch_first") != 0,
      setting("add_zero_attn") != 0,
      layer.training() && layer.Contains("dropout") ? layer.settings().Get("dropout") : 0.0,
      call.Weight("in_proj_weight"),
      {call.Weight("q_proj_weight"), call.Weight("k_proj_weight"), call.Weight("v_proj_weight")},
      call.Weight("in_proj_bias"),
      call.Weight("bias_k"),
      call.Weight("bias_v"),
      call.Weight("out_proj.weight"),
      call.Weight("out_proj.bias")};
}

Heads HeadsOfFunction(Context& call) {
  if (call.Has("static_k") || call.Has("static_v")) GiveUp("it is given static keys");
  return {call.Size("num_heads"),
          false,
          call.Flag("add_zero_attn"),
          call.Flag("training") ? call["dropout_p"] : 0.0,
          call.Flag("use_separate_proj_weight") ? Term() : call["in_proj_weight"],
          {call["q_proj_weight"], call["k_proj_weight"], call["v_proj_weight"]},
          call["in_proj_bias"],
          call["bias_k"],
          call["bias_v"],
          call["out_proj_weight"],
          call["out_proj_bias"]};
}

// The query, key and value, each as [batch, heads, length, width].
std::vector<Term> Projections(Context& call, const Heads& heads) {
  const Dim width = call[0].size(-1);
  const auto third = [&](const Term& all, Int dim, size_t i) {
    return all.is_none() ? all : Narrow(all, dim, width * i, width);
  };
  const bool is_one_product =
      !heads.packed.is_none() && call[0].arg() == call[1].arg() && call[1].arg() == call[2].arg();
  const Term all = is_one_product ? call[0].Emit("linear", {heads.packed, heads.bias}) : Term();
  const Term extras[] = {{}, heads.bias_k, heads.bias_v};
  std::vector<Term> projections;
  for (size_t i = 0; i < 3; ++i) {
    const Term weight = heads.packed.is_none() ? heads.separate[i] : third(heads.packed, 0, i);
    Term x = is_one_product ? third(all, -1, i)
                            : call[i].Emit("linear", {weight, third(heads.bias, 0, i)});
    x = x.rank() == 2 ? Unsqueeze(x, 0) : heads.is_batch_first ? x : Transpose(x, 0, 1);
    if (!extras[i].is_none()) x = Concat({x, Expand(extras[i], {x.size(0), 1, width})}, 1);
    if (heads.adds_zero && i > 0) x = x.Emit("constant_pad_nd", {Sizes{0, 0, 0, 1}});
    projections.push_back(
        Transpose(Reshape(x, {x.size(0), x.size(1), heads.count, width / heads.count}), 1, 2));
  }
  return projections;
}

// What to add to the scores. None if there is no mask.
Term MergedMask(Context& call, const Heads& heads, const Term& query) {
  Term mask = Additive(call["attn_mask"], query.dtype(), true);
  if (!mask.is_none() && mask.rank() == 3) {
    mask = Reshape(mask, Join(Part(query.sizes(), 0, 2), Part(mask.sizes(), 1)));
  }
  if (call.Has("key_padding_mask")) {
    Term padding = Additive(call["key_padding_mask"], query.dtype(), true);
    padding = Reshape(padding, {query.size(0), 1, 1, padding.size(-1)});
    mask = mask.is_none() ? padding : mask + padding;
  }
  const int added_keys = (heads.adds_zero ? 1 : 0) + (heads.bias_k.is_none() ? 0 : 1);
  if (mask.is_none() || added_keys == 0) return mask;
  return mask.Emit("constant_pad_nd", {Sizes{0, added_keys}});
}

}  // namespace

Arg Attention(Context& call) { return Attended(call, WeightsOf(call, Scores(call))); }

// The kernel gives 0 for a row that is wholly masked.
Arg AttentionAndTotals(Context& call) {
  const Term scores = Scores(call);
  const Term result = Attended(call, WeightsOf(call, scores));
  const Term totals = scores.Emit("logsumexp", {Ints{-1}});
  return TupleOf({result, ZeroUnless(Ne(totals, -kInfinity), totals)});
}

Arg AttentionAndWeights(Context& call) {
  const Term weights = WeightsOf(call, Scores(call));
  return TupleOf({Attended(call, weights), Cast(weights, call[0].dtype())});
}

Arg MultiHeadAttention(Context& call) {
  const Heads heads = call.call().module() != nullptr ? HeadsOfLayer(call) : HeadsOfFunction(call);
  if (heads.out_weight.is_none() || (heads.packed.is_none() && heads.separate[0].is_none())) {
    GiveUp("its layer computes its weights");
  }
  const std::vector<Term> projections = Projections(call, heads);
  const Term& query = projections[0];
  const bool needs_weights = call.Flag("need_weights");
  // `is_causal` promises what the mask holds, and torch relies on that only here.
  const bool is_causal = call.Flag("is_causal") && !call.Has("key_padding_mask") && !needs_weights;
  const Term mask = is_causal ? Term() : MergedMask(call, heads, query);

  Term weights;
  Term result;
  if (needs_weights) {
    const double scale = 1 / std::sqrt(inference::Concrete(query.size(-1)).real());
    const Term scaled = query * scale;
    weights = scaled.Emit("matmul", {Transpose(projections[1], -2, -1)});
    weights = (mask.is_none() ? weights : weights + mask).Emit("softmax", {-1});
    if (!heads.dropout.Is(0)) weights = weights.Emit("dropout", {heads.dropout, true});
    result = weights.Emit("matmul", {projections[2]});
    if (call.Flag("average_attn_weights")) weights = Mean(weights, {1});
    if (call[0].rank() == 2) weights = Squeeze(weights, 0);
  } else {
    result = query.Emit("scaled_dot_product_attention",
                        {projections[1], projections[2], mask, heads.dropout, is_causal});
  }
  result = Permute(result, heads.is_batch_first ? Axes{0, 2, 1, 3} : Axes{2, 0, 1, 3});
  result = Reshape(result, call[0].sizes()).Emit("linear", {heads.out_weight, heads.out_bias});
  return TupleOf({result, weights});
}

}  // namespace fxir::internal::lowering
