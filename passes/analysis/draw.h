// Pictures of a model, as Graphviz's DOT and, through its `dot` program, as SVG and PNG.

#ifndef FXIR_PASSES_ANALYSIS_DRAW_H_
#define FXIR_PASSES_ANALYSIS_DRAW_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/analysis/cost.h"

namespace fxir {

enum class ImageFormat : uint8_t { kDot, kSvg, kPng };

// The cost by which boxes are shaded. kTime needs a device.
enum class ColorBy : uint8_t { kNone, kMacs, kBytes, kParams, kTime };

struct DrawOptions {
  ImageFormat format = ImageFormat::kDot;

  // Draws each node as it is, with weights and nested graphs. Otherwise there is a box for each
  // layer, and for each run of operators between layers. A graph with no layers is drawn as nodes.
  bool nodes = false;
  int depth = 0;        // These two are as in LayerOptions, and do not apply to `nodes`.
  bool expand = false;  //

  // If positive, blocks are folded until the picture has no more boxes than this.
  size_t max_boxes = 0;

  bool horizontal = false;  // Left to right, and not top to bottom.
  ColorBy color = ColorBy::kNone;
  CostOptions cost{};  // Also gives the sizes for the shapes on the edges.
};

// The bytes of the picture: boxes grouped by module, with shapes on the edges. Names stay text,
// whatever they hold. DOT takes O(size); the others run `dot` from PATH, with no shell.
//
// Throws kIo if `dot` is missing or fails, kLimitExceeded if no folding meets `max_boxes`, and as
// EstimateCost does if shapes or colours were asked for. Otherwise wrong shapes are left out.
std::string Draw(const GraphModule& module, const DrawOptions& options = {});

}  // namespace fxir

#endif  // FXIR_PASSES_ANALYSIS_DRAW_H_
