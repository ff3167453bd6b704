// A memory plan as a table, as JSON and as a picture.

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/text/report_text.h"
#include "fxir/passes/analysis/memory_plan.h"

namespace fxir {
namespace {

using internal::Append;
using internal::Cat;
using Json = nlohmann::ordered_json;

std::string BytesText(int64_t bytes) { return internal::BytesText(static_cast<double>(bytes)); }

std::string LabelOf(const PlannedBuffer& buffer) {
  return buffer.item ? Cat(buffer.name, "[", *buffer.item, "]") : buffer.name;
}

std::string Totals(const MemoryPlan& plan) {
  const size_t count = plan.buffers().size();
  return Cat("An arena of ", BytesText(plan.size()), " holds ", count,
             count == 1 ? " buffer" : " buffers", ", of which at most ",
             BytesText(plan.lower_bound()), " are alive at once");
}

// A path in the module table may hold any bytes.
std::string XmlText(const std::string& text) {
  const std::string quoted = Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
  std::string escaped;
  for (const char c : quoted.substr(1, quoted.size() - 2)) {
    escaped += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
  }
  return escaped;
}

// Steps run to the right and addresses upwards.
class ArenaPicture {
 public:
  explicit ArenaPicture(const MemoryPlan& plan)
      : plan_(plan),
        step_width_(kWidth / static_cast<double>(std::max<size_t>(plan.steps().size(), 1))),
        byte_height_(kHeight / static_cast<double>(std::max<int64_t>(plan.size(), 1))) {}

  std::string Draw() && {
    absl::StrAppendFormat(&svg_,
                          "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %g %g\" "
                          "font-family=\"sans-serif\" font-size=\"12\">\n"
                          "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
                          kLeft + kWidth + kMargin, kTop + kHeight + 2 * kMargin);
    Text(kLeft, kTop - 14, "start", Totals(plan_));
    Axes();
    for (const PlannedBuffer& buffer : plan_.buffers()) Box(buffer);
    Rule(plan_.lower_bound(), "stroke=\"#c0392b\" stroke-dasharray=\"6 4\"");
    svg_ += "</svg>\n";
    return std::move(svg_);
  }

 private:
  static constexpr double kWidth = 1000;
  static constexpr double kHeight = 480;
  static constexpr double kLeft = 80;
  static constexpr double kTop = 36;
  static constexpr double kMargin = 24;
  static constexpr double kLetterWidth = 7;
  static constexpr int kTicks = 4;

  double X(size_t step) const { return kLeft + static_cast<double>(step) * step_width_; }
  double Y(int64_t byte) const { return kTop + kHeight - static_cast<double>(byte) * byte_height_; }

  void Text(double x, double y, const char* anchor, const std::string& text) {
    absl::StrAppendFormat(&svg_, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>\n", x, y,
                          anchor, XmlText(text));
  }

  void Rule(int64_t byte, const char* style) {
    absl::StrAppendFormat(&svg_, "<path d=\"M%g %.1fh%g\" %s/>\n", kLeft, Y(byte), kWidth, style);
  }

  void Axes() {
    for (int tick = 0; tick <= kTicks; ++tick) {
      const int64_t byte = plan_.size() / kTicks * tick;
      const size_t step = plan_.steps().size() * tick / kTicks;
      Rule(byte, "stroke=\"#d0d7de\"");
      Text(kLeft - 6, Y(byte) + 4, "end", BytesText(byte));
      Text(X(step), Y(0) + 16, "middle", Cat(step));
    }
    Text(kLeft + kWidth / 2, Y(0) + 36, "middle", "step");
  }

  // Buffers of one size have one colour.
  void Box(const PlannedBuffer& buffer) {
    const double width = X(buffer.last + 1) - X(buffer.first);
    const double top = Y(buffer.offset + buffer.size);
    const double height = Y(buffer.offset) - top;
    const double hue = std::fmod(47 * std::log2(static_cast<double>(buffer.size) + 1), 360);
    const std::string label = LabelOf(buffer);
    absl::StrAppendFormat(&svg_,
                          "<rect x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\" "
                          "fill=\"hsl(%.0f,60%%,75%%)\" stroke=\"#57606a\" stroke-width=\"0.3\">"
                          "<title>%s: %s at %d, steps %d to %d</title></rect>\n",
                          X(buffer.first), top, width, height, hue, XmlText(label),
                          BytesText(buffer.size), buffer.offset, buffer.first, buffer.last);
    if (height >= 14 && width >= kLetterWidth * static_cast<double>(label.size() + 1)) {
      Text(X(buffer.first) + width / 2, top + height / 2 + 4, "middle", label);
    }
  }

  const MemoryPlan& plan_;
  const double step_width_;
  const double byte_height_;
  std::string svg_;
};

}  // namespace

std::string MemoryPlanTable(const MemoryPlan& plan) {
  std::vector<std::vector<std::string>> rows = {{"buffer", "offset", "bytes", "first", "last"}};
  for (const PlannedBuffer& buffer : plan.buffers()) {
    rows.push_back({LabelOf(buffer), Cat(buffer.offset), Cat(buffer.size), Cat(buffer.first),
                    Cat(buffer.last)});
  }
  std::string text = internal::AlignColumns(rows, 1);
  Append(text, "\n", Totals(plan), "\n", internal::SymbolsText(plan.symbols()));
  return text;
}

std::string MemoryPlanJson(const MemoryPlan& plan) {
  Json json = {{"size", plan.size()},
               {"lower_bound", plan.lower_bound()},
               {"symbols", Json::array()},
               {"buffers", Json::array()},
               {"steps", plan.steps()}};
  for (const auto& [name, value, is_hint] : plan.symbols()) {
    json["symbols"].push_back({{"name", name}, {"value", value}, {"is_hint", is_hint}});
  }
  for (const PlannedBuffer& buffer : plan.buffers()) {
    json["buffers"].push_back(
        {{"name", buffer.name},
         {"item", buffer.item ? Json(*buffer.item) : Json()},
         {"offset", buffer.offset},
         {"size", buffer.size},
         {"symbolic_size", buffer.symbolic_size ? Json(buffer.symbolic_size->ToString()) : Json()},
         {"first", buffer.first},
         {"last", buffer.last}});
  }
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string MemoryPlanSvg(const MemoryPlan& plan) { return ArenaPicture(plan).Draw(); }

}  // namespace fxir
