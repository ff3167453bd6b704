#include "fxir/passes/analysis/internal/shapes/recorded.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/autocast.h"
#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::inference {
namespace {

// Strides that were recorded there are not those that a real device's kernels give.
bool IsOnMetaDevice(const Value& value) {
  return value.is_tensor() && value.tensor().device == "meta";
}

class Reconciler {
 public:
  Reconciler(const Step& step, RecordedMatch inputs)
      : inputs_keep_strides_(inputs == RecordedMatch::kSameStrides) {
    const AutocastPolicy policy = Resolver::BindingOf(step.call).autocast;
    is_autocast_ = MayBeCast(policy);
    // Products, convolutions and attention go to libraries that have layouts of their own.
    kernel_picks_strides_ = policy.on_gpu == Autocast::kLower && !step.outcome.base;
  }

  Value Run(const Value& inferred, const Value& recorded) const {
    if (!inferred.is_known()) return inputs_keep_strides_ ? recorded : WithoutStrides(recorded);
    if (inferred == recorded) return inferred;
    if (inferred.is_tensor() && recorded.is_tensor()) return OfTensors(inferred, recorded);
    if (inferred.is_sequence() && inferred.items().size() == recorded.items().size()) {
      std::vector<Value> items;
      for (const Value& item : inferred.items()) {
        items.push_back(Run(item, recorded.items()[items.size()]));
      }
      return inferred.kind() == Value::Kind::kList ? Value::List(items) : Value::Tuple(items);
    }
    const std::optional<SymbolicNumber> ours = AsNumber(inferred);
    const std::optional<SymbolicNumber> theirs = AsNumber(recorded);
    if (!IsSymbolic(inferred) || !ours || !theirs || ours->type != theirs->type) return inferred;
    const std::optional<Number> at_hints = ours->expr.Evaluate();
    return !at_hints || at_hints == theirs->expr.Evaluate() ? recorded : inferred;
  }

 private:
  Value OfTensors(const Value& inferred, const Value& recorded) const {
    if (inferred.tensor().sizes.size() > kMaxRank || recorded.tensor().sizes.size() > kMaxRank) {
      return inferred;
    }
    Shape ours = Shape::Of(inferred);
    const Shape theirs = Shape::Of(recorded);
    // The whole graph may have been captured under autocast, which leaves no node.
    const bool was_cast = is_autocast_ && IsFloating(ours.dtype) && IsFloating(theirs.dtype) &&
                          std::max(ItemSize(ours.dtype), ItemSize(theirs.dtype)) <= 4;
    if (Conflict(ours.sizes, theirs.sizes) || (ours.dtype != theirs.dtype && !was_cast)) {
      return inferred;
    }
    ours.dtype = theirs.dtype;
    ours.sizes = theirs.sizes;
    const bool takes_strides = inputs_keep_strides_ && recorded.tensor().strides &&
                               !IsOnMetaDevice(recorded) &&
                               (kernel_picks_strides_ || !Conflict(ours.strides, theirs.strides));
    if (!takes_strides) {
      // Its own strides may be in terms of a symbol that the recorded one has just replaced.
      const bool has_new_sizes = inferred.tensor().sizes != recorded.tensor().sizes;
      return has_new_sizes && IsProvedContiguous(Shape::Of(inferred)) && ours.offset.Is(0)
                 ? ours.With(ours.sizes)
             : has_new_sizes ? ours.WithUnknownStrides()
                             : ours;
    }
    ours.strides = theirs.strides;
    if (!ours.offset.is_int()) ours.offset = theirs.offset;
    return ours;
  }

  bool inputs_keep_strides_;
  bool is_autocast_;
  bool kernel_picks_strides_;
};

}  // namespace

Value RecordedValue(const Node* node) { return RecordedValue(node->meta()); }

bool HasAllStrides(const Value& value) {
  return value.is_tensor() ? value.tensor().strides.has_value()
                           : std::ranges::all_of(value.items(), HasAllStrides);
}

RecordedMatch CompareAfterEdit(const Value& inferred, const Value& recorded) {
  RecordedMatch match = Compare(inferred, recorded);
  if (match == RecordedMatch::kStale) return match;
  if (inferred.items().size() == recorded.items().size()) {
    for (size_t i = 0; i < inferred.items().size(); ++i) {
      match = std::min(match, CompareAfterEdit(inferred.items()[i], recorded.items()[i]));
    }
  }
  if (!inferred.is_tensor() || !recorded.is_tensor()) return match;
  const TensorType& ours = inferred.tensor();
  const TensorType& theirs = recorded.tensor();
  // "cuda" is whichever is current, so it may be "cuda:0".
  if (ours.device != theirs.device && !ours.device.starts_with(theirs.device + ":") &&
      !theirs.device.starts_with(ours.device + ":")) {
    return RecordedMatch::kStale;
  }
  const bool is_laid_out_anew = ours.strides && theirs.strides &&
                                (!HasStridesOf(inferred, recorded) ||
                                 (Dim(ours.offset).is_known() && ours.offset != theirs.offset));
  return is_laid_out_anew ? RecordedMatch::kSameSizes : match;
}

RecordedMatch Compare(const Value& inferred, const Value& recorded) {
  if (!SameShapes(inferred, recorded)) return RecordedMatch::kStale;
  return IsOnMetaDevice(recorded) || HasStridesOf(inferred, recorded) ? RecordedMatch::kSameStrides
                                                                      : RecordedMatch::kSameSizes;
}

Value Reconcile(const Step& step, const Value& recorded, RecordedMatch inputs) {
  const Value& inferred = step.outcome.value;
  if (Compare(inferred, recorded) == RecordedMatch::kSameStrides) return inferred;
  return Reconciler(step, inputs).Run(inferred, recorded);
}

}  // namespace fxir::internal::inference
