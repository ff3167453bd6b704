// Calls that check something or switch a mode, and operators of which only the effects are known.

#include <optional>
#include <utility>

#include "fxir/passes/operators/internal/decompositions/python_objects.h"
#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::inference {
namespace {

// ---- Checks. What they assert of sizes holds for the calls that follow.

void Assume(const Expr& truth, Assumptions& known) {
  const std::string_view function = truth.function();
  const std::span<const Expr> operands = truth.operands();
  if (function == "And") {
    for (const Expr& part : operands) Assume(part, known);
  }
  bool is_of_integers = operands.size() == 2;
  for (const Expr& operand : operands) {
    operand.ForEachSymbol(
        [&](const Symbol& symbol) { is_of_integers &= symbol.type == NumberType::kInt; });
    is_of_integers &= operand.is_int() || operand == Dim(operand).ToExpr();
  }
  if (!is_of_integers) return;
  const Dim a(operands[0]);
  const Dim b(operands[1]);
  if (function == "Le" || function == "Eq") known.AssumeAtMost(a, b);
  if (function == "Ge" || function == "Eq") known.AssumeAtMost(b, a);
  if (function == "Lt") known.AssumeAtMost(a + 1, b);
  if (function == "Gt") known.AssumeAtMost(b + 1, a);
}

Value Asserts(ShapeContext& call) {
  if (const std::optional<SymbolicNumber> truth = AsNumber(call.Get(0)))
    Assume(truth->expr, call.known());
  return None();
}

Value AssertsSize(ShapeContext& call) {
  if (AsNumber(call.Get(0))) call.known().AssumeAtMost(0, call.Size(0));
  return None();
}

Value AssertsRange(ShapeContext& call) {
  const std::optional<SymbolicNumber> number = AsNumber(call.Get(0));
  if (!number || number->type != NumberType::kInt) return None();
  if (call.Has("min")) call.known().AssumeAtMost(call.Size("min"), call.Size(0));
  if (call.Has("max")) call.known().AssumeAtMost(call.Size(0), call.Size("max"));
  return None();
}

// ---- vmap. Within it a tensor shows the sizes of one member of the batch.

Value EnterVmap(ShapeContext& call) {
  Modes modes = call.modes();
  if (modes.vmap_sizes.size() >= kMaxRank)
    throw Undetermined{"it is within too many calls of vmap"};
  modes.vmap_sizes.push_back(Max(call.Size(0), 0));
  call.SetModes(modes);
  return Integer(modes.vmap_sizes.size());
}

Value ExitVmap(ShapeContext& call) {
  Modes modes = call.modes();
  if (modes.vmap_sizes.empty()) return Value();
  modes.vmap_sizes.pop_back();
  call.SetModes(modes);
  return Integer(modes.vmap_sizes.size() + 1);
}

Value HideBatch(ShapeContext& call) {
  const Shape batch = call.Tensor();
  return call.View(batch.Without(batch.Axis(call.Number(1))));
}

Value ShowBatch(ShapeContext& call) {
  const Shape member = call.Tensor();
  const size_t axis = WrapAxis(call.Number(3), member.rank() + 1);
  return call.View(member.Unsqueezed(axis).Narrowed(axis, 0, call.Size(2)).WithUnknownStrides());
}

}  // namespace

void DefineRuntime(Definitions& def) {
  const auto check = [&](std::string_view names) {
    return def(names).Signature("(...) -> ()").Checks();
  };
  check("_assert _check _check_index _check_value")
      .FunctionIn("torch.")
      .Shape(Asserts)
      .Evaluate(evaluation::AssertTruth)
      .Decompose(lowering::AssertTruth);
  check("_check_is_size").FunctionIn("torch.").Shape(AssertsSize);
  check("_log_api_usage_once").FunctionIn("torch._C.").Decompose(lowering::Nothing);
  check("_assert_is_none").FunctionIn("torch.fx._symbolic_trace.");
  check("lazy_load_decompositions")
      .FunctionIn("torch._functorch.predispatch.")
      .FunctionIn("torch._functorch.vmap.")
      .Decompose(lowering::Nothing);
  check("guards").Module(kExportGuardType);
  def("_assert_scalar").Shape(Asserts).Evaluate(evaluation::AssertTruth);
  def("sym_constrain_range").Shape(AssertsRange);
  def("_assert_tensor_metadata").Is(Trait::kReadsMetadata).Evaluate(evaluation::AssertMetadata);
  def("sym_constrain_range_for_size").Shape(AssertsSize);
  def("_functional_assert_async _functional_assert_scalar _functional_sym_constrain_range "
      "_functional_sym_constrain_range_for_size")
      .Checks();

  const auto mode = [&](std::string_view names) {
    return def(names).Signature("(...) -> Scalar").ChangesModes();
  };
  const auto functorch = [](Def helper) {
    return helper.FunctionIn("torch._C._functorch.").FunctionIn("torch._functorch.predispatch.");
  };
  mode("_set_grad_enabled")
      .FunctionIn("torch._C.")
      .Shape(ReturnsNothing)
      .Decompose(lowering::Nothing);
  mode("_enter_inference_mode _exit_inference_mode")
      .FunctionIn("torch.autograd.grad_mode.")
      .Shape(ReturnsNothing)
      .Decompose(lowering::Nothing);
  functorch(mode("_vmap_increment_nesting")).Shape(EnterVmap);
  functorch(mode("_vmap_decrement_nesting")).Shape(ExitVmap);
  functorch(def("_add_batch_dim")).Aliases("self").Shape(HideBatch);
  functorch(def("_remove_batch_dim")).Aliases("self").Shape(ShowBatch);
  def("is_grad_enabled").Signature("() -> Scalar").FunctionIn("torch.");

  def("_backward _cufft_clear_plan_cache _cufft_set_plan_cache_max_size").UnknownEffects();
  // These may return an argument, or a view of it, and do not say so.
  def("_to_cpu flatten_dense_tensors unflatten_dense_tensors lift _nested_view_from_buffer "
      "_pack_padded_sequence _sparse_coo_tensor_with_dims_and_tensors _to_dense _to_sparse "
      "_to_sparse_bsc _to_sparse_bsr _to_sparse_csc _to_sparse_csr _coalesce sparse_bsc_tensor "
      "sparse_bsr_tensor sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor "
      "sparse_csr_tensor sparse_mask to_dense to_mkldnn to_sparse to_sparse_bsc "
      "to_sparse_bsr to_sparse_csc to_sparse_csr prims::device_put")
      .Aliases();
}

}  // namespace fxir::internal::inference
