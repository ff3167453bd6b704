// `fxir.Graph` and `fxir.Node`. A graph or node has at most one Python object at a time, and a
// node's object keeps its graph's alive, which keeps the module alive.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_HANDLES_H_
#define FXIR_INTEROP_PYTHON_NATIVE_HANDLES_H_

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/python/native/bindings.h"
#include "fxir/ir/graph_module.h"

namespace fxir::python {

struct PyNode;
class PyGraph;

using NodeObject = nb::typed<nb::object, PyNode>;
using GraphObject = nb::typed<nb::object, PyGraph>;

class PyGraph {
 public:
  // `self` is the Python object that this is being constructed in.
  PyGraph(nb::handle self, std::shared_ptr<GraphModule> module);
  PyGraph(const PyGraph&) = delete;
  PyGraph& operator=(const PyGraph&) = delete;
  ~PyGraph();

  nb::handle self() const { return self_; }
  const std::shared_ptr<GraphModule>& module() const { return module_; }
  Graph& graph() const { return module_->graph(); }

  // `node` is one of this graph's. None for null.
  NodeObject Wrap(Node* node);

  // The target for a callable or a str.
  Target Intern(nb::handle target);

  // What Python sees: a callable for call_function, otherwise a str.
  nb::object TargetOf(const Node* node);

  // A constant or an argument of this graph, with read-only lists and dicts.
  nb::object Decode(const Arg& arg);

  // The `fxir._crossing.decode.Builder` for what users read from this graph.
  nb::handle builder();

 private:
  friend struct PyNode;

  nb::handle self_;
  std::shared_ptr<GraphModule> module_;
  std::vector<PyObject*> nodes_;  // Borrowed, by id; null where there is no object now.
  absl::flat_hash_map<PyObject*, Target> targets_;
  std::vector<nb::object> known_targets_;  // Keeps those addresses from being reused.
  std::vector<nb::object> callables_;      // By target id.
  nb::object builder_;
};

struct PyNode {
  PyNode(PyGraph& graph, Node* wrapped) : node(wrapped), owner(graph) { owner.self_.inc_ref(); }
  PyNode(const PyNode&) = delete;
  PyNode& operator=(const PyNode&) = delete;
  ~PyNode() {
    owner.nodes_[node->id()] = nullptr;
    owner.self_.dec_ref();
  }

  Node* node;
  PyGraph& owner;
};

GraphObject Wrap(GraphModule& module);

// For a node of any graph that belongs to a module. None for null.
NodeObject Wrap(Node* node);

// Null if `object` is no fxir.Node.
Node* Unwrap(nb::handle object);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_HANDLES_H_
