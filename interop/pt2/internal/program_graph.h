// Bringing a graph into the form that a program's has, or saying why it cannot be.

#ifndef FXIR_INTEROP_PT2_INTERNAL_PROGRAM_GRAPH_H_
#define FXIR_INTEROP_PT2_INTERNAL_PROGRAM_GRAPH_H_

#include <string_view>
#include <vector>

#include "fxir/interop/pt2/internal/program.h"

namespace fxir::internal::pt2 {

// Throws kUnsupported: "cannot make an exported program: 'NODE' CAUSE". `node` may be null.
[[noreturn]] void Refuse(const Node* node, std::string_view cause);

// Refuses layers, methods and, if `checks_functions`, the functions that torch's verifier does.
void RequireOperators(const GraphModule& module, bool checks_functions);

// Refuses a used result without a value, and Python's operators on tensors.
void RequireValues(const GraphModule& module);

// Makes each tensor that lies among a node's arguments a constant, which a get_attr reads.
void StoreTensorArguments(GraphModule& module);

// Gives each item of a call's results at most one getitem, and leaves the call no other user.
void ExpandSequences(Graph& graph);

// Gives each call a scope of export's form, which `torch.export.unflatten` needs: it starts with
// the model itself, and has plain paths and the names of classes. Returns the modules in them.
std::vector<ModuleCall> CompleteScopes(GraphModule& module);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_PROGRAM_GRAPH_H_
