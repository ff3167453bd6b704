// How the built-in operators are written down. Each is named once, in the file of its family:
//
//   def("silu").Nn("SiLU").InPlaceFlag("inplace").Shape(LikeFirst);
//
// Its signatures, tags and the spellings under `torch.` and `Tensor.` come from torch's schemas, so
// a definition states only what they leave out or get wrong. tests/python/test_operators.py checks
// both against what torch really does.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DEFS_DEF_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DEFS_DEF_H_

#include <cstddef>
#include <deque>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/cost/work_rule.h"
#include "fxir/passes/analysis/internal/shapes/shape_rule.h"
#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::inference {

// One operator, or several that are alike. The methods without a comment are Operator's.
class Def {
 public:
  Def(std::deque<Operator>& all, size_t first) : all_(all), first_(first), end_(all.size()) {}

  Def& Signature(std::string_view schema);
  Def& Function(std::string_view name, std::string_view parameters = {});
  Def& Method(std::string_view name = {}, std::string_view parameters = {});
  Def& Module(std::string_view type, std::string_view parameters = {});

  // Other operators of ATen that are the same call, with spaces between them.
  Def& Synonyms(std::string_view names);
  // The function PREFIX + the last part of the operator's own name.
  Def& FunctionIn(std::string_view prefix, std::string_view parameters = {});
  // A class of torch.nn, and a function of torch.nn.functional.
  Def& Layer(std::string_view type, std::string_view parameters = {});
  Def& Functional(std::string_view name, std::string_view parameters = {});
  // Both: a function that takes `inputs` and then `settings`, and a layer that holds those
  // settings. The function has the operator's name unless one is given.
  Def& Nn(std::string_view layer, std::string_view settings = {}, std::string_view inputs = "input",
          std::string_view function = {});
  // The same for an operator that ATen lacks, which so gets its signature too.
  Def& NnOnly(std::string_view layer, std::string_view settings = {},
              std::string_view inputs = "input");
  // For a class of torch.nn that is no one operator, and goes by its own name. It has the
  // parameters of its `forward`, and is random in training unless its dropout is 0.
  Def& WholeLayer(std::string_view parameters, std::string_view result,
                  std::string_view default_dropout = "0.0");
  // Python's `operator.WORD` and `__WORD__`. The second adds `__rWORD__` and the in-place forms.
  Def& PythonOperator(std::string_view word, std::string_view parameters = {});
  Def& PythonArithmetic(std::string_view word, std::string_view other = "other");

  template <typename... More>
  Def& Is(Trait trait, More... more) {
    Each([&](Operator& each) { (each.Is(trait), ..., each.Is(more)); });
    return *this;
  }
  Def& RunsGraphs(const std::vector<size_t>& positions);
  Def& Autocasts(Autocast on_cpu, Autocast on_gpu);

  Def& InPlaceFlag(std::string_view flag = "inplace");
  Def& Writes(std::string_view parameters, std::string_view condition = {});
  Def& Aliases(std::string_view parameters = "*");
  Def& Random(std::string_view condition = {});
  Def& Checks();
  Def& ChangesModes();
  Def& UnknownEffects();
  // See Definition.
  Def& CompleteArguments(const BindingHook& hook);
  Def& RefineEffects(const BindingHook& hook);

  Def& Shape(const BuiltinShapeRule& rule);
  // Without one, a view is free, and what torch tags as pointwise or a reduction is priced so.
  Def& Work(const BuiltinWorkRule& rule);
  Def& Decompose(const BuiltinDecomposition& rule);
  Def& Inverse(const InverseRule& rule);
  Def& Evaluate(const EvaluationRule& rule);

 private:
  Def& Each(const std::function<void(Operator&)>& change);

  std::deque<Operator>& all_;
  size_t first_;
  size_t end_;
};

class Definitions {
 public:
  // `names` has spaces between them.
  Def operator()(std::string_view names);

  std::deque<Operator> Take() && { return std::move(all_); }

 private:
  std::deque<Operator> all_;
};

// ---- Rules that several families share, in common_rules.cc.

// A new tensor with the first argument's sizes and dtype, in its order in memory or contiguous.
Value FreshLikeFirst(ShapeContext& call);
Value ContiguousLikeFirst(ShapeContext& call);
// For a copy that keeps even the offset and gaps of the first argument, unless its elements
// overlap.
Value LikeFirstWhereDense(ShapeContext& call);
// For a gradient whose second argument is the input of the forward call.
Value LikeForwardInput(ShapeContext& call);
Value FirstItself(ShapeContext& call);
Value ReturnsNothing(ShapeContext& call);
// A tuple of `values` and of int64 indices like them.
Value WithIndices(const Shape& values);
// `input` without the dimensions that the call names; with none named, without any.
Shape Reduced(const Arguments& call, DType dtype);
// The view that `torch.atleast_1d` and its like give.
Shape WithRank(Shape input, size_t rank);
// For a composite of several kernels: contiguous if each tensor argument is, and else only usually.
Shape ContiguousIfInputsAre(const ShapeContext& call, const Shape& result);
// A new tensor like `input`, in the call's `memory_format` or else in `fallback`.
Shape Formatted(const Arguments& call, const Shape& input, std::string_view fallback);
// `like`, or a new tensor of `sizes` like it, with the dtype and device that the call asks for.
Shape Asked(const Arguments& call, Shape like);
Shape Asked(const Arguments& call, const Shape& like, const Sizes& sizes);
// For a `NAME_copy`: a contiguous copy of what the rule of NAME gives.
BuiltinShapeRule CopyOf(BuiltinShapeRule view);

void NoWork(WorkContext& call);
// Writes the result from nothing, from the first argument, or from elements picked out of it.
void FillsResult(WorkContext& call);
void CopiesFirst(WorkContext& call);
void GathersResult(WorkContext& call);
// With that much arithmetic for each element: from all tensor arguments, or from the first alone.
BuiltinWorkRule MapsAll(int flops = 1);
BuiltinWorkRule MapsFirst(int flops = 1);
BuiltinWorkRule ReducesFirst(int flops = 1);

// ---- The families, each in the file of its name.

void DefineActivations(Definitions& def);
void DefineArithmetic(Definitions& def);
void DefineAttention(Definitions& def);
void DefineConvolution(Definitions& def);
void DefineCounting(Definitions& def);
void DefineEinsum(Definitions& def);
void DefineFactories(Definitions& def);
void DefineForeach(Definitions& def);
void DefineFourier(Definitions& def);
void DefineHigherOrder(Definitions& def);
void DefineIndexing(Definitions& def);
void DefineJoining(Definitions& def);
void DefineLinalg(Definitions& def);
void DefineLosses(Definitions& def);
void DefineMatmul(Definitions& def);
void DefineMovement(Definitions& def);
void DefineNormalization(Definitions& def);
void DefinePadding(Definitions& def);
void DefinePooling(Definitions& def);
void DefinePythonNumbers(Definitions& def);
void DefinePythonObjects(Definitions& def);
void DefineQuantized(Definitions& def);
void DefineRecurrent(Definitions& def);
void DefineReductions(Definitions& def);
void DefineRuntime(Definitions& def);
void DefineSplitting(Definitions& def);
void DefineStatistics(Definitions& def);
void DefineViews(Definitions& def);
void DefineVision(Definitions& def);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DEFS_DEF_H_
