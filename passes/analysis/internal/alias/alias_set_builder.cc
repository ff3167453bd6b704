// The one walk that fills AliasSets in.
//
// A result joins the set of each operand that its operator's definition says it may alias. Python's
// `+`, `*` and `[]` also work on containers, so for them it depends on the operands' kinds.
//
// An untyped input may be a container of the caller's tensors, and then so is `input * 2`. Such a
// result gets a set of its own, and joins the inputs' only if it is later used as a container.

#include <algorithm>
#include <numeric>
#include <utility>

#include "fxir/ir/limits.h"
#include "fxir/passes/analysis/internal/alias/alias_sets.h"

namespace fxir::internal {
namespace {

bool NamesGraph(const Node* node) {
  if (node->op() != Op::kGetAttr && node->op() != Op::kCallModule) return false;
  const Module* module = node->graph().owner()->FindSubmodule(node->target());
  return module != nullptr && module->as_graph_module() != nullptr;
}

}  // namespace

class AliasSetBuilder {
 public:
  explicit AliasSetBuilder(AliasSets& sets) : sets_(sets), parents_(sets.parents_) {}

  void Run() {
    const Graph& graph = sets_.graph();
    sets_.operands_.reserve(2 * graph.size());
    sets_.inputs_ = graph.size();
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

  // Nodes are numbered as they are met, which in a graph that is out of order may be as an operand.
  Set ElementOf(AliasSets::NodeInfo& info) {
    if (info.element == AliasSets::kNoSet) info.element = num_nodes_met_++;
    return info.element;
  }
  Set ElementOf(const Node* node) { return ElementOf(sets_.nodes_[node->id()]); }

  Set Root(Set set) {
    while (parents_[set] != set) set = parents_[set] = parents_[parents_[set]];
    return set;
  }

  void Unite(Set a, Set b) {
    a = Root(a);
    b = Root(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

  void Visit(Node* node, AliasSets::Position position) {
    const Binding& binding = sets_.resolver_.BindingOf(node);
    AliasSets::NodeInfo& info = sets_.nodes_[node->id()];
    const Set element = ElementOf(info);
    info.binding = &binding;
    info.position = position;
    info.first_operand = static_cast<uint32_t>(sets_.operands_.size());
    info.num_operands = static_cast<uint32_t>(node->num_operands());
    for (size_t i = 0; i < node->num_operands(); ++i) {
      sets_.operands_.push_back(
          {node->operand(i), node->is_call() ? binding.uses[i] : OperandUse()});
    }
    const Structure result = sets_.kinds_.Add(node, binding);
    if (node->is_call()) {
      VisitCall(node, info, result);
    } else if (node->op() == Op::kPlaceholder) {
      Unite(element, sets_.inputs_);
    } else if (node->op() == Op::kGetAttr) {
      VisitAttribute(node, element);
    }
  }

  void VisitCall(Node* node, AliasSets::NodeInfo& info, Structure result) {
    const Binding& binding = *info.binding;
    const Operands operands(sets_.operands_.data() + info.first_operand, info.num_operands);
    if (!binding.effects.is_pure()) sets_.impure_.push_back(node);
    if (binding.overloading != Overloading::kNone) RefineAliases(binding, operands, result);
    if (binding.module != nullptr && binding.module->as_graph_module() != nullptr) {
      sets_.graph_calls_.push_back({node, binding.module->as_graph_module()});
    }

    const bool is_arithmetic = binding.overloading == Overloading::kArithmetic ||
                               binding.overloading == Overloading::kJoin;
    for (const Operand& operand : operands) {
      if (operand.use.is_aliased) Unite(info.element, ElementOf(operand.value));
      if (!is_arithmetic && sets_.StructureOf(operand.value) == Structure::kCallerOwned) {
        Unite(ElementOf(operand.value), sets_.inputs_);
      }
    }

    if (binding.has_state) info.state = StateOf(binding);
    const bool may_hold_constants =
        binding.overloading == Overloading::kStore ||
        (binding.overloading == Overloading::kJoin && binding.has_sequence);
    if (binding.has_state && (binding.aliases_state || may_hold_constants))
      Unite(info.element, info.state);
    if (binding.effects.unknown) Unite(info.element, sets_.inputs_);
  }

  // For one of Python's operators, whose `result` has been inferred from the operands' kinds.
  void RefineAliases(const Binding& binding, Operands operands, Structure result) {
    if (binding.overloading == Overloading::kStore) {
      // A tensor copies what it is given; any other container keeps it.
      const bool copies = !operands.empty() && operands.front().use.is_written &&
                          sets_.StructureOf(operands.front().value) == Structure::kTensor;
      if (copies) return;
      for (Operand& operand : operands) {
        operand.use.is_aliased = sets_.StructureOf(operand.value) != Structure::kImmutable;
      }
    } else if (result == Structure::kImmutable) {
      for (Operand& operand : operands) operand.use.is_aliased = operand.use.is_written;
    } else if (binding.overloading == Overloading::kJoin && result == Structure::kAnything) {
      // It may join sequences, and then holds their items.
      for (Operand& operand : operands) {
        const Structure structure = sets_.StructureOf(operand.value);
        operand.use.is_aliased |= structure != Structure::kImmutable;
        if (structure == Structure::kCallerOwned) Unite(ElementOf(operand.value), sets_.inputs_);
      }
    }
  }

  // ---- Weights.

  void VisitAttribute(const Node* node, Set element) {
    const GraphModule* owner = sets_.graph().owner();
    const std::string& path = node->target();
    const Arg* attribute = owner == nullptr ? nullptr : owner->FindAttribute(path);
    const Module* module =
        owner == nullptr || attribute != nullptr ? nullptr : owner->FindSubmodule(path);
    if (attribute != nullptr && attribute->kind() == Arg::Kind::kTensor) {
      Unite(element, StateOf(attribute->as_tensor()));
    } else {
      Unite(element, module != nullptr ? StateOf(*module, 0) : sets_.inputs_);
    }
    if (module == nullptr || module->as_graph_module() == nullptr) return;
    for (const Node* user : node->users()) {
      if (user->is_call()) sets_.graph_calls_.push_back({user, module->as_graph_module()});
    }
  }

  // The union-find element for `key`, and whether it is new.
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
    MarkOperandsOfControlFlow();
  }

  // torch refuses to compile `cond`, a loop or the like if two operands share memory. So they must
  // stay apart, as the results must. A plain call or a region does not mind, unless it hands them
  // on to a graph in turn.
  void MarkOperandsOfControlFlow() {
    absl::flat_hash_map<const GraphModule*, bool> runs_graphs;
    for (const auto& [node, callee] : sets_.graph_calls_) {
      if (node->op() == Op::kCallModule || sets_[node].binding->has(Trait::kRegion)) {
        const auto [entry, is_new] = runs_graphs.try_emplace(callee);
        if (is_new) entry->second = std::ranges::any_of(callee->graph().nodes(), NamesGraph);
        if (!entry->second) continue;
      }
      for (const Operand& operand : sets_.OperandsOf(node)) sets_.MarkReturned(operand.value);
    }
  }

  void IndexEffects() {
    std::vector<std::pair<Set, AliasSets::Position>> writes;
    for (const Node* node : sets_.impure_) {
      const AliasSets::NodeInfo& info = sets_[node];
      sets_.effects_.push_back(info.position);
      if (info.binding->effects.changes_modes) sets_.mode_changes_.push_back(info.position);
      if (info.binding->effects.unknown) sets_.unknown_calls_.push_back(info.position);
      sets_.ForEachWritten(node, [&](Set set) {
        writes.emplace_back(set, info.position);
        if (sets_.reach_[set].is_external()) sets_.external_writes_.push_back(info.position);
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
  Set num_nodes_met_ = 0;
  absl::flat_hash_map<const void*, Set> state_;  // By storage, module or binding.
};

AliasSets::AliasSets(const Graph& graph, std::shared_ptr<ResolverContext> context)
    : resolver_(graph, std::move(context)), kinds_(graph), nodes_(graph.id_bound(), graph.size()) {
  AliasSetBuilder(*this).Run();
}

}  // namespace fxir::internal
