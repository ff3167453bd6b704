// The public face of lowering::Context. A user's code sees only Errors.

#include "fxir/passes/transforms/builder.h"

#include <string>
#include <vector>

#include "fxir/passes/internal/lowering/user_rule.h"
#include "fxir/passes/operators/internal/decompositions/context.h"
#include "fxir/passes/operators/internal/decompositions/emitter_state.h"

namespace fxir {
namespace {

using internal::Dim;
using internal::lowering::Context;

// The context's own node stands for "no replacement".
Node* CallNode(const Context& context) { return context.emitter().state().anchor(); }

template <typename Action>
auto Guarded(const Action& action) {
  try {
    return action();
  } catch (const internal::inference::Undetermined& undetermined) {
    const std::string& reason = undetermined.reason;
    throw Error(ErrorCode::kUnsupported,
                reason.empty() ? "the shapes of its inputs are not known" : reason);
  }
}

Arg Checked(const Context& context, const Arg& arg) {
  return arg.MapNodes([&](Node* node) {
    if (node == nullptr || &node->graph() != &CallNode(context)->graph() || node->is_erased() ||
        !node->IsBefore(CallNode(context))) {
      throw Error(ErrorCode::kInvalidArgument, "its rule uses a node that does not come before it");
    }
    return node;
  });
}

Arg Add(Context& context, Op op, const TargetRef& target, ArgSpan args, KwargSpan kwargs) {
  return Guarded([&]() -> Arg {
    std::vector<Arg> positional;
    std::vector<Kwarg> named;
    for (const Arg& arg : args) positional.push_back(context.Materialize(Checked(context, arg)));
    for (const auto& [key, value] : kwargs) {
      named.push_back({key, context.Materialize(Checked(context, value))});
    }
    return context.emitter().state().Add(op, target, positional, named);
  });
}

}  // namespace

const Call& Builder::call() const { return context_.call(); }
Value Builder::ValueOf(const Arg& arg) const { return context_.Of(Checked(context_, arg)).value(); }
Value Builder::result() const { return context_.result_value(); }

Expr Builder::SizeOf(const Arg& tensor, int64_t dim) const {
  return Guarded([&] { return context_.Of(Checked(context_, tensor)).size(dim).ToExpr(); });
}

Arg Builder::Size(const Expr& size) {
  return Guarded([&] { return internal::lowering::Term(Dim(size)).arg(); });
}

bool Builder::ProveEqual(const Expr& a, const Expr& b) const {
  return context_.ProveEqual(Dim(a), Dim(b));
}

bool Builder::ProveAtMost(const Expr& a, const Expr& b) const {
  return context_.ProveAtMost(Dim(a), Dim(b));
}

Arg Builder::Emit(std::string_view name, ArgSpan args, KwargSpan kwargs) {
  std::vector<internal::lowering::Term> terms;
  std::vector<internal::lowering::Keyword> keywords;
  for (const Arg& arg : args) terms.push_back(context_.Of(Checked(context_, arg)));
  for (const auto& [key, value] : kwargs) {
    keywords.push_back({key, context_.Of(Checked(context_, value))});
  }
  return Guarded([&] { return context_.Emit(name, terms, keywords).arg(); });
}

Arg Builder::CallFunction(const TargetRef& function, ArgSpan args, KwargSpan kwargs) {
  return Add(context_, Op::kCallFunction, function, args, kwargs);
}

Arg Builder::CallMethod(const TargetRef& method, ArgSpan args, KwargSpan kwargs) {
  return Add(context_, Op::kCallMethod, method, args, kwargs);
}

Arg Builder::Item(const Arg& sequence, size_t index) {
  return Guarded([&] { return context_.Of(Checked(context_, sequence))[index].arg(); });
}

Arg Builder::Decline() const { return CallNode(context_); }

namespace internal::lowering {

struct BuilderAccess {
  static Arg Run(const Decomposition& rule, Context& call) {
    Builder builder(call);
    return rule(builder);
  }
};

std::optional<Arg> ApplyUserRule(const Decomposition& rule, Context& call) {
  const Arg result = BuilderAccess::Run(rule, call);
  for (const Node* node : call.emitter().state().made()) {
    const Effects effects = call.emitter().CallOf(node).effects();
    if (effects.writes && !effects.unknown) {
      throw Error(ErrorCode::kUnsupported,
                  Cat("its rule writes to a tensor, by '", node->name(), "'"));
    }
  }
  return result == Arg(CallNode(call)) ? std::nullopt : std::optional(Checked(call, result));
}

}  // namespace internal::lowering
}  // namespace fxir
