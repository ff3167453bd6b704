// Reading a torch.fx.Graph: one walk that appends a node for each of FX's, under the same name.

#include <algorithm>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/field.h"
#include "fxir/interop/python/native/meta.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/prefetch.h"
#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::python {
namespace {

using internal::Cat;

class Importer {
 public:
  Importer(Graph& graph, Encoder& encoder, nb::handle node_type)
      : graph_(graph), encoder_(encoder), node_type_(node_type) {}

  void Run(const nb::list& fx_nodes) {
    encoder_.set_find_node([this](nb::handle object) { return Find(object); });
    const absl::Cleanup reset = [this] { encoder_.set_find_node(nullptr); };
    nodes_.reserve(fx_nodes.size());
    for (size_t i = 0; i < fx_nodes.size(); ++i) {
      if (i % kBatch == 0) Prefetch(fx_nodes, i);
      const nb::object fx_node = fx_nodes[i];
      try {
        nodes_.emplace(fx_node.ptr(), Add(fx_node));
      } catch (const Error& error) {
        const std::string name(View(nb::str(fx_node)));
        throw Error(error.code(), Cat("cannot read '", name, "': ", error.what()), name);
      }
    }
  }

 private:
  static constexpr size_t kBatch = 16;

  // What will be read of the batch that starts at `first`, and the next batch's nodes themselves.
  void Prefetch(const nb::list& fx_nodes, size_t first) const {
    std::vector<nb::object> fields;
    std::vector<PyObject*> objects;
    for (size_t i = first; i < std::min(first + 2 * kBatch, fx_nodes.size()); ++i) {
      PyObject* fx_node = PyList_GET_ITEM(fx_nodes.ptr(), i);
      if (i >= first + kBatch) {
        objects.push_back(fx_node);
        continue;
      }
      for (const Field* field : {&entries_, &args_}) {
        objects.push_back(fields.emplace_back(field->Of(fx_node)).ptr());
      }
    }
    PrefetchNests(std::move(objects));
  }

  Node* Find(nb::handle object) {
    if (!PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(node_type_.ptr()))) {
      return nullptr;
    }
    const auto found = nodes_.find(object.ptr());
    if (found == nodes_.end()) {
      throw Error(ErrorCode::kInvalidGraph, Cat("it uses '", View(nb::str(object)),
                                                "', which does not come before it in its graph"));
    }
    return operands_.emplace_back(found->second);
  }

  Target TargetOf(nb::handle target, Op op) {
    if (op != Op::kCallFunction) return graph_.Intern(View(target));
    if (const auto known = targets_.find(target.ptr()); known != targets_.end())
      return known->second;
    return targets_.emplace(target.ptr(), InternCallable(graph_, target)).first->second;
  }

  Node* Add(nb::handle fx_node) {
    const Op op = ToOp(View(op_.Of(fx_node)));
    const Target target = TargetOf(target_.Of(fx_node), op);
    operands_.clear();
    const Arguments call = encoder_.Call(args_.Of(fx_node), kwargs_.Of(fx_node));

    // FX lets a name be set to anything, and only mends it in the code that it generates.
    const nb::object name_object = name_.Of(fx_node);
    const std::string_view name = View(name_object);
    std::optional<internal::Name> exact;
    if (internal::IsIdentifier(name)) exact = Private().ParseName(graph_, name);
    if (exact && Private().IsNameTaken(graph_, *exact)) exact.reset();

    Node* node = Private().AppendNode(
        graph_, op, target, Private().InternSkeleton(graph_, call.positional(), call.kwargs),
        operands_, exact ? exact : Private().ParseName(graph_, Cat("_unnamed_", nodes_.size())));
    if (!exact) node->Rename(name);
    AddMeta(fx_node, node);
    return node;
  }

  void AddMeta(nb::handle fx_node, Node* node) {
    const auto entries = nb::cast<nb::dict>(entries_.Of(fx_node));
    const nb::object type = type_.Of(fx_node);
    // Reading `__dict__` would make one for each node, and nearly none has attributes.
    PyObject* const* slot = _PyObject_GetDictPtr(fx_node.ptr());
    const nb::object attributes = nb::borrow(slot != nullptr ? *slot : nullptr);
    const bool has_attributes = attributes.is_valid() && nb::len(attributes) > 0;
    if (nb::len(entries) == 0 && type.is_none() && !has_attributes) return;
    Meta meta{.type = meta_.Type(type)};
    meta_.SetAll(meta, entries);
    if (has_attributes) meta_.Set(meta, kNodeAttributes, attributes.attr("copy")());
    Private().ShareMeta(node, arena_.MakeShared<Meta>(std::move(meta)));
  }

  Graph& graph_;
  Encoder& encoder_;
  nb::handle node_type_;
  Field name_{node_type_, Key("name")}, op_{node_type_, Key("op")};
  Field target_{node_type_, Key("target")}, type_{node_type_, Key("type")};
  Field args_{node_type_, Key(Hook("NODE_ARGS"))}, kwargs_{node_type_, Key(Hook("NODE_KWARGS"))};
  Field entries_{node_type_, Key("meta")};
  SharedArena arena_;
  MetaEncoder meta_{&arena_};
  absl::flat_hash_map<PyObject*, Node*> nodes_;
  absl::flat_hash_map<PyObject*, Target> targets_;
  std::vector<Node*> operands_;  // Of the node being read.
};

// So that new nodes get the names that they would get in the FX graph.
void ImportNamespace(Graph& graph, const nb::set& used_names, const nb::dict& counters) {
  if (used_names.size() != graph.size()) {
    for (const nb::handle name : used_names) {
      if (!internal::IsIdentifier(View(name))) continue;
      Private().ReserveName(graph, Private().ParseName(graph, View(name)));
    }
  }
  for (const auto& [base, count] : counters) {
    const std::string last = Cat(View(base), "_", View(nb::str(count)));
    if (internal::IsIdentifier(last))
      Private().SetNameCounter(graph, Private().ParseName(graph, last));
  }
}

void Promise(const internal::Contracts& contracts) {
  for (const auto& [node, contract] : contracts) node->SetContract(contract);
}

// Promises the values that a front end recorded on the placeholders.
void PromiseRecorded(GraphModule& module, bool is_export) {
  Promise(is_export ? Private().ContractsFromExportedValues(module.graph())
                    : Private().ContractsFromExamples(module.graph()));
}

}  // namespace

void BindImport(nb::module_& m) {
  m.def("promise_recorded", PromiseRecorded);
  m.def("promise_checked",
        [](GraphModule& module) { Promise(Private().ContractsFromChecks(module)); });
  m.def("has_input_checks",
        [](const GraphModule& module) { return !Private().ContractsFromChecks(module).empty(); });
  m.def("has_own_contract", [](const GraphModule& module) {
    return !Private().PlaceholdersWithOwnContract(module).empty();
  });
  m.def("import_nodes",
        [](GraphModule& module, const nb::list& fx_nodes, nb::handle node_type, Encoder& encoder) {
          Importer(module.graph(), encoder, node_type).Run(fx_nodes);
        });
  m.def("import_namespace", [](GraphModule& module, const nb::set& used, const nb::dict& counters) {
    ImportNamespace(module.graph(), used, counters);
  });
}

}  // namespace fxir::python
