// The one Python object of each graph and node.

#include "fxir/interop/python/native/handles.h"

#include <utility>

#include "fxir/interop/python/native/decode.h"
#include "fxir/interop/python/native/encode.h"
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

}  // namespace

PyGraph::PyGraph(nb::handle self, std::shared_ptr<GraphModule> module)
    : self_(self), module_(std::move(module)) {
  LiveGraphs()[module_.get()] = this;
}

PyGraph::~PyGraph() { LiveGraphs().erase(module_.get()); }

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
  if (const auto known = targets_.find(target.ptr()); known != targets_.end()) return known->second;
  const Target interned = InternCallable(graph(), target);
  known_targets_.push_back(nb::borrow(target));
  targets_.emplace(target.ptr(), interned);
  return interned;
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
  return Decoder([this] { return builder(); }, [this](Node* node) { return Wrap(node); })
      .ReadOnly()
      .Decode(arg);
}

nb::handle PyGraph::builder() {
  if (!builder_.is_valid()) builder_ = Hook("Builder")(module_);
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
