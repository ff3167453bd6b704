// Bringing a torch.fx.Graph up to date with the graph that was read from it, by few edits.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_GRAPH_PATCH_H_
#define FXIR_INTEROP_PYTHON_NATIVE_GRAPH_PATCH_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/fx_editor.h"
#include "fxir/interop/python/native/handles.h"

namespace fxir::python {

// A graph as it was when it was read, to tell later what changed.
class GraphBaseline {
 public:
  // A node, the one before it, and what of it is not as it was.
  struct Change {
    const Node* node;
    const Node* previous;
    bool is_new, has_moved, has_new_call, has_new_meta;
  };

  explicit GraphBaseline(std::shared_ptr<GraphModule> module);

  // Whether the module has been given another graph. All nodes are new then, and all old ones gone.
  bool IsReplaced() const { return !Wrap(*module_).is(graph_); }
  bool IsUnchanged() const { return Erased().empty() && Changes().empty(); }

  // Each is in graph order. An id is also the node's position in the graph that was read.
  std::vector<Change> Changes() const;
  std::vector<uint32_t> Erased() const;

 private:
  struct Entry {
    Node* node;
    Op op;
    Target target;
    const internal::Skeleton* skeleton;
    internal::Name name;
    std::shared_ptr<const Meta> meta;
    size_t first_operand;
  };

  bool HasSameCall(const Entry& entry) const;

  std::shared_ptr<GraphModule> module_;
  nb::object graph_;  // Keeps the nodes that were read alive.
  GraphPin pin_;
  std::vector<Entry> before_;  // By id.
  std::vector<Node*> operands_;
};

// The edits that the FX graph needs. All that can fail is done by the constructor, which leaves
// that graph as it is.
class GraphPatch {
 public:
  // `fx_nodes` are those that were read, in order.
  GraphPatch(const GraphBaseline& baseline, nb::handle fx_graph, const nb::list& fx_nodes,
             nb::object builder);

  void Apply();

 private:
  struct Edit {
    nb::object node;
    bool is_new, has_moved;
    nb::object previous{};           // For a node that has moved; null if it comes first.
    std::optional<FxLabel> label{};  // For an old node whose call has changed.
    std::optional<FxArguments> arguments{};
    std::optional<FxMetadata> metadata{};
  };

  FxEditor editor_;
  std::vector<Edit> edits_;
  nb::list fx_nodes_;
  std::vector<uint32_t> erased_;
};

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_GRAPH_PATCH_H_
