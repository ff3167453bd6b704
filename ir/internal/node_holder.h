// How a host language's handles follow their nodes through Graph::Compact, whoever calls it.

#ifndef FXIR_IR_INTERNAL_NODE_HOLDER_H_
#define FXIR_IR_INTERNAL_NODE_HOLDER_H_

#include <cstdint>
#include <functional>
#include <span>

#include "fxir/ir/graph.h"

namespace fxir::internal {

class NodeHolder {
 public:
  // Calls `compact` with its pointers, which that updates, or throws to refuse. `compact` frees
  // nothing yet, so it runs no destructor of the host's objects.
  virtual void Relocate(const std::function<void(std::span<Node*>)>& compact) = 0;

 protected:
  ~NodeHolder() = default;
};

// A graph has at most one. Null removes it.
void SetNodeHolder(Graph& graph, NodeHolder* holder);

// A `Node*` or an id that was noted at another count means nothing now.
uint32_t TimesCompacted(const Graph& graph);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_NODE_HOLDER_H_
