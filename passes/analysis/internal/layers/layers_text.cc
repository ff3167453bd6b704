// The layer graph for people, as a table, and for programs, as JSON.

#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <utility>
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

constexpr size_t kMostListed = 4;

// A layer on a residual stream has every earlier one as an input, and the latest say the most. So
// `inputs` need only hold the last kMostListed of all `count`.
std::vector<std::string> RowOf(const Layer& layer, std::span<const std::string> inputs,
                               size_t count) {
  return {layer.id, layer.type.substr(layer.type.rfind('.') + 1), ResultsText(layer.results),
          count <= kMostListed
              ? absl::StrJoin(inputs, ", ")
              : internal::Cat(absl::StrJoin(inputs.last(2), ", "), " and ", count - 2, " earlier")};
}

std::string WithHeading(std::vector<std::vector<std::string>> rows) {
  rows.insert(rows.begin(), std::vector<std::string>{"layer", "class", "result", "inputs"});
  return internal::AlignColumns(rows, rows[0].size());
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
  std::vector<std::vector<std::string>> rows;
  for (const Layer& layer : layers) rows.push_back(RowOf(layer, layer.inputs, layer.inputs.size()));
  return WithHeading(std::move(rows));
}

std::string LayersTable(const LayerGraph& graph) {
  const std::span<const Layer> layers = graph.layers();
  std::vector<std::vector<std::string>> rows;
  for (size_t index = 0; index < layers.size(); ++index) {
    std::vector<std::string> latest;
    for (const size_t input : graph.InputsOf(index, kMostListed))
      latest.push_back(layers[input].id);
    rows.push_back(RowOf(layers[index], latest, graph.NumInputs(index)));
  }
  return WithHeading(std::move(rows));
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
