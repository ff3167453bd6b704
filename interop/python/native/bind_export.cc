// Writing torch.fx nodes: all of a graph's, or one at a time.

#include <algorithm>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/fake_values.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/meta.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::python {
namespace {

using internal::Cat;

// Describes nodes in FX's terms. `fx_nodes` holds the FX node for each id.
class Exporter {
 public:
  Exporter(nb::object builder, nb::list fx_nodes)
      : builder_(std::move(builder)),
        fx_nodes_(std::move(fx_nodes)),
        decoder_([this] { return nb::handle(builder_); },
                 [this](Node* node) -> nb::object { return fx_nodes_[node->id()]; }) {}
  Exporter(const Exporter&) = delete;
  Exporter& operator=(const Exporter&) = delete;

  // Calls `append(name, op, target, args, kwargs, type, meta, attributes)` for each node.
  void Run(GraphModule& module, const nb::callable& append) {
    for (Node* node : module.graph().nodes()) {
      fx_nodes_[node->id()] = Checked(PyObject_CallObject(append.ptr(), Describe(node).ptr()));
    }
  }

  // Without `with_meta`, as if the node had none.
  nb::tuple Describe(Node* node, bool with_meta = true) {
    try {
      const auto kept = Private().SharedMetaOf(node);  // Python code below may set it anew.
      static const Meta* const kNone = new Meta();
      const Meta& meta = with_meta ? node->meta() : *kNone;
      return nb::make_tuple(node->name(), Shared(OpName(node->op())), TargetOf(node),
                            decoder_.Decode(node->args()), decoder_.Kwargs(node),
                            decoder_.Decode(meta.type), Entries(meta, node),
                            AttributesOf(meta, node));
    } catch (const Error& error) {
      throw Error(error.code(), Cat("'", node->name(), "': ", error.what()), node->name());
    } catch (nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      Hook("raise_at_node")(error.value(), node->name());
      throw;
    }
  }

 private:
  nb::object TargetOf(const Node* node) {
    if (node->op() != Op::kCallFunction) return ToStr(node->target());
    nb::object& callable = callables_[node->target().id()];
    if (!callable.is_valid()) {
      callable = decoder_.Callable(node->target());
      if (PyCallable_Check(callable.ptr()) == 0) {
        throw Error(ErrorCode::kMalformed, Cat(node->target(), " is not callable"));
      }
    }
    return callable;
  }

  // One str for a key or a stack trace, however many nodes have it.
  nb::object Shared(std::string_view text) {
    const auto known = texts_.find(internal::Piece(text));
    if (known != texts_.end()) return known->second;
    const nb::object made = ToStr(text);
    return texts_[internal::Piece(View(made))] = made;
  }

  // Null for metadata that is absent, or that cannot be rebuilt here, which the builder reports.
  nb::object Entry(const Meta& meta, std::string_view key, const Node* node) {
    try {
      const bool is_value = meta.value.is_known() &&
                            key == (meta.value_key == ValueKey::kVal ? "val" : "example_value");
      if (is_value) return values_.Of(node);
      if (key == "stack_trace" && !meta.stack_trace.empty()) return Shared(meta.stack_trace.view());
      return GetMeta(meta, key, decoder_);
    } catch (const Error& error) {
      builder_.attr("drop_metadata")(key, error.what());
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      builder_.attr("drop_metadata")(key, nb::str(error.value()));
    }
    return {};
  }

  nb::dict Entries(const Meta& meta, const Node* node) {
    nb::dict entries;
    for (const std::string& key : MetaKeys(meta)) {
      const nb::object value = Entry(meta, key, node);
      if (!value.is_valid()) continue;
      if (key == kOtherKeys && nb::isinstance<nb::dict>(value)) {
        entries.update(value);
      } else {
        entries[Shared(key)] = value;
      }
    }
    return entries;
  }

  nb::object AttributesOf(const Meta& meta, const Node* node) {
    const nb::object attributes = Entry(meta, kNodeAttributes, node);
    return attributes.is_valid() ? attributes : nb::none();
  }

  nb::object builder_;
  nb::list fx_nodes_;
  Decoder decoder_;
  FakeValues values_{decoder_};
  absl::flat_hash_map<uint32_t, nb::object> callables_;
  absl::flat_hash_map<absl::string_view, nb::object> texts_;  // Each key views its str.
};

// The suffix that each base was last given.
nb::dict NameCounters(const GraphModule& module) {
  absl::flat_hash_map<uint32_t, uint32_t> highest;
  nb::dict counters;
  for (const Node* node : module.graph().nodes()) {
    const internal::Name name = Private().NameOf(node);
    if (name.suffix == internal::Name::kNoSuffix) continue;
    highest[name.base] = std::max(highest[name.base], name.suffix);
  }
  for (const auto& [base, suffix] : highest) {
    counters[ToStr(Private().BaseText(module.graph(), base))] = suffix;
  }
  return counters;
}

}  // namespace

void BindExport(nb::module_& m) {
  nb::class_<Exporter>(m, "Exporter")
      .def(nb::init<nb::object, nb::list>())
      .def("run", &Exporter::Run)
      .def("describe", [](Exporter& self, PyNode& node, bool with_meta) {
        return self.Describe(node.node, with_meta);
      });
  m.def("id_bound", [](const GraphModule& module) { return module.graph().id_bound(); });
  m.def("name_counters", NameCounters);
}

}  // namespace fxir::python
