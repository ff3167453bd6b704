// torch.nn's layers and the Python functions of torch.nn.functional, by the operators they call.

#include <initializer_list>
#include <string>
#include <utility>

#include "fxir/ir/internal/strings.h"
#include "fxir/passes/operators/internal/table/row.h"

namespace fxir::internal {
namespace {

using Rows = std::vector<Operator>;

std::string Functional(std::string_view name) { return Cat("torch.nn.functional.", name); }
std::string Layer(std::string_view type) { return Cat("torch.nn.", type); }

struct Pair {
  std::string_view function;
  std::string_view layer;
  std::string_view settings = "";
  std::string_view inputs = "input";
  std::string_view name = function;  // The operator's.
};

// A function that takes `inputs` and then `settings`, and a layer that holds those settings.
Operator& AddPair(Rows& rows, const Pair& pair) {
  return rows.emplace_back(pair.name)
      .Function(Functional(pair.function), Cat(pair.inputs, ", ", pair.settings))
      .Module(Layer(pair.layer), Cat(pair.inputs, "; ", pair.settings));
}

// The same where ATen has no such operator.
Operator& AddComposite(Rows& rows, const Pair& pair) {
  const std::string_view comma = pair.settings.empty() ? "" : ", ";
  return AddPair(rows, pair)
      .Signature(Cat("(Tensor ", pair.inputs, comma, pair.settings, ") -> Tensor"));
}

void AddActivations(Rows& rows) {
  for (const Pair& pair : std::initializer_list<Pair>{
           {"relu", "ReLU"},
           {"relu6", "ReLU6"},
           {"selu", "SELU"},
           {"silu", "SiLU"},
           {"mish", "Mish"},
           {"hardsigmoid", "Hardsigmoid"},
           {"hardswish", "Hardswish"},
           {"elu", "ELU", "alpha=1.0"},
           {"celu", "CELU", "alpha=1.0"},
           {"leaky_relu", "LeakyReLU", "negative_slope=0.01"},
           {"hardtanh", "Hardtanh", "min_val=-1.0, max_val=1.0"},
           {"threshold", "Threshold", "threshold, value"},
           {"rrelu", "RReLU", "lower=0.125, upper=0.3333333333333333, training=False"}}) {
    AddPair(rows, pair).InPlaceFlag("inplace");
  }
  rows.push_back(
      Operator("threshold").Function(Functional("_threshold"), "input, threshold, value"));
  for (const Pair& pair :
       std::initializer_list<Pair>{{"sigmoid", "Sigmoid"},
                                   {"tanh", "Tanh"},
                                   {"gelu", "GELU", "approximate='none'"},
                                   {"glu", "GLU", "dim=-1"},
                                   {"hardshrink", "Hardshrink", "lambd=0.5"},
                                   {"softshrink", "Softshrink", "lambd=0.5"},
                                   {"softplus", "Softplus", "beta=1, threshold=20"},
                                   {"prelu", "PReLU", "weight=None"},
                                   {"logsigmoid", "LogSigmoid", "", "input", "log_sigmoid"}}) {
    AddPair(rows, pair);
  }
  constexpr std::string_view kSoftmax = "dim=None, _stacklevel=3, dtype=None";
  AddPair(rows, {"softmax", "Softmax", kSoftmax}).Module(Layer("Softmax2d"), "input; dim=-3");
  AddPair(rows, {"log_softmax", "LogSoftmax", kSoftmax});
  AddPair(rows, {"softmin", "Softmin", kSoftmax})
      .Signature("(Tensor self, int? dim, dtype=None) -> Tensor");
  AddComposite(rows, {"softsign", "Softsign"});
  AddComposite(rows, {"tanhshrink", "Tanhshrink"});
  rows.push_back(Operator("gumbel_softmax")
                     .Signature("(Tensor logits, tau=1, hard=False, eps=1e-10, dim=-1) -> Tensor")
                     .Function(Functional("gumbel_softmax"))
                     .Random());
}

void AddDropout(Rows& rows) {
  constexpr std::string_view kOn = "p=0.5, training->train=True";
  constexpr std::string_view kOff = "p=0.5, training->train=False";
  AddPair(rows, {"dropout", "Dropout", kOn}).InPlaceFlag("inplace");
  AddPair(rows, {"alpha_dropout", "AlphaDropout", kOff}).InPlaceFlag("inplace");
  AddPair(rows, {"feature_alpha_dropout", "FeatureAlphaDropout", kOff}).InPlaceFlag("inplace");
  for (std::string_view n : {"1d", "2d", "3d"}) {
    AddPair(rows, {Cat("dropout", n), Cat("Dropout", n), kOn})
        .Signature("(Tensor(a) self, float p, bool train) -> Tensor(a)")
        .Random("train, p")
        .InPlaceFlag("inplace");
  }
}

void AddWeighted(Rows& rows) {
  for (std::string_view n : {"1d", "2d", "3d"}) {
    constexpr std::string_view kShared =
        "weight=None, bias=None, stride=1, padding=0, dilation=1, groups=1, padding_mode='zeros'";
    rows.push_back(Operator(Cat("conv", n)).Module(Layer(Cat("Conv", n)), Cat("input; ", kShared)));
    rows.push_back(Operator(Cat("conv_transpose", n))
                       .Module(Layer(Cat("ConvTranspose", n)),
                               Cat("input, output_size=None; output_padding=0, ", kShared)));
  }
  constexpr std::string_view kLinear = "input; weight=None, bias=None";
  constexpr std::string_view kEmbedding =
      "weight=None, padding_idx=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, "
      "sparse=False";
  rows.push_back(Operator("linear")
                     .Module(Layer("Linear"), kLinear)
                     .Module(Layer("modules.linear.NonDynamicallyQuantizableLinear"), kLinear));
  rows.push_back(
      Operator("bilinear").Module(Layer("Bilinear"), "input1, input2; weight=None, bias=None"));
  AddPair(rows, {"embedding", "Embedding", kEmbedding, "input->indices"})
      .Writes("weight", "max_norm?");

  constexpr std::string_view kBag =
      "max_norm=None, norm_type=2.0, scale_grad_by_freq=False, mode='mean', sparse=False";
  constexpr std::string_view kBagEnd = "include_last_offset=False, padding_idx=None";
  rows.push_back(
      Operator("embedding_bag")
          .Function(Functional("embedding_bag"), Cat("input->indices, weight, offsets=None, ", kBag,
                                                     ", per_sample_weights=None, ", kBagEnd))
          .Module(Layer("EmbeddingBag"),
                  Cat("input->indices, offsets=None, per_sample_weights=None; weight=None, ", kBag,
                      ", ", kBagEnd))
          .Writes("weight, indices", "max_norm?"));  // It swaps them if their dtypes suggest so.
}

void AddNorms(Rows& rows) {
  constexpr std::string_view kState = "running_mean=None, running_var=None, weight=None, bias=None";
  constexpr std::string_view kRates = "momentum=0.1, eps=1e-05";
  Operator batch_norm("batch_norm");
  Operator instance_norm("instance_norm");
  batch_norm.Function(Functional("batch_norm"),
                      Cat("input, ", kState, ", training=False, ", kRates, "; cudnn_enabled=True"));
  instance_norm.Function(
      Functional("instance_norm"),
      Cat("input, ", kState, ", use_input_stats=True, ", kRates, "; cudnn_enabled=True"));
  for (std::string_view n : {"1d", "2d", "3d"}) {
    const std::string shared = Cat("input; ", kState, ", ", kRates, ", cudnn_enabled=True, ");
    batch_norm.Module(Layer(Cat("BatchNorm", n)),
                      Cat(shared, "training, track_running_stats=True"));
    instance_norm.Module(Layer(Cat("InstanceNorm", n)),
                         Cat(shared, "training->use_input_stats, track_running_stats=False"));
  }
  batch_norm.Module(Layer("SyncBatchNorm"),
                    Cat("input; ", kState, ", ", kRates,
                        ", cudnn_enabled=True, training, track_running_stats=True"));
  rows.insert(rows.end(), {batch_norm, instance_norm});
  AddPair(rows, {"layer_norm", "LayerNorm", "normalized_shape, weight=None, bias=None, eps=1e-05"});
  AddPair(rows, {"rms_norm", "RMSNorm", "normalized_shape, weight=None, eps=None"});
  AddPair(rows, {"group_norm", "GroupNorm", "num_groups, weight=None, bias=None, eps=1e-05"});
  AddComposite(rows,
               {"local_response_norm", "LocalResponseNorm", "size, alpha=0.0001, beta=0.75, k=1.0"})
      .Aliases("self");  // It returns an empty input as it is.
  rows.push_back(Operator("normalize")
                     .Signature("(Tensor self, float p=2.0, dim=1, float eps=1e-12) -> Tensor")
                     .Function(Functional("normalize")));
}

void AddPooling(Rows& rows) {
  constexpr std::string_view kWindow = "kernel_size, stride=None, padding=0";
  for (std::string_view n : {"1d", "2d", "3d"}) {
    const std::string max_pool =
        Cat(kWindow, ", dilation=1, ceil_mode=False, return_indices=False");
    const std::string average =
        Cat(kWindow, ", ceil_mode=False, count_include_pad=True, divisor_override=None");
    constexpr std::string_view kAdaptive = "output_size, return_indices=False";
    AddPair(rows, {Cat("max_pool", n), Cat("MaxPool", n), max_pool});
    AddPair(rows, {Cat("avg_pool", n), Cat("AvgPool", n), average});
    AddPair(rows, {Cat("adaptive_avg_pool", n), Cat("AdaptiveAvgPool", n), "output_size"});
    AddPair(rows, {Cat("adaptive_max_pool", n), Cat("AdaptiveMaxPool", n), kAdaptive})
        .Function(Functional(Cat("adaptive_max_pool", n, "_with_indices")),
                  "input, output_size, return_indices");
    rows.push_back(Operator(Cat("max_pool", n, "_with_indices"))
                       .Function(Functional(Cat("max_pool", n, "_with_indices")),
                                 Cat("input, ", kWindow,
                                     ", dilation=1, ceil_mode=False, return_indices=True")));
    AddComposite(rows, {Cat("lp_pool", n), Cat("LPPool", n),
                        "norm_type, kernel_size, stride=None, ceil_mode=False"});
    rows.push_back(Operator(Cat("max_unpool", n))
                       .Signature("(Tensor self, Tensor indices, kernel_size, stride, padding, "
                                  "output_size) -> Tensor")
                       .Function(Functional(Cat("max_unpool", n)),
                                 Cat("input, indices, ", kWindow, ", output_size=None"))
                       .Module(Layer(Cat("MaxUnpool", n)),
                               Cat("input, indices, output_size=None; ", kWindow)));
  }
}

void AddRearranging(Rows& rows) {
  Operator pad("pad");
  pad.Function(Functional("pad"), "input, pad, mode='constant', value=None");
  for (std::string_view n : {"1d", "2d", "3d"}) {
    pad.Module(Layer(Cat("ZeroPad", n)), "input; padding->pad, value=0.0")
        .Module(Layer(Cat("ConstantPad", n)), "input; padding->pad, value")
        .Module(Layer(Cat("ReflectionPad", n)), "input; padding->pad, mode='reflect'")
        .Module(Layer(Cat("ReplicationPad", n)), "input; padding->pad, mode='replicate'")
        .Module(Layer(Cat("CircularPad", n)), "input; padding->pad, mode='circular'");
  }
  constexpr std::string_view kPatches = "kernel_size, dilation=1, padding=0, stride=1";
  AddPair(rows, {"unfold", "Unfold", kPatches, "input", "im2col"});
  AddPair(rows, {"fold", "Fold", Cat("output_size, ", kPatches), "input", "col2im"});
  AddComposite(rows, {"interpolate", "Upsample",
                      "size=None, scale_factor=None, mode='nearest', align_corners=None, "
                      "recompute_scale_factor=None, antialias=False"})
      .Function(Functional("upsample"))
      .Function(Functional("upsample_nearest"))
      .Function(Functional("upsample_bilinear"),
                "input, size=None, scale_factor=None; mode='bilinear', align_corners=True")
      .Module(Layer("UpsamplingNearest2d"))
      .Module(Layer("UpsamplingBilinear2d"),
              "input; size=None, scale_factor=None, mode='bilinear', align_corners=True");
  rows.insert(
      rows.end(),
      {
          pad,
          Operator("identity").Signature("(self) -> Any").Aliases("self").Module(Layer("Identity")),
          Operator("flatten").Module(Layer("Flatten"), "input; start_dim=1, end_dim=-1"),
          Operator("unflatten").Module(Layer("Unflatten"), "input; dim, unflattened_size->sizes"),
          Operator("pixel_shuffle").Module(Layer("PixelShuffle")),
          Operator("pixel_unshuffle").Module(Layer("PixelUnshuffle")),
          Operator("channel_shuffle").Module(Layer("ChannelShuffle")).Aliases("self"),
          Operator("grid_sample")
              .Signature("(Tensor self, Tensor grid, mode='bilinear', padding_mode='zeros', "
                         "align_corners=None) -> Tensor")
              .Function(Functional("grid_sample")),
          Operator("affine_grid")
              .Signature("(Tensor theta, int[] size, align_corners=None) -> Tensor")
              .Function(Functional("affine_grid")),
      });
}

void AddLosses(Rows& rows) {
  constexpr std::string_view kInputs = "input, target";
  const std::string reduce = "size_average=None, reduce=None, reduction='mean'";
  const std::string classes =
      "weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean'";
  AddPair(rows, {"cross_entropy", "CrossEntropyLoss", Cat(classes, ", label_smoothing=0.0"),
                 kInputs, "cross_entropy_loss"});
  AddPair(rows, {"nll_loss", "NLLLoss", classes, kInputs, "nll_loss_nd"});
  AddPair(rows, {"mse_loss", "MSELoss", Cat(reduce, ", weight=None"), kInputs});
  AddPair(rows, {"l1_loss", "L1Loss", Cat(reduce, ", weight=None"), kInputs});
  AddPair(rows, {"smooth_l1_loss", "SmoothL1Loss", Cat(reduce, ", beta=1.0"), kInputs});
  AddPair(rows, {"huber_loss", "HuberLoss", "reduction='mean', delta=1.0, weight=None", kInputs});
  AddPair(rows, {"kl_div", "KLDivLoss", Cat(reduce, ", log_target=False"), kInputs});
  AddPair(rows, {"soft_margin_loss", "SoftMarginLoss", reduce, kInputs});
  AddPair(rows,
          {"hinge_embedding_loss", "HingeEmbeddingLoss", Cat("margin=1.0, ", reduce), kInputs});
  AddPair(rows, {"multilabel_margin_loss", "MultiLabelMarginLoss", reduce, kInputs});
  AddPair(rows, {"multi_margin_loss", "MultiMarginLoss",
                 Cat("p=1, margin=1.0, weight=None, ", reduce), kInputs});
  AddPair(rows, {"binary_cross_entropy", "BCELoss", Cat("weight=None, ", reduce), kInputs});
  AddPair(rows, {"binary_cross_entropy_with_logits", "BCEWithLogitsLoss",
                 Cat("weight=None, ", reduce, ", pos_weight=None"), kInputs});
  AddPair(
      rows,
      {"poisson_nll_loss", "PoissonNLLLoss",
       "log_input=True, full=False, size_average=None, eps=1e-08, reduce=None, reduction='mean'",
       kInputs});
  AddPair(rows, {"margin_ranking_loss", "MarginRankingLoss", Cat("margin=0.0, ", reduce),
                 "input1, input2, target"});
  AddPair(rows, {"cosine_embedding_loss", "CosineEmbeddingLoss", Cat("margin=0.0, ", reduce),
                 "input1, input2, target"});
  AddPair(rows, {"triplet_margin_loss", "TripletMarginLoss",
                 Cat("margin=1.0, p=2.0, eps=1e-06, swap=False, ", reduce),
                 "anchor, positive, negative"});
  AddPair(rows, {"ctc_loss", "CTCLoss", "blank=0, reduction='mean', zero_infinity=False",
                 "log_probs, targets, input_lengths, target_lengths"});
  AddComposite(rows, {"gaussian_nll_loss", "GaussianNLLLoss",
                      "full=False, eps=1e-06, reduction='mean'", "input, target, var"});
  AddComposite(rows, {"multilabel_soft_margin_loss", "MultiLabelSoftMarginLoss",
                      Cat("weight=None, ", reduce), kInputs});
  rows.push_back(Operator("cosine_similarity").Module(Layer("CosineSimilarity")));
  rows.push_back(
      Operator("pairwise_distance")
          .Module(Layer("PairwiseDistance"), "x1, x2; norm->p=2.0, eps=1e-06, keepdim=False"));
}

// A layer that is no one operator goes by its class's name, and has the parameters of its
// `forward`. It is random in training, unless its dropout is 0.
Operator& AddWholeLayer(Rows& rows, std::string_view type, std::string_view parameters,
                        std::string_view result, std::string_view default_dropout = "0.0") {
  return rows.emplace_back(type)
      .Signature(Cat("(", parameters, ") -> ", result))
      .Module(Layer(type), Cat(parameters, "; training=False, dropout=", default_dropout))
      .Random("training, dropout");
}

void AddWholeLayers(Rows& rows) {
  for (std::string_view type : {"RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell"}) {
    AddWholeLayer(rows, type, "input, hx=None", "Any");
  }
  AddWholeLayer(rows, "MultiheadAttention",
                "query, key, value, key_padding_mask=None, need_weights=True, attn_mask=None, "
                "average_attn_weights=True, is_causal=False",
                "(Tensor, Tensor?)");
  constexpr std::string_view kMasks =
      "tgt_mask=None, memory_mask=None, tgt_key_padding_mask=None, memory_key_padding_mask=None, "
      "tgt_is_causal=None, memory_is_causal=False";
  AddWholeLayer(rows, "TransformerEncoderLayer",
                "src, src_mask=None, src_key_padding_mask=None, is_causal=False", "Tensor", "0.1");
  AddWholeLayer(rows, "TransformerDecoderLayer", Cat("tgt, memory, ", kMasks), "Tensor", "0.1");
  // A stack of no layers returns its input.
  AddWholeLayer(rows, "TransformerEncoder",
                "src, mask=None, src_key_padding_mask=None, is_causal=None", "Tensor", "0.1")
      .Aliases("src");
  AddWholeLayer(rows, "TransformerDecoder", Cat("tgt, memory, ", kMasks), "Tensor", "0.1")
      .Aliases("tgt");
  AddWholeLayer(
      rows, "Transformer",
      "src, tgt, src_mask=None, tgt_mask=None, memory_mask=None, src_key_padding_mask=None, "
      "tgt_key_padding_mask=None, memory_key_padding_mask=None, src_is_causal=None, "
      "tgt_is_causal=None, memory_is_causal=False",
      "Tensor", "0.1")
      .Aliases("tgt");
  rows.push_back(Operator("Sequential")
                     .Signature("(self) -> Any")
                     .Aliases("self")
                     .Module(Layer("Sequential")));
  rows.push_back(
      Operator("multi_head_attention_forward")
          .Signature("(Tensor query, Tensor key, Tensor value, embed_dim_to_check, num_heads, "
                     "in_proj_weight, "
                     "in_proj_bias, bias_k, bias_v, add_zero_attn, dropout_p, out_proj_weight, "
                     "out_proj_bias, "
                     "training=True, key_padding_mask=None, need_weights=True, attn_mask=None, "
                     "use_separate_proj_weight=False, q_proj_weight=None, k_proj_weight=None, "
                     "v_proj_weight=None, "
                     "static_k=None, static_v=None, average_attn_weights=True, is_causal=False) -> "
                     "(Tensor, Tensor?)")
          .Function(Functional("multi_head_attention_forward"))
          .Random("training, dropout_p"));
}

// Their weights are packed in script objects, which a call only reads.
void AddQuantized(Rows& rows) {
  const auto add = [&](std::string_view package, std::string_view type) {
    rows.push_back(Operator(Cat("quantized.", type))
                       .Signature("(Tensor self) -> Tensor")
                       .Module(Cat("torch.ao.nn.", package, ".", type)));
  };
  add("quantized.modules.linear", "Linear");
  add("intrinsic.quantized.modules.linear_relu", "LinearReLU");
  for (std::string_view n : {"1d", "2d", "3d"}) {
    add("quantized.modules.conv", Cat("Conv", n));
    add("intrinsic.quantized.modules.conv_relu", Cat("ConvReLU", n));
  }
  for (std::string_view name : {"add", "add_relu", "mul", "mul_relu"}) {
    rows.push_back(Operator(Cat("quantized::", name))
                       .Signature("(Tensor qa, Tensor qb, float scale, int zero_point) -> Tensor"));
  }
}

}  // namespace

std::vector<Operator> NnRows() {
  Rows rows;
  for (const auto add : {AddActivations, AddDropout, AddWeighted, AddNorms, AddPooling,
                         AddRearranging, AddLosses, AddWholeLayers, AddQuantized}) {
    add(rows);
  }
  return rows;
}

}  // namespace fxir::internal
