// Loss functions.

#include <string>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

// `each` has the loss of each element or sample.
Shape ReducedLoss(const Arguments& call, const Shape& each) {
  if (call.Has("size_average") || call.Has("reduce"))
    throw Undetermined{"it uses the deprecated size_average or reduce"};
  const std::string text = call.Text("reduction");
  const bool keeps_each = text.empty() ? call.Number("reduction", 1) == 0 : text == "none";
  return keeps_each ? each : each.With({});
}

void ReduceLoss(const WorkContext& call, const Shape& each) {
  if (call.Output().rank() < each.rank()) call.Reduce(each, call.Output());
}

Value ElementLoss(ShapeContext& call) {
  const std::vector<Value> operands = {call.Get(0), call.Get(1)};
  const Shape each =
      call.Elementwise({call.Tensor(0), call.Tensor(1)}, RealOf(ResultType(operands)));
  const bool is_plain = IsProvedContiguous(call.Tensor(0)) && IsProvedContiguous(call.Tensor(1));
  return ReducedLoss(call, is_plain ? each : call.Usually(each));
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
  return ReducedLoss(call, each);
}

Value ClassLossAndTotalWeight(ShapeContext& call) {
  return Value::Tuple({ClassLoss(call), call.Tensor().With({})});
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
  const auto of_elements = [&](std::string_view name) {
    return loss(name).Shape(ElementLoss).Work(ElementLossWork);
  };

  loss("cross_entropy_loss")
      .Nn("CrossEntropyLoss", Cat(classes, ", label_smoothing=0.0"), kInputs, "cross_entropy")
      .Shape(ClassLoss)
      .Work(CrossEntropyWork);
  loss("nll_loss_nd")
      .Nn("NLLLoss", classes, kInputs, "nll_loss")
      .Shape(ClassLoss)
      .Work(ClassLossWork);
  def("nll_loss nll_loss2d").Shape(ClassLoss).Work(ClassLossWork);
  def("nll_loss_forward nll_loss2d_forward").Shape(ClassLossAndTotalWeight).Work(ClassLossWork);

  of_elements("mse_loss").Nn("MSELoss", Cat(reduce, ", weight=None"), kInputs);
  of_elements("l1_loss").Nn("L1Loss", Cat(reduce, ", weight=None"), kInputs);
  of_elements("smooth_l1_loss").Nn("SmoothL1Loss", Cat(reduce, ", beta=1.0"), kInputs);
  of_elements("huber_loss").Nn("HuberLoss", "reduction='mean', delta=1.0, weight=None", kInputs);
  of_elements("kl_div").Nn("KLDivLoss", Cat(reduce, ", log_target=False"), kInputs);
  of_elements("soft_margin_loss").Nn("SoftMarginLoss", reduce, kInputs);
  of_elements("binary_cross_entropy").Nn("BCELoss", Cat("weight=None, ", reduce), kInputs);
  of_elements("binary_cross_entropy_with_logits")
      .Nn("BCEWithLogitsLoss", Cat("weight=None, ", reduce, ", pos_weight=None"), kInputs);
  def("nll_loss_backward nll_loss2d_backward mse_loss_backward huber_loss_backward "
      "smooth_l1_loss_backward "
      "binary_cross_entropy_backward")
      .Shape(LikeForwardInput)
      .Work(ReducesFirst());

  loss("hinge_embedding_loss").Nn("HingeEmbeddingLoss", Cat("margin=1.0, ", reduce), kInputs);
  loss("multilabel_margin_loss").Nn("MultiLabelMarginLoss", reduce, kInputs);
  loss("multi_margin_loss")
      .Nn("MultiMarginLoss", Cat("p=1, margin=1.0, weight=None, ", reduce), kInputs);
  loss("poisson_nll_loss")
      .Nn("PoissonNLLLoss",
          "log_input=True, full=False, size_average=None, eps=1e-08, reduce=None, reduction='mean'",
          kInputs);
  loss("margin_ranking_loss")
      .Nn("MarginRankingLoss", Cat("margin=0.0, ", reduce), "input1, input2, target");
  loss("cosine_embedding_loss")
      .Nn("CosineEmbeddingLoss", Cat("margin=0.0, ", reduce), "input1, input2, target");
  loss("triplet_margin_loss")
      .Nn("TripletMarginLoss", Cat("margin=1.0, p=2.0, eps=1e-06, swap=False, ", reduce),
          "anchor, positive, negative");
  def("ctc_loss")
      .Nn("CTCLoss", "blank=0, reduction='mean', zero_infinity=False",
          "log_probs, targets, input_lengths, target_lengths");
  def("gaussian_nll_loss")
      .NnOnly("GaussianNLLLoss", "full=False, eps=1e-06, reduction='mean'", "input, target, var");
  def("multilabel_soft_margin_loss")
      .NnOnly("MultiLabelSoftMarginLoss", Cat("weight=None, ", reduce), kInputs);
}

}  // namespace fxir::internal::inference
