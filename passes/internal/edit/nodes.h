// Small questions about nodes that splitting, inlining and the layer graph all ask.

#ifndef FXIR_PASSES_INTERNAL_EDIT_NODES_H_
#define FXIR_PASSES_INTERNAL_EDIT_NODES_H_

#include <string_view>

#include "fxir/ir/node.h"

namespace fxir::internal {

// Whether `node` calls the function that has this importable name.
inline bool CallsFunction(const Node* node, std::string_view name) {
  return node->op() == Op::kCallFunction && node->target() == name &&
         node->target().details().callable.is_none();
}

// Whether `node` is `operand(0)[i]` for a constant int `i`.
inline bool TakesItem(const Node* node) {
  return CallsFunction(node, "operator.getitem") && node->num_args() == 2 &&
         node->num_operands() == 1 && node->arg(0).is_node() && node->arg(1).is_int();
}

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_EDIT_NODES_H_
