// Hands a context to a user's decomposition, as the public Builder.

#ifndef FXIR_PASSES_INTERNAL_LOWERING_USER_RULE_H_
#define FXIR_PASSES_INTERNAL_LOWERING_USER_RULE_H_

#include <optional>

#include "fxir/passes/operators/operator.h"

namespace fxir::internal::lowering {

class Context;

// Nothing if the rule declines. Defined beside Builder.
std::optional<Arg> ApplyUserRule(const Decomposition& rule, Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_INTERNAL_LOWERING_USER_RULE_H_
