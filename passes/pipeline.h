// Passes by name, and running several in a row.

#ifndef FXIR_PASSES_PIPELINE_H_
#define FXIR_PASSES_PIPELINE_H_

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pass_options.h"

namespace fxir {

struct PassResult {
  size_t changes = 0;  // Nodes, matches or weights, as the pass counts them. 0 if it did nothing.
  // What the pass left undone and why, a sentence each. `fxir opt` prints them as warnings.
  std::vector<std::string> notes{};
};

using PassFunction = std::function<PassResult(GraphModule&)>;

struct Pass {
  std::string name;     // Letters, digits and underscores.
  std::string summary;  // One line, for `fxir opt --list`.
  // Gets the outermost module, and sees to nested graphs itself: GraphModule::ForEachGraph.
  std::function<PassResult(GraphModule&)> run;

  // A pass with options lists them, and gives `configure`, which makes `run` from their values and
  // throws an Error for one that it refuses. It may then be registered without a `run`.
  std::vector<PassOption> options{};
  std::function<PassFunction(const PassOptions&)> configure{};
};

struct PassReport {
  std::string name;
  size_t changes = 0;
  double seconds = 0;
  std::vector<std::string> notes{};
};

// Offers a pass by name for the rest of the process, in place of an earlier one of that name.
// Throws if the name is malformed or a built-in pass's. These three are safe from several threads.
void RegisterPass(Pass pass);

// The built-in passes, then the others in the order in which they were registered.
std::vector<Pass> ListPasses();

// The passes of a list such as "cse,fold_constants{max_bytes=4096}", each ready to run with its
// options; its `configure` adds to those. Throws kNotFound, with the nearest names, and
// kInvalidArgument, with the right options.
std::vector<Pass> FindPasses(std::string_view names);

// Runs the passes in order, and lints after each that changed something; after one that is not
// built in, whatever it reports. An Error from a pass or from its lint is thrown again with the
// pass's name; what ran before it stays done.
std::vector<PassReport> RunPasses(GraphModule& module, std::span<const Pass> passes);
std::vector<PassReport> RunPasses(GraphModule& module, std::string_view names);

}  // namespace fxir

#endif  // FXIR_PASSES_PIPELINE_H_
