// A cost report for people, as a table, and for programs, as JSON.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/cost.h"
#include "fxir/passes/analysis/internal/text/report_text.h"

namespace fxir {
namespace {

using internal::Append;
using internal::BytesText;
using internal::Cat;
using internal::CountText;
using internal::TimeText;
using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

constexpr size_t kMostUnknownListed = 20;

class Table {
 public:
  // The `labels` head columns of text, which come before the figures.
  Table(Row labels, bool has_times) : labels_(labels.size()), has_times_(has_times) {
    labels.insert(labels.end(), {"calls", "MACs", "other FLOPs", "moved", "params", "peak"});
    if (has_times) labels.insert(labels.end(), {"time", "bound"});
    rows_.push_back(std::move(labels));
  }

  void Add(Row row, const Cost& cost) {
    // A figure that leaves calls out must not pass for the whole.
    const auto figure = [&](bool is_zero, const std::string& text) {
      if (cost.unknown_calls == 0) return is_zero ? "-" : text;
      return is_zero ? "?" : Cat(">", text);
    };
    const Work& work = cost.work;
    row.resize(labels_);
    row.insert(row.end(),
               {Cat(cost.calls), figure(work.macs() == 0, CountText(work.macs())),
                figure(work.other_flops == 0, CountText(work.other_flops)),
                figure(work.bytes_moved == 0, BytesText(work.bytes_moved)),
                cost.params == 0 ? "-" : CountText(cost.params), BytesText(cost.peak_memory)});
    if (has_times_) {
      row.push_back(figure(cost.seconds == 0, TimeText(cost.seconds)));
      row.emplace_back(cost.bound == Bound::kNone ? "-" : BoundName(cost.bound));
    }
    rows_.push_back(std::move(row));
  }

  std::string ToString() const { return internal::AlignColumns(rows_, labels_); }

 private:
  size_t labels_;
  bool has_times_;
  std::vector<Row> rows_;
};

std::string ViewTable(const CostReport& report, CostView view, int depth) {
  Table table(view == CostView::kNode     ? Row{"node", "operator", "result"}
              : view == CostView::kModule ? Row{"module"}
                                          : Row{"operator"},
              !report.device.empty());
  if (view == CostView::kNode) {
    for (const NodeCost& cost : report.by_node)
      table.Add({cost.name, cost.op, cost.value.ToString()}, cost);
  } else if (view == CostView::kModule) {
    for (const Cost& cost : report.by_module) {
      const auto level = std::ranges::count(cost.name, '.');
      if (level < depth) table.Add({std::string(2 * level, ' ') + cost.name}, cost);
    }
  } else {
    std::vector<Cost> costs = report.by_operator;
    std::ranges::sort(costs, std::greater(), [](const Cost& cost) {
      return std::tuple(cost.seconds, cost.work.macs(), cost.work.bytes_moved, cost.name);
    });
    for (const Cost& cost : costs) table.Add({cost.name}, cost);
  }
  table.Add({"total"}, report.total);
  return table.ToString();
}

std::string Summary(const CostReport& report) {
  const Work& work = report.total.work;
  std::string text =
      Cat("MACs: ", CountText(work.macs()), " (matrix products ", CountText(work.matmul_macs),
          ", convolutions ", CountText(work.conv_macs), ", attention ",
          CountText(work.attention_macs), ")\nFLOPs: ", CountText(work.flops()),
          " in those, at 2 a MAC, and ", CountText(work.other_flops), " besides\n");
  if (!report.device.empty()) {
    Append(text, "Predicted on ", report.device, ": ", TimeText(report.total.seconds), "\n");
  }
  text += internal::SymbolsText(report.symbols);
  if (report.unknown.empty()) return text;
  Append(text, "\nNot counted: ", report.total.unknown_calls, " of ", report.total.calls,
         " calls\n");
  for (size_t i = 0; i < std::min(report.unknown.size(), kMostUnknownListed); ++i) {
    Append(text, "  ", report.unknown[i].node, ": ", report.unknown[i].reason, "\n");
  }
  if (report.unknown.size() > kMostUnknownListed) {
    Append(text, "  and ", report.unknown.size() - kMostUnknownListed, " more\n");
  }
  return text;
}

Json ToJson(const Cost& cost, bool has_times) {
  const Work& work = cost.work;
  return {{"name", cost.name},
          {"calls", cost.calls},
          {"unknown_calls", cost.unknown_calls},
          {"macs", work.macs()},
          {"flops", work.flops()},
          {"matmul_macs", work.matmul_macs},
          {"conv_macs", work.conv_macs},
          {"attention_macs", work.attention_macs},
          {"other_flops", work.other_flops},
          {"bytes_moved", work.bytes_moved},
          {"params", cost.params},
          {"peak_memory", cost.peak_memory},
          {"seconds", has_times ? Json(cost.seconds) : Json()},
          {"bound", has_times ? Json(BoundName(cost.bound)) : Json()}};
}

}  // namespace

std::string CostTable(const CostReport& report, CostView view, int depth) {
  return Cat(ViewTable(report, view, depth), "\n", Summary(report));
}

std::string CostJson(const CostReport& report) {
  const bool has_times = !report.device.empty();
  Json json = {{"total", ToJson(report.total, has_times)},
               {"device", has_times ? Json(report.device) : Json()}};
  for (const char* key : {"symbols", "unknown", "by_operator", "by_module", "by_node"}) {
    json[key] = Json::array();
  }
  for (const auto& [name, value, is_hint] : report.symbols) {
    json["symbols"].push_back({{"name", name}, {"value", value}, {"is_hint", is_hint}});
  }
  for (const auto& [node, reason] : report.unknown) {
    json["unknown"].push_back({{"node", node}, {"reason", reason}});
  }
  for (const Cost& cost : report.by_operator)
    json["by_operator"].push_back(ToJson(cost, has_times));
  for (const Cost& cost : report.by_module) json["by_module"].push_back(ToJson(cost, has_times));
  for (const NodeCost& cost : report.by_node) {
    Json& row = json["by_node"].emplace_back(ToJson(cost, has_times));
    row["operator"] = cost.op;
    row["result"] = cost.value.ToString();
  }
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace fxir
