// What noting a basis and checking one have in common. records.h explains the terms.

#ifndef FXIR_IR_INTERNAL_BASIS_H_
#define FXIR_IR_INTERNAL_BASIS_H_

#include <cstdint>

#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/records.h"

namespace fxir::internal {

inline RecordTable& TableOf(const Node* node) { return Access::State(node).records; }
// Null if the node has none.
Basis* FindBasis(const Node* node);

// Never 0. A path counts only by what it leads to, and an input's name not at all.
uint64_t HashOfCall(const Node* node);
// The nested graph that a `call_module` or `get_attr` names, or null.
const GraphModule* GraphNamedBy(const Node* node);

// Whether `node` can take the place of the one that had `former`, with no change to its users.
bool CanStandFor(const Node* node, const Meta& former);
// Whether an operand has been replaced by one that cannot.
bool HasOtherOperands(const Node* node);

bool SameRecord(const Meta& a, const Meta& b);
// Notes each key, such as `tensor_meta`, that stays as it is while the value changes: it then
// describes the old one.
void NoteDuplicates(Basis& basis, const Meta& before, const Meta& after);

// Whether any node in or below `module` has a record.
bool HasValues(const Module& module);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_BASIS_H_
