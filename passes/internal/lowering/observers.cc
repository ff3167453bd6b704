// Each question is answered by one walk from the output back to the inputs.

#include "fxir/passes/internal/lowering/observers.h"

#include <algorithm>
#include <string_view>

#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/analysis/internal/shapes/values.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/operators/internal/table/results.h"

namespace fxir::internal::lowering {
namespace {

bool MayAlias(const Binding& binding) {
  return std::ranges::any_of(binding.uses, [](OperandUse use) { return use.is_aliased; });
}

}  // namespace

// By its parameters or, for a question to a tensor, by what it asks for.
bool ReadsLayout(const Call& call) {
  if (call.FindArg("storage_offset") || (call.has(Trait::kOverlaps) && call.FindArg("stride"))) {
    return true;
  }
  const auto asks_for = [&](std::string_view word) { return call.name().ends_with(word); };
  return call.has(Trait::kReadsMetadata) &&
         (asks_for("stride") || asks_for("offset") || asks_for("contiguous"));
}

bool ReallyWrites(const Call& call, const Value& first_argument) {
  const bool is_immutable =
      first_argument.is_scalar() || first_argument.kind() == Value::Kind::kTuple;
  return call.effects().writes &&
         !(call.is_python_operator() && call.is_in_place() && is_immutable);
}

bool CanBeLaidOutAgain(const Value& value) {
  return value.is_tensor() && value.tensor().strides && value.tensor().offset == 0 &&
         inference::IsProvedDense(inference::Shape::Of(value));
}

Observers::Observers(Resolver& resolver, const std::function<Value(const Node*)>& value_of)
    : seen_(resolver.graph()) {
  FindWrites(resolver, value_of);
  if (has_writes_ || has_final_copies_) FindSharing(resolver);
  for (const Node* node : resolver.graph().nodes().reversed()) {
    if (node->op() == Op::kOutput) {
      for (const Node* result : node->inputs()) {
        seen_[result].is_returned = true;
        if (ReturnsNamedTuple(result, value_of(result).items().size()))
          seen_[result].object_user = node;
      }
    }
    if (!node->is_call()) continue;
    const Call call = resolver.CallOf(node);
    const Binding& binding = Resolver::BindingOf(call);
    const Seen own = seen_[node];
    // Whether `reshape` gives a view depends on its input's strides.
    const bool passes_on_layout =
        ReadsLayout(call) || (own.sharing && call.has(Trait::kReshape)) ||
        (own.layout && (MayAlias(binding) || !CanBeLaidOutAgain(value_of(node))));
    // A slice or a join is a torch.Size, a tuple or a list, according to its operands.
    const bool passes_on_class =
        call.is_python_operator() &&
        (!value_of(node).is_known() || inference::IsSequence(value_of(node)));
    for (size_t i = 0; i < node->num_operands(); ++i) {
      const Node* operand = node->operand(i);
      Seen& seen = seen_[operand];
      seen.layout |= passes_on_layout;
      seen.is_returned |= own.is_returned && passes_on_class;
      const bool needs_object =
          !call.is_known() ||
          (binding.uses[i].is_written && ReallyWrites(call, value_of(operand))) ||
          (i == 0 && node->op() == Op::kCallMethod) ||
          (binding.overloading == Overloading::kJoin && !value_of(node).is_known()) ||
          (i == 0 && NeedsNodeFirst(node) && !inference::IsComplete(value_of(node)));
      if (needs_object) {
        seen.object_user = node;
      } else if (own.object_user != nullptr && passes_on_class) {
        seen.object_user = own.object_user;
      }
    }
  }
}

void Observers::FindWrites(Resolver& resolver, const std::function<Value(const Node*)>& value_of) {
  bool is_at_end = true;
  for (const Node* node : resolver.graph().nodes().reversed()) {
    if (!node->is_call()) continue;
    const Call call = resolver.CallOf(node);
    const Node* first = node->num_operands() > 0 ? node->operand(0) : nullptr;
    is_at_end = is_at_end && CallsFunction(node, "torch.ops.aten.copy_.default") &&
                first != nullptr && !first->is_call();
    seen_[node].is_final_copy = is_at_end;
    has_final_copies_ |= is_at_end;
    has_writes_ = has_writes_ || (!is_at_end && call.effects().writes &&
                                  ReallyWrites(call, first != nullptr ? value_of(first) : Value()));
  }
}

void Observers::FindSharing(Resolver& resolver) {
  // Of a node and of all that may be views of it.
  struct Uses {
    const Node* last = nullptr;
    bool is_written = false;
  };
  const EffectAnalysis effects(resolver.graph());
  NodeMap<Uses> uses(resolver.graph());
  for (const Node* node : resolver.graph().nodes().reversed()) {
    const Uses own = uses[node];
    seen_[node].sharing =
        own.is_written || (own.last != nullptr && effects.IsWrittenBetween(node, node, own.last));
    const Binding& binding = resolver.BindingOf(node);
    for (size_t i = 0; i < node->num_operands(); ++i) {
      const OperandUse use = node->is_call() ? binding.uses[i] : OperandUse();
      Uses& operand = uses[node->operand(i)];
      const Node* last = use.is_aliased && own.last != nullptr ? own.last : node;
      if (operand.last == nullptr || operand.last->IsBefore(last)) operand.last = last;
      operand.is_written |= use.is_written || (use.is_aliased && own.is_written);
    }
  }
}

}  // namespace fxir::internal::lowering
