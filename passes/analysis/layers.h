// The model as its author thinks of it: calls of layers, and which feeds which.

#ifndef FXIR_PASSES_ANALYSIS_LAYERS_H_
#define FXIR_PASSES_ANALYSIS_LAYERS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/analysis/shapes.h"

namespace fxir {

struct LayerOptions {
  // If positive, a module that is called this many levels down is one layer, with all within it.
  int depth = 0;
  // Looks inside composite layers, where the front end did: those of torch.nn, and any module that
  // has weights and calls only layers without. They are one by default.
  bool expand = false;
  // Lists the operators between layers too, rather than looking through them.
  bool operators = false;
  ShapeOptions shapes{};
};

// One call of a module that calls no other.
struct Layer {
  // The same from every front end: "stem.0", or "relu@1" for the second call of `relu`. For an
  // operator it is the node's name after a percent sign: "%add".
  std::string id{};
  std::string type{};  // "torch.nn.Conv2d", or an operator's name. Empty if unknown.

  // The ids of the layers whose results it reads, and of those that read its own, in call order.
  // A layer whose result only lends its size or dtype is not among them.
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};

  // What goes in, weights aside, and what comes out. Unknown where there is no telling.
  std::vector<Value> arguments{};
  std::vector<Value> results{};

  // The calls that it is made of. One within a nested graph shows as the call of that graph.
  std::vector<Node*> nodes{};
};

// In call order. Sees through nested graphs and regions of grad mode, autocast or checkpointing,
// but not into branches or loops. Needs no weights. O(size + result).
//
// Throws as InferShapes does if `options.shapes` has any; otherwise shapes that do not fit together
// are left unknown. Throws kLimitExceeded past kMaxNodes links between layers.
std::vector<Layer> FindLayers(const GraphModule& module, const LayerOptions& options = {});

// The same layers, with links that are listed only on demand. Each block of a residual stream reads
// all earlier ones, so the lists of FindLayers can be quadratic; this takes O(size * log(layers)).
class LayerGraph {
 public:
  explicit LayerGraph(const GraphModule& module, const LayerOptions& options = {});

  // Their `inputs` and `outputs` are empty.
  std::span<const Layer> layers() const;

  // These take and give positions in layers(), in call order, and throw if `index` is out of range.
  // With `most`, only that many of the latest inputs. O(result + log(layers)).
  std::vector<size_t> InputsOf(size_t index, size_t most = SIZE_MAX) const;
  std::vector<size_t> OutputsOf(size_t index) const;
  size_t NumInputs(size_t index) const;

 private:
  friend std::vector<Layer> FindLayers(const GraphModule&, const LayerOptions&);
  struct State;

  std::shared_ptr<State> state_;
};

// A row for each layer: its id, class, result and inputs.
std::string LayersTable(std::span<const Layer> layers);
std::string LayersTable(const LayerGraph& graph);

// A JSON array with an object for each layer. It names the nodes, so their module must be alive.
std::string LayersJson(std::span<const Layer> layers);

}  // namespace fxir

#endif  // FXIR_PASSES_ANALYSIS_LAYERS_H_
