// The recursion follows the bits of an index, so it is at most 32 deep.

#include "fxir/passes/analysis/internal/layers/layer_sets.h"

#include <algorithm>
#include <bit>

#include "fxir/ir/error.h"
#include "fxir/ir/limits.h"

namespace fxir::internal {

LayerSets::LayerSets(uint32_t num_layers) : tries_(1) {
  for (uint32_t layer = 0; layer < num_layers; ++layer) tries_.push_back({layer, 1, 1});
}

LayerSets::Set LayerSets::Union(Set a, Set b) {
  if (a == kEmpty || a == b) return b;
  if (b == kEmpty) return a;
  if (tries_[a].span < tries_[b].span) std::swap(a, b);
  const Trie wide = tries_[a];
  const Trie narrow = tries_[b];
  if (narrow.first - wide.first >= wide.span) {  // The ranges are apart.
    return wide.first < narrow.first ? Join(a, b) : Join(b, a);
  }
  const auto with_halves = [&](Set low, Set high) {
    if (low == wide.low && high == wide.high) return a;
    return low == narrow.low && high == narrow.high ? b : Join(low, high);
  };
  if (narrow.span < wide.span) {
    return narrow.first - wide.first < wide.span / 2 ? with_halves(Union(wide.low, b), wide.high)
                                                     : with_halves(wide.low, Union(wide.high, b));
  }
  // Two streams that meet at each step would otherwise be compared in full each time.
  if (const auto known = unions_.find(std::pair(a, b)); known != unions_.end())
    return known->second;
  const Set result = with_halves(Union(wide.low, narrow.low), Union(wide.high, narrow.high));
  return unions_[{a, b}] = result;
}

LayerSets::Set LayerSets::Join(Set low, Set high) {
  if (tries_.size() + unions_.size() > 4 * kMaxNodes) {
    throw Error(ErrorCode::kLimitExceeded,
                "the layers have too many links; list the operators between them, or limit the "
                "depth");
  }
  const uint32_t span = 2 * std::bit_floor(tries_[low].first ^ tries_[high].first);
  tries_.push_back(
      {tries_[low].first & ~(span - 1), span, tries_[low].size + tries_[high].size, low, high});
  return static_cast<Set>(tries_.size() - 1);
}

size_t LayerSets::Count(Set set, uint32_t except) const {
  Set part = set;
  while (tries_[part].span > 1) {
    const Trie& trie = tries_[part];
    part = except < trie.first + trie.span / 2 ? trie.low : trie.high;
  }
  return tries_[set].size - (part == Single(except) ? 1 : 0);
}

std::vector<size_t> LayerSets::Members(Set set, uint32_t except, size_t most) const {
  std::vector<size_t> members;
  std::vector<Set> stack = {set};
  while (!stack.empty() && members.size() < most) {
    const Trie& trie = tries_[stack.back()];
    stack.pop_back();
    if (trie.span > 1) stack.insert(stack.end(), {trie.low, trie.high});
    if (trie.span == 1 && trie.first != except) members.push_back(trie.first);
  }
  std::ranges::reverse(members);
  return members;
}

}  // namespace fxir::internal
