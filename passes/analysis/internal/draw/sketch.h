// Decides what a picture of a model shows: which nodes share a box, and what is written where.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_DRAW_SKETCH_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_DRAW_SKETCH_H_

#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/cost.h"
#include "fxir/passes/analysis/internal/draw/picture.h"

namespace fxir::internal {

// What is known of the nodes of one graph. Anything may be missing.
struct Measures {
  NodeMap<Value> values;
  NodeMap<Cost> costs;
};

struct Sketch {
  Picture picture;
  std::vector<Cost> costs;  // Of each box. One of a nested graph has no calls.
};

// A box for each node of `module` and of the graphs that it names.
Sketch SketchNodes(const GraphModule& module, const Measures& measures);

// A box for each input, layer and run of operators of `flat`, whose nested graphs are inlined.
Sketch SketchLayers(const GraphModule& flat, const Measures& measures, int depth, bool expand);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_DRAW_SKETCH_H_
