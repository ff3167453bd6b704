// Items that occur once on each side anchor the alignment, as in patience diff. Between anchors it
// is Myers' greedy search, cut short and restarted after a fixed number of edits.

#include "fxir/serialization/internal/text/align.h"

#include <algorithm>
#include <utility>

namespace fxir::internal::text {
namespace {

using Items = std::span<const uint32_t>;

constexpr size_t kNone = SIZE_MAX;

std::vector<Match> UniqueMatches(Items a, Items b) {
  struct Seen {
    size_t in_a = 0;
    size_t in_b = 0;
    size_t index_in_b = 0;
  };
  std::vector<Seen> seen(a.size() + b.size());
  for (const uint32_t item : a) ++seen[item].in_a;
  for (size_t j = 0; j < b.size(); ++j) {
    ++seen[b[j]].in_b;
    seen[b[j]].index_in_b = j;
  }
  std::vector<Match> matches;
  for (size_t i = 0; i < a.size(); ++i) {
    if (seen[a[i]].in_a == 1 && seen[a[i]].in_b == 1) matches.push_back({i, seen[a[i]].index_in_b});
  }
  return matches;
}

// The most of `matches`, which ascend in `a`, that also ascend in `b`.
std::vector<Match> LongestAscending(const std::vector<Match>& matches) {
  std::vector<size_t> ends;  // The best last match for a run of each length.
  std::vector<size_t> before(matches.size());
  for (size_t i = 0; i < matches.size(); ++i) {
    const auto slot =
        std::ranges::lower_bound(ends, matches[i].b, {}, [&](size_t k) { return matches[k].b; });
    before[i] = slot == ends.begin() ? kNone : slot[-1];
    if (slot == ends.end()) {
      ends.push_back(i);
    } else {
      *slot = i;
    }
  }
  std::vector<Match> run;
  for (size_t i = ends.empty() ? kNone : ends.back(); i != kNone; i = before[i]) {
    run.push_back(matches[i]);
  }
  std::ranges::reverse(run);
  return run;
}

// One edit, and the matches that follow it.
struct Step {
  size_t previous;
  Match start;
  size_t length;

  Match end() const { return {start.a + length, start.b + length}; }
  size_t progress() const { return start.a + start.b + 2 * length; }
};

// Adds the matches of the path that gets furthest from `from` in a few edits, and returns its end.
Match Advance(Items a, Items b, Match from, std::vector<Match>& matches) {
  constexpr size_t kMostEdits = 64;
  std::vector<Step> steps;
  size_t best = 0;
  const auto add_step = [&](size_t previous, Match start) {
    const Items rest = a.subspan(start.a);
    const auto length = std::ranges::mismatch(rest, b.subspan(start.b)).in1 - rest.begin();
    steps.push_back({previous, start, static_cast<size_t>(length)});
    if (steps.back().progress() > steps[best].progress()) best = steps.size() - 1;
    return steps.size() - 1;
  };

  // The furthest step on each diagonal, by how many items of `a` it has dropped.
  std::vector<size_t> front = {add_step(kNone, from)};
  while (front.size() <= kMostEdits && steps[best].progress() < a.size() + b.size()) {
    std::vector<size_t> next(front.size() + 1, kNone);
    for (size_t k = 0; k < next.size(); ++k) {
      const size_t dropping = k > 0 ? front[k - 1] : kNone;
      const size_t adding = k < front.size() ? front[k] : kNone;
      const bool can_drop = dropping != kNone && steps[dropping].end().a < a.size();
      const bool can_add = adding != kNone && steps[adding].end().b < b.size();
      if (can_drop && (!can_add || steps[dropping].progress() > steps[adding].progress())) {
        next[k] = add_step(dropping, {steps[dropping].end().a + 1, steps[dropping].end().b});
      } else if (can_add) {
        next[k] = add_step(adding, {steps[adding].end().a, steps[adding].end().b + 1});
      }
    }
    front = std::move(next);
  }

  const size_t known = matches.size();
  for (size_t i = best; i != kNone; i = steps[i].previous) {
    for (size_t n = steps[i].length; n-- > 0;) {
      matches.push_back({steps[i].start.a + n, steps[i].start.b + n});
    }
  }
  std::ranges::reverse(std::span(matches).subspan(known));
  return steps[best].end();
}

}  // namespace

std::vector<Match> Align(Items a, Items b) {
  std::vector<Match> matches;
  Match at = {0, 0};
  const auto align_up_to = [&](Match end) {
    while (at.a < end.a && at.b < end.b) at = Advance(a.first(end.a), b.first(end.b), at, matches);
  };
  for (const Match anchor : LongestAscending(UniqueMatches(a, b))) {
    align_up_to(anchor);
    matches.push_back(anchor);
    at = {anchor.a + 1, anchor.b + 1};
  }
  align_up_to({a.size(), b.size()});
  return matches;
}

}  // namespace fxir::internal::text
