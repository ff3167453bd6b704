// Making, reading and comparing the values that inference passes from node to node.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_VALUES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_VALUES_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fxir/ir/node.h"
#include "fxir/passes/analysis/internal/shapes/shape.h"

namespace fxir::internal::inference {

// What an argument stands for. `of_node` is asked for each of its nodes, in order.
Value ValueOf(const Arg& arg, const std::function<Value(const Node*)>& of_node = nullptr);

Value None();
// A plain number if the expression is one.
Value NumberValue(NumberType type, const Expr& expr);
Value Integer(const Dim& value);
Value IntegerTuple(const Sizes& sizes);

bool IsKind(const Value& value, Arg::Kind kind);
inline bool IsNone(const Value& value) { return IsKind(value, Arg::Kind::kNone); }
bool IsSequence(const Value& value);  // Also one that is held as a constant.
// Nothing unless it is a bool, an int or a float, plain or symbolic.
std::optional<SymbolicNumber> AsNumber(const Value& value);

// Each of these throws Undetermined on a value of another kind.
std::vector<Value> ItemsOf(const Value& sequence);
SymbolicNumber NumberOf(const Value& value);
Dim DimOf(const Value& value);
Sizes SizesOf(const Value& value);  // A lone integer stands for a list of one.

// Whether all of it is known, if only symbolically.
bool IsComplete(const Value& value);
bool HasTensor(const Value& value);
// Of all the tensors in it. Those with symbolic sizes count for nothing.
Int BytesOf(const Value& value);

// Whether dtypes, sizes and scalars are identical. A tuple may equal a list.
bool SameShapes(const Value& a, const Value& b);
// Whether each stride that `claimed` has, and that matters, is also that of `actual`.
bool HasStridesOf(const Value& actual, const Value& claimed);

// `value` with `change` applied to each tensor in it.
Value MapTensors(const Value& value, const std::function<Value(const Value&)>& change);
Value WithoutStrides(const Value& value);
// Contiguous, where it has no strides.
Value WithUsualStrides(const Value& value);

// In sizes and numbers.
void ForEachSymbol(const Value& value, const std::function<void(const Symbol&)>& visit);
bool IsSymbolic(const Value& value);

// What stands for each symbol in one inference.
struct Substitution {
  Bindings numbers{};
  std::map<std::string, Symbol, std::less<>> renamed{};
  bool uses_hints = false;  // For the symbols that have no number. Otherwise they stay.
};

// `value` under `substitution`, with its expressions in canonical form.
Value Substituted(const Value& value, const Substitution& substitution);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_VALUES_H_
