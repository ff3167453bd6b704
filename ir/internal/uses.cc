// Editing one use at a time, and putting an erased node back, so that a rewrite can be undone.

#include "fxir/ir/internal/uses.h"

#include "fxir/ir/error.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {

std::vector<Operand> Access::UsesOf(const Node* value, size_t limit) {
  std::vector<Operand> uses;
  for (const Use* use = value->first_use_; use != nullptr && uses.size() < limit; use = use->next) {
    uses.push_back({use->user, static_cast<size_t>(use - use->user->operands_)});
  }
  return uses;
}

void Access::SetOperand(const Operand& operand, Node* value) {
  const auto [user, index] = operand;
  CheckLive(&user->graph(), value, "use");
  if (index >= user->num_operands_ || user == value) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot make '", value->name(), "' input ", index, " of '", user->name(), "'"),
                user->name());
  }
  Relink(State(user), user->operands_[index], value);
}

void Access::Revive(Node* node, Node* next, ArgSpan args, KwargSpan kwargs) {
  if (!node->erased_ || node->op_ == Op::kOutput) {
    throw Error(ErrorCode::kInvalidArgument, Cat("cannot bring back '", node->name(), "'"),
                node->name());
  }
  if (next != nullptr) CheckLive(&node->graph(), next, "insert before");
  const auto check = [node](Node* input) {
    CheckLive(&node->graph(), input, "use");
    return input;
  };
  for (const Arg& arg : args) arg.MapNodes(check);
  for (const Kwarg& kwarg : kwargs) kwarg.value.MapNodes(check);

  GraphState& state = State(node);
  node->erased_ = false;
  --state.num_erased;
  state.room_until = 0;
  Place(state, node, (next != nullptr ? next : node->graph().end_)->prev_);
  SetArguments(node, args, kwargs);
}

std::vector<Operand> UsesOf(const Node* value, size_t limit) {
  return Access::UsesOf(value, limit);
}

void SetOperand(const Operand& operand, Node* value) { Access::SetOperand(operand, value); }

void Revive(Node* node, Node* next, ArgSpan args, KwargSpan kwargs) {
  Access::Revive(node, next, args, kwargs);
}

}  // namespace fxir::internal
