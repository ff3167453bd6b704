// Attention, and the transformer layers that are made of it.

#include <string>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// A causal kernel skips the blocks of this many keys that lie wholly above the diagonal.
constexpr int kKeyBlock = 128;

// Operands are [..., heads, length, width]. Keys and values may have fewer heads than queries.
Shape Attend(Site& site, const Shape& query, const Shape& key, const Shape& value,
             bool is_causal = false, Int mask_bytes = 0) {
  if (query.size(-1) != key.size(-1)) Mismatch("the query ", query, " does not fit the key ", key);
  if (key.size(-2) != value.size(-2)) Mismatch("the key ", key, " does not fit the value ", value);
  Sizes shared = Part(key.sizes, 0, -2);
  if (query.rank() > 2 && !shared.empty() && query.size(-3) % Max(shared.back(), 1) == 0) {
    shared.back() = 1;
  }
  const Sizes batch = Broadcast(Part(query.sizes, 0, -2), shared);
  const Int keys = key.size(-2);
  Shape result =
      query.With(Join(batch, {query.size(-2), value.size(-1)}), site.ProductType(query.dtype));
  if (result.sizes == query.sizes && query.rank() == 4) result = query.Fresh().As(result.dtype);

  const Int scores = Product(batch) * query.size(-2) * keys;
  const Int macs = scores * (key.size(-1) + value.size(-1));
  const Int visited = is_causal ? Min(keys, (keys + kKeyBlock) / 2) : keys;
  site.Launch({Family::kAttention, result.dtype, macs / Max(keys, 1) * visited,
               query.bytes() + key.bytes() + value.bytes() + mask_bytes + result.bytes()},
              5 * scores);
  site.Count(&Work::attention_macs, macs);
  return result;
}

Value Attention(Site& site) {
  const Shape query = site.Tensor(0);
  Int mask_bytes = 0;
  if (const Param name = site.Either({"attn_mask", "attn_bias"}); site.Has(name)) {
    Shape mask = site.Tensor(name);
    if (mask.dtype == DType::kBool) {  // It is first turned into one that is added.
      mask = mask.With(mask.sizes, query.dtype);
      site.LaunchHelper({Family::kStrided, mask.dtype, mask.numel(), 2 * mask.bytes()});
    }
    mask_bytes = mask.bytes();
  }
  return Attend(site, query, site.Tensor(1), site.Tensor(2), site.Flag("is_causal"), mask_bytes);
}

// What follows the result is for the backward pass, and mostly depends on the kernel's version.
template <size_t kResults>
Value AttentionKernel(Site& site) {
  std::vector<Value> results(kResults);
  results[0] = Attention(site);
  const Shape output = Shape::Of(results[0]);
  const Shape row_totals = output.With(Part(output.sizes, 0, -1), Accumulator(output.dtype));
  if (site.name().ends_with("_for_cpu")) results[1] = row_totals;
  if (site.name().ends_with("flex_attention")) {
    results[1] = results[2] = row_totals.As(DType::kFloat32);
  }
  return Value::Tuple(std::move(results));
}

// It works out the scores again, and then the gradients of the scores and of the three operands.
Value AttentionBackward(Site& site) {
  const Shape gradient = site.Tensor(0);
  const Shape query = site.Tensor("query");
  const Shape key = site.Tensor("key");
  const Shape value = site.Tensor("value");
  const Int scores = Product(Part(gradient.sizes, 0, -1)) * key.size(-2);
  const Int macs = scores * (3 * key.size(-1) + 2 * value.size(-1));
  site.Launch({Family::kAttention, query.dtype, macs,
               2 * (gradient.bytes() + query.bytes() + key.bytes() + value.bytes())},
              8 * scores);
  site.Count(&Work::attention_macs, macs);
  std::vector<Value> results = {query.Fresh(), key.Fresh(), value.Fresh()};
  if (site.Takes("grad_input_mask")) results.emplace_back();
  return Value::Tuple(std::move(results));
}

// ---- Layers. Their sequences are [batch, length, width] here, however the call orders them.

Shape AsBatchFirst(const Shape& sequence, bool is_batch_first) {
  if (sequence.rank() != 2 && sequence.rank() != 3) Mismatch(sequence, " is no batch of sequences");
  if (sequence.rank() == 2) return sequence.With(Join({1}, sequence.sizes));
  return sequence.With((is_batch_first ? sequence : sequence.Permuted({1, 0, 2})).sizes);
}

struct Heads {
  Int count;
  Int width;  // Of all together.
  Int key_width;
  Int value_width;
  Int extra_keys = 0;
};

void MultiHead(Site& site, const Heads& heads, const Shape& query, const Shape& key,
               const Shape& value) {
  if (key.size(0) != query.size(0)) Mismatch("the query ", query, " does not fit the key ", key);
  const auto project = [&](const Shape& input, Int width, Int extra) {
    const Shape projected = Linear(site, input, input.With({heads.width, width}), true);
    return projected.With(
        {input.size(0), heads.count, input.size(1) + extra, heads.width / heads.count});
  };
  const Shape q = project(query, heads.width, 0);
  const Shape k = project(key, heads.key_width, heads.extra_keys);
  const Shape v = project(value, heads.value_width, heads.extra_keys);
  site.Hold(Attend(site, q, k, v).bytes() + q.bytes() + k.bytes() + v.bytes());
  project(query, heads.width, 0);
}

// The result and, if they are asked for, the attention weights.
Value MultiHeadCall(Site& site, const Heads& heads, bool is_batch_first) {
  const Shape given = site.Tensor("query");
  const Shape query = AsBatchFirst(given, is_batch_first);
  const Shape key = AsBatchFirst(site.Tensor("key"), is_batch_first);
  MultiHead(site, heads, query, key, AsBatchFirst(site.Tensor("value"), is_batch_first));
  const Shape result = given.With(given.sizes, site.ProductType(given.dtype));
  if (!site.Flag("need_weights")) return Value::Tuple({result, None()});
  Sizes sizes = {query.size(1), key.size(1) + heads.extra_keys};
  if (!site.Flag("average_attn_weights")) sizes = Join({heads.count}, sizes);
  if (given.rank() == 3) sizes = Join({query.size(0)}, sizes);
  return Value::Tuple({result, result.With(sizes)});
}

// A part of a composite layer, which must be what its constructor put there.
const Module& PartOf(const Module& layer, std::string_view path, std::string_view type) {
  const Module* part = layer.FindSubmodule(path);
  if (part == nullptr || part->type().str() != Cat("torch.nn.", type) || part->has_custom_call()) {
    throw Undetermined{Cat("its layer has no plain ", type, " at '", path, "'")};
  }
  return *part;
}

Heads HeadsOf(const Module& layer) {
  const Int width = SettingOf(layer, "embed_dim");
  return {SettingOf(layer, "num_heads"), width, SettingOf(layer, "kdim", width),
          SettingOf(layer, "vdim", width),
          SettingOf(layer, "add_zero_attn", 0) + HasWeight(layer, "bias_k")};
}

Value MultiHeadLayer(Site& site) {
  const Module& layer = LayerOf(site);
  return MultiHeadCall(site, HeadsOf(layer), SettingOf(layer, "batch_first", 0) != 0);
}

Value MultiHeadFunction(Site& site) {
  if (site.Has("static_k") || site.Has("static_v")) throw Undetermined{"it is given static keys"};
  const Heads heads{site.Number(4), site.Number(3), site.Tensor("key").size(-1),
                    site.Tensor("value").size(-1),
                    Int(site.Has("bias_k")) + site.Flag("add_zero_attn")};
  return MultiHeadCall(site, heads, site.name() == "_native_multi_head_attention");
}

void AddAndNormalize(Site& site, const Shape& sequence) {
  LayerNorm(site, Elementwise(site, {sequence, sequence}, sequence.dtype), sequence.size(-1));
}

void FeedForward(Site& site, const Shape& sequence, const Shape& up, const Shape& down) {
  const Shape hidden = Linear(site, sequence, up, true);
  site.Hold(hidden.bytes() + sequence.bytes());
  Linear(site, Elementwise(site, {hidden}, hidden.dtype), down, true);
  AddAndNormalize(site, sequence);
}

// An encoder layer or, with a `memory` to attend to, a decoder layer.
void Block(Site& site, const Module& layer, const Shape& input, const Shape* memory) {
  const Module& attention = PartOf(layer, "self_attn", "MultiheadAttention");
  const bool is_batch_first = SettingOf(attention, "batch_first", 0) != 0;
  const Shape sequence = AsBatchFirst(input, is_batch_first);
  MultiHead(site, HeadsOf(attention), sequence, sequence, sequence);
  AddAndNormalize(site, sequence);
  if (memory != nullptr) {
    const Shape source = AsBatchFirst(*memory, is_batch_first);
    MultiHead(site, HeadsOf(PartOf(layer, "multihead_attn", "MultiheadAttention")), sequence,
              source, source);
    AddAndNormalize(site, sequence);
  }
  FeedForward(site, sequence, WeightOf(PartOf(layer, "linear1", "Linear"), "weight"),
              WeightOf(PartOf(layer, "linear2", "Linear"), "weight"));
}

void Blocks(Site& site, const Module& stack, const Shape& input, const Shape* memory) {
  const Module& layers = PartOf(stack, "layers", "ModuleList");
  const char* type = memory != nullptr ? "TransformerDecoderLayer" : "TransformerEncoderLayer";
  for (const auto& [name, child] : layers.children()) {
    Block(site, PartOf(layers, name, type), input, memory);
  }
  if (stack.FindSubmodule("norm") != nullptr) LayerNorm(site, input, input.size(-1));
}

template <void (*kRun)(Site&, const Module&, const Shape&, const Shape*)>
Value TransformerPart(Site& site) {
  const Shape input = site.Tensor(0);
  const Shape memory = site.Takes("memory") ? site.Tensor("memory") : Shape();
  kRun(site, LayerOf(site), input, site.Takes("memory") ? &memory : nullptr);
  return input.With(input.sizes);
}

Value Transformer(Site& site) {
  const Shape source = site.Tensor(0);
  const Shape target = site.Tensor(1);
  Blocks(site, PartOf(LayerOf(site), "encoder", "TransformerEncoder"), source, nullptr);
  Blocks(site, PartOf(LayerOf(site), "decoder", "TransformerDecoder"), target, &source);
  return target.With(target.sizes);
}

Value FusedEncoderLayer(Site& site) {
  const Shape sequence = AsBatchFirst(site.Tensor(), true);
  const Int width = site.Number("embed_dim");
  MultiHead(site, {site.Number("num_heads"), width, width, width}, sequence, sequence, sequence);
  AddAndNormalize(site, sequence);
  FeedForward(site, sequence, site.Tensor("ffn_weight_1"), site.Tensor("ffn_weight_2"));
  return site.Tensor().Fresh();
}

}  // namespace

std::vector<RuleRow> AttentionRules() {
  return {
      {"scaled_dot_product_attention", Attention},
      {"_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_attention_math",
       AttentionKernel<2>},
      {"higher_order::flex_attention", AttentionKernel<3>},
      {"_scaled_dot_product_efficient_attention", AttentionKernel<4>},
      {"_scaled_dot_product_flash_attention _scaled_dot_product_cudnn_attention "
       "_scaled_dot_product_fused_attention_overrideable",
       AttentionKernel<9>},
      {"_scaled_dot_product_flash_attention_backward _scaled_dot_product_cudnn_attention_backward "
       "_scaled_dot_product_flash_attention_for_cpu_backward "
       "_scaled_dot_product_efficient_attention_backward "
       "_scaled_dot_product_fused_attention_overrideable_backward",
       AttentionBackward},
      {"MultiheadAttention", MultiHeadLayer},
      {"multi_head_attention_forward _native_multi_head_attention", MultiHeadFunction},
      {"TransformerEncoderLayer TransformerDecoderLayer", TransformerPart<Block>},
      {"TransformerEncoder TransformerDecoder", TransformerPart<Blocks>},
      {"Transformer", Transformer},
      {"_transformer_encoder_layer_fwd", FusedEncoderLayer},
  };
}

}  // namespace fxir::internal::inference
