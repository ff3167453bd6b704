// Figures as the reports of analyses print them.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_TEXT_REPORT_TEXT_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_TEXT_REPORT_TEXT_H_

#include <span>
#include <string>

#include "fxir/passes/analysis/shapes.h"

namespace fxir::internal {

std::string CountText(double count);   // "1.814 G"
std::string BytesText(double bytes);   // "3.211 MB"
std::string TimeText(double seconds);  // "45 us"

// A line for each: "s0 = 8 (its hint)".
std::string SymbolsText(std::span<const SymbolValue> symbols);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_TEXT_REPORT_TEXT_H_
