// `fxir.Graph` and `fxir.Node`. A graph or node has at most one Python object at a time, and a
// node's object keeps its graph's alive, which keeps the module alive.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_HANDLES_H_
#define FXIR_INTEROP_PYTHON_NATIVE_HANDLES_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "fxir/interop/python/native/bindings.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/node_holder.h"

namespace fxir::python {

struct PyNode;
class PyGraph;

using NodeObject = nb::typed<nb::object, PyNode>;
using GraphObject = nb::typed<nb::object, PyGraph>;

class PyGraph final : private internal::NodeHolder {
 public:
  // `self` is the Python object that this is being constructed in.
  PyGraph(nb::handle self, std::shared_ptr<GraphModule> module);
  PyGraph(const PyGraph&) = delete;
  PyGraph& operator=(const PyGraph&) = delete;
  ~PyGraph();

  nb::handle self() const { return self_; }
  std::shared_ptr<GraphModule> module() const {
    return std::static_pointer_cast<GraphModule>(module_->shared_from_this());
  }
  Graph& graph() const { return module_->graph(); }

  // `node` is one of this graph's. None for null.
  NodeObject Wrap(Node* node);

  struct KnownFunction {
    nb::object object;  // Keeps its address from being reused.
    Target target;
    std::string node_name;  // Empty unless FX names a call otherwise than the target implies.
  };

  // The target for a callable or a str.
  Target Intern(nb::handle target);

  // Valid until Python code next runs.
  const KnownFunction& Know(nb::handle function);

  // What Python sees: a callable for call_function, otherwise a str.
  nb::object TargetOf(const Node* node);

  // A constant or an argument of this graph, with read-only lists and dicts.
  nb::object Decode(const Arg& arg);

  // The `fxir._crossing.decode.Builder` for what users read from this graph.
  nb::handle builder();

  // Exchanges the graphs of two modules. Each Python object stays with its nodes.
  static void Swap(PyGraph& a, PyGraph& b);
  uint32_t swaps() const { return swaps_; }

  // Handles follow their nodes through Graph::Compact. Whatever else keeps a `Node*` between calls
  // notes this count and gives up once it changes, or else holds a GraphPin.
  uint32_t compactions() const { return compactions_; }
  void CheckNotPinned() const;

  // For the garbage collector.
  int Traverse(visitproc visit, void* arg) const;
  void Clear();

  // Objects of the Python half, each null while there is none.
  nb::object hooks;      // Those that FX tells of each edit.
  nb::object unclaimed;  // The mark of a graph that no module has taken yet.
  nb::object overrides;  // A dict of the methods that a pass has replaced on this one graph.

 private:
  friend struct PyNode;
  friend class GraphPin;

  void Relocate(const std::function<void(std::span<Node*>)>& compact) override;

  nb::handle self_;
  GraphModule* module_;
  // The module's own Python object, which is the one that owns it in the collector's eyes.
  nb::object module_object_;
  std::vector<PyObject*> nodes_;  // Borrowed, by id; null where there is no object now.
  absl::flat_hash_map<PyObject*, KnownFunction> functions_;
  std::vector<nb::object> callables_;  // By target id.
  nb::object builder_;
  uint32_t swaps_ = 0;
  uint32_t compactions_ = 0;
  uint32_t pins_ = 0;
};

// Keeps a graph's Python object alive.
struct GraphRef {
  explicit GraphRef(PyGraph& graph) : object(nb::borrow(graph.self())), owner(&graph) {}

  int Traverse(visitproc visit, void* arg) const { return visit(object.ptr(), arg); }

  nb::object object;
  PyGraph* owner;
};

// Keeps a graph from being compacted.
class GraphPin {
 public:
  explicit GraphPin(GraphModule& module);
  GraphPin(const GraphPin&) = delete;
  GraphPin& operator=(const GraphPin&) = delete;
  ~GraphPin() { --nb::inst_ptr<PyGraph>(graph_)->pins_; }

 private:
  nb::object graph_;
};

struct PyNode {
  PyNode(PyGraph& graph, Node* wrapped) : node(wrapped), owner(graph) { owner.self_.inc_ref(); }
  PyNode(const PyNode&) = delete;
  PyNode& operator=(const PyNode&) = delete;
  ~PyNode() {
    owner.nodes_[node->id()] = nullptr;
    owner.self_.dec_ref();
  }

  int Traverse(visitproc visit, void* arg) const {
    Py_VISIT(last_args.tuple.ptr());
    return visit(owner.self_.ptr(), arg);
  }
  void ForgetArgs() { std::exchange(last_args.tuple, {}); }

  Node* node;
  PyGraph& owner;

  // What `args` last gave, and what that was made of. It is given again while those are the same.
  struct {
    nb::object tuple;
    const internal::Skeleton* skeleton = nullptr;
    absl::InlinedVector<const Node*, 2> operands;
  } last_args;
};

// Shows the garbage collector what a bound class with a method `Traverse` refers to.
template <typename T>
PyType_Slot TraverseSlot() {
  const traverseproc traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    return nb::inst_ready(self) ? nb::inst_ptr<T>(self)->Traverse(visit, arg) : 0;
  };
  return {Py_tp_traverse, reinterpret_cast<void*>(traverse)};
}

// FX's nodes and graphs take any attribute. Ours may not last as objects, so what their class lacks
// goes to the methods `_get_attribute`, `_set_attribute` and `_delete_attribute`.
PyType_Slot GetAttributeSlot();
PyType_Slot GetGraphAttributeSlot();  // It looks among the graph's overrides first.
PyType_Slot SetAttributeSlot();

GraphObject Wrap(GraphModule& module);

// For a node of any graph that belongs to a module. None for null.
NodeObject Wrap(Node* node);

// Null if `object` is no fxir.Node.
Node* Unwrap(nb::handle object);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_HANDLES_H_
