// The layer graph for people, as a table, and for programs, as JSON.

#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/text/report_text.h"
#include "fxir/passes/analysis/layers.h"

namespace fxir {
namespace {

using Json = nlohmann::ordered_json;

std::string ResultsText(const std::vector<Value>& results) {
  return absl::StrJoin(results, ", ",
                       [](std::string* out, const Value& value) { *out += value.ToString(); });
}

// A layer on a residual stream has every earlier one as an input. The latest say the most.
std::string InputsText(std::span<const std::string> inputs) {
  constexpr size_t kMostListed = 4;
  if (inputs.size() <= kMostListed) return absl::StrJoin(inputs, ", ");
  const std::span<const std::string> latest = inputs.last(2);
  return internal::Cat(absl::StrJoin(latest, ", "), " and ", inputs.size() - 2, " earlier");
}

// Null for what is unknown or no tensor. A size that depends on data is its expression.
Json ToJson(const std::vector<Value>& values) {
  Json list = Json::array();
  for (const Value& value : values) {
    Json& entry = list.emplace_back();
    if (!value.is_tensor()) continue;
    entry = {{"dtype", DTypeName(value.tensor().dtype)}, {"shape", Json::array()}};
    for (const Expr& size : value.tensor().sizes) {
      entry["shape"].push_back(size.is_int() ? Json(size.as_int()) : Json(size.ToString()));
    }
  }
  return list;
}

}  // namespace

std::string LayersTable(std::span<const Layer> layers) {
  std::vector<std::vector<std::string>> rows = {{"layer", "class", "result", "inputs"}};
  for (const Layer& layer : layers) {
    rows.push_back({layer.id, layer.type.substr(layer.type.rfind('.') + 1),
                    ResultsText(layer.results), InputsText(layer.inputs)});
  }
  return internal::AlignColumns(rows, rows[0].size());
}

std::string LayersJson(std::span<const Layer> layers) {
  std::string text = "[";
  for (const Layer& layer : layers) {
    Json object = {{"id", layer.id},
                   {"type", layer.type},
                   {"inputs", layer.inputs},
                   {"outputs", layer.outputs},
                   {"arguments", ToJson(layer.arguments)},
                   {"results", ToJson(layer.results)},
                   {"nodes", Json::array()}};
    for (const Node* node : layer.nodes) object["nodes"].push_back(node->name());
    internal::Append(text, &layer == layers.data() ? "\n" : ",\n",
                     object.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return text + "\n]\n";
}

}  // namespace fxir
