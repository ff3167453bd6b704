// A text as it was pasted or logged, rearranged so that a reader sees each message whole.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_PASTE_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_PASTE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fxir::internal::text {

// The lines lose their log prefixes and are sorted into *streams*, one for each process and logger,
// with a kBreakLine between them. So ranks that interleave come apart again, and so do a graph and
// the warnings that were logged in the middle of it. The code that a traceback or a warning quotes
// is taken out.
class Paste {
 public:
  struct Place {
    size_t line;    // In the original text, from 0.
    size_t column;  // In characters, from 0.
  };

  // Throws kLimitExceeded past kMaxLines.
  explicit Paste(std::string_view original);

  std::string& text() { return text_; }

  // These take a position within text(), or its end. PlaceOf also takes null, for the start.
  Place PlaceOf(const char* position) const;
  // Which process wrote it: "[rank1]". Empty if the log does not say.
  std::string_view ProcessOf(const char* position) const;

 private:
  struct Origin {
    uint32_t offset;  // Of the line in text().
    uint32_t line;
    uint32_t column;  // How many characters were taken off its front.
    uint32_t stream;
  };

  const Origin& OriginOf(const char* position) const;

  std::string text_;
  std::vector<Origin> origins_;
  std::vector<std::string> processes_;  // By stream.
};

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_PASTE_H_
