#include "fxir/passes/rewrite/internal/footprint.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace fxir::internal {
namespace {

void Unite(std::vector<const Node*>& set, const std::vector<const Node*>& more) {
  set.insert(set.end(), more.begin(), more.end());
}

void Tidy(std::vector<const Node*>& set) {
  std::ranges::sort(set, {}, &Node::id);
  set.erase(std::unique(set.begin(), set.end()), set.end());
}

// `a + b` may join lists, whose items it then shares. So would any replacement for it.
bool IsArithmetic(const Call& call) {
  return call.is_python_operator() && !call.is_in_place() &&
         IsAnyOf(call.name(), {"add", "mul", "bitwise_or"});
}

}  // namespace

Footprint FootprintOfMatch(SweepState& facts, std::span<Node* const> nodes,
                           std::span<Node* const> outputs, std::span<Node* const> out_of_place) {
  absl::flat_hash_map<const Node*, Sharing> inside;
  const auto sharing_of = [&](Node* value) {
    const auto found = inside.find(value);
    return found != inside.end() ? found->second
                                 : Sharing{.outside = {facts.Current(value)}, .inside = {}};
  };

  Footprint footprint;
  for (const Node* node : nodes) {
    const Call call = facts.Resolve(node);
    Sharing sharing;
    sharing.is_unknown = call.effects().unknown;
    footprint.has_unknown |= sharing.is_unknown;
    if (!sharing.is_unknown && !IsArithmetic(call) && std::ranges::count(out_of_place, node) == 0) {
      for (Node* input : facts.effects().WrittenInputs(node)) {
        Unite(footprint.written, sharing_of(input).outside);
      }
      for (Node* input : facts.effects().AliasedInputs(node)) {
        const Sharing source = sharing_of(input);
        Unite(sharing.outside, source.outside);
        Unite(sharing.inside, source.inside);
        sharing.doubt += source.doubt;
        sharing.is_unknown |= source.is_unknown;
      }
    }
    const bool allocates = sharing.outside.empty() && sharing.inside.empty();
    if (allocates || !AlwaysShares(call)) sharing.inside.push_back(node);
    if (!allocates && !AlwaysShares(call))
      sharing.doubt += std::hash<std::string_view>()(call.name());
    Tidy(sharing.outside);
    Tidy(sharing.inside);
    inside[node] = std::move(sharing);
  }
  Tidy(footprint.written);
  for (Node* output : outputs) footprint.outputs.push_back(sharing_of(output));
  return footprint;
}

Footprint FootprintOfBody(SweepState& facts, std::span<Node* const> outputs) {
  std::vector<Node*> calls;
  std::ranges::copy_if(facts.originals(), std::back_inserter(calls), &Node::is_call);
  Footprint footprint = FootprintOfMatch(facts, calls, outputs, {});
  for (const Node* node : calls) {
    footprint.is_fresh[node] = facts.IsFresh(node) || IsArithmetic(facts.Resolve(node));
  }
  return footprint;
}

}  // namespace fxir::internal
