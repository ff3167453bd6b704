// Attention, and the transformer layers that are made of it.

#include "fxir/passes/operators/internal/decompositions/attention.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

// ---- Fused attention. Operands are [..., heads, length, width].

Value Attention(ShapeContext& call) {
  const Shape query = call.Tensor(0);
  const Shape key = call.Tensor(1);
  const Shape value = call.Tensor(2);
  call.RequireEqual(query.size(-1), key.size(-1), "the query ", query, " does not fit the key ",
                    key);
  call.RequireEqual(key.size(-2), value.size(-2), "the key ", key, " does not fit the value ",
                    value);
  Sizes batch = Part(query.sizes, 0, -2);
  for (Sizes shared : {Part(key.sizes, 0, -2), Part(value.sizes, 0, -2)}) {
    // Keys and values may then have fewer heads than queries.
    if (!shared.empty() && (!call.Takes("enable_gqa") || call.Flag("enable_gqa")))
      shared.back() = 1;
    batch = call.Broadcast(batch, shared);
  }
  const Shape result = query.With(Join(batch, {query.size(-2), value.size(-1)}));
  // Most kernels lay the result out as the query is, but not that in plain ATen.
  if (IsProvedContiguous(query) && query.is_on_cpu()) return result;
  return call.Usually(Identical(result.sizes, query.sizes) && query.rank() == 4 ? query.Fresh()
                                                                                : result);
}

// What follows the result is for the backward pass, and mostly depends on the kernel's version.
// The next `totals` results have a number for each query.
BuiltinShapeRule AttentionKernel(size_t count, size_t totals = 0) {
  return [=](ShapeContext& call) {
    std::vector<Value> results(count);
    results[0] = Attention(call);
    const Shape output = Shape::Of(results[0]);
    const Shape row_totals = output.With(Part(output.sizes, 0, -1), Accumulator(output.dtype));
    std::fill_n(results.begin() + 1, totals, row_totals.WithUnknownStrides());
    return Value::Tuple(std::move(results));
  };
}

primitive::Attention Attend(const Shape& query, const Shape& key, const Shape& value,
                            const Shape& result) {
  return {.dtype = result.dtype,
          .scores = Product(Part(result.sizes, 0, -1)) * key.size(-2),
          .keys = key.size(-2),
          .macs_per_score = key.size(-1) + value.size(-1),
          .flops_per_score = 5,
          .bytes = query.bytes() + key.bytes() + value.bytes() + result.bytes()};
}

void AttentionWork(WorkContext& call) {
  primitive::Attention attention =
      Attend(call.Tensor(0), call.Tensor(1), call.Tensor(2), call.Output());
  attention.is_causal = call.Flag("is_causal");
  if (const Param mask = call.Either({"attn_mask", "attn_bias"}); call.Has(mask))
    attention.mask = call.Tensor(mask);
  call.Add({std::move(attention)});
}

Value AttentionBackward(ShapeContext& call) {
  std::vector<Value> results;
  for (const char* name : {"query", "key", "value"})
    results.push_back(call.Usually(call.Tensor(name).Fresh()));
  if (call.Takes("grad_input_mask")) results.emplace_back();
  return Value::Tuple(std::move(results));
}

// It works out the scores again, and then the gradients of the scores and of the three operands.
void AttentionBackwardWork(WorkContext& call) {
  const Shape key = call.Tensor("key");
  const Shape value = call.Tensor("value");
  primitive::Attention attention = Attend(call.Tensor("query"), key, value, call.Tensor(0));
  attention.macs_per_score = 3 * key.size(-1) + 2 * value.size(-1);
  attention.flops_per_score = 8;
  attention.bytes *= 2;
  call.Add({std::move(attention)});
}

// ---- Multi-head attention. Its sequences are [batch, length, width] here, however the call orders
// them.

Shape AsBatchFirst(const Shape& sequence, bool is_batch_first) {
  if (sequence.rank() != 2 && sequence.rank() != 3) Mismatch(sequence, " is no batch of sequences");
  if (sequence.rank() == 2) return sequence.With(Join({1}, sequence.sizes));
  return sequence.With((is_batch_first ? sequence : sequence.Permuted({1, 0, 2})).sizes);
}

struct Heads {
  Dim count;
  Dim width;  // Of all together.
  Dim key_width;
  Dim value_width;
  Dim extra_keys = 0;
  bool is_batch_first = false;
};

Heads HeadsOf(const Module& layer) {
  const Int width = SettingOf(layer, "embed_dim");
  return {SettingOf(layer, "num_heads"),
          width,
          SettingOf(layer, "kdim", width),
          SettingOf(layer, "vdim", width),
          SettingOf(layer, "add_zero_attn", 0) + HasWeight(layer, "bias_k"),
          SettingOf(layer, "batch_first", 0) != 0};
}

// Of the layer, of F.multi_head_attention_forward, and of ATen's fused form, which has
// `qkv_weight`.
Heads HeadsOf(const Arguments& call) {
  if (call.call().module() != nullptr) return HeadsOf(call.layer());
  if (call.Has("static_k") || call.Has("static_v")) throw Undetermined{"it is given static keys"};
  return {call.Size(4),
          call.Size(3),
          call.Tensor("key").size(-1),
          call.Tensor("value").size(-1),
          Int(call.Has("bias_k")) + call.Flag("add_zero_attn"),
          call.Takes("qkv_weight")};
}

void RequireWidth(const ShapeContext& call, const Shape& sequence, const Dim& width) {
  call.RequireEqual(sequence.size(-1), width, "the input ", sequence, " does not fit a layer of ",
                    width, " features");
}

// The last projection may have been replaced by one of another width.
Dim OutputWidth(const Arguments& call, const Heads& heads) {
  if (call.call().module() == nullptr) {
    return call.Tensor(call.Either({"out_proj_weight", "proj_weight"})).size(0);
  }
  // A parametrization hides the weight, but keeps its sizes.
  return HasWeight(call.layer(), "out_proj.weight")
             ? WeightOf(call.layer(), "out_proj.weight").size(0)
             : Dim(SettingOf(call.layer(), "out_proj.out_features", Concrete(heads.width)));
}

// The result and, if they are asked for, the attention weights.
Value MultiHead(ShapeContext& call) {
  const Heads heads = HeadsOf(call);
  const Shape given = call.Tensor("query");
  const Shape query = AsBatchFirst(given, heads.is_batch_first);
  const Shape key = AsBatchFirst(call.Tensor("key"), heads.is_batch_first);
  call.RequireEqual(key.size(0), query.size(0), "the query ", query, " does not fit the key ", key);
  RequireWidth(call, given, heads.width);
  RequireWidth(call, call.Tensor("key"), heads.key_width);
  RequireWidth(call, call.Tensor("value"), heads.value_width);
  // Unless it is fused, a batch-first layer returns a transposed view.
  const Shape dense = given.With(Join(Part(given.sizes, 0, -1), {OutputWidth(call, heads)}));
  const Shape result = heads.is_batch_first ? call.Usually(dense) : dense;
  if (!call.Flag("need_weights")) return Value::Tuple({result, None()});
  Sizes sizes = {query.size(1), key.size(1) + heads.extra_keys};
  if (!call.Flag("average_attn_weights")) sizes = Join({heads.count}, sizes);
  if (given.rank() == 3) sizes = Join({query.size(0)}, sizes);
  return Value::Tuple({result, result.With(sizes)});
}

void AttendWithHeads(const WorkContext& call, const Heads& heads, const Shape& query,
                     const Shape& key, const Shape& value) {
  const auto project = [&](const Shape& input, const Dim& extra) {
    return call.Linear(input, heads.width, call.Output().dtype, true)
        .With({input.size(0), heads.count, input.size(1) + extra, heads.width / heads.count});
  };
  const Shape q = project(query, 0);
  const Shape k = project(key, heads.extra_keys);
  const Shape v = project(value, heads.extra_keys);
  const primitive::Attention attention = Attend(q, k, v, q);
  call.Add({attention});
  call.Hold(attention.bytes);
  call.Linear(query, call.Output().size(-1), call.Output().dtype, true);
}

void MultiHeadWork(WorkContext& call) {
  const Heads heads = HeadsOf(call);
  const auto sequence = [&](const char* name) {
    return AsBatchFirst(call.Tensor(name), heads.is_batch_first);
  };
  AttendWithHeads(call, heads, sequence("query"), sequence("key"), sequence("value"));
}

// ---- Transformers.

// A part of a composite layer, which must be what its constructor put there.
const Module& PartOf(const Module& layer, std::string_view path, std::string_view type) {
  const Module* part = layer.FindSubmodule(path);
  if (part == nullptr || part->type().str() != Cat("torch.nn.", type) || part->has_custom_call()) {
    throw Undetermined{Cat("its layer has no plain ", type, " at '", path, "'")};
  }
  return *part;
}

// Requires that the part at `path` give the sizes that it is given.
void RequireNormOrDropout(const Module& layer, std::string_view path) {
  static constexpr std::string_view kTypes[] = {"torch.nn.LayerNorm", "torch.nn.RMSNorm",
                                                "torch.nn.Dropout", "torch.nn.Identity"};
  const Module* part = layer.FindSubmodule(path);
  if (part != nullptr &&
      (std::ranges::count(kTypes, part->type().str()) == 0 || part->has_custom_call())) {
    throw Undetermined{Cat("its layer has no plain norm or dropout at '", path, "'")};
  }
}

// Visits each encoder or decoder layer within `layer`, and each final norm with a null block.
using BlockVisitor = std::function<void(const Module* block, bool decodes)>;

void ForEachBlock(const Module& layer, const BlockVisitor& visit) {
  const std::string_view type =
      std::string_view(layer.type().str()).substr(std::size("torch.nn.") - 1);
  const bool decodes = type.starts_with("TransformerDecoder");
  for (const auto& [name, child] : layer.children()) {
    if (name.starts_with("norm") || name.starts_with("dropout")) RequireNormOrDropout(layer, name);
  }
  if (type.ends_with("Layer")) return visit(&layer, decodes);
  if (type == "Transformer") {
    ForEachBlock(PartOf(layer, "encoder", "TransformerEncoder"), visit);
    return ForEachBlock(PartOf(layer, "decoder", "TransformerDecoder"), visit);
  }
  const Module& blocks = PartOf(layer, "layers", "ModuleList");
  for (const auto& [name, child] : blocks.children())
    ForEachBlock(PartOf(blocks, name, Cat(type, "Layer")), visit);
  if (layer.FindSubmodule("norm") != nullptr) visit(nullptr, decodes);
}

// What an encoder or a decoder works on. A decoder attends to what an encoder would.
Shape StreamOf(const Arguments& call, bool decodes) {
  return call.Tensor(decodes ? "tgt" : call.Takes("src") ? "src" : "memory");
}

Value Transformer(ShapeContext& call) {
  ForEachBlock(call.layer(), [&](const Module* block, bool decodes) {
    if (block != nullptr)
      RequireWidth(call, StreamOf(call, decodes),
                   HeadsOf(PartOf(*block, "self_attn", "MultiheadAttention")).width);
  });
  const Shape input = StreamOf(call, call.Takes("tgt"));
  return IsProvedContiguous(input) ? input.With(input.sizes)
                                   : call.Usually(input.With(input.sizes));
}

void Normalize(const WorkContext& call, const Shape& sequence) {
  call.Add({primitive::Reduction{.kind = primitive::Reduction::Kind::kLayerNorm,
                                 .input = sequence,
                                 .result = sequence.With(sequence.sizes),
                                 .flops = 5,
                                 .groups = Product(Part(sequence.sizes, 0, -1))}});
}

void AddAndNormalize(const WorkContext& call, const Shape& sequence) {
  call.Write(sequence, {sequence, sequence}, 1);
  Normalize(call, sequence);
}

// A gated activation gives fewer features than it takes, so each weight has a width of its own.
void FeedForward(const WorkContext& call, const Shape& sequence, const Shape& first_weight,
                 const Shape& second_weight) {
  const Shape hidden = call.Linear(sequence, first_weight.size(0), sequence.dtype, true);
  const Shape activated = hidden.With(Join(Part(hidden.sizes, 0, -1), {second_weight.size(1)}));
  call.Hold(hidden.bytes() + sequence.bytes());
  call.Write(activated, {hidden}, 1);
  call.Linear(activated, sequence.size(-1), sequence.dtype, true);
  AddAndNormalize(call, sequence);
}

void TransformerWork(WorkContext& call) {
  ForEachBlock(call.layer(), [&](const Module* block, bool decodes) {
    if (block == nullptr) return Normalize(call, StreamOf(call, decodes));
    const Heads heads = HeadsOf(PartOf(*block, "self_attn", "MultiheadAttention"));
    const Shape sequence = AsBatchFirst(StreamOf(call, decodes), heads.is_batch_first);
    AttendWithHeads(call, heads, sequence, sequence, sequence);
    AddAndNormalize(call, sequence);
    if (decodes) {
      const Shape memory = AsBatchFirst(StreamOf(call, false), heads.is_batch_first);
      AttendWithHeads(call, HeadsOf(PartOf(*block, "multihead_attn", "MultiheadAttention")),
                      sequence, memory, memory);
      AddAndNormalize(call, sequence);
    }
    FeedForward(call, sequence, WeightOf(PartOf(*block, "linear1", "Linear"), "weight"),
                WeightOf(PartOf(*block, "linear2", "Linear"), "weight"));
  });
}

void FusedEncoderLayerWork(WorkContext& call) {
  const Shape sequence = AsBatchFirst(call.Tensor(), true);
  const Dim width = call.Size("embed_dim");
  AttendWithHeads(call, {call.Size("num_heads"), width, width, width}, sequence, sequence,
                  sequence);
  AddAndNormalize(call, sequence);
  FeedForward(call, sequence, call.Tensor("ffn_weight_1"), call.Tensor("ffn_weight_2"));
}

// A layer calls whatever function its `activation` is.
void RefineActivation(Binding& binding) {
  static constexpr std::string_view kPure[] = {
      "torch.nn.functional.relu", "torch.nn.functional.gelu", "torch.nn.functional.silu",
      "torch._C._nn.gelu", "torch.relu"};
  const Arg activation =
      binding.module != nullptr ? binding.module->settings().Get("activation") : Arg();
  if (activation.is_none() || activation.is_string()) return;
  if (activation.kind() != Arg::Kind::kFunction ||
      std::ranges::count(kPure, activation.reference().str()) == 0) {
    binding.MakeEffectsUnknown();
  }
}

void DefineLayers(Definitions& def) {
  def("MultiheadAttention")
      .WholeLayer(
          "query, key, value, key_padding_mask=None, need_weights=True, attn_mask=None, "
          "average_attn_weights=True, is_causal=False",
          "(Tensor, Tensor?)")
      // It reads the weight of `out_proj`, which a parametrization may compute.
      .Is(Trait::kRunsChildren)
      .Autocasts(Autocast::kUnknown, Autocast::kUnknown)
      .Shape(MultiHead)
      .Work(MultiHeadWork)
      .Decompose(lowering::MultiHeadAttention);
  def("multi_head_attention_forward")
      .Signature(
          "(Tensor query, Tensor key, Tensor value, embed_dim_to_check, num_heads, in_proj_weight, "
          "in_proj_bias, bias_k, bias_v, add_zero_attn, dropout_p, out_proj_weight, out_proj_bias, "
          "training=True, key_padding_mask=None, need_weights=True, attn_mask=None, "
          "use_separate_proj_weight=False, q_proj_weight=None, k_proj_weight=None, "
          "v_proj_weight=None, "
          "static_k=None, static_v=None, average_attn_weights=True, is_causal=False) -> (Tensor, "
          "Tensor?)")
      .FunctionIn("torch.nn.functional.")
      .Random("training, dropout_p")
      .Autocasts(Autocast::kUnknown, Autocast::kUnknown)
      .Shape(MultiHead)
      .Work(MultiHeadWork)
      .Decompose(lowering::MultiHeadAttention);
  def("_native_multi_head_attention")
      .Autocasts(Autocast::kLower, Autocast::kNone)
      .Shape(MultiHead)
      .Work(MultiHeadWork);
  def("_transformer_encoder_layer_fwd").Shape(FreshLikeFirst).Work(FusedEncoderLayerWork);

  const auto transformer = [&](std::string_view type, std::string_view parameters) {
    return def(type)
        .WholeLayer(parameters, "Tensor", "0.1")
        .Is(Trait::kRunsChildren)
        .RefineEffects(RefineActivation)
        .Autocasts(Autocast::kUnknown, Autocast::kUnknown)
        .Shape(Transformer)
        .Work(TransformerWork);
  };
  constexpr std::string_view kDecoder =
      "tgt, memory, tgt_mask=None, memory_mask=None, tgt_key_padding_mask=None, "
      "memory_key_padding_mask=None, tgt_is_causal=None, memory_is_causal=False";
  transformer("TransformerEncoderLayer",
              "src, src_mask=None, src_key_padding_mask=None, is_causal=False")
      .Decompose(lowering::EncoderLayer);
  transformer("TransformerDecoderLayer", kDecoder).Decompose(lowering::DecoderLayer);
  // A stack of no layers returns its input.
  transformer("TransformerEncoder", "src, mask=None, src_key_padding_mask=None, is_causal=None")
      .Aliases("src")
      .Decompose(lowering::Encoder);
  transformer("TransformerDecoder", kDecoder).Aliases("tgt").Decompose(lowering::Decoder);
  transformer(
      "Transformer",
      "src, tgt, src_mask=None, tgt_mask=None, memory_mask=None, src_key_padding_mask=None, "
      "tgt_key_padding_mask=None, memory_key_padding_mask=None, src_is_causal=None, "
      "tgt_is_causal=None, memory_is_causal=False")
      .Aliases("tgt")
      .Decompose(lowering::Transformer);
}

}  // namespace

void DefineAttention(Definitions& def) {
  // torch tags these as random, but they draw only for dropout.
  const auto attention = [&](std::string_view names, const BuiltinShapeRule& rule) {
    return def(names).Random("dropout_p").Shape(rule).Work(AttentionWork);
  };
  attention("scaled_dot_product_attention", Attention).Decompose(lowering::Attention);
  attention("_scaled_dot_product_flash_attention_for_cpu", AttentionKernel(2, 1))
      .Decompose(lowering::AttentionAndTotals);
  attention("_scaled_dot_product_attention_math", AttentionKernel(2))
      .Decompose(lowering::AttentionAndWeights);
  attention("_scaled_dot_product_efficient_attention", AttentionKernel(4));
  attention(
      "_scaled_dot_product_flash_attention _scaled_dot_product_cudnn_attention "
      "_scaled_dot_product_fused_attention_overrideable",
      AttentionKernel(9));
  def("_cudnn_attention_forward _efficient_attention_forward _flash_attention_forward")
      .Random("dropout_p");
  def("_scaled_dot_product_flash_attention_backward _scaled_dot_product_cudnn_attention_backward "
      "_scaled_dot_product_flash_attention_for_cpu_backward "
      "_scaled_dot_product_efficient_attention_backward "
      "_scaled_dot_product_fused_attention_overrideable_backward")
      .Shape(AttentionBackward)
      .Work(AttentionBackwardWork);
  def("higher_order::flex_attention")
      .Signature("(...) -> Any")
      .RunsGraphs({3, 4})
      .Shape(AttentionKernel(3, 2))
      .Work(AttentionWork);
  def("higher_order::flex_attention_backward").Signature("(...) -> Any").RunsGraphs({7, 8, 9});
  DefineLayers(def);
}

}  // namespace fxir::internal::inference
