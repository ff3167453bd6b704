// Figures and columns as the reports of analyses print them.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_TEXT_REPORT_TEXT_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_TEXT_REPORT_TEXT_H_

#include <cstddef>
#include <string>
#include <vector>

namespace fxir::internal {

std::string CountText(double count);   // "1.814 G"
std::string BytesText(double bytes);   // "3.211 MB"
std::string TimeText(double seconds);  // "45 us"

// A line for each row. The first `text_columns` are aligned left and the others right. All rows
// have as many cells as the first.
std::string AlignColumns(const std::vector<std::vector<std::string>>& rows, size_t text_columns);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_TEXT_REPORT_TEXT_H_
