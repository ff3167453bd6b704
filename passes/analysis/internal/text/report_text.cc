// Figures have four digits and decimal prefixes.

#include "fxir/passes/analysis/internal/text/report_text.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/str_format.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

// `amount` in the largest of `units` that leaves it at least 1; each is 1000 times the last.
std::string Scaled(double amount, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; amount >= 999.95 && unit + 1 != units.end(); ++unit) amount /= 1000;
  return absl::StrFormat("%.4g%s", amount, *unit);
}

}  // namespace

std::string CountText(double count) { return Scaled(count, {"", " k", " M", " G", " T", " P"}); }

std::string BytesText(double bytes) {
  return Scaled(bytes, {" B", " kB", " MB", " GB", " TB", " PB"});
}

std::string TimeText(double seconds) { return Scaled(seconds * 1e6, {" us", " ms", " s"}); }

std::string AlignColumns(const std::vector<std::vector<std::string>>& rows, size_t text_columns) {
  constexpr size_t kWidestColumn = 80;  // A longer cell pushes the rest of its own row only.
  std::vector<size_t> widths(rows.empty() ? 0 : rows[0].size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(row[i].size(), kWidestColumn));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], row[i].size()), ' ');
      Append(text, i == 0 ? "" : "  ", i < text_columns ? row[i] + padding : padding + row[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace fxir::internal
