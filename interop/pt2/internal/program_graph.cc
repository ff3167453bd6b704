// The names here are those that torch's verifier accepts, and so are part of the format.

#include "fxir/interop/pt2/internal/program_graph.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/fx_edits.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/internal/scopes/scope_path.h"
#include "fxir/passes/analysis/internal/shapes/values.h"
#include "fxir/passes/internal/edit/nodes.h"

namespace fxir::internal::pt2 {
namespace {

constexpr std::string_view kLowerIt = "; the pass 'decompose' lowers it";

// What torch's verifier takes besides operators: arithmetic on sizes...
constexpr std::string_view kSizeFunctions[] = {
    "operator.getitem",  "operator.add", "operator.mul",  "operator.sub",    "operator.truediv",
    "operator.ge",       "operator.le",  "operator.gt",   "operator.lt",     "operator.eq",
    "operator.ne",       "operator.mod", "operator.and_", "operator.or_",    "operator.not_",
    "operator.pow",      "operator.neg", "operator.abs",  "operator.lshift", "operator.rshift",
    "operator.floordiv", "math.ceil",    "math.floor",    "math.trunc",      "builtins.round"};
// ...and the functions whose names start so.
constexpr std::string_view kTorchFunctions[] = {
    "torch.sym_",
    "torch._sym_sqrt",
    "torch._C._set_grad_enabled",
    "torch.autograd.grad_mode.set_grad_enabled",
    "torch.amp.autocast_mode._",
    "torch._functorch.predispatch.",
    "torch.export.custom_ops.",
    "torch.fx.experimental.symbolic_shapes.cast_symbool_to_symint_guardless"};

bool IsSizeFunction(const Node* node) {
  return std::ranges::count(kSizeFunctions, WithModernPrefix(node->target())) > 0;
}

bool IsAllowedFunction(const Node* node) {
  std::string_view name = node->target();
  if (Consume(name, "torch.ops.")) {
    return name.starts_with("higher_order.") || std::ranges::count(name, '.') == 2;
  }
  return IsSizeFunction(node) ||
         std::ranges::any_of(kTorchFunctions,
                             [name](std::string_view start) { return name.starts_with(start); });
}

bool HoldsTensor(const Arg& arg) {
  return arg.kind() == Arg::Kind::kTensor || std::ranges::any_of(arg, HoldsTensor);
}

// `arg` with a new get_attr for each tensor in it.
Arg WithTensorsRead(const Arg& arg, GraphModule& module) {
  if (arg.kind() == Arg::Kind::kTensor) {
    const std::string path = module.UniquePath("lifted_tensor");
    module.AddSetting(path, arg);
    Node* read = module.graph().GetAttr(path);
    read->SetMeta(WithValue({}, Value::Of(arg.as_tensor())));
    return read;
  }
  if (!HoldsTensor(arg)) return arg;
  std::vector<Arg> items;
  for (const Arg& item : arg) items.push_back(WithTensorsRead(item, module));
  const bool is_named = arg.kind() == Arg::Kind::kNamedTuple || arg.kind() == Arg::Kind::kObject;
  return Arg::Container(arg.kind(), items, is_named ? arg.reference() : Reference());
}

void ExpandSequence(Node* node) {
  Graph& graph = node->graph();
  const Value value = node->value();
  const auto count = static_cast<int64_t>(value.items().size());
  std::vector<Node*> items(count);
  bool is_used_whole = false;
  for (Node* user : node->users()) {
    const int64_t index = TakesItem(user) ? user->arg(1).as_int() : count;
    if (index < -count || index >= count) {
      is_used_whole = true;
      continue;
    }
    if (index < 0) user->UpdateArg(1, index + count);
    Node*& item = items[index < 0 ? index + count : index];
    Node* spare = std::exchange(item, user);
    if (spare == nullptr) continue;
    if (spare->IsBefore(item)) std::swap(spare, item);
    spare->ReplaceAllUsesWith(item);
    graph.EraseNode(spare);
  }
  if (!is_used_whole) return;

  const NodeList users = node->users();
  for (int64_t i = count - 1; i >= 0; --i) {
    if (items[i] == nullptr) {
      items[i] = graph.CallFunction("operator.getitem", {node, i});
      items[i]->SetMeta(WithValue(node->meta(), value.items()[i]));
    }
    node->Append(items[i]);
  }
  const Arg whole = value.kind() == Value::Kind::kList ? Arg(List(items.begin(), items.end()))
                                                       : Arg(Tuple(items.begin(), items.end()));
  for (Node* user : users) {
    if (std::ranges::count(items, user) == 0) ReplaceInputWithArg(user, node, whole);
  }
}

bool HasExportsForm(const Scope& scope) {
  const std::span<const ScopeFrame> frames = scope.frames();
  return (frames[0].path.empty() || frames[0].path == kNoModule) &&
         std::ranges::all_of(frames, &ScopeFrame::type_is_text);
}

bool NamesModules(const Scope& scope) {
  return !scope.empty() && scope.frames()[0].path != kNoModule;
}

void SetScope(Node* node, Scope scope) {
  Meta meta = node->meta();
  meta.scope = std::move(scope);
  meta.extra.Erase("nn_module_stack");
  node->SetMeta(std::move(meta));
}

}  // namespace

void Refuse(const Node* node, std::string_view cause) {
  const std::string name = node != nullptr ? node->name() : "";
  throw Error(
      ErrorCode::kUnsupported,
      Cat("cannot make an exported program: ", name.empty() ? "" : Cat("'", name, "' "), cause),
      name);
}

void RequireOperators(const GraphModule& module, bool checks_functions) {
  absl::flat_hash_set<uint32_t> allowed;
  for (const Node* node : module.graph().nodes()) {
    if (node->op() == Op::kCallMethod) {
      Refuse(node, Cat("calls the method '", node->target(), "'", kLowerIt));
    } else if (node->op() == Op::kCallModule) {
      const Module* callee = module.FindSubmodule(node->target());
      Refuse(node, callee != nullptr && callee->as_graph_module() != nullptr
                       ? Cat("calls the nested graph '", node->target(),
                             "'; the pass 'inline' expands it")
                       : Cat("calls the layer '", node->target(), "'", kLowerIt));
    } else if (node->op() == Op::kCallFunction && checks_functions &&
               allowed.insert(node->target().id()).second && !IsAllowedFunction(node)) {
      Refuse(node,
             Cat("calls ", node->target(), ", which is no overload of an operator", kLowerIt));
    }
  }
}

void RequireValues(const GraphModule& module) {
  for (const Node* node : module.graph().FindNodes(Op::kCallFunction)) {
    if (node->has_users() && !node->value().is_known()) {
      Refuse(node,
             "has no known shape; define its operator, or give the graph example inputs in Python");
    }
    if (node->target().str().starts_with("torch.") || !IsSizeFunction(node)) continue;
    const bool takes_item = TakesItem(node) && !node->operand(0)->value().is_tensor();
    if (!takes_item && inference::HasTensor(node->value())) {
      Refuse(node, Cat("applies ", node->target(), " to a tensor", kLowerIt));
    }
  }
}

void StoreTensorArguments(GraphModule& module) {
  for (Node* node : module.graph().nodes()) {
    if (node->op() == Op::kPlaceholder ||
        std::ranges::none_of(SkeletonOf(node).items, HoldsTensor)) {
      continue;
    }
    const InsertionScope scope = module.graph().InsertingBefore(node);
    node->SetArgs(WithTensorsRead(node->args(), module));
    for (const auto& [key, value] : node->kwargs()) {
      node->UpdateKwarg(key, WithTensorsRead(value, module));
    }
  }
}

void ExpandSequences(Graph& graph) {
  for (Node* node = *graph.nodes().begin(); node != nullptr; node = node->next()) {
    if (node->op() == Op::kCallFunction && node->value().is_sequence()) ExpandSequence(node);
  }
}

std::vector<ModuleCall> CompleteScopes(GraphModule& module) {
  const std::vector<Node*> calls = module.graph().FindNodes(Op::kCallFunction);
  ScopeFrame root{"L__self__", "", module.type().str(), true};
  absl::flat_hash_map<std::string, std::string> plain;
  for (Node* node : calls) {
    const Scope scope = node->meta().scope;
    if (!NamesModules(scope)) continue;
    if (HasExportsForm(scope)) {
      root = scope.frames()[0];
      continue;
    }
    if (plain.empty()) plain = PlainScopePaths(module.graph());
    std::vector<ScopeFrame> frames = {root};
    for (const ScopeFrame& frame : scope.frames()) {
      const std::string& path = plain[frame.path];
      if (path.empty() || path == frames.back().path) continue;
      frames.push_back({Cat("L__self__", path, frame.call() > 0 ? Cat("@", frame.call()) : ""),
                        path, frame.type, true});
    }
    SetScope(node, Scope(std::move(frames)));
  }

  // A call without a scope is within the modules that both of its neighbours are within.
  NodeMap<Scope> following(module.graph());
  Scope neighbour;
  for (const Node* node : std::views::reverse(calls)) {
    if (node->meta().scope.empty()) following[node] = neighbour;
    if (NamesModules(node->meta().scope)) neighbour = node->meta().scope;
  }
  neighbour = {};
  std::vector<ModuleCall> modules;
  absl::flat_hash_set<std::string> seen = {""};
  for (Node* node : calls) {
    if (node->meta().scope.empty()) {
      const std::span<const ScopeFrame> before = neighbour.frames();
      std::vector<ScopeFrame> frames(before.begin(),
                                     std::ranges::mismatch(before, following[node].frames()).in1);
      if (frames.empty()) frames.push_back(root);
      SetScope(node, Scope(std::move(frames)));
    } else if (NamesModules(node->meta().scope)) {
      neighbour = node->meta().scope;
      for (const ScopeFrame& frame : neighbour.frames()) {
        if (seen.insert(frame.path).second) modules.push_back({frame.path});
      }
    }
  }
  return modules;
}

}  // namespace fxir::internal::pt2
