// Writes a graph as the schema's Graph: getitem nodes become the names of a call's results, and
// get_attr nodes the graphs that they name.

#ifndef FXIR_INTEROP_PT2_INTERNAL_GRAPH_WRITER_H_
#define FXIR_INTEROP_PT2_INTERNAL_GRAPH_WRITER_H_

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/pt2/internal/schema.h"
#include "fxir/ir/graph_module.h"

namespace fxir::internal::pt2 {

// What the graphs of one program share.
struct WriteContext {
  struct ValueHash {
    size_t operator()(const Value& value) const { return value.Hash(); }
  };

  ArgumentNames argument_names;
  std::set<std::string> dropped_meta{};
  absl::flat_hash_map<Value, std::string, ValueHash> descriptions{};  // A graph repeats a few.
};

// What the signature must repeat of a graph.
struct WrittenGraph {
  // Each is an Argument of the schema.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // The getitem nodes that repeat another, with the name under which that is written.
  absl::flat_hash_map<std::string, std::string> renamed;
};

// Appends the graph to `out`. Throws kUnsupported, naming the node, for what the schema or torch's
// reader cannot take.
WrittenGraph AppendGraph(std::string& out, const GraphModule& module, WriteContext& context);

// The Argument for None, a number or a string. Throws kUnsupported for any other.
std::string ScalarJson(const Arg& arg);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_GRAPH_WRITER_H_
