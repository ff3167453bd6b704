// `fxir.Graph`, with torch.fx.Graph's names.

#include <optional>
#include <utility>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/errors.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/meta.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/printing.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/print.h"

namespace fxir::python {
namespace {

using namespace nb::literals;
using OptionalName = std::optional<std::string_view>;

// Keeps a graph's Python object alive.
struct GraphRef {
  explicit GraphRef(PyGraph& graph) : object(nb::borrow(graph.self())), owner(&graph) {}

  nb::object object;
  PyGraph* owner;
};

struct PyNodeList : GraphRef {
  using GraphRef::GraphRef;
};

// Steps when it is asked for the next node, so that it sees the edits of the loop's body.
class PyNodeIterator : GraphRef {
 public:
  PyNodeIterator(PyGraph& graph, NodeRange range)
      : GraphRef(graph), at_(range.end()), end_(range.end()) {}

  NodeObject Next() {
    done_ = done_ || ++at_ == end_;
    if (done_) throw nb::stop_iteration();
    return owner->Wrap(*at_);
  }

 private:
  NodeIterator at_;
  NodeIterator end_;
  bool done_ = false;
};

// As in FX, it takes effect when it is made, and stays in effect unless `with` ends it.
class PyScope : GraphRef {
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

NodeObject Create(PyGraph& self, Op op, nb::handle target, nb::handle args, nb::handle kwargs,
                  OptionalName name, nb::handle type) {
  const Target interned =
      op == Op::kCallFunction ? self.Intern(target) : self.graph().Intern(View(target));
  const Arguments call = Encoder().Call(args, kwargs);
  const Annotation annotation = type.is_none() ? Annotation() : MetaEncoder().Type(type);
  Node* node = self.graph().CreateNode(op, interned, call.positional(), call.kwargs,
                                       name ? (name->empty() ? "_unnamed" : *name) : "");
  if (!type.is_none()) node->SetMeta({.type = annotation});
  return self.Wrap(node);
}

template <Op kOp>
NodeObject CreateCall(PyGraph& self, nb::handle target, nb::handle args, nb::handle kwargs,
                      nb::handle type) {
  return Create(self, kOp, target, args, kwargs, std::nullopt, type);
}

NodeObject NodeCopy(PyGraph& self, PyNode& original, nb::handle transform) {
  CheckCallback(transform, "arg_transform");
  if (transform.is_none()) return self.Wrap(self.graph().NodeCopy(original.node));
  nb::list mapped;  // Keeps what `transform` gave alive, should it be a node of a passing graph.
  return self.Wrap(self.graph().NodeCopy(original.node, [&](Node* input) {
    const nb::object result = transform(original.owner.Wrap(input));
    mapped.append(result);
    return Encoder().Argument(result);
  }));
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

void BindViews(nb::module_& m) {
  nb::class_<PyNodeIterator>(m, "NodeIterator")
      .def(
          "__iter__", [](nb::handle self) { return self; },
          nb::sig("def __iter__(self) -> NodeIterator"))
      .def("__next__", &PyNodeIterator::Next);
  nb::class_<PyNodeList>(m, "NodeList")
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

}  // namespace

void BindGraph(nb::module_& m) {
  nb::class_<PyGraph> graph(m, "Graph", nb::is_final(), nb::is_weak_referenceable(),
                            "Nodes in the order in which they run, as torch.fx.Graph.");
  BindViews(m);
  graph
      .def("__init__",
           [](nb::pointer_and_handle<PyGraph> self) {
             std::shared_ptr<GraphModule> module = GraphModule::Create();
             module->set_is_bare(true);
             new (self.p) PyGraph(self.h, std::move(module));
           })
      .def_prop_ro("_module", &PyGraph::module)
      .def("_decode", &PyGraph::Decode)
      .def_prop_ro(
          "owning_module",
          [](PyGraph& self) { return Hook("GraphModule").attr("_wrap")(self.module()); },
          nb::sig("def owning_module(self, /) -> typing.Any"))
      .def_prop_ro("nodes", [](PyGraph& self) { return PyNodeList(self); })
      .def("output_node",
           [](PyGraph& self) {
             if (Node* output = self.graph().output_node()) return self.Wrap(output);
             throw Error(ErrorCode::kNotFound, "the graph has no output yet");
           })
      .def("find_nodes", FindNodes, nb::kw_only(), "op"_a, "target"_a = nb::none(), "sort"_a = true)
      .def(
          "erase_node", [](PyGraph& self, PyNode& node) { self.graph().EraseNode(node.node); },
          "to_erase"_a)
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
      .def("lint", [](PyGraph& self) { self.graph().Lint(); })
      .def("print_tabular", [](PyGraph& self) { nb::print(ToStr(ToTable(self.graph()))); })
      .def("__str__", [](PyGraph& self) { return Printed(self.graph()); })
      .def("__deepcopy__", [](PyGraph& self, nb::handle) { return Wrap(*self.module()->Clone()); });
  BindCreation(graph);
}

}  // namespace fxir::python
