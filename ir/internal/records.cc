// Noting the basis of each recorded value.

#include "fxir/ir/internal/records.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "fxir/ir/internal/basis.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/id_map.h"
#include "fxir/ir/internal/reshapes.h"
#include "fxir/ir/node_map.h"

namespace fxir::internal {
namespace {

// How many operands up the graph the setting of a value looks for earlier edits.
constexpr size_t kLookBack = 64;

Basis& SlotOf(const Node* node) {
  std::vector<Basis>& bases = TableOf(node).bases;
  if (node->id() >= bases.size()) bases.resize(node->graph().id_bound());
  return bases[node->id()];
}

uint32_t AddResult(RecordTable& table, std::shared_ptr<const Meta> meta) {
  table.results.push_back(std::move(meta));
  return table.results.size() - 1;
}

// Notes the node's call and operands as they are now. Each operand must have a result.
void NoteCall(const Node* node, RecordChecker& checker) {
  RecordTable& table = TableOf(node);
  Basis& basis = table.bases[node->id()];
  basis.call = HashOfCall(node);
  basis.named = checker.HashOfNamed(node);
  if (node->num_operands() > basis.num_operands) {
    basis.first_operand = table.operands.size();
    table.operands.resize(table.operands.size() + node->num_operands());
  }
  basis.num_operands = node->num_operands();
  for (size_t i = 0; i < node->num_operands(); ++i) {
    table.operands[basis.first_operand + i] = table.bases[node->operand(i)->id()].result;
  }
}

// Gives a basis to `node`, if it has none, and to all such nodes that it depends on.
void NoteNewNodes(const Node* node, RecordChecker& checker) {
  if (FindBasis(node) != nullptr) return;
  std::vector<const Node*> found;
  const auto add = [&found](const Node* each) {
    const std::shared_ptr<const Meta>& meta = SharedMetaOf(each);
    SlotOf(each) = {.call = 1,
                    .result = AddResult(TableOf(each), meta),
                    .state = meta && HasRecord(*meta) ? RecordState::kAccepted : RecordState::kNew};
    found.push_back(each);
  };
  add(node);
  for (size_t next = 0; next < found.size(); ++next) {
    for (size_t i = 0; i < found[next]->num_operands(); ++i) {
      if (FindBasis(found[next]->operand(i)) == nullptr) add(found[next]->operand(i));
    }
  }
  for (const Node* each : found) NoteCall(each, checker);
}

void NoteBasis(const Node* node, RecordChecker& checker) {
  for (size_t i = 0; i < node->num_operands(); ++i) NoteNewNodes(node->operand(i), checker);
  NoteCall(node, checker);
}

// A value that is set after an edit further up must not rest on the stale values in between, or it
// would fall with them. So those are marked as outdated now, and stand for what they compute.
class EarlierEdits {
 public:
  explicit EarlierEdits(RecordChecker& checker) : checker_(checker) {}

  // Returns whether an operand of `node` is outdated since this search began.
  bool MarkAbove(const Node* node) {
    bool is_found = false;
    for (size_t i = 0; i < node->num_operands() && steps_ < kLookBack; ++i) {
      ++steps_;
      is_found |= Mark(node->operand(i));
    }
    return is_found;
  }

 private:
  bool Mark(const Node* node) {
    if (std::ranges::count(marked_, node) > 0) return true;
    if (FindBasis(node) == nullptr) {
      MarkAbove(node);
      return false;
    }
    // Hashing a nested graph for each value that is set below it would take quadratic time.
    const bool is_edited = RecordChecker::HasOtherCall(node) ||
                           (GraphNamedBy(node) == nullptr && checker_.NamesAnother(node));
    const bool is_below_edit = MarkAbove(node);
    if (!is_edited && !is_below_edit && !HasOtherOperands(node)) return false;
    NoteBasis(node, checker_);
    SlotOf(node).result = AddResult(TableOf(node), nullptr);
    SlotOf(node).state = RecordState::kOutdated;
    marked_.push_back(node);
    return true;
  }

  RecordChecker& checker_;
  size_t steps_ = 0;
  std::vector<const Node*> marked_;
};

// Makes the metadata that `node` has now its result. Its users keep the last, if that differs.
void NoteResult(const Node* node, RecordChecker& checker) {
  RecordTable& table = TableOf(node);
  const Basis* basis = FindBasis(node);
  if (basis != nullptr) {
    std::shared_ptr<const Meta>& last = table.results[basis->result];
    const bool had_record = last != nullptr && HasRecord(*last);
    if (had_record ? SameRecord(*last, node->meta())
                   : !checker.IsEdited(node) && !HasOtherOperands(node)) {
      last = SharedMetaOf(node);
      return;
    }
    // The host's objects need not live on for this.
    if (had_record) {
      last = std::make_shared<const Meta>(Meta{.value = RecordedValue(*last).WithOrigin(nullptr)});
    }
  }
  SlotOf(node).result = AddResult(table, SharedMetaOf(node));
}

}  // namespace

void SetRecord(Node* node, Meta meta, bool is_vouched_for) {
  const std::shared_ptr<const Meta> old = SharedMetaOf(node);
  const Meta& before = node->meta();
  const bool is_new_record = HasRecord(meta) && (is_vouched_for || !SameRecord(before, meta));
  ShareMeta(node, std::make_shared<const Meta>(std::move(meta)));
  if (is_new_record) {
    RecordChecker checker;
    EarlierEdits(checker).MarkAbove(node);
    NoteResult(node, checker);
    SlotOf(node).call = 1;
    NoteBasis(node, checker);
    SlotOf(node).state = RecordState::kAccepted;
    // The value is vouched for with whatever its operands compute, recorded or not.
    for (size_t i = 0; i < node->num_operands(); ++i) {
      Basis& operand = SlotOf(node->operand(i));
      if (operand.state == RecordState::kAccepted && !HasRecord(node->operand(i)->meta())) {
        operand.state = RecordState::kNew;
      }
    }
  }
  if (Basis* basis = FindBasis(node)) {
    std::shared_ptr<const Meta>& result = TableOf(node).results[basis->result];
    if (result == old && SameRecord(before, node->meta())) result = SharedMetaOf(node);
    NoteDuplicates(*basis, before, node->meta());
  }
}

void SetProvisionalRecord(Node* node, Meta meta) {
  const bool has_record = HasRecord(meta);
  ShareMeta(node, std::make_shared<const Meta>(std::move(meta)));
  if (!has_record) return;
  RecordChecker checker;
  NoteNewNodes(node, checker);
  SlotOf(node).state = RecordState::kProvisional;
}

void CopyRecord(const Node* original, Node* copy) {
  ShareMeta(copy, SharedMetaOf(original));
  if (FindBasis(original) == nullptr || !HasRecord(original->meta())) return;
  const Basis from = *FindBasis(original);
  RecordChecker checker;
  NoteNewNodes(copy, checker);
  Basis& basis = SlotOf(copy);
  basis.named = from.named;
  basis.state = from.state;
  basis.old_duplicates = from.old_duplicates;
  if (from.call != basis.call) {
    basis.state = RecordState::kOutdated;
    return;
  }
  const RecordTable& source = TableOf(original);
  RecordTable& table = TableOf(copy);
  for (size_t i = 0; i < copy->num_operands(); ++i) {
    const uint32_t place = source.operands[from.first_operand + i];
    const Node* operand = copy->operand(i);
    std::shared_ptr<const Meta> former = source.results[place];
    // Where either side was never described, nothing speaks against the copy.
    const bool was_described = former != nullptr && HasRecord(*former);
    const bool is_bare_input = operand->op() == Op::kPlaceholder && !HasRecord(operand->meta());
    const bool holds = was_described ? is_bare_input || CanStandFor(operand, *former)
                                     : RecordChecker::FormerOperand(original, i) == nullptr;
    if (!holds) table.operands[basis.first_operand + i] = AddResult(table, std::move(former));
  }
}

void CopyRecords(const Graph& source, Graph& clone, const NodeMap<Node*>& copies) {
  const RecordTable& from = Access::State(source).records;
  if (from.bases.empty()) return;
  RecordTable& to = Access::State(clone).records;
  to.bases.resize(clone.id_bound());
  const bool has_moved = from.moves != Access::State(source).moves.size();
  for (Switch each : from.switches) {
    each.node = each.node != nullptr && !has_moved ? copies[each.node] : nullptr;
    to.switches.push_back(std::move(each));
  }
  IdMap<std::optional<uint32_t>> places(from.results.size(), source.size());
  const auto place_of = [&](uint32_t result) {
    std::optional<uint32_t>& place = places[result];
    if (!place) place = AddResult(to, from.results[result]);
    return *place;
  };
  for (const Node* node : source.nodes()) {
    if (FindBasis(node) == nullptr) continue;
    const Basis& basis = *FindBasis(node);
    Basis& twin = to.bases[copies[node]->id()] = basis;
    twin.result = place_of(basis.result);
    twin.first_operand = to.operands.size();
    for (size_t i = 0; i < basis.num_operands; ++i) {
      to.operands.push_back(place_of(from.operands[basis.first_operand + i]));
    }
  }
}

void AcceptRecords(Module& module) {
  const bool has_values = HasValues(module);
  RecordChecker checker;
  module.ForEachModule([&](const std::string&, Module& each) {
    if (each.as_graph_module() == nullptr) return;
    const Graph& graph = each.as_graph_module()->graph();
    RecordTable& table = Access::State(graph).records;
    // Starting afresh takes a step for each erased node too. Where those are most of the graph, new
    // bases replace the old in place, until the results left behind are about as many.
    constexpr size_t kIdsPerNode = 16;
    const bool is_worth_keeping =
        table.results.size() + kIdsPerNode * graph.size() < graph.id_bound();
    if (!has_values || !is_worth_keeping) table = {};
    if (!has_values) return;
    table.switches.clear();
    table.bases.resize(graph.id_bound());
    if (table.results.empty()) table.results.reserve(graph.size());
    for (const Node* node : graph.nodes()) {
      table.bases[node->id()] = {.result = AddResult(table, SharedMetaOf(node)),
                                 .state = RecordState::kAccepted};
    }
    table.moves = Access::State(graph).moves.size();
    for (const Node* node : graph.nodes()) {
      NoteCall(node, checker);
      if (node->op() == Op::kCallFunction && node->num_operands() == 0 &&
          !node->value().is_tensor()) {
        table.switches.push_back({.node = node,
                                  .function = node->target(),
                                  .args = node->args(),
                                  .kwargs = node->kwargs()});
      } else if (ReshapesAnOperand(node)) {
        table.switches.push_back({.node = node, .is_reshape = true});
      }
    }
  });
}

}  // namespace fxir::internal
