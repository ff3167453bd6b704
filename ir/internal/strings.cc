// Python's reserved words and float format, spelling suggestions, and column layout.

#include "fxir/ir/internal/strings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace fxir::internal {
namespace {

using WordSet = absl::flat_hash_set<absl::string_view>;

constexpr char kKeywords[] =
    "False None True and as assert async await break class continue def del elif else except "
    "finally for from global if import in is lambda nonlocal not or pass raise return try while "
    "with yield";

constexpr char kBuiltinsAndGlobals[] =
    "abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable chr classmethod "
    "compile complex copyright credits delattr dict dir divmod enumerate eval exec exit filter "
    "float format frozenset getattr globals hasattr hash help hex id input int isinstance "
    "issubclass iter len license list locals map max memoryview min next object oct open ord pow "
    "print property quit range repr reversed round set setattr slice sorted staticmethod str sum "
    "super tuple type vars zip __build_class__ __debug__ __doc__ __import__ __loader__ __name__ "
    "__package__ __spec__ Ellipsis NotImplemented ArithmeticError AssertionError AttributeError "
    "BaseException BaseExceptionGroup BlockingIOError BrokenPipeError BufferError BytesWarning "
    "ChildProcessError ConnectionAbortedError ConnectionError ConnectionRefusedError "
    "ConnectionResetError DeprecationWarning EOFError EncodingWarning EnvironmentError Exception "
    "ExceptionGroup FileExistsError FileNotFoundError FloatingPointError FutureWarning "
    "GeneratorExit IOError ImportError ImportWarning IndentationError IndexError InterruptedError "
    "IsADirectoryError KeyError KeyboardInterrupt LookupError MemoryError ModuleNotFoundError "
    "NameError NotADirectoryError NotImplementedError OSError OverflowError "
    "PendingDeprecationWarning PermissionError ProcessLookupError RecursionError ReferenceError "
    "ResourceWarning RuntimeError RuntimeWarning StopAsyncIteration StopIteration SyntaxError "
    "SyntaxWarning SystemError SystemExit TabError TimeoutError TypeError UnboundLocalError "
    "UnicodeDecodeError UnicodeEncodeError UnicodeError UnicodeTranslateError UnicodeWarning "
    "UserWarning ValueError Warning ZeroDivisionError "
    "inf nan NoneType torch device fx_pytree pytree";

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t substituted = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({substituted, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

size_t Utf8Length(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

bool IsIdentifier(std::string_view text) {
  return !text.empty() && !absl::ascii_isdigit(text[0]) &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

bool IsPythonKeyword(std::string_view text) {
  static const WordSet kWords = absl::StrSplit(kKeywords, ' ');
  return kWords.contains(Piece(text));
}

bool IsReservedName(std::string_view text) {
  static const WordSet kWords = absl::StrSplit(kBuiltinsAndGlobals, ' ');
  return kWords.contains(Piece(text)) || IsPythonKeyword(text);
}

std::string JoinPath(std::string_view parent, std::string_view child) {
  return Cat(parent, parent.empty() || child.empty() ? "" : ".", child);
}

std::string WithModernPrefix(std::string_view function) {
  if (Consume(function, "_operator.")) return Cat("operator.", function);
  if (Consume(function, "torch._ops.")) return Cat("torch.ops.", function);
  return std::string(function);
}

std::string FloatRepr(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  std::array<char, 32> buffer{};
  std::string text(buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value,
                                                std::chars_format::scientific)
                                      .ptr);
  const size_t e = text.find('e');
  const int exponent = std::stoi(text.substr(e + 1));
  if (exponent < -4 || exponent >= 16) return text;

  // Move the point within the shortest digits, as Python does.
  std::string digits = text.substr(0, e);
  std::erase_if(digits, [](char c) { return c == '.' || c == '-'; });
  if (exponent < 0) digits.insert(0, -exponent, '0');
  const size_t point = std::max(exponent, 0) + 1;
  if (digits.size() <= point) digits.resize(point + 1, '0');
  return Cat(std::signbit(value) ? "-" : "", digits.substr(0, point), ".", digits.substr(point));
}

std::string DidYouMean(std::string_view word, std::span<const std::string> candidates) {
  constexpr size_t kLongestWord = 256;  // The distance is quadratic in it.
  constexpr size_t kMostSuggestions = 3;
  if (word.size() > kLongestWord) return "";
  size_t best = std::max<size_t>(2, word.size() / 3);
  std::vector<std::string_view> nearest;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > word.size() + best || word.size() > candidate.size() + best) continue;
    const size_t distance = EditDistance(word, candidate);
    if (distance < best) nearest.clear();
    best = std::min(best, distance);
    if (distance == best && nearest.size() < kMostSuggestions) nearest.emplace_back(candidate);
  }
  std::string text;
  for (const std::string_view name : nearest) {
    Append(text, text.empty() ? "; did you mean '" : " or '", name, "'");
  }
  return text.empty() ? text : text + "?";
}

std::vector<size_t> ColumnWidths(const std::vector<std::vector<std::string>>& rows) {
  constexpr size_t kWidestCell = 100;
  std::vector<size_t> widths(rows.empty() ? 0 : rows[0].size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const size_t length = Utf8Length(row[i]);
      if (length <= kWidestCell) widths[i] = std::max(widths[i], length);
    }
  }
  return widths;
}

std::string AlignColumns(const std::vector<std::vector<std::string>>& rows, size_t text_columns) {
  const std::vector<size_t> widths = ColumnWidths(rows);
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], Utf8Length(row[i])), ' ');
      Append(text, i == 0 ? "" : "  ", i < text_columns ? row[i] + padding : padding + row[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace fxir::internal
