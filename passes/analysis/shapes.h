// Sizes, dtypes and strides of every node, worked out from the inputs' with no torch at hand.

#ifndef FXIR_PASSES_ANALYSIS_SHAPES_H_
#define FXIR_PASSES_ANALYSIS_SHAPES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/ir/node_map.h"

namespace fxir {

// Sizes for one placeholder, in place of those that are recorded on it.
struct InputShape {
  // The placeholder. If empty, the next one that is neither a scalar nor a lifted weight.
  std::string name{};
  std::vector<int64_t> sizes{};
  std::optional<DType> dtype{};  // If absent, the recorded one, or else float32.
  // Where one is not empty, the size at its place is the symbol of that name, new or not.
  std::vector<std::string> size_names{};
};

struct ShapeOptions {
  Bindings dims{};  // By a symbol's name or, where that is known, by the name of export's `Dim`.
  std::vector<InputShape> inputs{};
  // A symbol that `dims` leaves out takes its hint, unless this is set or an input's size is named.
  bool keep_symbols = false;
};

// The value that an analysis gave to a symbolic size.
struct SymbolValue {
  std::string name{};
  int64_t value = 0;
  bool is_hint = false;  // Otherwise it was bound, by ShapeOptions::dims or by an input's sizes.
};

// A node that an analysis could not account for.
struct UnknownNode {
  std::string node{};  // Within a nested graph, after that graph's path: "submod_0.gate".
  std::string reason{};
};

// A side table for the nodes of one graph.
struct Shapes {
  // Sizes are plain integers, but for those that depend on data or were kept symbolic. Strides are
  // absent where they are not proved.
  NodeMap<Value> values{};
  // The earlier node whose memory a node's result is proved to share, as a view or by working in
  // place; else null.
  NodeMap<const Node*> view_of{};
  std::vector<SymbolValue> symbols{};  // By name.
  // Where knowledge ends. Nodes that are unknown only because an input is are not listed.
  std::vector<UnknownNode> unknown{};
};

// Infers every node's value from the placeholders' and the weights', through nested graphs. What
// is recorded on a call stands in where there is no rule, and only while the call's inputs still
// have their recorded shapes, so no shape is reported that an edit made wrong. O(size).
//
// Throws kInvalidGraph, naming the node and both shapes, where a call's arguments do not fit
// together; kNotFound for a symbol or input that the graph does not have; kInvalidArgument for a
// value outside its symbol's range; and kLimitExceeded if a size overflows.
Shapes InferShapes(const GraphModule& module, const ShapeOptions& options = {});

// Writes what InferShapes finds into the nodes, of nested graphs too, clears what has become
// unknown, and returns how many nodes changed. With no `dims` or `inputs`, symbols are kept.
// Throws as InferShapes does, and then changes nothing.
size_t RecordShapes(GraphModule& module, const ShapeOptions& options = {});

// The value of one node, from its inputs' values; unknown if there is no telling. Symbols stay.
// It walks the graph up to the node, so use RecordShapes for many. Throws as InferShapes does.
//
//   node->SetValue(InferValue(node));
Value InferValue(const Node* node);

}  // namespace fxir

#endif  // FXIR_PASSES_ANALYSIS_SHAPES_H_
