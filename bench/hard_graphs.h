// Graphs of the kinds on which a pass or a printer is most likely to be worse than linear.

#ifndef FXIR_BENCH_HARD_GRAPHS_H_
#define FXIR_BENCH_HARD_GRAPHS_H_

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace bench {

// The kinds, and last "mixed", which is a stretch of each of the others.
std::vector<std::string_view> HardGraphKinds();

// About `nodes` nodes with shapes that fit together. The last call is of the layer "head".
std::shared_ptr<fxir::GraphModule> HardGraph(std::string_view kind, size_t nodes);

}  // namespace bench

#endif  // FXIR_BENCH_HARD_GRAPHS_H_
