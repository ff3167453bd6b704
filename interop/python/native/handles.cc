// The one Python object of each graph and node.

#include "fxir/interop/python/native/handles.h"

#include <string>
#include <utility>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/decode.h"
#include "fxir/interop/python/native/encode.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/error.h"

namespace fxir::python {
namespace {

// The interpreter's lock guards it.
absl::flat_hash_map<const GraphModule*, PyGraph*>& LiveGraphs() {
  static auto* graphs = new absl::flat_hash_map<const GraphModule*, PyGraph*>;
  return *graphs;
}

nb::handle NodeType() {
  static const nb::handle kType = nb::type<PyNode>();
  return kType;
}

PyObject* GetAttribute(PyObject* self, PyObject* name) {
  PyObject* found = PyObject_GenericGetAttr(self, name);
  if (found != nullptr || PyErr_ExceptionMatches(PyExc_AttributeError) == 0) return found;
  if (!nb::inst_ready(self) || PyUnicode_CompareWithASCIIString(name, "_get_attribute") == 0) {
    return nullptr;
  }
  PyErr_Clear();
  return PyObject_CallMethod(self, "_get_attribute", "O", name);
}

PyObject* GetGraphAttribute(PyObject* self, PyObject* name) {
  const nb::handle overrides =
      nb::inst_ready(self) ? nb::handle(nb::inst_ptr<PyGraph>(self)->overrides) : nb::handle();
  PyObject* found = overrides ? PyDict_GetItem(overrides.ptr(), name) : nullptr;
  return found != nullptr ? nb::handle(found).inc_ref().ptr() : GetAttribute(self, name);
}

int SetAttribute(PyObject* self, PyObject* name, PyObject* value) {
  if (PyObject_HasAttr(reinterpret_cast<PyObject*>(Py_TYPE(self)), name) != 0) {
    return PyObject_GenericSetAttr(self, name, value);
  }
  const nb::object result =
      nb::steal(value != nullptr ? PyObject_CallMethod(self, "_set_attribute", "OO", name, value)
                                 : PyObject_CallMethod(self, "_delete_attribute", "O", name));
  return result.is_valid() ? 0 : -1;
}

// FX goes by `__name__`, which for a lambda or a renamed function is not the end of its target.
std::string NodeNameFor(nb::handle function, Target target) {
  const nb::object own = nb::getattr(function, "__name__", nb::none());
  if (!IsUtf8(own)) return "";
  std::string name = Private().DefaultName(View(own), /*is_function=*/true);
  const bool is_implied = target.str().starts_with("torch.ops.") ||
                          name == Private().DefaultName(target, /*is_function=*/true);
  return is_implied ? "" : name;
}

}  // namespace

PyType_Slot GetAttributeSlot() { return {Py_tp_getattro, reinterpret_cast<void*>(GetAttribute)}; }
PyType_Slot GetGraphAttributeSlot() {
  return {Py_tp_getattro, reinterpret_cast<void*>(GetGraphAttribute)};
}
PyType_Slot SetAttributeSlot() { return {Py_tp_setattro, reinterpret_cast<void*>(SetAttribute)}; }

PyGraph::PyGraph(nb::handle self, std::shared_ptr<GraphModule> module)
    : self_(self), module_(module.get()), module_object_(nb::cast(std::move(module))) {
  LiveGraphs()[module_] = this;
  Private().SetNodeHolder(graph(), this);
}

PyGraph::~PyGraph() {
  LiveGraphs().erase(module_);
  Private().SetNodeHolder(graph(), nullptr);
}

void PyGraph::CheckNotPinned() const {
  if (pins_ == 0) return;
  throw Error(ErrorCode::kInvalidArgument,
              "cannot compact a graph that fxir.edit has yet to write back; end the block first");
}

// A pass of a user's extension may get here too, so it cannot count on holding Python's lock.
void PyGraph::Relocate(const std::function<void(std::span<Node*>)>& compact) {
  if (!IsPythonThread()) {
    throw Error(ErrorCode::kInvalidArgument,
                "cannot compact a graph that Python holds on a thread that Python does not know");
  }
  const WithGil gil;
  CheckNotPinned();
  // These tuples may be all that holds some erased nodes, and their skeletons are about to go.
  for (size_t id = 0; id < nodes_.size(); ++id) {  // NOLINT(modernize-loop-convert): it may grow.
    if (nodes_[id] != nullptr) nb::inst_ptr<PyNode>(nodes_[id])->ForgetArgs();
  }
  std::vector<PyObject*> objects;
  std::vector<Node*> held;
  for (PyObject* object : nodes_) {
    if (object == nullptr) continue;
    objects.push_back(object);
    held.push_back(nb::inst_ptr<PyNode>(object)->node);
  }
  std::vector<PyObject*> by_new_id(graph().size() + held.size());
  compact(held);
  for (size_t i = 0; i < held.size(); ++i) {
    nb::inst_ptr<PyNode>(objects[i])->node = held[i];
    by_new_id[held[i]->id()] = objects[i];
  }
  nodes_ = std::move(by_new_id);
  ++compactions_;
}

GraphPin::GraphPin(GraphModule& module) : graph_(Wrap(module)) {
  ++nb::inst_ptr<PyGraph>(graph_)->pins_;
}

void PyGraph::Swap(PyGraph& a, PyGraph& b) {
  Private().SwapGraphs(*a.module_, *b.module_);
  std::swap(a.module_, b.module_);
  std::swap(a.module_object_, b.module_object_);
  std::swap(a.hooks, b.hooks);
  for (PyGraph* graph : {&a, &b}) {
    LiveGraphs()[graph->module_] = graph;
    ++graph->swaps_;
  }
  for (PyGraph* graph : {&a, &b}) std::exchange(graph->builder_, {});
}

int PyGraph::Traverse(visitproc visit, void* arg) const {
  for (const nb::object* object : {&module_object_, &builder_, &hooks, &unclaimed, &overrides}) {
    Py_VISIT(object->ptr());
  }
  for (const auto& [address, function] : functions_) Py_VISIT(function.object.ptr());
  for (const nb::object& callable : callables_) Py_VISIT(callable.ptr());
  return 0;
}

// Nodes need the module until they are gone. Its own object breaks a cycle that runs through it.
void PyGraph::Clear() {
  std::exchange(functions_, {});
  std::exchange(callables_, {});
  for (nb::object* object : {&builder_, &hooks, &unclaimed, &overrides}) std::exchange(*object, {});
}

NodeObject PyGraph::Wrap(Node* node) {
  if (node == nullptr) return nb::none();
  if (node->id() >= nodes_.size()) nodes_.resize(graph().id_bound());
  if (nodes_[node->id()] != nullptr) return nb::borrow(nodes_[node->id()]);
  nb::object object = nb::inst_alloc(NodeType());
  new (nb::inst_ptr<PyNode>(object)) PyNode(*this, node);
  nb::inst_mark_ready(object);
  nodes_[node->id()] = object.ptr();
  return object;
}

Target PyGraph::Intern(nb::handle target) {
  if (PyUnicode_Check(target.ptr())) return graph().Intern(View(target));
  return Know(target).target;
}

const PyGraph::KnownFunction& PyGraph::Know(nb::handle function) {
  if (const auto known = functions_.find(function.ptr()); known != functions_.end()) {
    return known->second;
  }
  const Target target = InternCallable(graph(), function);
  KnownFunction entry{nb::borrow(function), target, NodeNameFor(function, target)};
  return functions_.try_emplace(function.ptr(), std::move(entry)).first->second;
}

nb::object PyGraph::TargetOf(const Node* node) {
  const Target target = node->target();
  if (node->op() != Op::kCallFunction) return ToStr(target);
  if (const nb::handle origin = Held(target.details().origin)) return nb::borrow(origin);
  if (target.id() >= callables_.size()) callables_.resize(target.id() + 1);
  if (!callables_[target.id()].is_valid()) {
    nb::object callable = Decoder([this] { return builder(); }).Callable(target);
    callables_[target.id()] = std::move(callable);
  }
  return callables_[target.id()];
}

nb::object PyGraph::Decode(const Arg& arg) {
  if (arg.is_node()) return Wrap(arg.as_node());
  if (arg.is_int()) return nb::int_(arg.as_int());
  return Decoder([this] { return builder(); }, [this](Node* node) { return Wrap(node); })
      .ReadOnly()
      .Decode(arg);
}

nb::handle PyGraph::builder() {
  if (!builder_.is_valid()) builder_ = Hook("Builder")(module_object_);
  return builder_;
}

GraphObject Wrap(GraphModule& module) {
  if (const auto live = LiveGraphs().find(&module); live != LiveGraphs().end()) {
    return nb::borrow(live->second->self());
  }
  nb::object object = nb::inst_alloc(nb::type<PyGraph>());
  new (nb::inst_ptr<PyGraph>(object))
      PyGraph(object, std::static_pointer_cast<GraphModule>(module.shared_from_this()));
  nb::inst_mark_ready(object);
  return object;
}

NodeObject Wrap(Node* node) {
  if (node == nullptr) return nb::none();
  if (node->graph().owner() == nullptr) {
    throw Error(ErrorCode::kUnsupported, "Python can only see graphs that belong to a module");
  }
  const nb::object graph = Wrap(*node->graph().owner());
  return nb::inst_ptr<PyGraph>(graph)->Wrap(node);
}

Node* Unwrap(nb::handle object) {
  if (object.type().ptr() != NodeType().ptr() || !nb::inst_ready(object)) return nullptr;
  return nb::inst_ptr<PyNode>(object)->node;
}

}  // namespace fxir::python
