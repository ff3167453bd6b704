// The values that are recorded on nodes, and how far inference may lean on them.
//
// A recorded value is what a call gave for the values that are recorded on its inputs. While the
// inputs still have those, it can say what a rule cannot: the result of an opaque call, the name
// of a size that depends on data, the strides that a device's kernel chose.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_RECORDED_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_RECORDED_H_

#include <cstdint>

#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {

// By a front end or by FX's ShapeProp, whether or not it still holds.
Value RecordedValue(const Node* node);
using internal::RecordedValue;

struct ValueHash {
  size_t operator()(const Value& value) const { return value.Hash(); }
};

// Whether each tensor in `value` has strides.
bool HasAllStrides(const Value& value);

// Whether an inferred value still matches the recorded one.
enum class RecordedMatch : uint8_t { kStale, kSameSizes, kSameStrides };
RecordedMatch Compare(const Value& inferred, const Value& recorded);
// Also looks at the device and the offset, which differ otherwise only in how well they are known.
RecordedMatch CompareAfterEdit(const Value& inferred, const Value& recorded);

// The step's value, filled in from `recorded` wherever the rule does not contradict that. `inputs`
// is the worst match among the call's inputs, and is not kStale.
Value Reconcile(const Step& step, const Value& recorded, RecordedMatch inputs);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_RECORDED_H_
