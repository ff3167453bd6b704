// Splitting a name into its base and suffix, and finding the first free suffix as FX does.
//
// A base's taken suffixes are kept as intervals. Inserting one merges it with the intervals that it
// touches, so the first free suffix from any start is that start, or the end of the interval around
// it.

#include "fxir/ir/internal/name_table.h"

#include <charconv>
#include <iterator>

#include "absl/strings/ascii.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

struct Parts {
  std::string_view base;
  uint32_t suffix = Name::kNoSuffix;
  bool spells_back = true;  // Whether base and suffix give the very text.
};

Parts SplitSuffix(std::string_view text) {
  const size_t mark = text.find_last_not_of("0123456789");
  if (mark == std::string_view::npos || mark == 0 || text[mark] != '_' || mark + 1 == text.size()) {
    return {.base = text};
  }
  const std::string_view digits = text.substr(mark + 1);
  Parts parts{.base = text.substr(0, mark)};
  std::from_chars(digits.data(), digits.data() + digits.size(), parts.suffix);
  parts.spells_back = parts.suffix != Name::kNoSuffix && (digits[0] != '0' || digits.size() == 1);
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
  const std::string& base = texts_[name.base];
  return name.suffix == Name::kNoSuffix ? base : Cat(base, "_", name.suffix);
}

}  // namespace fxir::internal
