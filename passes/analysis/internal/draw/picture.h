// A picture as boxes, frames and arrows, apart from how Graphviz is told of them.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_DRAW_PICTURE_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_DRAW_PICTURE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fxir::internal {

// Every string is plain text, of any length and any bytes.
struct Picture {
  enum class Style : uint8_t { kTerminal, kLayer, kBlock, kOperator, kWeight };

  // Drawn around the boxes of a module or of a nested graph.
  struct Frame {
    std::string title{};
    std::string detail{};
    size_t parent = 0;  // An earlier frame.
  };

  struct Box {
    Style style = Style::kOperator;
    size_t frame = 0;
    std::string title{};
    std::vector<std::string> details{};  // Smaller lines below the title.
    std::string tooltip{};
    double heat = -1;  // From 0 to 1 if it is shaded by cost.
  };

  struct Arrow {
    size_t from = 0;
    size_t to = 0;
    std::string label{};
    bool is_dashed = false;
  };

  std::vector<Frame> frames{1};  // The first is the whole picture.
  std::vector<Box> boxes{};
  std::vector<Arrow> arrows{};
  bool horizontal = false;
};

std::string ToDot(const Picture& picture);

// What `dot -Tformat` makes of `source`. Throws kIo, with what it said, if it is missing or fails.
std::string RunGraphviz(std::string_view source, std::string_view format);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_DRAW_PICTURE_H_
