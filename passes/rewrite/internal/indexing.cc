// Axes are counted from the front up to the ellipsis and from the back after it, so no rank is
// needed.

#include "fxir/passes/rewrite/internal/indexing.h"

#include <algorithm>

namespace fxir::internal {
namespace {

bool IsEllipsis(const Arg& item) { return item.kind() == Arg::Kind::kEllipsis; }

Arg Bounds(const Arg& start, const Arg& stop, const Arg& step) {
  const auto unless = [](const Arg& bound, int64_t usual) {
    return bound == Arg(usual) ? Arg() : bound;
  };
  return Slice(unless(start, 0), unless(stop, INT64_MAX), unless(step, 1));
}

}  // namespace

std::vector<IndexStep> ReadIndex(const Arg& index) {
  const Arg items = index.kind() == Arg::Kind::kTuple ? index : Tuple{index};
  if (std::ranges::count_if(items, IsEllipsis) > 1) return {};
  std::vector<IndexStep> steps;
  int64_t dim = 0;
  for (const Arg* item = items.begin(); item != items.end(); ++item) {
    if (IsEllipsis(*item)) {
      dim = -std::count_if(item + 1, items.end(), [](const Arg& each) { return !each.is_none(); });
      continue;
    }
    const bool is_from_back = std::any_of(items.begin(), item, IsEllipsis);
    if (item->is_none()) {
      steps.push_back({"unsqueeze", is_from_back ? dim - 1 : dim++, *item});
    } else if (item->is_int() || item->is_node()) {
      steps.push_back({"select", is_from_back ? dim++ : dim, *item});
    } else if (item->kind() == Arg::Kind::kSlice) {
      if (BoundsOf(*item) != Slice()) steps.push_back({"slice", dim, BoundsOf(*item)});
      ++dim;
    } else {
      return {};
    }
  }
  return steps;
}

Arg BoundsOf(const Arg& slice) { return Bounds(slice[0], slice[1], slice[2]); }

Arg BoundsOf(const Call& slice) {
  return Bounds(slice.arg("start"), slice.arg("end"), slice.arg("step"));
}

}  // namespace fxir::internal
