// Making, reading and comparing the values that inference passes from node to node.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_VALUES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_VALUES_H_

#include <functional>
#include <optional>
#include <vector>

#include "fxir/ir/node.h"
#include "fxir/passes/analysis/internal/shapes/shape.h"

namespace fxir::internal::inference {

// What an argument stands for, given what its nodes do.
Value ValueOf(const Arg& arg, const std::function<Value(const Node*)>& of_node);

Value None();
Value Integer(Int value);
Value IntegerTuple(const Sizes& sizes);
// A number of which only the type is known, such as the result of `item`.
Value UndecidedNumber(NumberType type);
bool IsNone(const Value& value);
bool IsSequence(const Value& value);  // Also one that is held as a constant.

// Each of these throws Undetermined on a value of another kind.
std::vector<Value> ItemsOf(const Value& sequence);
Int IntOf(const Value& value);
double RealNumberOf(const Value& value);
Sizes IntsOf(const Value& value);  // A lone integer stands for a list of one.

// Whether all of it is known, if only symbolically.
bool IsComplete(const Value& value);
bool HasTensor(const Value& value);
// Strides that were recorded there are not those that a real device's kernels give.
bool IsOnMetaDevice(const Value& value);
// Of all the tensors in it. Those of unknown size count for nothing.
Int BytesOf(const Value& value);

// Whether dtypes, sizes and scalars are equal. A tuple may equal a list.
bool SameShapes(const Value& a, const Value& b);
// Whether strides are too, where they matter.
bool SameLayouts(const Value& a, const Value& b);

void ForEachSymbol(const Value& value, const std::function<void(const Symbol&)>& visit);
bool IsSymbolic(const Value& value);
// `value`, with whatever can be evaluated under `bindings` or at its hints replaced by a number.
Value Evaluated(const Value& value, const Bindings& bindings);

// The value that is recorded on a node, by a front end or by FX's ShapeProp.
Value RecordedValue(const Node* node);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_VALUES_H_
