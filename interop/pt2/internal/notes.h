// What a program has and `program.module()` lacks, kept as plain data in the module's table so that
// files and torch carry it.

#ifndef FXIR_INTEROP_PT2_INTERNAL_NOTES_H_
#define FXIR_INTEROP_PT2_INTERNAL_NOTES_H_

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/interop/pt2/internal/program.h"

namespace fxir::internal::pt2 {

// Keys in a module's `meta`. The second marks the TRAINING dialect, until `functionalize` erases
// it.
inline constexpr std::string_view kNotesKey = "fxir_program";
inline constexpr std::string_view kMayWriteKey = "fxir_may_write";

struct Notes {
  std::vector<ModuleCall> calls{};
  std::vector<std::string> dialects{};
  // The operators whose calls were ordered by a token.
  std::set<std::string, std::less<>> ordered_operators{};
  // By path, the names of the weights' placeholders that are not what LiftedName gives.
  std::map<std::string, std::string, std::less<>> input_names{};
  // The symbols that had a range, though no value had them.
  std::set<std::string, std::less<>> spare_symbols{};
  // The guards of a program without sample inputs, which its module does not check.
  std::optional<std::vector<Expr>> unchecked_guards{};
  Attributes extras{};
};

void WriteNotes(const Notes& notes, Module& module);
// Nothing if the module was not made from a program. Throws kMalformed.
std::optional<Notes> ReadNotes(const Module& module);

// The setting `range_constraints`, which torch's input check reads, in its saved form. A symbol
// that is read takes its hint and bounds from `symbols`, if it is there.
void WriteRanges(std::span<const Range> ranges, Module& module);
std::vector<Range> ReadRanges(const Module& module, const std::map<std::string, Symbol>& symbols);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_NOTES_H_
