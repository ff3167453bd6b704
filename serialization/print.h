// Graphs as text: FX's printed form, fxir's exact form, and a table. Each takes linear time.

#ifndef FXIR_SERIALIZATION_PRINT_H_
#define FXIR_SERIALIZATION_PRINT_H_

#include <iosfwd>
#include <string>

#include "fxir/ir/graph_module.h"

namespace fxir {

// What FX's `str(graph)` gives, with no newline at the end. It is lossy: 2 and "2" print alike.
std::string ToString(const Graph& graph);

// One line of that: FX's `node.format_node()`.
std::string ToString(const Node& node);

// Python's `repr`, in which a node is its name: `(relu, 'same', slice(None, 2, None))`.
std::string Repr(const Arg& arg);

// The table of FX's `graph.print_tabular()`, but with each function under its name.
std::string ToTable(const Graph& graph);

// What the exact form holds besides the nodes and the module table.
struct TextOptions {
  bool values = true;    // Shapes, with their symbols, and the contract.
  bool metadata = true;  // Scopes, traces, annotations, open metadata and operators' schemas.
};

// The exact form, which Parse reads back to an equal module but for the weights' bytes. An opaque
// handle that has no portable form becomes a stand-in, which cannot be run or saved.
std::string ToText(const GraphModule& module, const TextOptions& options = {});

std::ostream& operator<<(std::ostream& out, const Graph& graph);         // ToString
std::ostream& operator<<(std::ostream& out, const Node& node);           // ToString
std::ostream& operator<<(std::ostream& out, const Arg& arg);             // Repr
std::ostream& operator<<(std::ostream& out, const GraphModule& module);  // ToText

}  // namespace fxir

#endif  // FXIR_SERIALIZATION_PRINT_H_
