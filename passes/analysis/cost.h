// What a model costs to run: arithmetic, memory traffic, parameters, peak memory and time.

#ifndef FXIR_PASSES_ANALYSIS_COST_H_
#define FXIR_PASSES_ANALYSIS_COST_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/analysis/device.h"
#include "fxir/passes/analysis/shapes.h"
#include "fxir/passes/analysis/work.h"

namespace fxir {

struct CostOptions {
  ShapeOptions shapes{};
  std::optional<Device> device{};  // Without one, no time is predicted.
};

// What most of a predicted time goes to. kNone for what launches no kernel.
enum class Bound : uint8_t { kNone, kOverhead, kMemory, kCompute };

// "none", "overhead", "memory" or "compute".
std::string_view BoundName(Bound bound);

// The cost of one call, or of a group of calls.
struct Cost {
  std::string name{};  // A node's or an operator's name, or a module's path.
  Work work{};
  int64_t calls = 0;
  int64_t unknown_calls = 0;  // Those of `calls` that the other figures leave out.
  int64_t params = 0;         // Elements of parameters. Each counts for the first call to read it.
  int64_t peak_memory = 0;    // The most bytes of activations alive during one of the calls.
  double seconds = 0;
  Bound bound = Bound::kNone;
};

struct NodeCost : Cost {
  const Node* node = nullptr;
  std::string op{};  // Its name in CostReport::by_operator.
  Value value{};
};

struct CostReport {
  // Its `params` are all that the module holds, read or not; tied ones count once.
  Cost total{};
  // Each call of the graph, in order. The call of a nested graph includes all that runs in it.
  std::vector<NodeCost> by_node{};
  // These two look into nested graphs. Operators are in order of first call. Modules are too,
  // each before the modules within it, whose costs it includes.
  std::vector<Cost> by_operator{};
  std::vector<Cost> by_module{};
  std::vector<UnknownNode> unknown{};  // Each call that is not counted, and input without a shape.
  std::vector<SymbolValue> symbols{};
  std::string device{};  // Empty if no time was predicted.
};

// Infers shapes afresh, and prices each call. Needs no weights. O(size).
// Throws as InferShapes does.
CostReport EstimateCost(const GraphModule& module, const CostOptions& options = {});

enum class CostView : uint8_t { kOperator, kModule, kNode };

// A table of one view, then the totals, the symbols' values and what is unknown. Modules are
// listed down to `depth` parts of a path.
std::string CostTable(const CostReport& report, CostView view = CostView::kOperator, int depth = 2);

// The whole report as a JSON object.
std::string CostJson(const CostReport& report);

}  // namespace fxir

#endif  // FXIR_PASSES_ANALYSIS_COST_H_
