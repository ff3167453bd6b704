// `fxir.Graph`, with torch.fx.Graph's names.

#include <optional>
#include <string>
#include <utility>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/errors.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/meta.h"
#include "fxir/interop/python/native/node_reads.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/printing.h"
#include "fxir/interop/python/native/weights.h"
#include "fxir/ir/error.h"
#include "fxir/serialization/print.h"

namespace fxir::python {
namespace {

using namespace nb::literals;
using OptionalName = std::optional<std::string_view>;

struct PyNodeList : GraphRef {
  using GraphRef::GraphRef;
};

// A node's recorded value is three pointers away. Each step of a loop starts loading one of those
// for this node and the next two, so that they are there if the loop's body asks.
void PrefetchValues(const Node* node) {
  __builtin_prefetch(Held(node->value().origin()).ptr());
  const Node* next = node->next();
  if (next == nullptr) return;
  __builtin_prefetch(next->value().origin().get());
  if (next->next() != nullptr) __builtin_prefetch(&next->next()->meta());
}

// Steps when it is asked for the next node, so that it sees the edits of the loop's body.
class PyNodeIterator : public GraphRef {
 public:
  PyNodeIterator(PyGraph& graph, NodeRange range)
      : GraphRef(graph), at_(range.end()), end_(range.end()), compactions_(graph.compactions()) {}

  // Null at the end.
  nb::object Next() {
    if (!done_ && owner->compactions() != compactions_) {
      throw Error(ErrorCode::kInvalidArgument,
                  "the graph was compacted during this loop; loop over list(graph.nodes) instead");
    }
    done_ = done_ || ++at_ == end_;
    if (done_) return {};
    PrefetchValues(*at_);
    return owner->Wrap(*at_);
  }

 private:
  NodeIterator at_;
  NodeIterator end_;
  uint32_t compactions_;
  bool done_ = false;
};

// A slot of its own, since a bound `__next__` takes longer than the step, and ends by throwing.
PyObject* NextNode(PyObject* self) {
  if (!nb::inst_ready(self) || (activity.is_reserved && !WaitForTurn())) return nullptr;
  try {
    return nb::inst_ptr<PyNodeIterator>(self)->Next().release().ptr();
  } catch (...) {
    SetCurrentError();
    return nullptr;
  }
}

// As in FX, it takes effect when it is made, and stays in effect unless `with` ends it.
class PyScope : public GraphRef {
 public:
  PyScope(PyGraph& graph, InsertionScope scope) : GraphRef(graph), scope_(std::move(scope)) {}
  PyScope(PyScope&&) = default;
  ~PyScope() {
    if (scope_) Private().MakePermanent(std::move(*scope_));
  }

  void Close() { scope_.reset(); }

 private:
  std::optional<InsertionScope> scope_;
};

NodeObject Announce(PyGraph& self, Node* created) {
  NodeObject object = self.Wrap(created);
  if (self.hooks.is_valid()) self.hooks.attr("created")(object);
  return object;
}

NodeObject Create(PyGraph& self, Op op, nb::handle target, nb::handle args, nb::handle kwargs,
                  OptionalName name, nb::handle type) {
  const Arguments call = Encoder().Call(args, kwargs);
  const Annotation annotation = type.is_none() ? Annotation() : MetaEncoder().Type(type);
  const PyGraph::KnownFunction* function =
      op == Op::kCallFunction && !PyUnicode_Check(target.ptr()) ? &self.Know(target) : nullptr;
  const Target interned =
      function != nullptr ? function->target : self.graph().Intern(View(target));
  std::string_view candidate;
  if (name) {
    candidate = name->empty() ? "_unnamed" : *name;
  } else if (function != nullptr) {
    candidate = function->node_name;
  }
  Node* node = self.graph().CreateNode(op, interned, call.positional(), call.kwargs, candidate);
  if (!type.is_none()) node->SetMeta({.type = annotation});
  return Announce(self, node);
}

template <Op kOp>
NodeObject CreateCall(PyGraph& self, nb::handle target, nb::handle args, nb::handle kwargs,
                      nb::handle type) {
  return Create(self, kOp, target, args, kwargs, std::nullopt, type);
}

NodeObject NodeCopy(PyGraph& self, PyNode& original, nb::handle transform) {
  CheckCallback(transform, "arg_transform");
  RefreshMeta(original);
  nb::list mapped;  // Keeps what `transform` gave alive, should it be a node of a passing graph.
  const auto map = [&](Node* input) {
    const nb::object result = transform(original.owner.Wrap(input));
    mapped.append(result);
    return Encoder().Argument(result);
  };
  Node* copy = transform.is_none() ? self.graph().NodeCopy(original.node)
                                   : self.graph().NodeCopy(original.node, map);
  if (copy->meta().extra.Contains(kNodeAttributes)) {  // FX copies `meta`, but no attribute.
    Meta meta = copy->meta();
    meta.extra.Erase(kNodeAttributes);
    copy->SetMeta(std::move(meta));
  }
  return Announce(self, copy);
}

void EraseNode(PyGraph& self, PyNode& node) {
  const bool will_go = &node.owner == &self && !node.node->is_erased() && !node.node->has_users();
  if (self.hooks.is_valid() && will_go) self.hooks.attr("erasing")(self.Wrap(node.node));
  self.graph().EraseNode(node.node);
}

nb::typed<nb::list, PyNode> FindNodes(PyGraph& self, std::string_view op_name, nb::handle target,
                                      bool /*sort*/) {
  const Op op = ToOp(op_name);
  const Graph& graph = self.graph();
  nb::list found;
  for (Node* node :
       target.is_none() ? graph.FindNodes(op) : graph.FindNodes(op, self.Intern(target))) {
    found.append(self.Wrap(node));
  }
  return found;
}

// A call that is waiting for a callback, in any thread, may hold pointers to nodes.
void Compact(GraphModule& module) {
  if (activity.calls > 1) {
    throw Error(ErrorCode::kInvalidArgument,
                "cannot compact while a pass or a callback is running; do it afterwards");
  }
  // Freeing metadata may run Python code, which may change the module table.
  std::vector<GraphObject> graphs;
  module.ForEachGraph([&](const std::string&, GraphModule& each) { graphs.push_back(Wrap(each)); });
  for (const GraphObject& each : graphs) nb::inst_ptr<PyGraph>(each)->CheckNotPinned();
  for (const GraphObject& each : graphs) nb::inst_ptr<PyGraph>(each)->graph().Compact();
}

void BindViews(nb::module_& m) {
  static const PyType_Slot kIteratorSlots[] = {
      TraverseSlot<PyNodeIterator>(), {Py_tp_iternext, reinterpret_cast<void*>(NextNode)}, {}};
  static const PyType_Slot kListSlots[] = {TraverseSlot<PyNodeList>(), {}};
  nb::class_<PyNodeIterator>(m, "NodeIterator", nb::type_slots(kIteratorSlots))
      .def(
          "__iter__", [](nb::handle self) { return self; },
          nb::sig("def __iter__(self) -> NodeIterator"));
  nb::class_<PyNodeList>(m, "NodeList", nb::type_slots(kListSlots))
      .def("__len__", [](PyNodeList& self) { return self.owner->graph().size(); })
      .def(
          "__iter__",
          [](PyNodeList& self) { return PyNodeIterator(*self.owner, self.owner->graph().nodes()); })
      .def("__reversed__", [](PyNodeList& self) {
        return PyNodeIterator(*self.owner, self.owner->graph().nodes().reversed());
      });
  nb::class_<PyScope>(m, "InsertionScope")
      .def("__enter__", [](PyScope&) {})
      .def(
          "__exit__", [](PyScope& self, nb::handle, nb::handle, nb::handle) { self.Close(); },
          nb::arg().none(), nb::arg().none(), nb::arg().none());
}

void BindCreation(nb::class_<PyGraph>& graph) {
  const auto args = "args"_a = nb::none();
  const auto kwargs = "kwargs"_a = nb::none();
  const auto type = "type_expr"_a = nb::none();
  const auto name = "name"_a = nb::none();
  static const nb::handle kNoDefault =
      nb::object(nb::module_::import_("inspect").attr("Signature").attr("empty")).release();
  graph
      .def(
          "create_node",
          [](PyGraph& self, std::string_view op, nb::handle target, nb::handle args,
             nb::handle kwargs, OptionalName name,
             nb::handle type) { return Create(self, ToOp(op), target, args, kwargs, name, type); },
          "op"_a, "target"_a, args, kwargs, name, type)
      .def(
          "placeholder",
          [](PyGraph& self, nb::handle name, nb::handle type, nb::handle value) {
            return CreateCall<Op::kPlaceholder>(
                self, name, value.is(kNoDefault) ? nb::tuple() : nb::make_tuple(value), nb::none(),
                type);
          },
          "name"_a, type, "default_value"_a.none().sig("...") = kNoDefault)
      .def(
          "get_attr",
          [](PyGraph& self, nb::handle path, nb::handle type) {
            return CreateCall<Op::kGetAttr>(self, path, nb::none(), nb::none(), type);
          },
          "qualified_name"_a, type)
      .def(
          "call_function",
          [](PyGraph& self, nb::handle function, nb::handle args, nb::handle kwargs,
             nb::handle type, OptionalName name) {
            return Create(self, Op::kCallFunction, function, args, kwargs, name, type);
          },
          "the_function"_a, args, kwargs, type, name)
      .def("call_method", CreateCall<Op::kCallMethod>, "method_name"_a, args, kwargs, type)
      .def("call_module", CreateCall<Op::kCallModule>, "module_name"_a, args, kwargs, type)
      .def(
          "output",
          [](PyGraph& self, nb::handle result, nb::handle type) {
            return CreateCall<Op::kOutput>(self, nb::str("output"), nb::make_tuple(result),
                                           nb::none(), type);
          },
          "result"_a.none(), type)
      .def("node_copy", NodeCopy, "node"_a, "arg_transform"_a = nb::none())
      .def(
          "graph_copy",
          [](PyGraph& self, PyGraph& source, nb::handle copies, bool return_output_node) {
            return Hook("copy_nodes")(self.self(), source.self(), copies, return_output_node);
          },
          "g"_a, "val_map"_a, "return_output_node"_a = false);
}

template <nb::object PyGraph::* kMember>
void BindOptional(nb::class_<PyGraph>& graph, const char* name) {
  graph.def_prop_rw(
      name,
      [](PyGraph& self) {
        return nb::typed<nb::object, nb::any>((self.*kMember).is_valid() ? self.*kMember
                                                                         : nb::none());
      },
      [](PyGraph& self, nb::handle value) {
        std::exchange(self.*kMember, value.is_none() ? nb::object() : nb::borrow(value));
      },
      nb::for_setter(nb::arg("value").none()));
}

// The name that a new node would get. An erased node's name is not generated again.
std::string ReserveName(PyGraph& self, std::string_view candidate) {
  Graph& graph = self.graph();
  Node* node = graph.CreateNode(Op::kCallMethod, "_unnamed", {}, {}, candidate);
  std::string name = node->name();
  graph.EraseNode(node);
  return name;
}

// What `fxir._fx_api` builds the rest of FX's Graph on.
void BindInternals(nb::class_<PyGraph>& graph) {
  BindOptional<&PyGraph::hooks>(graph, "_hooks");
  BindOptional<&PyGraph::unclaimed>(graph, "_unclaimed");
  BindOptional<&PyGraph::overrides>(graph, "_overrides");
  graph.def_prop_ro("_module", &PyGraph::module)
      .def("_decode", &PyGraph::Decode)
      .def("_reserve_name", ReserveName)
      .def("_swap", &PyGraph::Swap)
      .def("_inherit_inputs",
           [](PyGraph& self, PyGraph& old) { Private().InheritInputs(self.graph(), old.graph()); })
      .def("_find_node", [](PyGraph& self, std::string_view name) {
        return self.Wrap(self.graph().FindNode(name));
      });
}

int ClearGraph(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<PyGraph>(self)->Clear();
  return 0;
}

}  // namespace

void BindGraph(nb::module_& m) {
  static const PyType_Slot kSlots[] = {GetGraphAttributeSlot(),
                                       SetAttributeSlot(),
                                       TraverseSlot<PyGraph>(),
                                       {Py_tp_clear, reinterpret_cast<void*>(ClearGraph)},
                                       {}};
  nb::class_<PyGraph> graph(m, "Graph", nb::is_final(), nb::is_weak_referenceable(),
                            nb::type_slots(kSlots),
                            "Nodes in the order in which they run, as torch.fx.Graph.");
  BindViews(m);
  BindInternals(graph);
  graph
      .def(
          "__init__",
          [](nb::pointer_and_handle<PyGraph> self, nb::handle owner, nb::handle tracer_cls,
             nb::handle tracer_extras) {
            std::shared_ptr<GraphModule> module = GraphModule::Create();
            module->set_is_bare(true);
            nb::object unclaimed = Hook("start_graph")(module, owner, tracer_cls, tracer_extras);
            new (self.p) PyGraph(self.h, std::move(module));
            self.p->unclaimed = std::move(unclaimed);
          },
          "owning_module"_a = nb::none(), "tracer_cls"_a = nb::none(),
          "tracer_extras"_a = nb::none())
      .def_prop_ro("nodes", [](PyGraph& self) { return PyNodeList(self); })
      .def("output_node",
           [](PyGraph& self) {
             if (Node* output = self.graph().output_node()) return self.Wrap(output);
             throw Error(ErrorCode::kNotFound, "the graph has no output yet");
           })
      .def("find_nodes", FindNodes, nb::kw_only(), "op"_a, "target"_a = nb::none(), "sort"_a = true)
      .def("erase_node", EraseNode, "to_erase"_a)
      .def(
          "inserting_before",
          [](PyGraph& self, PyNode* n) {
            return PyScope(self, self.graph().InsertingBefore(n != nullptr ? n->node : nullptr));
          },
          "n"_a = nb::none())
      .def(
          "inserting_after",
          [](PyGraph& self, PyNode* n) {
            return PyScope(self, self.graph().InsertingAfter(n != nullptr ? n->node : nullptr));
          },
          "n"_a = nb::none())
      .def("lint",
           [](PyGraph& self) {
             TakeEdits(*self.module());
             self.graph().Lint();
           })
      .def("print_tabular", [](PyGraph& self) { nb::print(ToStr(ToTable(self.graph()))); })
      .def("__str__", [](PyGraph& self) { return Printed(self.graph()); });
  BindCreation(graph);
  m.def("compact", Compact);
}

}  // namespace fxir::python
