// The traits of the built-in operators, beyond torch's tags.

#include <string_view>
#include <vector>

#include "fxir/passes/operators/internal/schema/signature.h"
#include "fxir/passes/operators/internal/table/row.h"

namespace fxir::internal {

std::vector<Operator> TraitRows() {
  std::vector<Operator> rows;
  const auto add = [&](Trait trait, std::string_view names) {
    for (std::string_view name : SplitList(names, ' ')) rows.push_back(Operator(name).Is(trait));
  };
  add(Trait::kPointwise, "hardswish");
  add(Trait::kInPlaceView, "_resize_output requires_grad set_data shallow_copy_data");
  add(Trait::kView,
      "_reshape_alias _unsafe_view adjoint alias as_strided broadcast_to chunk detach diagonal "
      "dsplit expand expand_as hsplit imag linalg_diagonal mH mT matrix_H movedim narrow numpy_T "
      "permute select slice split split_with_sizes squeeze t tensor_split transpose unbind "
      "unflatten unfold unsafe_chunk unsafe_split unsafe_split_with_sizes unsqueeze view view_as "
      "view_as_complex view_as_real vsplit");
  add(Trait::kOverlaps,
      "_reshape_alias as_strided broadcast_tensors broadcast_to expand expand_as meshgrid unfold "
      "prims::as_strided prims::broadcast_in_dim");
  add(Trait::kReshape,
      "_unsafe_view broadcast_to expand expand_as flatten narrow ravel reshape reshape_as slice "
      "squeeze view view_as");
  add(Trait::kCast, "_to_copy to type type_as");
  add(Trait::kDenseResult,
      "_log_softmax _safe_softmax _softmax addmm baddbmm batch_norm bmm cat embedding group_norm "
      "layer_norm linear log_softmax matmul mm prelu rms_norm softmax stack max_pool1d max_pool2d "
      "max_pool3d avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d "
      "adaptive_avg_pool3d conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d "
      "convolution _convolution");
  add(Trait::kKeepsRank,
      "group_norm identity layer_norm log_softmax prelu rms_norm softmax max_pool1d max_pool2d "
      "max_pool3d avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d "
      "adaptive_avg_pool3d");
  add(Trait::kReadsMetadata,
      "dim element_size empty_like full_like is_complex is_contiguous is_floating_point len "
      "new_empty new_empty_strided new_full new_ones new_tensor new_zeros numel ones_like "
      "rand_like randint_like randn_like size storage_offset stride sym_numel sym_size "
      "sym_storage_offset sym_stride zeros_like");
  add(Trait::kLikeOther, "expand_as reshape_as resize_as to type_as view_as");
  add(Trait::kCommutative, "add bitwise_and bitwise_or bitwise_xor eq mul ne");
  add(Trait::kWrapsNumbers, "add copy div floor_divide mul rsub sub");
  add(Trait::kRealScalars, "celu elu hardshrink hardtanh leaky_relu softplus softshrink");
  add(Trait::kBatchNorm,
      "_batch_norm_impl_index _batch_norm_no_update _native_batch_norm_legit "
      "_native_batch_norm_legit_functional _native_batch_norm_legit_no_training batch_norm "
      "cudnn_batch_norm miopen_batch_norm native_batch_norm");
  add(Trait::kConvolution,
      "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution "
      "_convolution");
  add(Trait::kRegion,
      "higher_order::tag_activation_checkpoint higher_order::wrap "
      "higher_order::wrap_activation_checkpoint higher_order::wrap_with_autocast "
      "higher_order::wrap_with_set_grad_enabled");
  add(Trait::kDropout,
      "dropout dropout1d dropout2d dropout3d alpha_dropout feature_dropout feature_alpha_dropout "
      "stochastic_depth");
  add(Trait::kRunsChildren,
      "Sequential Transformer TransformerEncoder TransformerDecoder TransformerEncoderLayer "
      "TransformerDecoderLayer");

  // `x.data = y` under torch.compile. Its schema does not say that `x` comes to share with `y`.
  rows.push_back(Operator("shallow_copy_data").Aliases("*"));

  const auto runs = [&](std::vector<size_t> positions, std::string_view names) {
    for (std::string_view name : SplitList(names, ' ')) {
      rows.push_back(Operator("higher_order::" + std::string(name)).RunsGraphs(positions));
    }
  };
  runs({0},
       "associative_scan hints_wrapper invoke_subgraph map_impl scan strict_mode "
       "tag_activation_checkpoint wrap wrap_activation_checkpoint");
  runs({0, 1}, "autograd_function_apply while_loop while_loop_stack_output");
  runs({1}, "wrap_with_set_grad_enabled");
  runs({1, 2}, "cond");
  runs({4}, "wrap_with_autocast");
  runs({3, 4}, "flex_attention");
  runs({7, 8, 9}, "flex_attention_backward");
  return rows;
}

}  // namespace fxir::internal
