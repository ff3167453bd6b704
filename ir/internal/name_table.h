// torch 2.14's naming algorithm, on (base, suffix) pairs so that no string is built or hashed for
// a node. As in FX, a name is never given twice, even after its node is erased.

#ifndef FXIR_IR_INTERNAL_NAME_TABLE_H_
#define FXIR_IR_INTERNAL_NAME_TABLE_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/bulk.h"

namespace fxir::internal {

// A set of numbers, kept as runs, so that the first free one from any start is one look-up away.
class SuffixSet {
 public:
  bool Contains(uint32_t number) const { return FirstFreeFrom(number) != number; }

  uint32_t FirstFreeFrom(uint32_t number) const {
    return number >= top_begin_ ? std::max(number, top_end_) : FirstFreeBelowTop(number);
  }

  // `number` must be free.
  void Insert(uint32_t number) {
    if (!ExtendTop(number)) InsertApart(number);
  }

  // Inserts `number` if it directly follows the highest run.
  bool ExtendTop(uint32_t number) {
    if (number != top_end_ || number == Name::kNoSuffix) return false;
    ++top_end_;
    return true;
  }

 private:
  uint32_t FirstFreeBelowTop(uint32_t number) const;
  void InsertApart(uint32_t number);

  // Runs are half open and never touch. The highest, which nearly every new name extends, stays
  // out of the map.
  uint32_t top_begin_ = 1;
  uint32_t top_end_ = 1;
  absl::btree_map<uint32_t, uint32_t> lower_runs_;
};

class NameTable {
 public:
  // A wish for a name, parsed once and then used for any number of nodes.
  struct Candidate {
    Name name;
    Name numbering;  // Differs for `a_007`, which is one whole base but counts on as `a_8`.
    bool reserved;   // A keyword or builtin, which must take a suffix.
    bool is_plain;   // It has no suffix of its own.
  };

  // Any text: what cannot be in a name becomes an underscore.
  Candidate MakeCandidate(std::string_view text);

  // None unless `text` is an identifier.
  std::optional<Name> Parse(std::string_view text);
  std::optional<Name> Find(std::string_view text) const;

  // The name that FX would give.
  Name TakeFirstFree(const Candidate& candidate) {
    const uint32_t base = candidate.name.base;
    if (CountsOn(candidate) && TakeNextSuffix(base)) [[likely]]
      return {base, LastSuffix(base)};
    return SearchAndTake(candidate);
  }

  // Whether each node from now on gets the candidate's own base, and a suffix.
  bool CountsOn(const Candidate& candidate) const {
    return candidate.is_plain && (candidate.reserved || bases_[candidate.name.base].bare_taken);
  }

  // Nearly always, the suffix given last is the highest. Otherwise this returns false.
  bool TakeNextSuffix(uint32_t base) {
    Base& entry = bases_[base];
    if (!entry.suffixes.ExtendTop(entry.counter + 1)) return false;
    ++entry.counter;
    return true;
  }
  uint32_t LastSuffix(uint32_t base) const { return bases_[base].counter; }

  // `name` must be free.
  void Take(Name name);

  // Makes every name free again. The bases keep their ids.
  void ReleaseAll() { std::ranges::fill(bases_, Base()); }

  bool IsTaken(Name name) const {
    const Base& base = bases_[name.base];
    return name.suffix == Name::kNoSuffix ? base.bare_taken : base.suffixes.Contains(name.suffix);
  }

  void SetCounter(Name last) { bases_[last.base].counter = last.suffix; }

  size_t num_bases() const { return bases_.size(); }
  std::string_view BaseText(uint32_t base) const { return texts_[base]; }
  std::string Spell(Name name) const;
  void Spell(Name name, std::string& text) const;

 private:
  struct Base {
    bool bare_taken = false;
    uint32_t counter = 0;  // The suffix given last.
    SuffixSet suffixes{};
  };

  Name SearchAndTake(const Candidate& candidate);
  Candidate Split(std::string_view text);
  uint32_t InternBase(std::string_view text);

  std::vector<Base> bases_;
  std::deque<std::string> texts_;  // Of each base. They never move.
  absl::flat_hash_map<std::string, uint32_t> index_;
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_NAME_TABLE_H_
