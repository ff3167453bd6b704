// Single uses and tombstones, for edits that must be cheap on any graph and that can be undone.

#ifndef FXIR_IR_INTERNAL_USES_H_
#define FXIR_IR_INTERNAL_USES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "fxir/ir/node.h"

namespace fxir::internal {

// `user->operand(index)`.
struct Operand {
  Node* user;
  size_t index;
};

// The first `limit` places where `value` is used. O(limit).
std::vector<Operand> UsesOf(const Node* value, size_t limit = SIZE_MAX);

// O(1). Throws if there is no such operand, or `value` is not a live node of its graph.
void SetOperand(const Operand& operand, Node* value);

// Puts an erased node other than an output back, with its name and metadata, just before `next` or
// else last. Throws unless `node` is erased, and the other nodes are live ones of its graph.
void Revive(Node* node, Node* next, ArgSpan args, KwargSpan kwargs);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_USES_H_
