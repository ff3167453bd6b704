// Moves groups of calls into nested graphs. InlineGraphs undoes it.
//
//   a = f(x); b = g(a); c = h(a, b)   --{f, g} in "0"-->   t = submod_0(x); c = h(t[0], t[1])

#ifndef FXIR_PASSES_TRANSFORMS_SPLIT_H_
#define FXIR_PASSES_TRANSFORMS_SPLIT_H_

#include <functional>
#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir {

struct SplitOptions {
  // A partition holds the weights that it reads, under their paths, and does not take them as
  // inputs. A module whose weights are lifted is refused.
  bool own_weights = false;
  // Only tensors and numbers go in and out: a tuple crosses item by item, and a dtype or device is
  // read again from its tensor. Any other value is refused.
  bool only_tensors = false;
};

// Asks `partition_of` about each call of the outermost graph, in order, and moves the calls with
// one label into the nested graph `submod_LABEL`. Those with the empty label stay. Returns the new
// call_module nodes, in order. O(size).
//
// Writes, random draws, checks and changes of mode keep their order, and the calling convention
// stays. Every layer and weight keeps its path: a partition shares the layers that it calls, and
// takes other weights as inputs. It can run on its own: it enters the grad and autocast modes that
// its calls lay under, and also takes each symbol of its inputs' sizes that none of them gives.
//
// Throws kInvalidArgument, and changes nothing, if two partitions would each have to run before
// the other (the message names the nodes), a label holds a dot, or `partition_of` edits the graph.
std::vector<Node*> Split(GraphModule& module, const std::function<std::string(Node*)>& partition_of,
                         const SplitOptions& options = {});

// Splits the calls that `is_supported` accepts into the fewest partitions that can each run in one
// go, labelled from 0. The other calls stay. The getitem nodes that unpack a call's tuple go with
// that call where its value is recorded. O(size).
std::vector<Node*> SplitSupported(GraphModule& module,
                                  const std::function<bool(Node*)>& is_supported,
                                  const SplitOptions& options = {});

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_SPLIT_H_
