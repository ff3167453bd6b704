// The one walk that fills AliasSets in.
//
// The table says what ATen's operators alias. Python's `+`, `*` and `[]` also work on containers,
// so the walk tracks what each value is made of. An untyped input is kOutside, and so is `input *
// 2`: it gets a set of its own, and joins the inputs' only if it is later used as a container.

#include <algorithm>
#include <numeric>
#include <utility>

#include "fxir/ir/limits.h"
#include "fxir/passes/analysis/internal/alias/alias_sets.h"

namespace fxir::internal {
namespace {

Structure StructureOf(const Value& value, Structure otherwise) {
  if (value.is_tensor()) return Structure::kTensor;
  if (value.is_scalar()) {
    const Arg& scalar = value.scalar();
    const bool is_number = scalar.is_int() || scalar.is_float() || scalar.is_bool() ||
                           scalar.kind() == Arg::Kind::kSymbolic;
    return is_number ? Structure::kImmutable : otherwise;
  }
  return otherwise;
}

}  // namespace

class AliasSetBuilder {
 public:
  explicit AliasSetBuilder(AliasSets& sets) : sets_(sets), parents_(sets.parents_) {}

  void Run() {
    const Graph& graph = sets_.graph();
    sets_.facts_.resize(graph.id_bound());
    sets_.operands_.reserve(2 * graph.size());
    sets_.inputs_ = graph.id_bound();
    parents_.resize(sets_.inputs_ + 1);
    std::iota(parents_.begin(), parents_.end(), 0);

    AliasSets::Position position = 0;
    for (Node* node : graph.nodes()) Visit(node, position++);

    // A parent is always less than its child, so it is done first.
    for (Set& parent : parents_) parent = parents_[parent];
    FindReach();
    IndexEffects();
  }

 private:
  using Set = AliasSets::Set;
  using Operand = AliasSets::Operand;
  using Operands = std::span<Operand>;

  Set Root(Set set) {
    while (parents_[set] != set) set = parents_[set] = parents_[parents_[set]];
    return set;
  }

  void Unite(Set a, Set b) {
    a = Root(a);
    b = Root(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

  Structure& StructureAt(const Node* node) { return sets_.facts_[node->id()].structure; }

  void Visit(Node* node, AliasSets::Position position) {
    const Binding& binding = sets_.resolver_.BindingOf(node);
    AliasSets::SweepState& facts = sets_.facts_[node->id()];
    facts.binding = &binding;
    facts.position = position;
    facts.first_operand = static_cast<uint32_t>(sets_.operands_.size());
    facts.num_operands = static_cast<uint32_t>(node->num_operands());
    for (size_t i = 0; i < node->num_operands(); ++i) {
      sets_.operands_.push_back({node->operand(i), node->is_call() ? binding.roles[i] : Role()});
    }
    if (node->is_call()) {
      VisitCall(node, facts);
    } else if (node->op() == Op::kPlaceholder) {
      Unite(node->id(), sets_.inputs_);
      facts.structure = StructureOf(node->value(), Structure::kOutside);
    } else if (node->op() == Op::kGetAttr) {
      VisitAttribute(node, facts);
    }
  }

  void VisitCall(Node* node, AliasSets::SweepState& facts) {
    const Binding& binding = *facts.binding;
    const Operands operands(sets_.operands_.data() + facts.first_operand, facts.num_operands);
    if (!binding.effects.is_pure()) sets_.impure_.push_back(node);

    facts.structure =
        binding.overloading == Overloading::kNone ? binding.result : Overload(binding, operands);
    if (facts.structure == Structure::kAnything) {
      facts.structure = StructureOf(
          node->value(), binding.effects.unknown ? Structure::kOutside : Structure::kAnything);
    }

    const bool is_arithmetic = binding.overloading == Overloading::kArithmetic ||
                               binding.overloading == Overloading::kJoin;
    for (const Operand& operand : operands) {
      if (operand.role.is_aliased) Unite(node->id(), operand.value->id());
      Structure& structure = StructureAt(operand.value);
      if (structure != Structure::kOutside) continue;
      if (operand.role.is_tensor) {
        structure = Structure::kTensor;
      } else if (!is_arithmetic) {
        Unite(operand.value->id(), sets_.inputs_);
      }
    }

    if (binding.has_state) facts.state = StateOf(binding);
    const bool may_hold_constants =
        binding.overloading == Overloading::kStore ||
        (binding.overloading == Overloading::kJoin && binding.has_sequence);
    if (binding.has_state && (binding.aliases_state || may_hold_constants))
      Unite(node->id(), facts.state);
    if (binding.effects.unknown) Unite(node->id(), sets_.inputs_);
  }

  // ---- Python's operators. Each returns the result's structure, and may change the roles.

  Structure Overload(const Binding& binding, Operands operands) {
    if (binding.overloading == Overloading::kStore) return Store(operands);
    const bool all_immutable =
        !binding.has_state && std::ranges::all_of(operands, [&](const Operand& operand) {
          return StructureAt(operand.value) == Structure::kImmutable;
        });
    if (all_immutable) {
      for (Operand& operand : operands) operand.role.is_aliased = operand.role.is_written;
      return Structure::kImmutable;
    }
    switch (binding.overloading) {
      case Overloading::kArithmetic:
        return Structure::kTensor;
      case Overloading::kJoin:
        return Join(binding, operands);
      case Overloading::kItem:
      case Overloading::kPart:
        return Select(binding, operands);
      default:
        return Structure::kAnything;
    }
  }

  Structure Join(const Binding& binding, Operands operands) {
    const auto any_is = [&](Structure structure) {
      return std::ranges::any_of(operands, [&](const Operand& operand) {
        return StructureAt(operand.value) == structure;
      });
    };
    if (!binding.has_sequence && !any_is(Structure::kTensors)) {
      if (any_is(Structure::kTensor) || operands.empty()) return Structure::kTensor;
      if (!any_is(Structure::kAnything)) return Structure::kOutside;
    }
    for (Operand& operand : operands) {
      operand.role.is_aliased |= StructureAt(operand.value) != Structure::kImmutable;
      if (StructureAt(operand.value) == Structure::kOutside)
        Unite(operand.value->id(), sets_.inputs_);
    }
    return Structure::kAnything;
  }

  Structure Select(const Binding& binding, Operands operands) {
    if (binding.args.empty() || !binding.args.front().value.is_node()) return Structure::kAnything;
    const Structure whole = StructureAt(operands[binding.args.front().first_operand].value);
    if (whole == Structure::kTensors && binding.overloading == Overloading::kItem)
      return Structure::kTensor;
    return whole == Structure::kImmutable ? Structure::kAnything : whole;
  }

  // A tensor copies what it is given; any other container keeps it.
  Structure Store(Operands operands) {
    if (operands.empty()) return Structure::kImmutable;
    const bool is_into_node = operands.front().role.is_written;
    Structure& container = StructureAt(operands.front().value);
    if (is_into_node && container == Structure::kTensor) return Structure::kImmutable;
    if (is_into_node && container != Structure::kOutside) container = Structure::kAnything;
    for (Operand& operand : operands)
      operand.role.is_aliased = StructureAt(operand.value) != Structure::kImmutable;
    return Structure::kImmutable;
  }

  // ---- Weights.

  void VisitAttribute(const Node* node, AliasSets::SweepState& facts) {
    const GraphModule* owner = sets_.graph().owner();
    const std::string& path = node->target();
    const Arg* attribute = owner == nullptr ? nullptr : owner->FindAttribute(path);
    const Module* module =
        owner == nullptr || attribute != nullptr ? nullptr : owner->FindSubmodule(path);
    if (attribute != nullptr && attribute->kind() == Arg::Kind::kTensor) {
      facts.structure = Structure::kTensor;
      Unite(node->id(), StateOf(attribute->as_tensor()));
    } else {
      facts.structure = Structure::kOutside;
      Unite(node->id(), module != nullptr ? StateOf(*module, 0) : sets_.inputs_);
    }
  }

  // The element for `key`, and whether it is new.
  std::pair<Set, bool> ElementFor(const void* key) {
    const auto [entry, is_new] = state_.try_emplace(key, static_cast<Set>(parents_.size()));
    if (is_new) parents_.push_back(entry->second);
    return {entry->second, is_new};
  }

  Set StateOf(const Tensor& tensor) { return ElementFor(tensor.storage().get()).first; }

  Set StateOf(const Binding& binding) {
    const auto [set, is_new] = ElementFor(&binding);
    if (!is_new) return set;
    if (binding.module != nullptr) Unite(set, StateOf(*binding.module, 0));
    for (const Tensor& tensor : binding.constants) Unite(set, StateOf(tensor));
    return set;
  }

  Set StateOf(const Module& module, size_t depth) {
    if (depth > kMaxModuleDepth) return sets_.inputs_;
    const auto [set, is_new] = ElementFor(&module);
    if (!is_new) return set;
    for (const Attributes* weights : {&module.parameters(), &module.buffers()}) {
      for (const auto& [name, weight] : *weights) {
        if (!weight.is_none() && weight.kind() != Arg::Kind::kTensor) Unite(set, sets_.inputs_);
        UniteTensors(set, weight);
      }
    }
    for (const auto& [name, setting] : module.settings()) UniteTensors(set, setting);
    for (const auto& [name, child] : module.children()) {
      if (child != nullptr) Unite(set, StateOf(*child, depth + 1));
    }
    return set;
  }

  void UniteTensors(Set set, const Arg& value) {
    if (value.kind() == Arg::Kind::kTensor) Unite(set, StateOf(value.as_tensor()));
    for (const Arg& item : value) UniteTensors(set, item);
  }

  // ---- Once the sets are final.

  void FindReach() {
    sets_.reach_.resize(parents_.size());
    sets_.reach_[sets_.inputs()].has_input = true;
    for (Set set = sets_.inputs_ + 1; set < parents_.size(); ++set)
      sets_.reach_[parents_[set]].has_state = true;
    if (const Node* output = sets_.graph().output_node()) {
      for (const Operand& result : sets_.OperandsOf(output)) sets_.MarkReturned(result.value);
    }
  }

  void IndexEffects() {
    std::vector<std::pair<Set, AliasSets::Position>> writes;
    for (const Node* node : sets_.impure_) {
      const AliasSets::SweepState& facts = sets_[node];
      sets_.effects_.push_back(facts.position);
      if (facts.binding->effects.changes_modes) sets_.mode_changes_.push_back(facts.position);
      if (facts.binding->effects.unknown) sets_.unknown_calls_.push_back(facts.position);
      sets_.ForEachWritten(node, [&](Set set) {
        writes.emplace_back(set, facts.position);
        if (sets_.reach_[set].is_external()) sets_.external_writes_.push_back(facts.position);
      });
    }
    if (writes.empty()) return;

    // A counting sort by set, which keeps the positions in order.
    std::vector<uint32_t>& starts = sets_.write_starts_;
    starts.resize(parents_.size() + 2);
    for (const auto& [set, position] : writes) ++starts[set + 2];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    sets_.writes_.resize(writes.size());
    for (const auto& [set, position] : writes) sets_.writes_[starts[set + 1]++] = position;
  }

  AliasSets& sets_;
  std::vector<Set>& parents_;
  absl::flat_hash_map<const void*, Set> state_;  // By storage, module or binding.
};

AliasSets::AliasSets(const Graph& graph, std::shared_ptr<ResolverContext> context)
    : resolver_(graph, std::move(context)) {
  AliasSetBuilder(*this).Run();
}

}  // namespace fxir::internal
