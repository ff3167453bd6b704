// Weights as inputs: telling them in a graph that came with no signature, adding one, and how such
// a graph is called.

#ifndef FXIR_IR_INTERNAL_LIFTING_H_
#define FXIR_IR_INTERNAL_LIFTING_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// The kinds that torch.compile's and torch.export's naming schemes give to the placeholders, but
// for the user's. Only readers ask this, once, of a root graph. They give no path, so an edit never
// rests on them. A file states a placeholder's spec only where it differs from this, so the answers
// are part of the format.
std::vector<std::pair<Node*, InputKind>> InputKindsFromNames(const GraphModule& root);

// Whether InputKindsFromNames could take a placeholder with this target for a weight.
bool IsNamedLikeWeight(std::string_view target);

// The path that a get_attr, a call_module or a lifted input names. Otherwise empty.
std::string PathOf(const Node* node);

// What export calls the placeholder of a weight: `p_stem_0_weight`.
std::string LiftedName(const InputSpec& spec);

// A new placeholder among the leading ones, named and placed as torch.export would: tokens,
// parameters, buffers, constants, objects. It goes last of its kind. The search starts at `from`,
// if that is given, which must not be of a later kind.
Node* AddLiftedInput(Graph& graph, InputSpec spec, Node* from = nullptr);

// The convention by which the module is called now: see GraphModule::is_lifted.
const CallingConvention& ConventionInForce(const GraphModule& module);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_LIFTING_H_
