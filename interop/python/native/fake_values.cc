// A graph has few distinct types. Python works each out once, as a pattern that makes tensors.

#include "fxir/interop/python/native/fake_values.h"

#include <cstddef>
#include <cstdint>
#include <utility>

#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"
#include "fxir/passes/analysis/shapes.h"
#include "fxir/passes/internal/edit/nodes.h"

namespace fxir::python {

nb::object FakeValues::Of(const Node* node) {
  const Value& value = node->value();
  if (Held(value.origin()) || value.is_scalar()) return decoder_.Decode(value);
  if (internal::TakesItem(node)) {
    const Node* whole = node->operand(0);
    const int64_t index = node->arg(1).as_int();
    const nb::object items = Known(whole);
    if (items && index >= 0 && std::cmp_less(index, whole->value().items().size()) &&
        whole->value().items()[index] == value) {
      return made_[node] = items[nb::int_(index)];
    }
  }
  nb::object fake = Make(value, BaseOf(node));
  return made_[node] = std::move(fake);
}

nb::object FakeValues::Known(const Node* node) {
  const nb::handle origin = Held(node->value().origin());
  return origin ? nb::borrow(origin) : made_[node];
}

nb::object FakeValues::BaseOf(const Node* node) {
  if (!node->is_call()) return {};
  if (!view_of_) {
    view_of_.emplace();
    try {
      view_of_ = InferShapes(*node->graph().owner(), {.keep_symbols = true}).view_of;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): then no view is proved.
    }
  }
  const Node* base = (*view_of_)[node];
  while (base != nullptr && !base->value().is_tensor()) base = (*view_of_)[base];
  return base != nullptr ? Known(base) : nb::object();
}

nb::object FakeValues::Make(const Value& value, nb::handle base) {
  if (value.is_sequence() && !Held(value.origin())) {
    nb::list items;
    for (const Value& item : value.items()) items.append(Make(item, base));
    return value.kind() == Value::Kind::kList ? nb::object(items) : nb::object(nb::tuple(items));
  }
  if (!value.is_tensor() || Held(value.origin())) return decoder_.Decode(value);
  nb::object pattern = patterns_[value];
  if (!pattern) {
    const TensorType& type = value.tensor();
    patterns_[value] = pattern = decoder_.Build("fake_pattern")(
        ToStr(DTypeName(type.dtype)), ToTrees(type.sizes),
        type.strides ? ToTrees(*type.strides) : nb::object(nb::none()), ToTree(type.offset),
        ToStr(type.device), type.requires_grad);
  }
  return base ? pattern(base) : pattern();
}

}  // namespace fxir::python
