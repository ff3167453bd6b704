// Measures the graph, sketches it at a depth that fits, shades the boxes, and renders.

#include "fxir/passes/analysis/draw.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/draw/sketch.h"
#include "fxir/passes/analysis/internal/layers/layer_flow.h"
#include "fxir/passes/analysis/internal/text/report_text.h"

namespace fxir {
namespace {

using internal::Cat;
using internal::Measures;
using internal::Sketch;

Measures Measure(const GraphModule& module, const DrawOptions& options) {
  Measures measures;
  try {
    measures.values = InferShapes(module, options.cost.shapes).values;
    for (const NodeCost& cost : EstimateCost(module, options.cost).by_node) {
      measures.costs[cost.node] = cost;
    }
  } catch (const Error& error) {
    const bool is_needed = options.color != ColorBy::kNone;
    if (is_needed || !internal::OnlyShapesAreLost(error, options.cost.shapes)) throw;
  }
  return measures;
}

// 0 if the graph has no module calls.
int DeepestCall(const Graph& graph) {
  int deepest = 0;
  const ModuleCalls calls(graph);
  for (const ModuleCall& call : calls.all()) deepest = std::max(deepest, call.depth);
  return deepest;
}

bool Fits(const Sketch& sketch, const DrawOptions& options) {
  return options.max_boxes == 0 || sketch.picture.boxes.size() <= options.max_boxes;
}

Sketch MakeSketch(const GraphModule& module, const DrawOptions& options) {
  if (!options.nodes) {
    const internal::FlatModule flat(module);
    int depth = DeepestCall(flat.get().graph());
    if (options.depth > 0) depth = std::min(depth, options.depth);
    const Measures measures = depth > 0 ? Measure(flat.get(), options) : Measures();
    for (; depth > 0; --depth) {
      Sketch sketch = internal::SketchLayers(flat.get(), measures, depth, options.expand);
      if (depth == 1 || Fits(sketch, options)) return sketch;
    }
  }
  return internal::SketchNodes(module, Measure(module, options));
}

double Amount(const Cost& cost, ColorBy color) {
  switch (color) {
    case ColorBy::kMacs:
      return static_cast<double>(cost.work.macs());
    case ColorBy::kBytes:
      return static_cast<double>(cost.work.bytes_moved);
    case ColorBy::kParams:
      return static_cast<double>(cost.params);
    default:
      return cost.seconds;
  }
}

std::string Describe(double amount, ColorBy color) {
  if (color == ColorBy::kTime) return internal::TimeText(amount);
  if (color == ColorBy::kBytes) return internal::BytesText(amount);
  return Cat(internal::CountText(amount), color == ColorBy::kMacs ? " MACs" : " params");
}

void Shade(Sketch& sketch, ColorBy color) {
  double total = 0;
  double most = 0;
  bool is_complete = true;
  for (const Cost& cost : sketch.costs) {
    total += Amount(cost, color);
    most = std::max(most, Amount(cost, color));
  }
  for (size_t i = 0; i < sketch.costs.size(); ++i) {
    const Cost& cost = sketch.costs[i];
    internal::Picture::Box& box = sketch.picture.boxes[i];
    if (cost.calls == 0) continue;
    const double amount = Amount(cost, color);
    if (amount > 0) {
      box.details.push_back(
          absl::StrFormat("%s (%.1f%%)", Describe(amount, color), 100 * amount / total));
    }
    if (cost.unknown_calls > 0 && color != ColorBy::kParams) {
      box.details.emplace_back(amount > 0 ? "and some unknown" : "cost unknown");
      is_complete = false;
      if (amount == 0) continue;
    }
    box.heat = amount > 0 ? amount / most : 0;
  }
  sketch.picture.frames[0].detail = Cat(is_complete ? "" : "at least ", Describe(total, color));
}

void CheckOptions(const DrawOptions& options) {
  if (options.depth < 0) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot draw to depth ", options.depth, "; give 1 or more, or 0 for no limit"));
  }
  if (options.color == ColorBy::kTime && !options.cost.device) {
    throw Error(ErrorCode::kInvalidArgument,
                "cannot colour by time without a device; name one, such as h100");
  }
}

}  // namespace

std::string Draw(const GraphModule& module, const DrawOptions& options) {
  CheckOptions(options);
  module.Lint();
  Sketch sketch = MakeSketch(module, options);
  if (!Fits(sketch, options)) {
    throw Error(ErrorCode::kLimitExceeded,
                Cat("cannot draw: with every block folded there are still ",
                    sketch.picture.boxes.size(), " boxes, and the limit is ", options.max_boxes));
  }
  if (options.color != ColorBy::kNone) Shade(sketch, options.color);
  if (module.name() != "GraphModule") sketch.picture.frames[0].title = module.name();
  sketch.picture.horizontal = options.horizontal;
  std::string dot = internal::ToDot(sketch.picture);
  if (options.format == ImageFormat::kDot) return dot;
  return internal::RunGraphviz(dot, options.format == ImageFormat::kSvg ? "svg" : "png");
}

}  // namespace fxir
