// Replacing uses by constants, changing opcodes, reusing names, and handing graphs between modules.

#include "fxir/ir/internal/fx_edits.h"

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

// The nodes in `value`, which must be live ones of `graph`, and all that they depend on.
absl::flat_hash_set<const Node*> NodesBehind(const Graph& graph, const Arg& value) {
  std::vector<const Node*> pending;
  value.MapNodes([&](Node* node) {
    Access::CheckLive(&graph, node, "use");
    pending.push_back(node);
    return Arg(node);
  });
  absl::flat_hash_set<const Node*> found;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!found.insert(node).second) continue;
    for (const Node* input : node->inputs()) pending.push_back(input);
  }
  return found;
}

struct NewArguments {
  NewArguments(Node* node, const Node* input, const Arg& value)
      : user(node), kwargs(node->kwargs()) {
    const auto replace = [&](Node* each) { return each == input ? value : Arg(each); };
    args = node->args().MapNodes(replace);
    for (Kwarg& kwarg : kwargs) kwarg.value = kwarg.value.MapNodes(replace);
  }

  void Apply() const { Access::SetArguments(user, args, kwargs); }

  Node* user;
  Arg args;
  std::vector<Kwarg> kwargs;
};

// Returns whether `from` has something at `path`.
bool CopyEntry(Module& from, Module& to, const std::string& path) {
  const size_t dot = path.rfind('.');
  if (Module* layer = from.FindSubmodule(path)) {
    to.AddSubmodule(path, layer->shared_from_this());
  } else if (const Arg* parameter = from.FindParameter(path)) {
    to.AddParameter(path, *parameter);
  } else if (const Arg* buffer = from.FindBuffer(path)) {
    const Module* holder = from.FindSubmodule(dot == std::string::npos ? "" : path.substr(0, dot));
    to.AddBuffer(path, *buffer, holder->IsPersistent(path.substr(dot + 1)));
  } else if (const Arg* setting = from.FindAttribute(path)) {
    to.AddSetting(path, *setting);
  } else {
    return false;
  }
  return true;
}

// Of its own children and weights, and with `settings` of those too.
std::vector<std::string> EntryNames(const Module& module, bool settings) {
  std::vector<std::string> names;
  const auto add = [&names](const auto& table) {
    for (const auto& entry : table) names.push_back(entry.first);
  };
  add(module.children());
  add(module.parameters());
  add(module.buffers());
  if (settings) add(module.settings());
  return names;
}

}  // namespace

Node* Access::NeighbourOf(const Node* node, bool reversed) {
  Node* at = reversed ? node->prev_ : node->next_;
  while (at->erased_) at = reversed ? at->prev_ : at->next_;
  return at->is_end_ ? nullptr : at;
}

void Access::Swap(Graph& a, Graph& b) {
  std::swap(a.state_, b.state_);
  std::swap(a.end_, b.end_);
  std::swap(a.moves_, b.moves_);
  for (Graph* graph : {&a, &b}) graph->state_->templates.SetGraph(*graph);
}

void ReplaceInputWithArg(Node* user, const Node* input, const Arg& value) {
  Access::CheckLive(&user->graph(), input, "replace");
  NewArguments(user, input, value).Apply();
}

void ReplaceUsesWithArg(Node* node, const Arg& value, const std::function<bool(Node*)>& filter) {
  std::vector<Node*> accepted;
  for (Node* user : node->users()) {
    if (!user->is_erased() && (!filter || filter(user))) accepted.push_back(user);
  }
  Access::CheckLive(&node->graph(), node, "replace");
  const absl::flat_hash_set<const Node*> kept = NodesBehind(node->graph(), value);
  std::vector<NewArguments> edits;
  for (Node* user : accepted) {
    if (!user->is_erased() && !kept.contains(user)) edits.emplace_back(user, node, value);
  }
  for (const NewArguments& edit : edits) edit.Apply();
}

void ChangeOp(Node* node, Op op) {
  if (node->op() == op || node->op() == Op::kOutput || op == Op::kOutput) {
    return node->SetTarget(op, node->target());
  }
  Access::CheckLive(&node->graph(), node, "edit");
  Access::State(node).contracts.erase(node->id());
  Access::State(node).input_specs.erase(node->id());
  Access::SetOp(node, op);
}

void TakeName(Node* node, std::string_view name) {
  Graph& graph = node->graph();
  const Name parsed = ParseName(graph, name);
  if (node->is_erased() || !IsNameTaken(graph, parsed) || graph.FindNode(name) != nullptr) {
    return SetExactName(node, parsed);
  }
  Access::SetName(node, parsed);
}

Node* NeighbourOf(const Node* node, bool reversed) { return Access::NeighbourOf(node, reversed); }

void SwapGraphs(GraphModule& a, GraphModule& b) {
  for (const GraphModule* module : {&a, &b}) {
    if (Access::State(module->graph()).cursor->enclosing != nullptr) {
      throw Error(ErrorCode::kInvalidArgument,
                  "cannot give a graph to a module while an insertion scope is open on either; "
                  "end the `with` block first");
    }
  }
  Access::Swap(a.graph(), b.graph());
  CallingConvention convention = a.convention();
  a.set_convention(b.convention());
  b.set_convention(std::move(convention));
}

void InheritInputs(Graph& graph, const Graph& old) {
  absl::flat_hash_map<std::string, const Node*> namesakes;
  for (const Node* input : old.FindNodes(Op::kPlaceholder))
    namesakes[input->target().str()] = input;
  const GraphState& state = Access::State(graph);
  for (Node* input : graph.FindNodes(Op::kPlaceholder)) {
    const auto found = namesakes.find(input->target().str());
    if (found == namesakes.end()) continue;
    const Node* namesake = found->second;
    if (!state.input_specs.contains(input->id())) input->SetInputSpec(namesake->input_spec());
    if (!state.contracts.contains(input->id()) && input->value().is_known() &&
        input->value() == namesake->value()) {
      input->SetContract(namesake->contract());
    }
  }
}

void AdoptNamed(GraphModule& module, Module& source) {
  const std::shared_ptr<Module> table = Module::Create();
  table->set_training(source.training());
  for (const Node* node : module.graph().nodes()) {
    const bool has_path = node->op() == Op::kGetAttr || node->op() == Op::kCallModule;
    const std::string path = has_path ? node->target().str() : node->input_spec().path;
    if (!has_path && path.empty()) continue;
    if (!CopyEntry(source, *table, path) && !CopyEntry(module, *table, path) && has_path) {
      throw Error(ErrorCode::kNotFound,
                  Cat("'", node->name(), "' names '", path, "', which the root does not have"),
                  node->name());
    }
  }
  for (const std::string& name : EntryNames(module, /*settings=*/false)) module.Delete(name);
  for (const std::string& name : EntryNames(*table, /*settings=*/true)) {
    CopyEntry(*table, module, name);
  }
  module.set_training(source.training());
  module.set_is_bare(false);
}

}  // namespace fxir::internal
