// One walk. The alias sets say which operands a result may share with; the operator's traits, the
// form of an index or the shape rule's outcome then settle the matter, or leave it in doubt.

#include "fxir/passes/analysis/internal/memory/view_chains.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/alias/alias_sets.h"
#include "fxir/passes/analysis/internal/shapes/values.h"
#include "fxir/passes/analysis/internal/state/held_tensors.h"

namespace fxir::internal {
namespace {

using inference::Shape;
using inference::Step;
using Kind = Link::Kind;

// For a call that returns its input or a view where it can, and whose rule found none.
bool IsProvedCopy(const Step& step) {
  const Call& call = step.call;
  const bool has_rule = call.has(Trait::kReshape) || call.FindArg("memory_format");
  if (step.operands.empty() || !step.operands[0].is_tensor() || !step.outcome.value.is_tensor() ||
      !(has_rule || call.has(Trait::kCast))) {
    return false;
  }
  const Shape input = Shape::Of(step.operands[0]);
  const Shape result = Shape::Of(step.outcome.value);
  if (input.dtype != result.dtype) return true;
  if (call.arg("copy") == Arg(true)) return true;
  if (!std::ranges::all_of(result.strides, &Dim::is_known)) return false;
  const inference::Axes order = IsProvedContiguous(result)
                                    ? inference::AllAxes(input.rank())
                                    : inference::ChannelsLastOrder(input.rank());
  return IsDenseIn(input, order).has_value();
}

class ChainBuilder {
 public:
  ChainBuilder(const Graph& graph, ViewChains::StepOf step_of,
               std::shared_ptr<ResolverContext> context, NodeMap<Link>& links)
      : context_(context ? std::move(context) : std::make_shared<ResolverContext>()),
        sets_(graph, context_),
        step_of_(step_of),
        links_(links) {}

  void Run() {
    for (Node* node : sets_.graph().nodes()) {
      Link link = node->is_call() ? OfCall(node) : OfInput(node);
      const ValueKind kind = sets_.KindOf(node);
      const Value& value = ValueOf(node);
      link.is_sequence = value.is_known() ? inference::IsSequence(value) : kind.is_sequence;
      link.is_tensor |= value.is_known() ? value.is_tensor() : kind.is_tensor;
      for (const GraphModule* callee : GraphsCalledBy(node)) {
        // It may have been given more results since the values were inferred.
        const Node* output = callee->graph().output_node();
        if (output == nullptr || output->num_args() == 0 || !output->arg(0).is_sequence()) continue;
        link.is_sequence = true;
        link.is_tensor = false;
      }
      link.is_immutable = kind.structure == Structure::kImmutable;
      link.base = link.holder = node;
      if (link.kind != Kind::kBase) {
        const Link& parent = links_[link.parent];
        link.base = parent.base != nullptr ? parent.base : link.parent;
        link.owner = parent.owner;
        if (link.kind == Kind::kSame && parent.holder != nullptr) link.holder = parent.holder;
        link.is_tensor |= link.kind == Kind::kSame ? parent.is_tensor : !link.is_sequence;
      }
      links_[node] = std::move(link);
    }
  }

 private:
  static Link From(Kind kind, const Node* node, size_t operand) {
    return {.kind = kind, .parent = node->operand(operand), .operand = operand};
  }

  // What kind of value it is, and its rank, are taken from the example if nothing is proved.
  const Value& ValueOf(const Node* node) const {
    const Step* step = step_of_(node);
    return step != nullptr && step->value.is_known() ? step->value : node->value();
  }

  Link OfInput(Node* node) {
    if (node->op() == Op::kOutput) return {};
    const GraphModule* owner = node->graph().owner();
    if (const Tensor* weight = owner != nullptr ? owner->WeightOf(node) : nullptr) {
      const auto [first, is_new] = weights_.try_emplace(weight->identity(), node);
      if (!is_new) return {.kind = Kind::kSame, .parent = first->second};
    } else if (node->op() == Op::kGetAttr) {
      const auto [first, is_new] = weights_.try_emplace(&node->target().str(), node);
      if (!is_new) return {.kind = Kind::kSame, .parent = first->second};
    }
    return {.owner = Link::Owner::kCaller};
  }

  Link OfCall(Node* node) {
    const Binding& binding = *sets_[node].binding;
    if (sets_.StructureOf(node) == Structure::kImmutable) return {};
    Link doubted;
    for (const AliasSets::Operand& operand : sets_.OperandsOf(node)) {
      if (operand.use.is_aliased && sets_.StructureOf(operand.value) != Structure::kImmutable) {
        doubted.may_share.push_back(operand.value);
      }
    }
    if (MayReturnWeight(binding)) doubted.owner = Link::Owner::kUnknown;
    if (doubted.may_share.empty() || binding.effects.unknown) return doubted;
    if (binding.is_out) {
      const bool is_one = binding.out_operands.size() == 1 && !ValueOf(node).is_sequence();
      return is_one ? From(Kind::kSame, node, binding.out_operands[0]) : doubted;
    }
    if (binding.args.empty() || !binding.args[0].value.is_node()) return doubted;
    return OfFirstArgument(node, binding).value_or(std::move(doubted));
  }

  static bool MayReturnWeight(const Binding& binding) {
    if (!binding.has_state || !(binding.aliases_state || binding.effects.unknown)) return false;
    bool has_weights = !binding.constants.empty();
    if (binding.module == nullptr) return has_weights;
    ForEachTensor(*binding.module, [&](const Tensor&) { has_weights = true; });
    return has_weights;
  }

  // Nothing if there is no telling how the result stands to the call's first argument.
  std::optional<Link> OfFirstArgument(Node* node, const Binding& binding) {
    const size_t first = binding.args[0].first_operand;
    Node* input = node->operand(first);
    if (binding.is_in_place) {
      if (!binding.has(Trait::kInPlaceView)) return From(Kind::kSame, node, first);
      const bool takes_other_memory =
          std::ranges::count_if(binding.uses, [](OperandUse use) { return use.is_aliased; }) > 1;
      return takes_other_memory ? std::nullopt : std::optional(From(Kind::kView, node, first));
    }
    const bool is_indexing =
        binding.overloading == Overloading::kItem || binding.overloading == Overloading::kPart;
    const bool has_tensor =
        links_[input].is_tensor ||
        (!links_[input].is_sequence && sets_.StructureOf(input) == Structure::kTensor);
    if (is_indexing && !has_tensor && !binding.has(Trait::kView)) return OfItem(node, input);
    if (binding.has(Trait::kView)) return From(Kind::kView, node, first);
    if (binding.has(Trait::kDropout)) {
      if (!binding.effects.random) return From(Kind::kSame, node, first);
      if (node->num_operands() == 1) return Link();
    }
    const Step* step = step_of_(node);
    if (step != nullptr && step->nested.empty() && !links_[input].is_sequence) {
      if (step->outcome.base == first) {
        return From(step->outcome.is_base_itself ? Kind::kSame : Kind::kView, node, first);
      }
      if (IsProvedCopy(*step)) return Link();
    }
    if (!is_indexing || !binding.FindArg("index")) return std::nullopt;
    const std::optional<bool> is_view = IsBasicIndex(sets_.CallOf(node).arg("index"), true);
    if (!is_view) return std::nullopt;
    return *is_view ? From(Kind::kView, node, first) : Link();
  }

  // Whether it has only numbers, slices, None and `...`. One tensor or list makes a copy.
  std::optional<bool> IsBasicIndex(const Arg& index, bool is_whole) const {
    if (index.is_node()) {
      const Value& value = ValueOf(index.as_node());
      if (value.is_tensor() && !value.tensor().sizes.empty()) return false;
      const ValueKind kind = sets_.KindOf(index.as_node());
      return kind.is_number && !kind.is_sequence ? std::optional(true) : std::nullopt;
    }
    if (!index.is_sequence()) return !index.is_bool();
    if (!is_whole || (index.kind() == Arg::Kind::kList && std::ranges::all_of(index, &Arg::is_int)))
      return false;
    std::optional<bool> is_basic = true;
    for (const Arg& part : index) {
      const std::optional<bool> is_part_basic = IsBasicIndex(part, false);
      if (is_part_basic == false) return false;
      if (!is_part_basic || index.kind() == Arg::Kind::kList) is_basic.reset();
    }
    return is_basic;
  }

  // ---- Tuples and lists.

  std::optional<size_t> ItemTakenBy(const Node* node, const Node* tuple) const {
    if (!node->is_call() || sets_[node].binding->overloading != Overloading::kItem ||
        node->num_args() != 2 || node->num_operands() != 1) {
      return std::nullopt;
    }
    const Arg key = node->arg(1);
    const auto count = static_cast<int64_t>(ValueOf(tuple).items().size());
    if (key == Arg("values") || key == Arg("indices")) return key == Arg("values") ? 0 : 1;
    if (!key.is_int() || key.as_int() < -count) return std::nullopt;
    return key.as_int() < 0 ? key.as_int() + count : key.as_int();
  }

  std::optional<Link> OfItem(Node* node, Node* tuple) {
    const std::optional<size_t> item = ItemTakenBy(node, tuple);
    if (!item) return std::nullopt;
    const Link& whole = links_[tuple];
    const auto [first, is_new] = items_.try_emplace({whole.holder, *item}, node);
    if (!is_new && (whole.kind == Kind::kView || HasSeparateItems(tuple))) {
      return Link{.kind = Kind::kSame, .parent = first->second, .item = item};
    }
    if (whole.kind == Kind::kView) return Link{.kind = Kind::kItem, .parent = tuple, .item = item};
    if (HasSeparateItems(tuple)) return Link{.owner = whole.owner, .item = item};
    return Link{.item = item, .may_share = {tuple}};
  }

  // Whether its items share no memory, and it is only ever taken apart.
  bool HasSeparateItems(const Node* tuple) {
    const auto [entry, is_new] = has_separate_items_.try_emplace(tuple);
    if (!is_new) return entry->second;
    const Link& link = links_[tuple];
    const bool is_new_tuple = tuple->is_call() && sets_[tuple].binding->callee != nullptr &&
                              sets_[tuple].binding->overloading == Overloading::kNone;
    return entry->second =
               link.kind == Kind::kBase && link.may_share.empty() &&
               (is_new_tuple || (link.is_sequence && tuple->op() == Op::kPlaceholder)) &&
               std::ranges::all_of(
                   tuple->users(),
                   [&](Node* user) { return ItemTakenBy(user, tuple).has_value(); }) &&
               std::ranges::all_of(GraphsCalledBy(tuple), [&](const GraphModule* callee) {
                 return ReturnsSeparateItems(callee->graph());
               });
  }

  bool ReturnsSeparateItems(const Graph& callee) {
    const auto [entry, is_new] = returns_separate_items_.try_emplace(&callee);
    if (!is_new || callee.output_node() == nullptr) return entry->second;
    const AliasSets sets(callee, context_);
    absl::flat_hash_set<AliasSets::Set> seen;
    return entry->second = std::ranges::all_of(
               sets.OperandsOf(callee.output_node()), [&](const AliasSets::Operand& result) {
                 return sets.StructureOf(result.value) == Structure::kImmutable ||
                        seen.insert(sets.SetOf(result.value)).second;
               });
  }

  const std::shared_ptr<ResolverContext> context_;
  AliasSets sets_;
  const ViewChains::StepOf step_of_;
  NodeMap<Link>& links_;
  absl::flat_hash_map<const void*, Node*> weights_;  // By tensor, or else by target.
  absl::flat_hash_map<std::pair<const Node*, size_t>, Node*> items_;
  absl::flat_hash_map<const Node*, bool> has_separate_items_;
  absl::flat_hash_map<const Graph*, bool> returns_separate_items_;
};

}  // namespace

ViewChains::ViewChains(const Graph& graph, StepOf step_of, std::shared_ptr<ResolverContext> context)
    : links_(graph) {
  ChainBuilder(graph, step_of, std::move(context), links_).Run();
}

}  // namespace fxir::internal
