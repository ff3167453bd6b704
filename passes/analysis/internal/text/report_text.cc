// Figures have four digits and decimal prefixes.

#include "fxir/passes/analysis/internal/text/report_text.h"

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

std::string SymbolsText(std::span<const SymbolValue> symbols) {
  std::string text;
  for (const SymbolValue& symbol : symbols) {
    Append(text, symbol.name, " = ", symbol.value,
           symbol.is_hint ? " (its hint)\n" : " (as given)\n");
  }
  return text;
}

}  // namespace fxir::internal
