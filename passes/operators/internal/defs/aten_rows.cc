// Where torch's schemas mislead, and the spellings under `torch.` and `Tensor.` that differ from
// them. Everything else about ATen is generated. tests/python/test_operators.py checks both
// against what torch really does.

#include <initializer_list>
#include <utility>

#include "fxir/ir/internal/strings.h"
#include "fxir/passes/operators/internal/table/row.h"

namespace fxir::internal {
namespace {

using Names = std::initializer_list<std::string_view>;

// These may return an argument, or a view of it, and do not say so.
void AddHiddenAliases(std::vector<Operator>& rows) {
  for (std::string_view name : {"_to_cpu",
                                "_unsafe_view",
                                "alpha_dropout",
                                "atleast_1d",
                                "atleast_2d",
                                "atleast_3d",
                                "broadcast_tensors",
                                "cartesian_prod",
                                "conj_physical",
                                "data",
                                "dequantize",
                                "dropout",
                                "einsum",
                                "feature_alpha_dropout",
                                "feature_dropout",
                                "flatten_dense_tensors",
                                "lift",
                                "meshgrid",
                                "_nested_view_from_buffer",
                                "_pack_padded_sequence",
                                "_sparse_coo_tensor_with_dims_and_tensors",
                                "_to_dense",
                                "_to_sparse",
                                "_to_sparse_bsc",
                                "_to_sparse_bsr",
                                "_to_sparse_csc",
                                "_to_sparse_csr",
                                "_coalesce",
                                "set",
                                "set_data",
                                "sparse_bsc_tensor",
                                "sparse_bsr_tensor",
                                "sparse_compressed_tensor",
                                "sparse_coo_tensor",
                                "sparse_csc_tensor",
                                "sparse_csr_tensor",
                                "sparse_mask",
                                "sum_to_size",
                                "to_dense",
                                "to_mkldnn",
                                "to_sparse",
                                "to_sparse_bsc",
                                "to_sparse_bsr",
                                "to_sparse_csc",
                                "to_sparse_csr",
                                "unflatten_dense_tensors",
                                "unsafe_chunk",
                                "unsafe_split",
                                "unsafe_split_with_sizes",
                                "prims::convert_element_type",
                                "prims::device_put"}) {
    rows.push_back(Operator(name).Aliases("*"));
  }
  rows.push_back(Operator("type_as").Aliases("self"));
}

// These update running statistics, and do not say so.
void AddHiddenWrites(std::vector<Operator>& rows) {
  for (std::string_view name : {"_batch_norm_impl_index", "batch_norm", "batch_norm_gather_stats",
                                "batch_norm_gather_stats_with_counts", "batch_norm_update_stats",
                                "cudnn_batch_norm", "miopen_batch_norm", "native_batch_norm"}) {
    rows.push_back(Operator(name).Writes("running_mean, running_var", "training"));
  }
  rows.push_back(Operator("instance_norm").Writes("running_mean, running_var", "use_input_stats"));
}

// These are tagged as random, but draw only for dropout.
void AddConditionalRandomness(std::vector<Operator>& rows) {
  const auto add = [&](std::string_view condition, Names names) {
    for (std::string_view name : names) rows.push_back(Operator(name).Random(condition));
  };
  add("train, p", {"alpha_dropout", "dropout", "feature_alpha_dropout", "feature_dropout"});
  add("train, dropout", {"gru", "lstm", "rnn_relu", "rnn_tanh"});
  add("training", {"rrelu", "rrelu_with_noise", "rrelu_with_noise_functional"});
  add("dropout_p",
      {"_cudnn_attention_forward", "_efficient_attention_forward", "_flash_attention_forward",
       "_scaled_dot_product_attention_math", "_scaled_dot_product_cudnn_attention",
       "_scaled_dot_product_efficient_attention", "_scaled_dot_product_flash_attention",
       "_scaled_dot_product_flash_attention_for_cpu", "scaled_dot_product_attention"});
}

void AddChecks(std::vector<Operator>& rows) {
  for (std::string_view name :
       {"_functional_assert_async", "_functional_assert_scalar", "_functional_sym_constrain_range",
        "_functional_sym_constrain_range_for_size"}) {
    rows.push_back(Operator(name).Checks());
  }
  for (std::string_view name :
       {"_backward", "_cufft_clear_plan_cache", "_cufft_set_plan_cache_max_size"}) {
    rows.push_back(Operator(name).UnknownEffects());
  }
}

// `x.float()` is `x.to(torch.float32)`.
Operator Conversions() {
  static constexpr std::pair<std::string_view, std::string_view> kMethods[] = {
      {"bfloat16", "bfloat16"}, {"bool", "bool"}, {"byte", "uint8"},     {"cdouble", "complex128"},
      {"cfloat", "complex64"},  {"char", "int8"}, {"double", "float64"}, {"float", "float32"},
      {"half", "float16"},      {"int", "int32"}, {"long", "int64"},     {"short", "int16"}};
  Operator row("to");
  row.Signature(
      "(Tensor(a) self, Device? device, ScalarType? dtype=None, bool non_blocking=False, "
      "bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)");
  for (const auto& [method, dtype] : kMethods) {
    row.Method(method, Cat("self, *, memory_format=None; dtype=", dtype));
  }
  return row.Method("cpu", "self, memory_format=None; device='cpu'")
      .Method("cuda", "self, device='cuda', non_blocking=False, memory_format=None");
}

void AddMethods(std::vector<Operator>& rows) {
  rows.insert(
      rows.end(),
      {
          Conversions(),
          Operator("size").Signature("(Tensor self, int? dim=None) -> int").Method(),
          Operator("stride").Signature("(Tensor self, int? dim=None) -> int").Method(),
          Operator("dim").Method("ndimension"),
          Operator("numel").Method("nelement").Function("torch.numel"),
          Operator("element_size").Signature("(Tensor self) -> int").Method(),
          Operator("tolist").Signature("(Tensor self) -> Any").Method(),
          Operator("numpy").Signature("(Tensor(a) self, *, force=False) -> Tensor(a)").Method(),
          Operator("type")
              .Signature("(Tensor(a) self, dtype=None, non_blocking=False) -> Tensor(a)")
              .Method(),
          Operator("new_tensor")
              .Signature("(Tensor self, data, *, dtype=None, device=None, layout=None, "
                         "pin_memory=False) -> Tensor")
              .Method(),
      });
}

// Written in Python, or in torch's bindings, around ATen.
void AddFunctions(std::vector<Operator>& rows) {
  for (std::string_view name : {"block_diag", "broadcast_tensors", "cartesian_prod"}) {
    rows.push_back(Operator(name).Function(Cat("torch.", name), "*tensors"));
  }
  for (std::string_view name : {"atleast_1d", "atleast_2d", "atleast_3d"}) {
    rows.push_back(Operator(name).Function(Cat("torch.", name)));
  }
  const auto both = [&](std::string_view name, std::string_view parameters) -> Operator& {
    return rows.emplace_back(name)
        .Function(Cat("torch.", name), parameters)
        .Method(name, parameters);
  };
  both("norm", "input, p='fro', dim=None, keepdim=False, out=None, dtype=None");
  both("stft",
       "input, n_fft, hop_length=None, win_length=None, window=None, center=True, "
       "pad_mode='reflect', normalized=False, onesided=None, return_complex=None, "
       "align_to_window=None");
  both("unique", "input, sorted=True, return_inverse=False, return_counts=False, dim=None")
      .Signature(
          "(Tensor self, bool sorted, bool return_inverse, bool return_counts, int? dim) -> Any");
  both("unique_consecutive", "input, return_inverse=False, return_counts=False, dim=None");
  rows.insert(rows.end(),
              {
                  Operator("istft").Method(),
                  Operator("einsum").Function("torch.einsum", "equation, *tensors"),
                  Operator("meshgrid").Function("torch.meshgrid", "*tensors, indexing=None"),
                  Operator("split").Function(
                      "torch.split", "tensor->self, split_size_or_sections->split_size, dim=0"),
                  Operator("cdist").Function("torch.cdist", "x1, x2, p=2.0, compute_mode=None"),
                  Operator("tensordot")
                      .Signature("(Tensor self, Tensor other, dims) -> Tensor")
                      .Function("torch.tensordot", "a->self, b->other, dims=2, out=None"),
                  Operator("nonzero").Signature("(Tensor self, *, bool as_tuple) -> Any"),
                  Operator("tensor")
                      .Signature("(data, *, dtype=None, device=None, pin_memory=False) -> Tensor")
                      .Function("torch.tensor"),
                  Operator("as_tensor")
                      .Signature("(data, dtype=None, device=None) -> Tensor")
                      .Aliases("data")
                      .Function("torch.as_tensor"),
                  Operator("broadcast_shapes")
                      .Signature("(*shapes) -> int")
                      .Function("torch.broadcast_shapes"),
                  Operator("finfo").Signature("(dtype=None) -> float").Function("torch.finfo"),
                  Operator("iinfo").Signature("(dtype) -> int").Function("torch.iinfo"),
              });
}

// The resolver adds what their graphs do. See GraphArguments.
void AddHigherOrder(std::vector<Operator>& rows) {
  const auto add = [&](std::string_view name) -> Operator& {
    return rows.emplace_back(Cat("higher_order::", name)).Signature("(...) -> Any");
  };
  for (std::string_view name :
       {"autograd_function_apply", "cond", "flex_attention", "flex_attention_backward",
        "hints_wrapper", "invoke_subgraph", "map_impl", "strict_mode", "tag_activation_checkpoint",
        "wrap", "wrap_activation_checkpoint", "wrap_with_autocast", "wrap_with_set_grad_enabled"}) {
    add(name);
  }
  // A loop that never runs returns its arguments.
  for (std::string_view name :
       {"associative_scan", "scan", "while_loop", "while_loop_stack_output"}) {
    add(name).Aliases("*");
  }
  // These take an operator and no graph. It writes to copies, but may draw or be there for a check.
  for (std::string_view name : {"auto_functionalized", "auto_functionalized_v2", "with_effects"}) {
    add(name).Aliases("*").Random().Checks();
  }
  add("out_dtype");
  add("print").Checks();
}

}  // namespace

std::vector<Operator> AtenRows() {
  std::vector<Operator> rows;
  for (const auto add : {AddHiddenAliases, AddHiddenWrites, AddConditionalRandomness, AddChecks,
                         AddMethods, AddFunctions, AddHigherOrder}) {
    add(rows);
  }
  return rows;
}

std::string_view PreferredName(std::string_view name) {
  // clang-format off
  static constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
      {"__and__", "bitwise_and"}, {"__or__", "bitwise_or"}, {"__xor__", "bitwise_xor"},
      {"__lshift__", "bitwise_left_shift"}, {"__rshift__", "bitwise_right_shift"},
      {"absolute", "abs"}, {"negative", "neg"}, {"fix", "trunc"}, {"clip", "clamp"},
      {"multiply", "mul"}, {"subtract", "sub"}, {"divide", "div"}, {"true_divide", "div"},
      {"arccos", "acos"}, {"arcsin", "asin"}, {"arctan", "atan"}, {"arctan2", "atan2"},
      {"arccosh", "acosh"}, {"arcsinh", "asinh"}, {"arctanh", "atanh"},
      {"greater", "gt"}, {"greater_equal", "ge"}, {"less", "lt"}, {"less_equal", "le"},
      {"not_equal", "ne"}, {"concat", "cat"}, {"concatenate", "cat"}, {"row_stack", "vstack"},
      {"moveaxis", "movedim"}, {"swapaxes", "transpose"}, {"swapdims", "transpose"},
      {"linalg_matmul", "matmul"}, {"ger", "outer"}, {"special_expit", "sigmoid"},
      {"special_erf", "erf"}, {"special_softmax", "softmax"}, {"special_log_softmax", "log_softmax"},
  };
  // clang-format on
  for (const auto& [synonym, preferred] : kSynonyms) {
    if (name == synonym) return preferred;
  }
  return name;
}

}  // namespace fxir::internal
