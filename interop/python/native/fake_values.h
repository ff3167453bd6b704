// The values of one graph's nodes as fake tensors, on storages that are shared as the real ones
// are. Inductor reads aliasing from those.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_FAKE_VALUES_H_
#define FXIR_INTEROP_PYTHON_NATIVE_FAKE_VALUES_H_

#include <nanobind/nanobind.h>

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/python/native/decode.h"
#include "fxir/ir/node_map.h"

namespace fxir::python {

class FakeValues {
 public:
  explicit FakeValues(const Decoder& decoder) : decoder_(decoder) {}

  // The object that the node's value was read from, or else a new one. Ask in graph order.
  nb::object Of(const Node* node);

 private:
  struct ValueHash {
    size_t operator()(const Value& value) const { return value.Hash(); }
  };

  nb::object Known(const Node* node);
  nb::object BaseOf(const Node* node);
  nb::object Make(const Value& value, nb::handle base);

  const Decoder& decoder_;
  NodeMap<nb::object> made_;
  std::optional<NodeMap<const Node*>> view_of_;  // Inferred when it is first needed.
  absl::flat_hash_map<Value, nb::object, ValueHash> patterns_;
};

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_FAKE_VALUES_H_
