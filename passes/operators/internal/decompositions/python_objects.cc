#include "fxir/passes/operators/internal/decompositions/python_objects.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"
#include "fxir/passes/operators/internal/decompositions/indexed_view.h"
#include "fxir/passes/operators/internal/table/results.h"

namespace fxir::internal::lowering {
namespace {

Term SequenceLike(const Value& value, const std::vector<Term>& items) {
  return value.kind() == Value::Kind::kList ? ListOf(items) : TupleOf(items);
}

Arg SliceOfItems(Context& call, const Arg& slice) {
  const std::vector<Term> items = call[0].items();
  const auto bound = [&](size_t i, Int fallback) {
    return slice[i].is_none() ? fallback : inference::Concrete(call.Of(slice[i]).as_size());
  };
  const Int count = items.size();
  const Int step = bound(2, 1);
  const Int start = bound(0, step > 0 ? 0 : -1);
  std::vector<Term> picked;
  for (size_t i = 0; i < call.result_value().items().size(); ++i) {
    const Int first = std::clamp<Int>(start < 0 ? start + count : start, 0, count - 1);
    picked.push_back(items[(first + step * i).get()]);
  }
  return SequenceLike(call.result_value(), picked);
}

}  // namespace

Arg GetItem(Context& call) {
  const Term container = call[0];
  const Term index = call[1];
  if (container.is_tensor()) {
    const IndexedView indexed = ApplyIndex(container, index);
    return indexed.indices.empty() ? indexed.view
                                   : indexed.view.Emit("index.Tensor", {ListOf(indexed.indices)});
  }
  if (!inference::IsSequence(container.value())) GiveUp("it is given no tensor, tuple or list");
  if (index.arg().kind() == Arg::Kind::kSlice) return SliceOfItems(call, index.arg());
  const size_t position = WrapAxis(call.Number(1), inference::ItemsOf(container.value()).size());
  const Node* node = call.call().node();
  const bool is_lowered =
      container.arg().is_node() && index.arg() == Arg(position) && node->op() == Op::kCallFunction;
  return is_lowered ? Itself(call) : container[position].arg();
}

Arg GetAttribute(Context& call) {
  const Term object = call[0];
  const std::string name = call.Text(1);
  if (!object.is_tensor()) {
    const std::optional<size_t> item = PositionOfField(object, name);
    if (!item) GiveUp("its attribute '", name, "' is not known");
    return object[*item];
  }
  if (name == "T") return object.Emit("numpy_T");
  if (name == "H") return object.Emit("matrix_H");
  if (name == "data") return object.Emit("detach");
  if (!call.result_value().is_tensor()) GiveUp("core ATen cannot tell a tensor's '", name, "'");
  return object.Emit(name);
}

Arg CollectItems(Context& call) { return SequenceLike(call.result_value(), call[0].items()); }

// ---- Numbers from data.

Arg Item(Context& call) { return call[0].Emit("_local_scalar_dense"); }

Arg IsNonzero(Context& call) { return Cast(call[0], DType::kBool).Emit("item"); }

Arg AreEqual(Context& call) {
  if (call[0].rank() != call[1].rank()) return false;
  for (const size_t axis : AllAxes(call[0].rank())) {
    if (!call.Decide(call[0].size(axis), call[1].size(axis))) return false;
  }
  return Eq(call[0], call[1]).Emit("all.default").Emit("item");
}

Arg AreClose(Context& call) { return call.Forward("isclose").Emit("all.default").Emit("item"); }

// ---- Checks and modes.

Arg AssertTruth(Context& call) {
  const Term condition = call[0];
  const std::string text = call.Text(1);
  const std::string message = text.empty() ? "a check in the model failed" : text;
  if (condition.is_tensor()) return condition.Emit("_assert_async.msg", {message});
  if (condition.Is(1)) return Arg();
  return call.Emit("_assert_scalar", {condition, message});
}

Arg Nothing(Context&) { return Arg(); }

}  // namespace fxir::internal::lowering
