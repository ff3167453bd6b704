// Loss functions.

#include "fxir/passes/operators/internal/decompositions/losses.h"

#include <string>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

// `each` has the loss of each element or sample.
Shape ReducedLoss(const Arguments& call, const Shape& each) {
  // These deprecated flags override `reduction`.
  if (call.Has("size_average") || call.Has("reduce")) {
    return call.Number("reduce", 1) == 0 ? each : each.With({});
  }
  const std::string text = call.Text("reduction");
  const bool keeps_each = text.empty() ? call.Number("reduction", 1) == 0 : text == "none";
  return keeps_each ? each : each.With({});
}

void ReduceLoss(const WorkContext& call, const Shape& each) {
  if (call.Output().rank() < each.rank()) call.Reduce(each, call.Output());
}

// Python's functions multiply by their weight afterwards, which may promote the result.
DType Weighted(const Arguments& call, DType dtype) {
  if (call.Has("weight") && (call.Tensor("weight").dtype != dtype || !IsFloating(dtype))) {
    throw Undetermined{"its weight may change its dtype"};
  }
  return dtype;
}

// ---- Each kernel has its own way with an input and a target of different dtypes.

DType TypeOfInput(const Arguments& call) { return Weighted(call, call.Tensor(0).dtype); }
DType TypeOfTarget(const Arguments& call) { return call.Tensor(1).dtype; }

DType TypeOfBoth(const Arguments& call) {
  return RealOf(ResultType(std::vector{call.Get(0), call.Get(1)}));
}

// Python's function first expands a tensor without dimensions, which then counts as much as any.
DType TypeOfExpanded(const Arguments& call) {
  if (!Resolver::BindingOf(call.call()).callee->spelling) return TypeOfBoth(call);
  return RealOf(Weighted(call, Promote(call.Tensor(0).dtype, call.Tensor(1).dtype)));
}

// ---- Shapes and work.

BuiltinShapeRule ElementLoss(DType (*result_type)(const Arguments&)) {
  return [=](ShapeContext& call) -> Value {
    const Shape each = call.Elementwise({call.Tensor(0), call.Tensor(1)}, result_type(call));
    const bool is_plain = IsProvedContiguous(call.Tensor(0)) && IsProvedContiguous(call.Tensor(1));
    return ReducedLoss(call, is_plain ? each : call.Usually(each));
  };
}

void ElementLossWork(WorkContext& call) {
  const Shape each = call.Output().With(Broadcast(call.Tensor(0).sizes, call.Tensor(1).sizes));
  call.Write(each, {call.Tensor(0), call.Tensor(1)}, 3);
  ReduceLoss(call, each);
}

Shape SamplesOf(const Shape& scores) {
  return scores.With(scores.Without(scores.rank() > 1 ? 1 : 0).sizes);
}

Value ClassLoss(ShapeContext& call) {
  const Shape scores = call.Tensor();
  const Shape each = SamplesOf(scores);
  const Shape target = call.Tensor("target");
  if (scores.rank() > 1 && Conflict(target.sizes, each.sizes) &&
      Conflict(target.sizes, scores.sizes)) {
    Mismatch("the scores ", scores, " do not fit the target ", target);
  }
  if (!IsFloating(target.dtype)) return ReducedLoss(call, each);
  // Probabilities and weights are multiplied with the scores, and so promote them.
  const DType weights = call.Has("weight") ? call.Tensor("weight").dtype : scores.dtype;
  return ReducedLoss(call, each.As(Promote(Promote(scores.dtype, target.dtype), weights)));
}

Value ClassLossAndTotalWeight(ShapeContext& call) {
  return Value::Tuple({ClassLoss(call), call.Tensor().With({})});
}

// Of an input and a target, or of two inputs and a target, element by element.
Value MarginLoss(ShapeContext& call) {
  const std::vector<Shape> tensors = call.AllTensors();
  const DType dtype =
      FloatingOrDefault(ResultType(std::vector<Value>(tensors.begin(), tensors.end())));
  return ContiguousIfInputsAre(call, ReducedLoss(call, call.Elementwise(tensors, dtype)));
}

// Its target only chooses.
Value HingeLoss(ShapeContext& call) {
  if (!IsFloating(call.Tensor().dtype)) throw Undetermined{"its input is of integers"};
  return Shape::Of(MarginLoss(call)).As(call.Tensor().dtype);
}

// With one loss for each vector in the last dimension of the first `count` arguments.
BuiltinShapeRule VectorLoss(size_t count) {
  return [=](ShapeContext& call) -> Value {
    std::vector<Shape> tensors;
    for (size_t i = 0; i < count; ++i) tensors.push_back(call.Tensor(i));
    const DType dtype = ResultType(std::vector<Value>(tensors.begin(), tensors.end()));
    const Shape all = call.Elementwise(tensors, RealOf(FloatingOrDefault(dtype)));
    return ReducedLoss(call, all.With(Part(all.sizes, 0, -1)));
  };
}

// Python computes it, so a complex target or a wider weight promotes the result.
Value MultiLabelSoftLoss(ShapeContext& call) {
  if (IsComplex(call.Tensor(1).dtype)) throw Undetermined{"its target is complex"};
  const Shape result = Shape::Of(VectorLoss(2)(call));
  return result.As(Weighted(call, result.dtype));
}

Value MultiMarginLoss(ShapeContext& call) {
  return ReducedLoss(call, call.Tensor().With(call.Tensor("target").sizes));
}

Value MultiLabelLossAndMask(ShapeContext& call) {
  return Value::Tuple({VectorLoss(1)(call), call.Tensor().With(call.Tensor("target").sizes)});
}

Value CtcLoss(ShapeContext& call) {
  const Shape scores = call.Tensor();
  return ReducedLoss(call, scores.With(Part(scores.sizes, 1, -1)));
}

// The second result is a table as wide as the longest target, with blanks around each label.
Value CtcLossAndTable(ShapeContext& call) {
  const Shape scores = call.Tensor();
  Dim longest = call.IsTensor("target_lengths") ? call.NewSize() : 0;
  if (longest.Is(0)) {
    for (const Dim& length : call.SizeList("target_lengths")) longest = Max(longest, length);
  }
  return Value::Tuple({scores.With({scores.size(1)}),
                       scores.With({scores.size(1), scores.size(0), 2 * longest + 1})});
}

void ClassLossWork(WorkContext& call) {
  const Shape each = SamplesOf(call.Tensor());
  call.Gather(each, call.Tensor("target").bytes());
  ReduceLoss(call, each);
}

void CrossEntropyWork(WorkContext& call) {
  const Shape scores = call.Tensor();
  call.Add({primitive::Reduction{primitive::Reduction::Kind::kSoftmax, scores,
                                 scores.With(scores.sizes), 5}});
  ClassLossWork(call);
}

}  // namespace

void DefineLosses(Definitions& def) {
  constexpr std::string_view kInputs = "input, target";
  const std::string reduce = "size_average=None, reduce=None, reduction='mean'";
  const std::string classes =
      "weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean'";
  const auto loss = [&](std::string_view names) {
    return def(names).Autocasts(Autocast::kFloat32, Autocast::kFloat32);
  };
  const auto gradient = [&](std::string_view names) {
    return def(names).Shape(LikeForwardInput).Work(ReducesFirst());
  };
  const auto of_elements = [&](std::string_view name, DType (*result_type)(const Arguments&)) {
    return loss(name).Shape(ElementLoss(result_type)).Work(ElementLossWork);
  };

  loss("cross_entropy_loss")
      .Nn("CrossEntropyLoss", Cat(classes, ", label_smoothing=0.0"), kInputs, "cross_entropy")
      .Shape(ClassLoss)
      .Work(CrossEntropyWork)
      .Decompose(lowering::CrossEntropy);
  loss("nll_loss_nd")
      .Nn("NLLLoss", classes, kInputs, "nll_loss")
      .Shape(ClassLoss)
      .Work(ClassLossWork)
      .Decompose(lowering::NegativeLogLikelihood);
  def("nll_loss nll_loss2d")
      .Shape(ClassLoss)
      .Work(ClassLossWork)
      .Decompose(lowering::NegativeLogLikelihood);
  def("nll_loss_forward nll_loss2d_forward")
      .Shape(ClassLossAndTotalWeight)
      .Work(ClassLossWork)
      .Decompose(lowering::NegativeLogLikelihood);

  of_elements("mse_loss", TypeOfExpanded)
      .Nn("MSELoss", Cat(reduce, ", weight=None"), kInputs)
      .Decompose(lowering::SquaredError);
  of_elements("l1_loss", TypeOfExpanded)
      .Nn("L1Loss", Cat(reduce, ", weight=None"), kInputs)
      .Decompose(lowering::AbsoluteError);
  of_elements("smooth_l1_loss", TypeOfExpanded)
      .Nn("SmoothL1Loss", Cat(reduce, ", beta=1.0"), kInputs)
      .Decompose(lowering::SmoothAbsoluteError);
  of_elements("huber_loss", TypeOfInput)
      .Nn("HuberLoss", "reduction='mean', delta=1.0, weight=None", kInputs)
      .Decompose(lowering::Huber);
  of_elements("kl_div", TypeOfBoth)
      .Nn("KLDivLoss", Cat(reduce, ", log_target=False"), kInputs)
      .Decompose(lowering::Divergence);
  of_elements("soft_margin_loss", TypeOfInput)
      .Nn("SoftMarginLoss", reduce, kInputs)
      .Decompose(lowering::SoftMargin);
  of_elements("binary_cross_entropy", TypeOfTarget)
      .Nn("BCELoss", Cat("weight=None, ", reduce), kInputs)
      .Decompose(lowering::BinaryCrossEntropy);
  of_elements("binary_cross_entropy_with_logits", TypeOfTarget)
      .Nn("BCEWithLogitsLoss", Cat("weight=None, ", reduce, ", pos_weight=None"), kInputs)
      .Decompose(lowering::BinaryCrossEntropyOfLogits);
  gradient("multi_margin_loss_backward multilabel_margin_loss_backward _ctc_loss_backward");
  gradient("nll_loss_backward nll_loss2d_backward")
      .Decompose(lowering::NegativeLogLikelihoodBackward);
  gradient("mse_loss_backward").Decompose(lowering::SquaredErrorBackward);
  gradient("huber_loss_backward").Decompose(lowering::HuberBackward);
  gradient("smooth_l1_loss_backward").Decompose(lowering::SmoothAbsoluteErrorBackward);
  gradient("binary_cross_entropy_backward").Decompose(lowering::BinaryCrossEntropyBackward);
  gradient("soft_margin_loss_backward").Decompose(lowering::SoftMarginBackward);

  loss("hinge_embedding_loss")
      .Nn("HingeEmbeddingLoss", Cat("margin=1.0, ", reduce), kInputs)
      .Shape(HingeLoss)
      .Work(ElementLossWork)
      .Decompose(lowering::HingeEmbedding);
  loss("multilabel_margin_loss")
      .Nn("MultiLabelMarginLoss", reduce, kInputs)
      .Shape(VectorLoss(1))
      .Decompose(lowering::MultiLabelMargin);
  def("multilabel_margin_loss_forward")
      .Shape(MultiLabelLossAndMask)
      .Decompose(lowering::MultiLabelMargin);
  loss("multi_margin_loss")
      .Nn("MultiMarginLoss", Cat("p=1, margin=1.0, weight=None, ", reduce), kInputs)
      .Shape(MultiMarginLoss)
      .Decompose(lowering::MultiMargin);
  loss("poisson_nll_loss")
      .Nn("PoissonNLLLoss",
          "log_input=True, full=False, size_average=None, eps=1e-08, reduce=None, reduction='mean'",
          kInputs)
      .Shape(MarginLoss)
      .Work(ElementLossWork)
      .Decompose(lowering::Poisson);
  loss("margin_ranking_loss")
      .Nn("MarginRankingLoss", Cat("margin=0.0, ", reduce), "input1, input2, target")
      .Shape(MarginLoss)
      .Work(ElementLossWork)
      .Decompose(lowering::MarginRanking);
  loss("cosine_embedding_loss")
      .Nn("CosineEmbeddingLoss", Cat("margin=0.0, ", reduce), "input1, input2, target")
      .Shape(VectorLoss(2))
      .Decompose(lowering::CosineEmbedding);
  loss("triplet_margin_loss")
      .Nn("TripletMarginLoss", Cat("margin=1.0, p=2.0, eps=1e-06, swap=False, ", reduce),
          "anchor, positive, negative")
      .Shape(VectorLoss(3))
      .Decompose(lowering::TripletMargin);
  def("ctc_loss")
      .Nn("CTCLoss", "blank=0, reduction='mean', zero_infinity=False",
          "log_probs, targets, input_lengths, target_lengths")
      .Shape(CtcLoss);
  def("_ctc_loss").Shape(CtcLossAndTable);
  def("gaussian_nll_loss")
      .Autocasts(Autocast::kNone, Autocast::kUnknown)
      .NnOnly("GaussianNLLLoss", "full=False, eps=1e-06, reduction='mean'", "input, target, var")
      .Shape(ElementLoss(TypeOfBoth))
      .Work(ElementLossWork);
  def("multilabel_soft_margin_loss")
      .Autocasts(Autocast::kNone, Autocast::kUnknown)
      .NnOnly("MultiLabelSoftMarginLoss", Cat("weight=None, ", reduce), kInputs)
      .Shape(MultiLabelSoftLoss)
      .Work(ElementLossWork)
      .Decompose(lowering::MultiLabelSoftMargin);
}

}  // namespace fxir::internal::inference
