// A graph's targets, each stored once along with what making a node for it would look up.

#ifndef FXIR_IR_INTERNAL_TARGET_TABLE_H_
#define FXIR_IR_INTERNAL_TARGET_TABLE_H_

#include <array>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/name_table.h"
#include "fxir/ir/internal/skeleton.h"
#include "fxir/ir/target.h"

namespace fxir::internal {

// The templates of a target's latest nodes, which the next most likely repeats. Each may be null.
struct RecentNodes {
  std::array<const NodeTemplate*, 2> any{};
  // Of calls of it as a function, whose names count up from the default: `f(a)`, `f(a, b)`, and
  // `f(a, constant)`.
  const NodeTemplate* on_node = nullptr;
  const NodeTemplate* on_nodes = nullptr;
  const NodeTemplate* with_constant = nullptr;
  Arg::Kind constant_kind = Arg::Kind::kNone;
  uint64_t constant_bits = 0;  // If they are an address, the skeleton keeps it from being reused.
};

struct TargetSlot : TargetEntry {
  // The name that FX derives from the target, as a function and as a string.
  mutable std::array<std::optional<NameTable::Candidate>, 2> candidates{};
  mutable RecentNodes recent{};
};

class TargetTable {
 public:
  const TargetSlot* Intern(std::string_view name);
  const TargetSlot* Intern(std::string_view name, TargetDetails details);

  // The entry itself if it is this table's, or else its like.
  const TargetSlot* Own(const TargetEntry* entry) {
    if (entry->table != this) [[unlikely]]
      return Adopt(*entry);
    return static_cast<const TargetSlot*>(entry);
  }

  size_t size() const { return slots_.size(); }
  const std::deque<TargetSlot>& slots() const { return slots_; }

 private:
  const TargetSlot* Adopt(const TargetEntry& foreign);

  std::deque<TargetSlot> slots_;
  absl::flat_hash_map<absl::string_view, TargetSlot*> by_name_;
  absl::flat_hash_map<std::pair<std::string, Arg>, TargetSlot*> by_callable_;
};

// What FX would call a node with this target, before making the name legal and unique.
std::string DefaultName(std::string_view target, bool is_function);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_TARGET_TABLE_H_
