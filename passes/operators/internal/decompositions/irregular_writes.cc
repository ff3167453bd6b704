// The functional forms that torch's schemas do not give: Python's assignment to an index, and the
// operators that write without saying so or have no twin.

#include <iterator>
#include <string>
#include <string_view>
#include <utility>

#include "fxir/passes/operators/internal/decompositions/functional_form.h"
#include "fxir/passes/operators/internal/decompositions/indexed_view.h"

namespace fxir::internal::lowering {
namespace {

using Assignment = FunctionalForm::Assignment;

Assignment Overwrite(const Term& target, const Term& value) {
  if (!IsNumber(value)) return {target, value, Fit::kBroadcasts};
  return {target, target.Emit("fill.Scalar", {value}), Fit::kType};
}

FunctionalForm Copy(Context& call) { return {call[0], {Overwrite(call[0], call[1])}}; }

// An assigned value may have more dimensions than its place, if those are of size 1. The examples'
// ranks will do here, since squeezing the first dimension never changes how a value broadcasts.
Term WithoutSurplus(Term value, const Term& tensor, const IndexedView& place) {
  const Value given = ValueOrExample(value);
  const Value whole = ValueOrExample(tensor);
  if (!given.is_tensor() || !whole.is_tensor()) return value;
  const int64_t rank = std::ssize(whole.tensor().sizes) + place.added_rank;
  for (int64_t i = std::ssize(given.tensor().sizes); i > rank; --i) {
    value = value.Emit("squeeze.dim", {0});
  }
  return value;
}

FunctionalForm SetItem(Context& call) {
  const IndexedView place = ApplyIndex(call[0], call["index"]);
  Term value = call["value"];
  if (!value.arg().is_node() && !IsNumber(value)) GiveUp("its value is no tensor or number");
  value = WithoutSurplus(value, call[0], place);
  if (place.indices.empty()) return {Term(), {Overwrite(place.view, value)}};
  if (IsNumber(value)) value = place.view.Emit("new_full.default", {Sizes(), value});
  const Term updated = place.view.Emit("index_put.default", {place.indices, value});
  return {Term(), {{place.view, updated, Fit::kType}}};
}

FunctionalForm FillDiagonal(Context& call) {
  if (call[0].rank() != 2 || call.Flag("wrap")) GiveUp("it wraps, or is not given a matrix");
  return {call[0], {Overwrite(call[0].Emit("diagonal.default"), call["fill_value"])}};
}

// A layer that does not track its statistics any more may still hold them.
bool TracksStatistics(Context& call) {
  if (call["track_running_stats"].arg() == Arg(false)) return false;
  if (call["running_mean"].is_none() || call["running_var"].is_none()) {
    GiveUp("it lacks a running mean or variance");
  }
  if (call["momentum"].is_none()) GiveUp("its momentum is None, and so depends on its count");
  return true;
}

FunctionalForm BatchNorm(Context& call) {
  const Module* layer = call.call().module();
  if (layer != nullptr && layer->type().str().ends_with("SyncBatchNorm")) {
    GiveUp("in training it talks to other processes");
  }
  // The function updates nothing for an empty input, which its kernel refuses.
  const bool is_empty = layer == nullptr && call.name() == "batch_norm" &&
                        call[0].value().is_tensor() && call[0].shape().numel().Is(0);
  if (!TracksStatistics(call) || is_empty) {
    return {
        call.Forward("batch_norm.default", {{"running_mean", Term()}, {"running_var", Term()}})};
  }
  const Term all = call.Forward("_native_batch_norm_legit_functional.default");
  FunctionalForm form{
      call.name() == "batch_norm" ? all[0] : TupleOf({all[0], all[1], all[2]}),
      {{call["running_mean"], all[3], Fit::kLayout}, {call["running_var"], all[4], Fit::kLayout}}};
  const Term count = layer != nullptr ? call.Weight("num_batches_tracked") : Term();
  if (!count.is_none()) {
    form.assignments.push_back({count, count.Emit("add.Tensor", {1}), Fit::kLayout});
  }
  return form;
}

// The running statistics move towards the mean, over the batch, of the instances'.
FunctionalForm InstanceNorm(Context& call) {
  TracksStatistics(call);
  if (const Module* layer = call.call().module()) {
    if (!layer->type().str().ends_with(Cat(call[0].rank() - 2, "d"))) GiveUp("it has no batch");
  }
  FunctionalForm form{
      call.Forward("instance_norm.default", {{"running_mean", Term()}, {"running_var", Term()}})};
  const Term rows = call[0].Emit("detach.default").Emit("flatten.using_ints", {2});
  const Term statistics = rows.Emit("var_mean.correction", {Ints{2}}, {{"correction", 1}});
  size_t item = 0;
  for (const char* name : {"running_var", "running_mean"}) {
    const Term old = call[name];
    const Term seen = statistics[item++].Emit("mean.dim", {Ints{0}}).Emit("type_as.default", {old});
    form.assignments.push_back(
        {old, old.Emit("lerp.Scalar", {seen, call["momentum"]}), Fit::kType});
  }
  return form;
}

FunctionalForm Embedding(Context& call) {
  const Term norm_type = call["norm_type"].is_none() ? Term(2.0) : call["norm_type"];
  const Term weight = call["weight"].Emit("embedding_renorm.default",
                                          {call["indices"], call["max_norm"], norm_type});
  return {call.Forward("embedding.default", {{"weight", weight}}),
          {{call["weight"], weight, Fit::kType}}};
}

}  // namespace

std::optional<FunctionalForm> IrregularFormOf(Context& call) {
  static constexpr std::pair<std::string_view, FunctionalForm (*)(Context&)> kForms[] = {
      {"copy", Copy},
      {"setitem", SetItem},
      {"fill_diagonal", FillDiagonal},
      {"batch_norm", BatchNorm},
      {"native_batch_norm", BatchNorm},
      {"instance_norm", InstanceNorm},
      {"embedding", Embedding}};
  for (const auto& [name, form] : kForms) {
    if (call.name() == name && !call.call().is_out()) return form(call);
  }
  return std::nullopt;
}

}  // namespace fxir::internal::lowering
