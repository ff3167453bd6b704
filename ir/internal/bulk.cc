// Checked entry points to a graph's stored form, for code that does not see GraphState.

#include "fxir/ir/internal/bulk.h"

#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {

Name NameOf(const Node* node) { return Access::NameOf(node); }

std::string_view BaseText(const Graph& graph, uint32_t base) {
  return Access::State(graph).names.BaseText(base);
}

void SpellName(const Node* node, std::string& name) {
  Access::State(node).names.Spell(NameOf(node), name);
}

const std::shared_ptr<const Meta>& SharedMetaOf(const Node* node) {
  static const std::shared_ptr<const Meta> kNone;
  const GraphState& state = Access::State(node);
  return node->id() < state.metas.size() ? state.metas[node->id()] : kNone;
}

void ShareMeta(Node* node, std::shared_ptr<const Meta> meta) {
  Access::CheckLive(&node->graph(), node, "edit");
  GraphState& state = Access::State(node);
  if (node->id() >= state.metas.size()) {
    if (meta == nullptr) return;
    state.metas.resize(state.id_bound);
  }
  state.metas[node->id()].swap(meta);
}

const Skeleton* InternSkeleton(Graph& graph, ArgSpan args, KwargSpan kwargs) {
  return Access::State(graph).skeletons.Intern(args, kwargs);
}

Name ParseName(Graph& graph, std::string_view name) {
  const std::optional<Name> parsed = Access::State(graph).names.Parse(name);
  if (!parsed) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("'", name, "' cannot name a node: a name is made of ASCII letters, digits and ",
                    "underscores, and starts with no digit"));
  }
  return *parsed;
}

bool IsNameTaken(const Graph& graph, Name name) { return Access::State(graph).names.IsTaken(name); }

Node* AppendNode(Graph& graph, Op op, Target target, const Skeleton* skeleton,
                 std::span<Node* const> operands, std::optional<Name> name) {
  return Access::Append(graph, op, target, skeleton, operands, name);
}

void TakeExactName(Graph& graph, Name name) {
  NameTable& names = Access::State(graph).names;
  if (names.IsTaken(name)) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("the name '", names.Spell(name), "' is already taken"), names.Spell(name));
  }
  names.Take(name);
}

void SetExactName(Node* node, Name name) {
  Access::CheckLive(&node->graph(), node, "rename");
  if (name == NameOf(node)) return;
  TakeExactName(node->graph(), name);
  Access::SetName(node, name);
}

void ReserveName(Graph& graph, Name name) {
  if (!IsNameTaken(graph, name)) TakeExactName(graph, name);
}

void SetNameCounter(Graph& graph, Name last) {
  if (last.suffix != Name::kNoSuffix) Access::State(graph).names.SetCounter(last);
}

void MakePermanent(InsertionScope scope) { Access::MakePermanent(scope); }

}  // namespace fxir::internal
