// One walk over the calls, in which each result inherits the sources of the inputs that it aliases.

#include "fxir/passes/rewrite/internal/footprint.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace fxir::internal {
namespace {

void Extend(std::vector<const Node*>& set, const std::vector<const Node*>& more) {
  set.insert(set.end(), more.begin(), more.end());
}

void SortUnique(std::vector<const Node*>& set) {
  std::ranges::sort(set, {}, &Node::id);
  set.erase(std::unique(set.begin(), set.end()), set.end());
}

// `a + b` may join lists, whose items it then shares. So would any replacement for it.
bool IsArithmetic(const Binding& binding) {
  return binding.overloading == Overloading::kJoin && !binding.is_in_place;
}

}  // namespace

Footprint FootprintOfMatch(SweepState& sweep, std::span<Node* const> nodes,
                           std::span<Node* const> outputs, std::span<Node* const> out_of_place) {
  absl::flat_hash_map<const Node*, Sharing> inside;
  const auto sharing_of = [&](Node* value) {
    const auto found = inside.find(value);
    return found != inside.end() ? found->second
                                 : Sharing{.outside = {sweep.Current(value)}, .inside = {}};
  };

  Footprint footprint;
  for (const Node* node : nodes) {
    const Call call = sweep.Resolve(node);
    Sharing sharing;
    sharing.is_unknown = call.effects().unknown;
    footprint.has_unknown |= sharing.is_unknown;
    if (!sharing.is_unknown && !IsArithmetic(sweep.BindingOf(node)) &&
        std::ranges::count(out_of_place, node) == 0) {
      for (Node* input : sweep.effects().WrittenInputs(node)) {
        Extend(footprint.written, sharing_of(input).outside);
      }
      for (Node* input : sweep.effects().AliasedInputs(node)) {
        const Sharing source = sharing_of(input);
        Extend(sharing.outside, source.outside);
        Extend(sharing.inside, source.inside);
        sharing.maybe_view_ops_hash += source.maybe_view_ops_hash;
        sharing.is_unknown |= source.is_unknown;
      }
    }
    const bool allocates = sharing.outside.empty() && sharing.inside.empty();
    if (allocates || !AlwaysShares(call)) sharing.inside.push_back(node);
    if (!allocates && !AlwaysShares(call))
      sharing.maybe_view_ops_hash += std::hash<std::string_view>()(call.name());
    SortUnique(sharing.outside);
    SortUnique(sharing.inside);
    inside[node] = std::move(sharing);
  }
  SortUnique(footprint.written);
  for (Node* output : outputs) footprint.outputs.push_back(sharing_of(output));
  return footprint;
}

Footprint FootprintOfBody(SweepState& sweep, std::span<Node* const> outputs) {
  std::vector<Node*> calls;
  std::ranges::copy_if(sweep.originals(), std::back_inserter(calls), &Node::is_call);
  Footprint footprint = FootprintOfMatch(sweep, calls, outputs, {});
  for (const Node* node : calls) {
    footprint.is_fresh[node] =
        sweep.IsFreshlyAllocated(node) || IsArithmetic(sweep.BindingOf(node));
  }
  return footprint;
}

}  // namespace fxir::internal
