// In a functional program, a token orders the calls that have effects:
//
//   a = f(x)   <-->   r = with_effects(token, f, x); token_1 = r[0]; a = r[1]

#ifndef FXIR_INTEROP_PT2_INTERNAL_TOKENS_H_
#define FXIR_INTEROP_PT2_INTERNAL_TOKENS_H_

#include <functional>
#include <set>
#include <string>

#include "fxir/ir/graph_module.h"

namespace fxir::internal::pt2 {

using OperatorNames = std::set<std::string, std::less<>>;

// Whether `node` calls `with_effects`, and so its first result is a token.
bool TakesToken(const Node* node);

// From every graph and from the signature. Returns the operators that were wrapped. The caller
// accepts the records.
OperatorNames RemoveTokens(GraphModule& module);

// Threads one token through the outermost graph's calls of `operators`, if it has any. Its output
// must be a flat tuple.
void AddTokens(GraphModule& module, const OperatorNames& operators);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_TOKENS_H_
