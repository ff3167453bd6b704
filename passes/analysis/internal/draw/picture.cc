// Writes DOT. Boxes and frames go by number, so text from the model appears only escaped, within
// labels and tooltips.

#include "fxir/passes/analysis/internal/draw/picture.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

constexpr size_t kLongestLabel = 48;
constexpr size_t kLongestTooltip = 400;

// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf8   ? 0
                        : lead >= 0xf0 ? 4
                        : lead >= 0xe0 ? 3
                        : lead >= 0xc0 ? 2
                                       : 0;
  if (length == 0 || length > text.size()) return 0;
  uint32_t code = lead & (0xff >> (length + 1));
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool is_excluded = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff;
  return code >= kLeast[length] && code <= 0x10ffff && !is_excluded ? length : 0;
}

// Safe both in a quoted string and in an HTML label: Graphviz reads entities and backslash escapes
// in each.
std::string Escape(std::string_view text, size_t most_characters = kLongestLabel) {
  std::string out;
  for (size_t count = 0; !text.empty(); ++count) {
    if (count == most_characters) return out + "...";
    const size_t length = PrintableLength(text);
    switch (length == 0 ? '?' : text[0]) {
      case '?':
        out += '?';
        break;
      case '&':
        out += "&amp;";
        break;
      case '<':
        out += "&lt;";
        break;
      case '>':
        out += "&gt;";
        break;
      case '"':
        out += "&quot;";
        break;
      case ']':
        out += "&#93;";
        break;
      case '\\':
        out += "\\\\";
        break;
      default:
        out += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out.empty() ? " " : out;  // An empty element is a syntax error.
}

// Graphviz reads the backslash escapes of a box's tooltip twice, unlike those of a frame's.
std::string BoxTooltip(std::string_view text) {
  return absl::StrReplaceAll(Escape(text, kLongestTooltip), {{"\\", "\\\\"}});
}

std::string Small(std::string_view text) {
  return Cat("<font point-size=\"9\" color=\"#373e47\">", Escape(text), "</font>");
}

// From pale yellow to a red on which black is still legible. The root keeps small costs apart.
std::string HeatColor(double heat) {
  constexpr std::array<double, 3> kCold = {255, 252, 235};
  constexpr std::array<double, 3> kHot = {252, 160, 120};
  const double share = std::sqrt(std::clamp(heat, 0.0, 1.0));
  std::string color = "#";
  for (size_t i = 0; i < 3; ++i) {
    absl::StrAppendFormat(&color, "%02x", std::lround(kCold[i] + (kHot[i] - kCold[i]) * share));
  }
  return color;
}

struct Look {
  std::string_view attributes;
  std::string_view fill;
};

Look LookOf(Picture::Style style) {
  switch (style) {
    case Picture::Style::kTerminal:
      return {"shape=ellipse style=filled margin=0.02", "#d9f0dd"};
    case Picture::Style::kLayer:
      return {"style=filled", "#d8e8fb"};
    case Picture::Style::kBlock:
      return {"shape=box3d style=filled", "#c4daf7"};
    case Picture::Style::kWeight:
      return {"shape=note style=filled fontsize=9 height=0.2", "#eeeeee"};
    case Picture::Style::kOperator:
      break;
  }
  return {"style=\"filled,rounded\"", "#ffffff"};
}

class DotWriter {
 public:
  explicit DotWriter(const Picture& picture)
      : picture_(picture), frames_in_(picture.frames.size()), boxes_in_(picture.frames.size()) {
    for (size_t i = 1; i < picture.frames.size(); ++i) {
      frames_in_[picture.frames[i].parent].push_back(i);
    }
    for (size_t i = 0; i < picture.boxes.size(); ++i)
      boxes_in_[picture.boxes[i].frame].push_back(i);
  }

  std::string Write() {
    Append(out_, "digraph model {\n  graph [rankdir=", picture_.horizontal ? "LR" : "TB",
           " ranksep=0.16 nodesep=0.25 pad=0.1 newrank=true fontname=Helvetica fontsize=13"
           " labelloc=t];\n"
           "  node [shape=box fontname=Helvetica fontsize=11 height=0.3 margin=\"0.12,0.04\""
           " color=\"#768390\"];\n"
           "  edge [fontname=Helvetica fontsize=9 fontcolor=\"#57606a\" color=\"#57606a\""
           " arrowsize=0.6];\n");
    WriteFrame(0, 1);
    for (const Picture::Arrow& arrow : picture_.arrows) {
      Append(out_, "  n", arrow.from, " -> n", arrow.to);
      if (arrow.is_dashed) out_ += " [style=dashed]";
      if (!arrow.label.empty()) Append(out_, " [label=\" ", Escape(arrow.label), " \"]");
      out_ += ";\n";
    }
    return out_ + "}\n";
  }

 private:
  // Frames nest no deeper than modules do.
  void WriteFrame(size_t index, size_t level) {
    const Picture::Frame& frame = picture_.frames[index];
    const std::string indent(2 * std::min<size_t>(level, 16), ' ');
    Append(out_, indent, "label=<", Escape(frame.title), frame.detail.empty() ? "" : "  ",
           frame.detail.empty() ? "" : Small(frame.detail), ">;\n");
    if (index != 0) {
      Append(out_, indent, "graph [style=\"filled,rounded\" color=\"#c5ccd3\" fillcolor=\"",
             level % 2 == 0 ? "#f4f6f8" : "#ffffff", "\" fontsize=11 labeljust=l tooltip=\"",
             Escape(frame.title), "\"];\n");
    }
    for (const size_t box : boxes_in_[index]) WriteBox(box, indent);
    for (const size_t inner : frames_in_[index]) {
      Append(out_, indent, "subgraph cluster_", inner, " {\n");
      WriteFrame(inner, level + 1);
      Append(out_, indent, "}\n");
    }
  }

  void WriteBox(size_t index, const std::string& indent) {
    const Picture::Box& box = picture_.boxes[index];
    const Look look = LookOf(box.style);
    // Lines that are not rows of a table touch, and hide each other's underscores.
    Append(out_, indent, "n", index,
           " [label=<<table border=\"0\" cellspacing=\"0\" cellpadding=\"1\"><tr><td>",
           Escape(box.title));
    for (const std::string& detail : box.details) Append(out_, "</td></tr><tr><td>", Small(detail));
    Append(out_, "</td></tr></table>> ", look.attributes, " fillcolor=\"",
           box.heat < 0 ? std::string(look.fill) : HeatColor(box.heat), "\" tooltip=\"",
           BoxTooltip(box.tooltip), "\"];\n");
  }

  const Picture& picture_;
  std::vector<std::vector<size_t>> frames_in_;
  std::vector<std::vector<size_t>> boxes_in_;
  std::string out_;
};

}  // namespace

std::string ToDot(const Picture& picture) { return DotWriter(picture).Write(); }

}  // namespace fxir::internal
