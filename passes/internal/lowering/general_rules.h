// The steps of lowering that are the same for every operator. Those that return an optional give
// nothing where they do not apply.

#ifndef FXIR_PASSES_INTERNAL_LOWERING_GENERAL_RULES_H_
#define FXIR_PASSES_INTERNAL_LOWERING_GENERAL_RULES_H_

#include <memory>
#include <optional>

#include "fxir/passes/analysis/internal/shapes/step.h"
#include "fxir/passes/operators/internal/decompositions/context.h"

namespace fxir::internal::lowering {

// Whether the node names an overload of torch.ops, and has just that one's arguments.
bool IsExact(const Call& call);
// Whether it is Python's arithmetic on numbers, in a spelling that an exported program may have.
bool IsArithmeticOnNumbers(const Context& call);

// A number, a dtype, a list of sizes or the like, as it is written in a call.
std::optional<Arg> AsArgument(const Value& value);
// The result itself, if it is one of those.
std::optional<Arg> KnownResult(Context& call);
// The overload of torch.ops that the call stands for. It sees to Python's `2 < x` and `[a] + [b]`.
std::optional<Arg> Respelled(Context& call);

// An exact call on its operands as autocast would cast them. Nothing if it casts none.
std::optional<Arg> WithExplicitCasts(Context& call, std::shared_ptr<const inference::Modes> modes);
// Enters the autocast regions of `modes` just before `node`, and leaves them just after it.
void WrapInAutocast(Node* node, const inference::Modes& modes);

// Gives up unless a replacement's value can be the `expected` one.
void RequireSameShapes(const Value& actual, const Value& expected);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_INTERNAL_LOWERING_GENERAL_RULES_H_
