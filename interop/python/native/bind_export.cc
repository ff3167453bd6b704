// Writing torch.fx nodes: all of a graph's, or those that changed since it was read.

#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <tuple>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/fake_values.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/meta.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/python_source.h"

namespace fxir::python {
namespace {

using internal::Cat;
using Kind = Arg::Kind;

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
      fx_nodes_[node->id()] = append(*Describe(node));
    }
  }

  nb::tuple Describe(Node* node) {
    try {
      const Meta meta = Meta(node->meta());  // Python code below may set it anew.
      return nb::make_tuple(node->name(), nb::str(OpName(node->op()).data()), TargetOf(node),
                            decoder_.Decode(node->args()), decoder_.Kwargs(node),
                            decoder_.Decode(meta.type), Entries(meta, node),
                            Optional(meta, kNodeAttributes));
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
    if (!callable.is_valid()) callable = decoder_.Callable(node->target());
    return callable;
  }

  // None for metadata that is absent, or that cannot be rebuilt here, which the builder reports.
  nb::object Optional(const Meta& meta, std::string_view key, bool* present = nullptr,
                      const Node* node = nullptr) {
    try {
      const bool is_value = node != nullptr && meta.value.is_known() &&
                            key == (meta.value_key == ValueKey::kVal ? "val" : "example_value");
      nb::object value = is_value ? values_.Of(node) : GetMeta(meta, key, decoder_);
      if (present != nullptr) *present = value.is_valid();
      if (value.is_valid()) return value;
    } catch (const Error& error) {
      builder_.attr("drop_metadata")(key, error.what());
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      builder_.attr("drop_metadata")(key, nb::str(error.value()));
    }
    return nb::none();
  }

  nb::dict Entries(const Meta& meta, const Node* node) {
    nb::dict entries;
    for (const std::string& key : MetaKeys(meta)) {
      bool present = false;
      const nb::object value = Optional(meta, key, &present, node);
      if (present && key == kOtherKeys && nb::isinstance<nb::dict>(value)) {
        entries.update(value);
      } else if (present) {
        entries[ToStr(key)] = value;
      }
    }
    return entries;
  }

  nb::object builder_;
  nb::list fx_nodes_;
  Decoder decoder_;
  FakeValues values_{decoder_};
  absl::flat_hash_map<uint32_t, nb::object> callables_;
};

// A graph as it was when it was read, to tell later what changed.
class Baseline {
 public:
  explicit Baseline(std::shared_ptr<GraphModule> module)
      : module_(std::move(module)), graph_(Wrap(*module_)), pin_(*module_) {
    for (Node* node : module_->graph().nodes()) {
      before_.push_back({node, node->op(), node->target(), &Private().SkeletonOf(node),
                         Private().NameOf(node), Private().SharedMetaOf(node), operands_.size()});
      for (size_t i = 0; i < node->num_operands(); ++i) operands_.push_back(node->operand(i));
    }
  }

  // Whether the module has been given another graph. All nodes are new then, and all old ones gone.
  bool IsReplaced() const { return !Wrap(*module_).is(graph_); }

  // In graph order: a node, and whether its place, its call and its metadata are new.
  //
  // Ids ascended when the graph was read. So the nodes whose ids still ascend are in order among
  // themselves and can stay, and each other one is moved behind its predecessor.
  std::vector<std::tuple<NodeObject, bool, bool, bool>> Changed() const {
    std::vector<std::tuple<NodeObject, bool, bool, bool>> changed;
    uint32_t in_place_below = 0;
    const size_t known = IsReplaced() ? 0 : before_.size();
    for (Node* node : module_->graph().nodes()) {
      const bool is_new = node->id() >= known;
      const bool moved = is_new || node->id() < in_place_below;
      if (!moved) in_place_below = node->id();
      const bool call = is_new || !SameCall(before_[node->id()]);
      const bool meta = is_new || before_[node->id()].meta != Private().SharedMetaOf(node);
      if (moved || call || meta) changed.emplace_back(Wrap(node), moved, call, meta);
    }
    return changed;
  }

  std::vector<uint32_t> Erased() const {
    std::vector<uint32_t> ids;
    const bool is_replaced = IsReplaced();
    for (const Entry& entry : before_) {
      if (is_replaced || entry.node->is_erased()) ids.push_back(entry.node->id());
    }
    return ids;
  }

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

  bool SameCall(const Entry& entry) const {
    const Node* node = entry.node;
    if (node->op() != entry.op || node->target() != entry.target ||
        &Private().SkeletonOf(node) != entry.skeleton || Private().NameOf(node) != entry.name) {
      return false;
    }
    for (size_t i = 0; i < node->num_operands(); ++i) {
      if (node->operand(i) != operands_[entry.first_operand + i]) return false;
    }
    return true;
  }

  std::shared_ptr<GraphModule> module_;
  nb::object graph_;  // Keeps the nodes that were read alive.
  GraphPin pin_;
  std::vector<Entry> before_;  // By id.
  std::vector<Node*> operands_;
};

// FX's code generator pastes names and the reprs of constants into source as they are. The
// functions below tell whether that gives the right program.

bool IsPlainName(std::string_view name) {
  return internal::IsIdentifier(name) && !internal::IsPythonKeyword(name);
}

bool IsPlainParameter(std::string_view name) {
  name.remove_prefix(name.starts_with("**") ? 2 : (name.starts_with('*') ? 1 : 0));
  constexpr std::string_view kGlobals[] = {"torch",  "inf",       "nan",     "device",
                                           "pytree", "fx_pytree", "getattr", "slice"};
  return Private().IsUnicodeName(name) ||
         (IsPlainName(name) && std::ranges::count(kGlobals, name) == 0);
}

// Adds the builtins by which FX spells `arg`, beside those that no parameter may hide.
void AddBuiltinsOf(const Arg& arg, absl::flat_hash_set<std::string>& builtins) {
  if (arg.kind() == Kind::kComplex) builtins.insert("complex");
  if (arg.kind() == Kind::kRange) builtins.insert("range");
  if (arg.kind() == Kind::kEllipsis) builtins.insert("Ellipsis");
  for (const Arg& item : arg) AddBuiltinsOf(item, builtins);
}

bool HidesBuiltin(const GraphModule& module, const absl::flat_hash_set<std::string>& builtins) {
  const auto hides = [&builtins](const std::string& parameter) {
    return builtins.contains(parameter.substr(parameter.rfind('*') + 1));
  };
  return !builtins.empty() &&
         (std::ranges::any_of(module.convention().arg_names, hides) ||
          std::ranges::any_of(module.graph().FindNodes(Op::kPlaceholder),
                              [&](const Node* node) { return hides(node->target()); }));
}

bool IsPlainPath(std::string_view path) {
  while (true) {
    const std::string_view part = path.substr(0, path.find('.'));
    const auto is_odd = [](char c) {
      return c < ' ' || c > '~' || c == '"' || c == '\\' || c == '#';
    };
    if (internal::IsPythonKeyword(part) || std::ranges::any_of(part, is_odd)) return false;
    if (part.size() == path.size()) return true;
    path.remove_prefix(part.size() + 1);
  }
}

// FX spells a dict's items, and a named tuple's, by their repr: `nested` is true within those.
bool IsPlainConstant(const Arg& arg, bool nested) {
  switch (arg.kind()) {
    case Kind::kFunction:
      return !nested && arg.reference().str().starts_with("torch.ops.");
    case Kind::kEnum:
      return !nested && IsPlainName(arg.text());
    case Kind::kString:  // FX drops any line in which it finds its own marker.
      return arg.text().find("# COUNTER") == std::string_view::npos;
    case Kind::kClass:
    case Kind::kObject:
    case Kind::kTensor:
    case Kind::kOpaque:
      return false;
    case Kind::kNamedTuple:
      if (nested) return false;
      [[fallthrough]];
    case Kind::kDict:
      nested = true;
      [[fallthrough]];
    default:
      return std::ranges::all_of(arg,
                                 [=](const Arg& item) { return IsPlainConstant(item, nested); });
  }
}

bool IsPlainTarget(const Node* node) {
  const Target target = node->target();
  switch (node->op()) {
    case Op::kPlaceholder:
      return IsPlainParameter(target);
    case Op::kCallMethod:
    case Op::kGetAttr:
    case Op::kCallModule:
      return IsPlainPath(target);
    case Op::kCallFunction:
      return target.details().callable.kind() != Kind::kObject;
    case Op::kOutput:
      break;
  }
  return true;
}

bool SuitsFxCodegen(const GraphModule& module) {
  const CallingConvention& convention = module.convention();
  if (!std::ranges::all_of(convention.arg_names, IsPlainParameter)) return false;
  if (convention.in_spec.children.size() == 2) {  // The keys of the keyword arguments.
    for (const Arg& key : convention.in_spec.children[1].context) {
      if (key.is_string() && !IsPlainName(key.text()) && !Private().IsUnicodeName(key.text())) {
        return false;
      }
    }
  }
  absl::flat_hash_set<const internal::Skeleton*> checked;
  absl::flat_hash_set<std::string> builtins;
  for (const Node* node : module.graph().nodes()) {
    if (!IsPlainTarget(node)) return false;
    std::string_view function = node->target();
    if (node->op() == Op::kCallFunction && internal::Consume(function, "builtins.")) {
      builtins.emplace(function);
    }
    const internal::Skeleton& skeleton = Private().SkeletonOf(node);
    if (!checked.insert(&skeleton).second) continue;
    if (!std::ranges::all_of(skeleton.keys, IsPlainName)) return false;
    for (const Arg& item : skeleton.items) {
      if (!IsPlainConstant(item, false)) return false;
      AddBuiltinsOf(item, builtins);
    }
  }
  return !HidesBuiltin(module, builtins);
}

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
      .def("describe", [](Exporter& self, PyNode& node) { return self.Describe(node.node); });
  nb::class_<Baseline>(m, "Baseline")
      .def(nb::init<std::shared_ptr<GraphModule>>())
      .def("is_replaced", &Baseline::IsReplaced)
      .def("changed", &Baseline::Changed)
      .def("erased", &Baseline::Erased);
  m.def("id_bound", [](const GraphModule& module) { return module.graph().id_bound(); });
  m.def("name_counters", NameCounters);
  m.def("suits_fx_codegen", SuitsFxCodegen);
  m.def("bound_python", [](const GraphModule& module) {
    BoundSource bound = ToBoundPython(module);
    return std::pair(std::move(bound.source), std::move(bound.globals));
  });
}

}  // namespace fxir::python
