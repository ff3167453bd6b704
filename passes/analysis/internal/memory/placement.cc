// Think of time as running to the right and addresses upwards. One attempt fills the picture from
// the bottom: it takes the lowest flat stretch of the skyline, and lays on it the most urgent block
// whose lifetime fits there. If none does, the stretch is given up, and rises to its neighbour.
//
// No one measure of urgency suits all graphs. So a few are tried, and after each attempt the blocks
// that stuck out above the lower bound become more urgent for the next.

#include "fxir/passes/analysis/internal/memory/placement.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "fxir/ir/internal/checked.h"

namespace fxir::internal {
namespace {

constexpr int kRounds = 12;
constexpr double kGoodEnough = 1.01;  // Times the lower bound.
constexpr double kBoost = 2;

// Finds the most urgent of the blocks that are left within a stretch of time. It is a k-d tree over
// (first, last), in an array: the middle of each range is the root of that range.
class BlockIndex {
 public:
  explicit BlockIndex(std::span<const Block> blocks) : blocks_(blocks), cells_(blocks.size()) {
    for (size_t i = 0; i < blocks.size(); ++i) cells_[i].block = i;
    Build(0, cells_.size(), true);
  }

  // Puts all blocks back. The most urgent has the rank 0.
  void Fill(const std::vector<size_t>& ranks) {
    for (Cell& cell : cells_) cell.rank = ranks[cell.block];
    Refresh(0, cells_.size(), std::nullopt);
  }

  // Removes and returns the most urgent block that lives from `begin` at the earliest, and is dead
  // at `end`.
  std::optional<size_t> Take(size_t begin, size_t end) {
    Search search{begin, end};
    Find(0, cells_.size(), search);
    if (search.rank == kTaken) return std::nullopt;
    cells_[search.cell].rank = kTaken;
    Refresh(0, cells_.size(), search.cell);
    return cells_[search.cell].block;
  }

 private:
  static constexpr size_t kTaken = SIZE_MAX;

  // What is known of the blocks that are left in a subtree.
  struct Summary {
    size_t rank = kTaken;
    size_t latest_first = 0;
    size_t earliest_last = SIZE_MAX;
  };
  struct Cell {
    size_t block = 0;
    size_t rank = kTaken;
    Summary below{};
  };
  struct Search {
    size_t begin;
    size_t end;
    size_t rank = kTaken;
    size_t cell = 0;
  };

  void Build(size_t low, size_t high, bool by_first) {
    if (high - low < 2) return;
    const size_t middle = std::midpoint(low, high);
    const auto at = [&](size_t index) { return cells_.begin() + static_cast<ptrdiff_t>(index); };
    std::nth_element(at(low), at(middle), at(high), [&](const Cell& a, const Cell& b) {
      return by_first ? blocks_[a.block].first < blocks_[b.block].first
                      : blocks_[a.block].last < blocks_[b.block].last;
    });
    Build(low, middle, !by_first);
    Build(middle + 1, high, !by_first);
  }

  Summary SummaryOf(size_t low, size_t high) const {
    return low < high ? cells_[std::midpoint(low, high)].below : Summary();
  }

  // All of a subtree, or only the path to the cell that has `changed`.
  void Refresh(size_t low, size_t high, std::optional<size_t> changed) {
    if (low == high || (changed && (*changed < low || *changed >= high))) return;
    const size_t middle = std::midpoint(low, high);
    Refresh(low, middle, changed);
    Refresh(middle + 1, high, changed);
    Cell& cell = cells_[middle];
    const Block& block = blocks_[cell.block];
    cell.below = cell.rank == kTaken ? Summary() : Summary{cell.rank, block.first, block.last};
    for (const Summary& side : {SummaryOf(low, middle), SummaryOf(middle + 1, high)}) {
      cell.below = {std::min(cell.below.rank, side.rank),
                    std::max(cell.below.latest_first, side.latest_first),
                    std::min(cell.below.earliest_last, side.earliest_last)};
    }
  }

  void Find(size_t low, size_t high, Search& search) const {
    const Summary all = SummaryOf(low, high);
    if (all.rank >= search.rank || all.latest_first < search.begin ||
        all.earliest_last >= search.end) {
      return;
    }
    const size_t middle = std::midpoint(low, high);
    const Cell& cell = cells_[middle];
    const Block& block = blocks_[cell.block];
    if (cell.rank < search.rank && block.first >= search.begin && block.last < search.end) {
      search.rank = cell.rank;
      search.cell = middle;
    }
    const bool left_first = SummaryOf(low, middle).rank < SummaryOf(middle + 1, high).rank;
    if (left_first) Find(low, middle, search);
    Find(middle + 1, high, search);
    if (!left_first) Find(low, middle, search);
  }

  std::span<const Block> blocks_;
  std::vector<Cell> cells_;
};

// How high the arena is filled at each step, as flat stretches. Neighbours differ in height.
class Skyline {
 public:
  struct Stretch {
    size_t begin;
    size_t end;
    int64_t height;
  };

  explicit Skyline(size_t steps) : heights_{{steps, kWall}} { Start(0, 0); }

  Stretch Lowest() const {
    const auto [height, begin] = *by_height_.begin();
    return {begin, heights_.upper_bound(begin)->first, height};
  }

  int64_t LowerNeighbourOf(const Stretch& stretch) const {
    return std::min(HeightBefore(stretch.begin), heights_.at(stretch.end));
  }

  // `part` lies within `stretch`.
  void Raise(const Stretch& stretch, const Stretch& part) {
    if (part.begin == stretch.begin) Remove(part.begin);
    if (HeightBefore(part.begin) != part.height) Start(part.begin, part.height);
    if (part.end < stretch.end) {
      Start(part.end, stretch.height);
    } else if (heights_.at(part.end) == part.height) {
      Remove(part.end);
    }
  }

 private:
  static constexpr int64_t kWall = INT64_MAX;

  int64_t HeightBefore(size_t step) const {
    return step == 0 ? kWall : std::prev(heights_.lower_bound(step))->second;
  }
  void Start(size_t step, int64_t height) {
    heights_.emplace(step, height);
    by_height_.emplace(height, step);
  }
  void Remove(size_t step) { by_height_.erase({heights_.extract(step).mapped(), step}); }

  std::map<size_t, int64_t> heights_;  // By the step at which a stretch begins.
  std::set<std::pair<int64_t, size_t>> by_height_;
};

Placement Attempt(std::span<const Block> blocks, const std::vector<double>& urgency, size_t steps,
                  BlockIndex& index) {
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](size_t a, size_t b) {
    return std::pair(urgency[b], a) < std::pair(urgency[a], b);
  });
  std::vector<size_t> ranks(blocks.size());
  for (size_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = rank;
  index.Fill(ranks);

  Placement placement{std::vector<int64_t>(blocks.size())};
  Skyline skyline(steps);
  for (size_t left = blocks.size(); left > 0;) {
    const Skyline::Stretch lowest = skyline.Lowest();
    const std::optional<size_t> taken = index.Take(lowest.begin, lowest.end);
    if (!taken) {
      skyline.Raise(lowest, {lowest.begin, lowest.end, skyline.LowerNeighbourOf(lowest)});
      continue;
    }
    --left;
    const Block& block = blocks[*taken];
    if (block.size == 0) continue;
    placement.offsets[*taken] = lowest.height;
    placement.size = std::max(placement.size, lowest.height + block.size);
    skyline.Raise(lowest, {block.first, block.last + 1, lowest.height + block.size});
  }
  return placement;
}

int64_t MostAlive(std::span<const Block> blocks, size_t steps) {
  std::vector<int64_t> changes(steps + 1);
  for (const Block& block : blocks) {
    changes[block.first] += block.size;
    changes[block.last + 1] -= block.size;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

}  // namespace

Placement Place(std::span<const Block> blocks) {
  size_t steps = 1;
  Int total = 1;  // No height reaches it, so none overflows.
  // By area, by lifetime and by size.
  std::array<std::vector<double>, 3> urgencies;
  for (const Block& block : blocks) {
    steps = std::max(steps, block.last + 1);
    total += block.size;
    const auto size = static_cast<double>(block.size);
    const auto lifetime = static_cast<double>(block.last - block.first + 1);
    urgencies[0].push_back(size * lifetime);
    urgencies[1].push_back(lifetime);
    urgencies[2].push_back(size);
  }
  const int64_t lower_bound = MostAlive(blocks, steps);
  const auto is_good = [&](const Placement& placement) {
    return static_cast<double>(placement.size) <= kGoodEnough * static_cast<double>(lower_bound);
  };

  BlockIndex index(blocks);
  Placement best{.offsets = {}, .size = total.get()};
  for (size_t attempt = 0; attempt < kRounds * urgencies.size(); ++attempt) {
    std::vector<double>& urgency = urgencies[attempt % urgencies.size()];
    Placement placement = Attempt(blocks, urgency, steps, index);
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (placement.offsets[i] + blocks[i].size > lower_bound) urgency[i] *= kBoost;
    }
    if (placement.size < best.size) best = std::move(placement);
    if (is_good(best)) break;
  }
  best.lower_bound = lower_bound;
  return best;
}

}  // namespace fxir::internal
