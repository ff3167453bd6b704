// Splitting a name into its base and suffix, and finding the first free suffix as FX does.
//
// A base's taken suffixes are kept as intervals. Inserting one merges it with the intervals that it
// touches, so the first free suffix from any start is that start, or the end of the interval around
// it.

#include "fxir/ir/internal/name_table.h"

#include <charconv>
#include <iterator>
#include <limits>

#include "absl/strings/ascii.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

struct Parts {
  std::string_view base;
  uint32_t suffix = Name::kNoSuffix;
  bool spells_back = true;  // Whether base and suffix give the very text.
};

[[gnu::always_inline]] inline Parts SplitSuffix(std::string_view text) {
  size_t start = text.size();  // Of the digits.
  uint64_t number = 0;
  for (uint64_t unit = 1; start > 0 && absl::ascii_isdigit(text[start - 1]); unit *= 10) {
    number += unit * (text[--start] - '0');
  }
  const size_t digits = text.size() - start;
  if (start < 2 || digits == 0 || text[start - 1] != '_') return {.base = text};
  Parts parts{.base = text.substr(0, start - 1), .suffix = static_cast<uint32_t>(number)};
  if (digits > std::numeric_limits<uint32_t>::digits10) [[unlikely]] {  // It may have wrapped.
    parts.suffix = Name::kNoSuffix;
    std::from_chars(text.data() + start, text.data() + text.size(), parts.suffix);
  }
  parts.spells_back = parts.suffix != Name::kNoSuffix && (text[start] != '0' || digits == 1);
  return parts;
}

std::string Legalize(std::string_view text) {
  std::string legal;
  bool in_gap = false;
  for (const char c : text) {
    const bool allowed = absl::ascii_isalnum(c) || c == '_';
    if (allowed || !in_gap) legal += allowed ? c : '_';
    in_gap = !allowed;
  }
  if (legal.empty()) return "_unnamed";
  return absl::ascii_isdigit(legal[0]) ? "_" + legal : legal;
}

}  // namespace

uint32_t SuffixSet::FirstFreeBelowTop(uint32_t number) const {
  const auto above = lower_runs_.upper_bound(number);
  return above == lower_runs_.begin() ? number : std::max(number, std::prev(above)->second);
}

void SuffixSet::InsertApart(uint32_t number) {
  if (number > top_end_ || top_begin_ == top_end_) {
    if (top_begin_ != top_end_) lower_runs_.emplace_hint(lower_runs_.end(), top_begin_, top_end_);
    top_begin_ = number;
    top_end_ = number + 1;
    return;
  }
  uint32_t begin = number;
  uint32_t end = number + 1;
  auto above = lower_runs_.upper_bound(number);
  if (above != lower_runs_.end() && above->first == end) {
    end = above->second;
    above = lower_runs_.erase(above);
  }
  if (above != lower_runs_.begin() && std::prev(above)->second == begin) {
    begin = std::prev(above)->first;
    lower_runs_.erase(std::prev(above));
  }
  if (end == top_begin_) {
    top_begin_ = begin;
  } else {
    lower_runs_.emplace(begin, end);
  }
}

uint32_t NameTable::InternBase(std::string_view text) {
  const auto [entry, added] = index_.try_emplace(Piece(text), bases_.size());
  if (added) {
    bases_.emplace_back();
    texts_.emplace_back(text);
  }
  return entry->second;
}

NameTable::Candidate NameTable::Split(std::string_view text) {
  const Parts parts = SplitSuffix(text);
  const Name numbering{InternBase(parts.base), parts.suffix};
  return {.name = parts.spells_back ? numbering : Name{InternBase(text), Name::kNoSuffix},
          .numbering = numbering,
          .reserved = false,
          .is_plain = parts.spells_back && parts.suffix == Name::kNoSuffix};
}

NameTable::Candidate NameTable::MakeCandidate(std::string_view text) {
  if (!IsIdentifier(text)) return MakeCandidate(Legalize(text));
  Candidate candidate = Split(text);
  candidate.reserved = IsReservedName(text);
  return candidate;
}

std::optional<Name> NameTable::Parse(std::string_view text) {
  // Only identifiers become bases, so a known one needs no check.
  if (const std::optional<Name> known = Find(text)) return known;
  return IsIdentifier(text) ? std::optional(Split(text).name) : std::nullopt;
}

std::optional<Name> NameTable::Find(std::string_view text) const {
  Parts parts = SplitSuffix(text);
  if (!parts.spells_back) parts = {.base = text};
  const auto found = index_.find(Piece(parts.base));
  if (found == index_.end()) return std::nullopt;
  return Name{found->second, parts.suffix};
}

Name NameTable::SearchAndTake(const Candidate& candidate) {
  if (!candidate.reserved && !IsTaken(candidate.name)) {
    Take(candidate.name);
    if (candidate.numbering.suffix != Name::kNoSuffix) SetCounter(candidate.numbering);
    return candidate.name;
  }
  Base& base = bases_[candidate.numbering.base];
  base.counter = base.suffixes.FirstFreeFrom(base.counter + 1);
  if (base.counter == Name::kNoSuffix) base.counter = base.suffixes.FirstFreeFrom(1);
  base.suffixes.Insert(base.counter);
  return {candidate.numbering.base, base.counter};
}

void NameTable::Take(Name name) {
  Base& base = bases_[name.base];
  if (name.suffix == Name::kNoSuffix) {
    base.bare_taken = true;
  } else {
    base.suffixes.Insert(name.suffix);
    base.counter = name.suffix;
  }
}

std::string NameTable::Spell(Name name) const {
  std::string text;
  Spell(name, text);
  return text;
}

void NameTable::Spell(Name name, std::string& text) const {
  text = texts_[name.base];
  if (name.suffix == Name::kNoSuffix) return;
  char suffix[16] = {'_'};
  text.append(suffix, std::to_chars(suffix + 1, std::end(suffix), name.suffix).ptr - suffix);
}

}  // namespace fxir::internal
