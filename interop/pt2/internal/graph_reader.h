// Builds a graph from the schema's Graph. The schema has no getitem and get_attr nodes: a call
// names each of its results, and holds its nested graphs as arguments. Both kinds are made here.

#ifndef FXIR_INTEROP_PT2_INTERNAL_GRAPH_READER_H_
#define FXIR_INTEROP_PT2_INTERNAL_GRAPH_READER_H_

#include <string_view>
#include <vector>

#include "fxir/interop/pt2/internal/json.h"
#include "fxir/interop/pt2/internal/metadata.h"
#include "fxir/interop/pt2/internal/schema.h"
#include "fxir/interop/pt2/internal/symbol_table.h"
#include "fxir/ir/graph_module.h"

namespace fxir::internal::pt2 {

// What the graphs of one program share.
struct ReadContext {
  SymbolTable symbols;
  MetadataReader metadata{};
  ArgumentNames argument_names{};
};

// The SymInts that a graph's inputs are, or have as sizes.
std::vector<Json> InputSizes(const Json& graph);

// Fills an empty module. The schema leaves an input that is a constant without a name; it gets the
// one at its position in `input_names`.
void ReadGraph(const Json& graph, const std::vector<std::string_view>& input_names,
               ReadContext& context, GraphModule& module);

// The choice of an Argument that is None, a number or a string.
Arg ReadScalar(const Json& choice);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_GRAPH_READER_H_
