// The source of an fx.GraphModule's `forward`: whether FX would spell it rightly, and who writes
// it.

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/fx_source.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/python_source.h"

namespace fxir::python {
namespace {

using Kind = Arg::Kind;

// FX's code generator pastes names and the reprs of constants into source as they are. The
// functions below tell whether that gives the right program.

bool IsPlainParameter(std::string_view name) {
  name.remove_prefix(name.starts_with("**") ? 2 : (name.starts_with('*') ? 1 : 0));
  constexpr std::string_view kGlobals[] = {"torch",  "inf",       "nan",     "device",
                                           "pytree", "fx_pytree", "getattr", "slice"};
  return Private().IsUnicodeName(name) ||
         (Private().IsPlainName(name) && std::ranges::count(kGlobals, name) == 0);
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
      return !nested && Private().IsPlainName(arg.text());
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

// FX copies each parameter into its node's variable in turn, so an earlier node of that name wins.
bool OverwritesParameter(const Graph& graph) {
  absl::flat_hash_set<std::string> assigned;
  const Node* next = *graph.nodes().begin();
  for (const Node* input : graph.FindNodes(Op::kPlaceholder)) {
    for (; next != input; next = next->next()) assigned.insert(next->name());
    std::string_view parameter = input->target();
    while (parameter.starts_with('*')) parameter.remove_prefix(1);
    if (assigned.contains(internal::Piece(parameter))) return true;
  }
  return false;
}

bool SuitsFxCodegen(const GraphModule& module) {
  const CallingConvention& convention = module.convention();
  if (!std::ranges::all_of(convention.arg_names, IsPlainParameter)) return false;
  if (convention.in_spec.children.size() == 2) {  // The keys of the keyword arguments.
    for (const Arg& key : convention.in_spec.children[1].context) {
      if (key.is_string() && !Private().IsPlainName(key.text()) &&
          !Private().IsUnicodeName(key.text())) {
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
    if (!std::ranges::all_of(skeleton.keys, Private().IsPlainName)) return false;
    for (const Arg& item : skeleton.items) {
      if (!IsPlainConstant(item, false)) return false;
      AddBuiltinsOf(item, builtins);
    }
  }
  return !HidesBuiltin(module, builtins) && !OverwritesParameter(module.graph());
}

}  // namespace

void BindSource(nb::module_& m) {
  nb::class_<FxSource>(m, "FxSource")
      .def_ro("parameters", &FxSource::parameters)
      .def_ro("statements", &FxSource::statements)
      .def_ro("node_of_line", &FxSource::node_of_line)
      .def_ro("result", &FxSource::result)
      .def_ro("result_annotation", &FxSource::result_annotation);
  m.def("fx_source", WriteFxSource);
  m.def("suits_fx_codegen", SuitsFxCodegen);
  m.def("bound_python", [](const GraphModule& module) {
    BoundSource bound = ToBoundPython(module);
    return std::pair(std::move(bound.source), std::move(bound.globals));
  });
}

}  // namespace fxir::python
