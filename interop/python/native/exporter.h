// A node's fields in torch.fx's terms.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_EXPORTER_H_
#define FXIR_INTEROP_PYTHON_NATIVE_EXPORTER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/python/native/decode.h"
#include "fxir/interop/python/native/fake_values.h"
#include "fxir/interop/python/native/fx_editor.h"
#include "fxir/ir/graph.h"

namespace fxir::python {

// It changes nothing in the FX graph, so all that can fail may be done before the first edit. Each
// error names its node.
class Exporter {
 public:
  // `existing` holds the FX nodes of the lowest ids.
  Exporter(nb::object builder, const FxEditor& editor, nb::list existing = {});
  Exporter(const Exporter&) = delete;
  Exporter& operator=(const Exporter&) = delete;

  // The existing FX node, or else a new one that is yet to be inserted. Always the same object.
  nb::handle FxNode(const Node* node);

  FxLabel Label(const Node* node);
  FxArguments Arguments(const Node* node);
  FxMetadata Metadata(const Node* node);

 private:
  nb::object TargetOf(const Node* node);

  // One str for an opcode, a key or a stack trace, however many nodes have it.
  nb::object Shared(std::string_view text);

  // Null for metadata that is absent, or that cannot be rebuilt here, which the builder reports.
  nb::object Entry(const Meta& meta, std::string_view key, const Node* node);
  nb::dict Entries(const Meta& meta, const Node* node);

  nb::object builder_;
  const FxEditor& editor_;
  nb::list existing_;
  std::vector<nb::object> made_;  // By id, counted from the end of `existing_`.
  Decoder decoder_;
  FakeValues values_{decoder_};
  absl::flat_hash_map<uint32_t, nb::object> callables_;
  absl::flat_hash_map<absl::string_view, nb::object> texts_;  // Each key views its str.
};

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_EXPORTER_H_
