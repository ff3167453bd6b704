// A value's kind comes from its node, and unless that makes it a tensor, from its recorded value.
// A record counts only while the call, the graphs that it runs and its operands' kinds are those
// that it was made for.

#include "fxir/passes/analysis/internal/alias/value_kinds.h"

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "fxir/ir/internal/records.h"

namespace fxir::internal {
namespace {

bool IsNumber(const Arg& arg) {
  return arg.is_int() || arg.is_float() || arg.is_bool() || arg.kind() == Arg::Kind::kSymbolic;
}

// A number or a tuple of them. A list is no such thing, as it can be written.
bool HoldsOnlyNumbers(const Value& value) {
  if (value.kind() == Value::Kind::kTuple) {
    return !value.items().empty() && std::ranges::all_of(value.items(), HoldsOnlyNumbers);
  }
  if (!value.is_scalar()) return false;
  const Arg& scalar = value.scalar();
  const bool is_tuple = scalar.is_sequence() && scalar.kind() != Arg::Kind::kList;
  return is_tuple ? std::ranges::all_of(scalar, IsNumber) : IsNumber(scalar);
}

bool IsKnownToBe(const ValueKind& kind, const Value& value) {
  if (value.is_tensor()) return kind.is_tensor;
  return HoldsOnlyNumbers(value) ? kind.is_number : kind.is_sequence || !value.is_sequence();
}

// A stale record is not believed, so its node lacks that kind, and its users' records fall too.
bool RecordHolds(const Node* node, const ValueKinds& kinds) {
  RecordChecker checker;
  if (RecordChecker::StateOf(node) == RecordState::kOutdated || checker.IsEdited(node))
    return false;
  for (size_t i = 0; i < node->num_operands(); ++i) {
    const Node* operand = node->operand(i);
    // It may fetch a graph that the call runs. A weight's kind does not rest on a record.
    if (!kinds[operand].is_tensor && operand->op() == Op::kGetAttr && checker.NamesAnother(operand))
      return false;
    const Meta* former = RecordChecker::FormerOperand(node, i);
    if (former != nullptr && !former->value.is_known()) return false;
    if (!IsKnownToBe(kinds[operand], former != nullptr ? former->value : operand->value()))
      return false;
  }
  return true;
}

ValueKind OfPlaceholder(const Node* node) {
  const std::string_view type = node->meta().type.text.view();
  return {.structure = Structure::kCallerOwned,
          .is_sequence = node->target().str().starts_with('*'),
          .is_number = type == "int" || type == "float" || type == "bool"};
}

ValueKind OfAttribute(const Node* node) {
  const GraphModule* owner = node->graph().owner();
  const Arg* attribute = owner == nullptr ? nullptr : owner->FindAttribute(node->target());
  const bool is_tensor = attribute != nullptr && attribute->kind() == Arg::Kind::kTensor;
  return {is_tensor ? Structure::kTensor : Structure::kCallerOwned, is_tensor};
}

// `x.shape`, or `x.size()` without a dimension.
bool ReadsAllSizes(const Binding& binding) {
  if (!binding.has(Trait::kReadsMetadata) || binding.args.size() < 2) return false;
  const Slot& second = binding.args[1];
  return second.name == "dim" ? second.value.is_none() : second.value == Arg("shape");
}

}  // namespace

ValueKinds::ValueKinds(Resolver& resolver) : ValueKinds(resolver.graph()) {
  for (const Node* node : resolver.graph().nodes()) Add(node, resolver.BindingOf(node));
}

Structure ValueKinds::Add(const Node* node, const Binding& binding) {
  ValueKind kind;
  if (node->is_call()) {
    kind = OfCall(node, binding);
    LearnFromUses(node, binding);
  } else if (node->op() == Op::kPlaceholder) {
    kind = OfPlaceholder(node);
  } else if (node->op() == Op::kGetAttr) {
    kind = OfAttribute(node);
  }

  const Structure implied = kind.structure;
  if (!kind.is_tensor && node->value().is_known() && RecordHolds(node, *this)) {
    const Value& value = node->value();
    kind.is_tensor = value.is_tensor();
    kind.is_sequence =
        !kind.is_tensor && (value.is_scalar() ? value.scalar().is_sequence() : value.is_sequence());
    kind.is_number = !kind.is_tensor && HoldsOnlyNumbers(value);
    if (kind.is_number) kind.structure = Structure::kImmutable;
    if (kind.is_tensor && (implied == Structure::kAnything || implied == Structure::kCallerOwned)) {
      kind.structure = Structure::kTensor;
    }
  }
  kind.is_number |= kind.structure == Structure::kImmutable;
  kinds_[node->id()] = kind;
  return implied;
}

ValueKind ValueKinds::OfCall(const Node* node, const Binding& binding) const {
  if (binding.effects.unknown) return {Structure::kCallerOwned};
  if (binding.overloading != Overloading::kNone) return OfPythonOperator(node, binding);
  const Structure result = binding.result;
  return {.structure = result,
          .is_tensor = result == Structure::kTensor,
          .is_sequence = result == Structure::kTensors ||
                         (result == Structure::kImmutable && ReadsAllSizes(binding))};
}

ValueKind ValueKinds::OfPythonOperator(const Node* node, const Binding& binding) const {
  if (binding.overloading == Overloading::kStore) return {Structure::kImmutable};

  // Which structures occur among the operands, as a set of bits.
  const auto bit = [](Structure structure) { return 1u << static_cast<unsigned>(structure); };
  unsigned structures = 0;
  bool has_tensor = false;
  bool all_numbers = !binding.has_state;
  bool has_sequence = binding.has_sequence;
  for (size_t i = 0; i < node->num_operands(); ++i) {
    const ValueKind& operand = kinds_[node->operand(i)->id()];
    structures |= bit(operand.structure);
    has_tensor |= operand.is_tensor;
    all_numbers &= operand.is_number;
    has_sequence |= operand.is_sequence;
  }
  const auto any_is = [&](Structure structure) { return (structures & bit(structure)) != 0; };

  ValueKind kind;
  if (binding.overloading == Overloading::kArithmetic) {
    kind = {Structure::kTensor, has_tensor};
  } else if (binding.overloading == Overloading::kJoin) {
    // `a + b` is arithmetic if either is a tensor. Of two untyped inputs it may join their items.
    kind.is_sequence = has_sequence;
    if (!binding.has_sequence && !any_is(Structure::kTensors)) {
      if (any_is(Structure::kTensor) || structures == 0) {
        kind = {Structure::kTensor, has_tensor && !has_sequence, has_sequence};
      } else if (!any_is(Structure::kAnything)) {
        kind.structure = Structure::kCallerOwned;
      }
    }
  } else if (binding.overloading != Overloading::kPick && binding.args.size() > 1) {
    // `a[i]`, `a[i:j]` or `a.name`.
    const Slot& self = binding.args[0];
    const ValueKind whole = self.value.is_node()
                                ? kinds_[node->operand(self.first_operand)->id()]
                                : ValueKind{.is_sequence = self.value.is_sequence()};
    if (whole.structure == Structure::kTensors && binding.overloading == Overloading::kItem) {
      kind.structure = Structure::kTensor;
    } else if (whole.structure != Structure::kImmutable) {
      kind.structure = whole.structure;
    }
    kind.is_sequence = whole.is_sequence && binding.args[1].value.kind() == Arg::Kind::kSlice;
  }
  kind.is_number = all_numbers;
  if (!binding.has_state && (structures & ~bit(Structure::kImmutable)) == 0) {
    kind.structure = Structure::kImmutable;
  }
  return kind;
}

void ValueKinds::LearnFromUses(const Node* node, const Binding& binding) {
  for (size_t i = 0; i < node->num_operands(); ++i) {
    if (!binding.uses[i].is_tensor) continue;
    ValueKind& kind = kinds_[node->operand(i)->id()];
    if (kind.structure == Structure::kCallerOwned) kind.structure = Structure::kTensor;
    // A later parameter may take a number too, as the second of `x.add(n)` does.
    kind.is_tensor |= i == 0 && !kind.is_number && binding.args[0].value.is_node();
  }
  // After `a[i] = b`, a container other than a tensor may hold anything.
  if (binding.overloading == Overloading::kStore && node->num_operands() > 0 &&
      binding.uses[0].is_written) {
    Structure& container = kinds_[node->operand(0)->id()].structure;
    if (container != Structure::kTensor && container != Structure::kCallerOwned) {
      container = Structure::kAnything;
    }
  }
}

}  // namespace fxir::internal
