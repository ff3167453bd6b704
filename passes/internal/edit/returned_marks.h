// `fxir.capture` marks the nodes that a layer returned within a container: see kReturnedKey. A pass
// that replaces such a node hands the marks to the one new node that has its value.

#ifndef FXIR_PASSES_INTERNAL_EDIT_RETURNED_MARKS_H_
#define FXIR_PASSES_INTERNAL_EDIT_RETURNED_MARKS_H_

#include <vector>

#include "fxir/ir/graph.h"
#include "fxir/ir/node_map.h"

namespace fxir::internal {

struct ReturnedMark {
  Node* node;
  Arg mark;
};

void AddReturnedMark(Node* node, const Arg& mark);

// Takes the marks off their nodes, and lists each at the first node that follows both its own and
// all of its layer. O(size).
NodeMap<std::vector<ReturnedMark>> TakeReturnedMarks(Graph& graph);

// Adds the marks of `node`, if it has any, to those of `successor`, if that is a node.
void HandOverReturnedMarks(const Node* node, const Arg& successor);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_EDIT_RETURNED_MARKS_H_
