// The switches are those that torch.compile records, and that the inliner writes for a region.
// Leaving inference mode restores the grad mode; leaving autocast does not.

#include "fxir/passes/transforms/internal/mode_states.h"

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir::internal {
namespace {

constexpr size_t kMostRegions = 64;  // Within each other.

}  // namespace

ModeStates::ModeStates(const Graph& graph) : entries_(graph) {
  if (!Read(graph)) entries_ = NodeMap<Entry>(graph);
}

bool ModeStates::Read(const Graph& graph) {
  Resolver resolver(graph);
  NodeMap<const ModeState*> before(graph);
  const auto is_used_only_by = [&](const Node* node, std::string_view name) {
    return std::ranges::all_of(
        node->users(), [&](const Node* user) { return resolver.CallOf(user).name() == name; });
  };
  const ModeState* now = &states_.emplace_back();
  for (const Node* node : graph.nodes()) {
    const Call call = resolver.CallOf(node);
    const std::string_view name = call.name();
    before[node] = now;
    if (name == "is_grad_enabled" && is_used_only_by(node, "_set_grad_enabled")) {
      entries_[node].is_switch = true;
      continue;
    }
    const bool is_inference = name.ends_with("_inference_mode");
    if (!call.effects().changes_modes ||
        !(is_inference || name.ends_with("_autocast") || name == "_set_grad_enabled")) {
      entries_[node].state = now;
      continue;
    }

    ModeState& next = states_.emplace_back(*now);
    const Arg argument = node->num_args() == 1 ? node->arg(0) : Arg();
    const Node* token = argument.is_node() ? argument.as_node() : nullptr;
    if (name.starts_with("_enter")) {
      const std::string_view exit = is_inference ? "_exit_inference_mode" : "_exit_autocast";
      if (node->num_operands() > 0 || !is_used_only_by(node, exit)) return false;
      next.regions.push_back({node, is_inference});
      if (is_inference) next.grad.reset();
    } else if (name.starts_with("_exit")) {
      if (next.regions.empty() || next.regions.back().enter != token) return false;
      next.regions.pop_back();
      if (is_inference) next.grad = before[token]->grad;
    } else if (argument.is_bool()) {
      next.grad = argument.as_bool();
    } else if (token != nullptr && resolver.CallOf(token).name() == "is_grad_enabled" &&
               before[token]->regions == next.regions) {
      next.grad = before[token]->grad;
    } else {
      return false;
    }
    if (next.regions.size() > kMostRegions || (name == "_set_grad_enabled" && node->has_users()) ||
        (name.starts_with("_exit") && node->has_users())) {
      return false;
    }
    entries_[node].is_switch = true;
    now = &next;
  }
  return true;
}

void ModeWriter::SwitchTo(const ModeState& state) {
  const size_t common =
      std::ranges::mismatch(open_, state.regions, {}, &OpenRegion::region).in1 - open_.begin();
  for (; open_.size() > common; open_.pop_back()) {
    const auto& [region, token, outer_grad] = open_.back();
    graph_.CallFunction(region.is_inference ? "torch.autograd.grad_mode._exit_inference_mode"
                                            : "torch.amp.autocast_mode._exit_autocast",
                        {token});
    if (region.is_inference) grad_ = outer_grad;
  }
  while (open_.size() < state.regions.size()) {
    const ModeState::Region& region = state.regions[open_.size()];
    open_.push_back({region, graph_.NodeCopy(region.enter), grad_});
    if (region.is_inference) grad_ = {};
  }
  if (grad_.value == state.grad) return;
  if (grad_.saved == nullptr) {
    grad_.saved = saved_.emplace_back(graph_.CallFunction("torch.is_grad_enabled"));
  }
  graph_.CallFunction("torch._C._set_grad_enabled",
                      {state.grad ? Arg(*state.grad) : Arg(grad_.saved)});
  grad_.value = state.grad;
}

void ModeWriter::Finish() {
  for (Node* node : saved_) {
    if (!node->has_users()) graph_.EraseNode(node);
  }
  saved_.clear();
}

}  // namespace fxir::internal
