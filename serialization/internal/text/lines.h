// Recognising the lines around a graph, whichever form it has.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_LINES_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_LINES_H_

#include <cstddef>
#include <string_view>
#include <vector>

namespace fxir::internal::text {

// Far more than kMaxNodes, so that this only bounds the memory that the lines' index takes.
inline constexpr size_t kMaxLines = size_t{1} << 25;

// A line that Paste puts between texts of different origin. No graph goes on past it.
inline constexpr std::string_view kBreakLine = "\f";

// The comment with which Inductor introduces the nodes of a kernel.
inline constexpr std::string_view kKernelHeader = "Graph fragment:";

// Throws kLimitExceeded past kMaxLines.
std::vector<std::string_view> SplitLines(std::string_view text);

// In columns, with a tab stop every 8.
size_t IndentOf(std::string_view line);

// Where `def forward(` starts, unless it is in a string or in quoted code; else npos.
size_t FindForward(std::string_view line);

// The functions below take trimmed lines.

// `Forward graph 1` for `===== Forward graph 1 =====`; empty for any other line.
std::string_view BannerOf(std::string_view line);

// Whether the line says that lines were left out: `...`, `[...]`, `<snip>`.
bool IsGap(std::string_view line);

// Whether a logger's message could be the first line of a graph, or its title.
bool MayOpenGraph(std::string_view message);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_LINES_H_
