// Edits that passes written for torch.fx make, and that Node and Graph do not offer. Each checks
// first, and changes nothing if it throws.

#ifndef FXIR_IR_INTERNAL_FX_EDITS_H_
#define FXIR_IR_INTERNAL_FX_EDITS_H_

#include <functional>
#include <string_view>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// Node::ReplaceInputWith and Node::ReplaceAllUsesWith for a constant, or for a container that may
// hold nodes. Those nodes and what they depend on keep their uses, so no cycle can form.
void ReplaceInputWithArg(Node* user, const Node* input, const Arg& value);
void ReplaceUsesWithArg(Node* node, const Arg& value, const std::function<bool(Node*)>& filter);

// Keeps the target and the arguments. A placeholder loses its contract and its place in the
// signature. Throws for an output, and for a change to one.
void ChangeOp(Node* node, Op op);

// Gives `node` exactly this name, which an erased node may have had. O(size) if one did.
void TakeName(Node* node, std::string_view name);

// Node::next, or with `reversed` Node::prev. For an erased node it is the nearest live one that
// followed or preceded it.
Node* NeighbourOf(const Node* node, bool reversed);

// Exchanges the graphs of two modules, with their calling conventions. Each `Node*` stays valid,
// and belongs to the other module afterwards. Throws if a scope is open on either. O(size).
void SwapGraphs(GraphModule& a, GraphModule& b);

// For a graph that takes the place of `old`, under the same callers. An input stands for the weight
// that its namesake did, and keeps that one's contract if it has the same recorded value too.
void InheritInputs(Graph& graph, const Graph& old);

// Leaves `module` with just the layers and weights that its nodes name, as torch.fx.GraphModule's
// constructor does. They come from `source`, or else from the module's own table.
void AdoptNamed(GraphModule& module, Module& source);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_FX_EDITS_H_
