// Noting the basis of each recorded value, and comparing it with the graph.

#include "fxir/ir/internal/records.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/hash.h"
#include "fxir/ir/internal/id_map.h"
#include "fxir/ir/limits.h"
#include "fxir/ir/node_map.h"

namespace fxir::internal {
namespace {

constexpr std::string_view kTensorMeta = "tensor_meta";
// The keys that describe a result beside Meta::value.
constexpr std::string_view kDuplicateKeys[] = {kTensorMeta, "example_value", "unbacked_bindings"};

// How many operands up the graph the setting of a value looks for earlier edits.
constexpr size_t kLookBack = 64;

// Marks the hash of a path that leads nowhere, as in a graph that has no table yet.
constexpr uint64_t kAbsent = 1;

// ShapeProp's named tuple starts with the shape and the dtype.
Value ReadTensorMeta(const Arg& meta) {
  if (meta.kind() == Arg::Kind::kTuple || meta.kind() == Arg::Kind::kList) {
    std::vector<Value> items;
    for (const Arg& item : meta) items.push_back(ReadTensorMeta(item));
    const bool is_whole = !items.empty() && std::ranges::all_of(items, &Value::is_known);
    return is_whole ? Value::Tuple(std::move(items)) : Value();
  }
  if (meta.kind() != Arg::Kind::kNamedTuple || meta.size() < 2) return {};
  const Arg sizes = meta[0];
  if (!sizes.is_sequence() || meta[1].kind() != Arg::Kind::kDType) return {};
  TensorType type{.dtype = meta[1].as_dtype()};
  for (const Arg& size : sizes) {
    if (!size.is_int() || size.as_int() < 0) return {};
    type.sizes.emplace_back(size.as_int());
  }
  return type;
}

bool SameRecord(const Meta& a, const Meta& b) {
  if (a.value.is_known() || b.value.is_known()) return a.value == b.value;
  return a.extra.Get(kTensorMeta) == b.extra.Get(kTensorMeta);
}

// Whether `node` can take the place of the one that had `former`, with no change to its users.
bool CanStandFor(const Node* node, const Meta& former) {
  if (RecordChecker::StateOf(node) == RecordState::kOutdated) return false;
  const Value was = RecordedValue(former);
  const Value is = RecordedValue(node->meta());
  if (was == is || !was.is_tensor() || !is.is_tensor()) return was.is_known() && was == is;
  const TensorType& a = was.tensor();
  const TensorType& b = is.tensor();
  return a.dtype == b.dtype && a.sizes == b.sizes && a.device == b.device &&
         (!a.strides || (a.strides == b.strides && a.offset == b.offset));
}

bool NamesSomething(const Node* node) {
  return node->op() == Op::kCallModule || node->op() == Op::kGetAttr;
}

// A path counts only by what it leads to, and an input's name not at all.
uint64_t HashOfCall(const Node* node) {
  uint64_t hash = Mix(Mix(0, static_cast<uint64_t>(node->op())), SkeletonOf(node).hash);
  if (node->is_call() && !NamesSomething(node)) {
    hash = Mix(Mix(hash, node->target().str()), node->target().details().callable.Hash());
  }
  return hash | 1;
}

// A tensor counts by its layout, and not by its data.
uint64_t HashOfAttribute(const Arg& arg) {
  if (arg.kind() == Arg::Kind::kTensor) {
    const Tensor::Layout& layout = arg.as_tensor().layout();
    uint64_t hash = Mix(Mix(0, layout.device), static_cast<uint64_t>(layout.dtype));
    for (const int64_t size : layout.sizes) hash = Mix(hash, size);
    for (const int64_t stride : layout.strides) hash = Mix(hash, stride);
    return Mix(hash, layout.offset);
  }
  if (!arg.is_sequence()) return arg.Hash();
  uint64_t hash = Mix(0, arg.size());
  for (const Arg& item : arg) hash = Mix(hash, HashOfAttribute(item));
  return hash;
}

const GraphModule* GraphNamedBy(const Node* node) {
  const GraphModule* owner = node->graph().owner();
  const Module* named =
      owner != nullptr && NamesSomething(node) ? owner->FindSubmodule(node->target()) : nullptr;
  return named != nullptr ? named->as_graph_module() : nullptr;
}

RecordTable& TableOf(const Node* node) { return Access::State(node).records; }

Basis* FindBasis(const Node* node) {
  std::vector<Basis>& bases = TableOf(node).bases;
  return node->id() < bases.size() && bases[node->id()].call != 0 ? &bases[node->id()] : nullptr;
}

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

bool HasOtherOperands(const Node* node) {
  for (size_t i = 0; i < node->num_operands(); ++i) {
    const Meta* former = RecordChecker::FormerOperand(node, i);
    if (former != nullptr && !CanStandFor(node->operand(i), *former)) return true;
  }
  return false;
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

// Another key that stays as it is while the value changes describes the old one.
void NoteDuplicates(Basis& basis, const Meta& before, const Meta& after) {
  const bool has_changed =
      before.value.is_known() && after.value.is_known() && (before.value != after.value);
  for (size_t i = 0; i < std::size(kDuplicateKeys); ++i) {
    const Arg* now = after.extra.Find(kDuplicateKeys[i]);
    // When `val` joins `example_value`, that moves to the open map.
    const bool stays = now != nullptr && (*now == before.extra.Get(kDuplicateKeys[i]) ||
                                          before.value_key != after.value_key);
    if (!stays) basis.old_duplicates &= ~(1U << i);
    if (stays && has_changed) basis.old_duplicates |= 1U << i;
  }
}

bool HasValues(const Module& module) {
  bool has_values = false;
  module.ForEachModule([&](const std::string&, const Module& each) {
    const GraphModule* graph = each.as_graph_module();
    if (has_values || graph == nullptr || Access::State(graph->graph()).metas.empty()) return;
    has_values = std::ranges::any_of(graph->graph().nodes(),
                                     [](const Node* node) { return HasRecord(node->meta()); });
  });
  return has_values;
}

}  // namespace

bool HasRecord(const Meta& meta) {
  return meta.value.is_known() || meta.extra.Contains(kTensorMeta);
}

Value RecordedValue(const Meta& meta) {
  const Arg* tensor_meta = meta.value.is_known() ? nullptr : meta.extra.Find(kTensorMeta);
  if (tensor_meta == nullptr) return meta.value;
  try {
    const bool is_handle = tensor_meta->kind() == Arg::Kind::kOpaque;
    return ReadTensorMeta(is_handle ? tensor_meta->as_opaque()->Portable() : *tensor_meta);
  } catch (const Error&) {
    return {};
  }
}

Meta WithValue(Meta meta, Value value) {
  meta.value = std::move(value);
  for (const std::string_view key : kDuplicateKeys) meta.extra.Erase(key);
  return meta;
}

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
    RecordTable& table = Access::State(graph).records = {};
    if (!has_values) return;
    table.bases.resize(graph.id_bound());
    table.results.reserve(graph.size());
    for (const Node* node : graph.nodes()) {
      table.bases[node->id()] = {.result = AddResult(table, SharedMetaOf(node)),
                                 .state = RecordState::kAccepted};
    }
    table.moves = Access::State(graph).moves.size();
    for (const Node* node : graph.nodes()) {
      NoteCall(node, checker);
      if (node->op() == Op::kCallFunction && node->num_operands() == 0 &&
          !node->value().is_tensor()) {
        table.switches.push_back({node, node->target(), node->args(), node->kwargs()});
      }
    }
  });
}

RecordState RecordChecker::StateOf(const Node* node) {
  if (const Basis* basis = FindBasis(node)) return basis->state;
  return HasRecord(node->meta()) ? RecordState::kAccepted : RecordState::kNew;
}

bool RecordChecker::HasOtherCall(const Node* node) {
  const Basis* basis = FindBasis(node);
  return basis != nullptr && basis->call != HashOfCall(node);
}

bool RecordChecker::NamesAnother(const Node* node) {
  const Basis* basis = FindBasis(node);
  if (basis == nullptr) return false;
  const uint64_t named = HashOfNamed(node);
  return named != basis->named && (named & kAbsent) == (basis->named & kAbsent);
}

const Meta* RecordChecker::FormerOperand(const Node* node, size_t index) {
  static const Meta* const kNothing = new Meta();
  const Basis* basis = FindBasis(node);
  if (basis == nullptr) return nullptr;
  if (index >= basis->num_operands) return kNothing;
  const RecordTable& table = TableOf(node);
  const uint32_t place = table.operands[basis->first_operand + index];
  const Basis* operand = FindBasis(node->operand(index));
  if (operand != nullptr && operand->result == place) return nullptr;
  return table.results[place] != nullptr ? table.results[place].get() : kNothing;
}

uint64_t RecordChecker::HashOfNamed(const Node* node) { return HashOfNamed(node, 0); }

uint64_t RecordChecker::HashOfNamed(const Node* node, size_t depth) {
  if (!NamesSomething(node)) return 0;
  if (const GraphModule* owner = node->graph().owner()) {
    if (const Arg* attribute = owner->FindAttribute(node->target())) {
      return HashOfAttribute(*attribute) << 1;
    }
    if (const Module* layer = owner->FindSubmodule(node->target())) {
      return HashOf(*layer, depth + 1) << 1;
    }
  }
  return Mix(0, node->target().str()) | kAbsent;
}

uint64_t RecordChecker::HashOf(const Module& module, size_t depth) {
  // The first entry also ends the search in a graph that names its own module.
  const auto [known, is_new] = modules_.try_emplace(&module);
  if (!is_new || depth > kMaxModuleDepth) return known->second;
  uint64_t hash = Mix(Mix(0, module.type().str()), uint64_t{module.training()});
  for (const Attributes* table :
       {&module.settings(), &module.parameters(), &module.buffers(), &module.hooks()}) {
    for (const auto& [name, value] : *table) hash = Mix(Mix(hash, name), HashOfAttribute(value));
  }
  if (const GraphModule* nested = module.as_graph_module()) {
    NodeMap<size_t> positions(nested->graph());
    size_t count = 0;
    for (const Node* node : nested->graph().nodes()) {
      positions[node] = ++count;
      hash = Mix(Mix(hash, HashOfCall(node)), HashOfNamed(node, depth));
      for (size_t i = 0; i < node->num_operands(); ++i) {
        hash = Mix(hash, positions[node->operand(i)]);
      }
    }
  } else {
    for (const auto& [name, child] : module.children()) {
      hash = Mix(Mix(hash, name), HashOf(*child, depth + 1));
    }
  }
  return modules_[&module] = hash;
}

std::vector<Switch> DisplacedSwitches(const Graph& graph) {
  const GraphState& state = Access::State(graph);
  const bool has_moved = state.records.moves != state.moves.size();
  std::vector<Switch> displaced;
  for (const Switch& each : state.records.switches) {
    if (has_moved || each.node == nullptr || each.node->is_erased()) displaced.push_back(each);
  }
  return displaced;
}

std::vector<const GraphModule*> GraphsCalledBy(const Node* node) {
  std::vector<const GraphModule*> graphs;
  if (!node->is_call()) return graphs;
  if (const GraphModule* own = GraphNamedBy(node)) graphs.push_back(own);
  for (size_t i = 0; i < node->num_operands(); ++i) {
    const Node* operand = node->operand(i);
    const GraphModule* handed = operand->op() == Op::kGetAttr ? GraphNamedBy(operand) : nullptr;
    if (handed != nullptr) graphs.push_back(handed);
  }
  return graphs;
}

StaleRecords::StaleRecords(const GraphModule& module) {
  if (!HasValues(module)) return;
  RecordChecker checker;
  absl::flat_hash_set<const GraphModule*> with_new_inputs;
  module.ForEachGraph([&](const std::string&, const GraphModule& each) {
    const Graph& graph = each.graph();
    NodeMap<bool>& stale = stale_.try_emplace(&graph, graph).first->second;
    is_up_to_date_ &= DisplacedSwitches(graph).empty();
    const bool has_new_inputs = with_new_inputs.contains(&each);
    for (const Node* node : graph.nodes()) {
      const RecordState state = RecordChecker::StateOf(node);
      const Basis* basis = FindBasis(node);
      bool has_new_arguments = RecordChecker::HasOtherCall(node) || HasOtherOperands(node);
      bool has_new_graph = false;
      for (size_t i = 0; i < node->num_operands(); ++i) {
        const Node* operand = node->operand(i);
        if (!stale[operand]) continue;
        (GraphNamedBy(operand) != nullptr && !operand->is_call() ? has_new_graph
                                                                 : has_new_arguments) = true;
      }
      // What rests on an outdated node was set after the edit, so the doubt ends with that node.
      stale[node] = has_new_arguments || has_new_graph || checker.NamesAnother(node) ||
                    state == RecordState::kProvisional ||
                    (has_new_inputs && node->op() == Op::kPlaceholder);
      if (has_new_arguments && basis != nullptr) {
        for (const GraphModule* called : GraphsCalledBy(node)) with_new_inputs.insert(called);
      }
      is_up_to_date_ &= !stale[node] && state == RecordState::kAccepted &&
                        (basis == nullptr || basis->old_duplicates == 0);
    }
  });
}

bool StaleRecords::Contains(const Node* node) const {
  if (is_up_to_date_) return false;
  const auto found = stale_.find(&node->graph());
  return found != stale_.end() &&
         (found->second[node] || RecordChecker::StateOf(node) == RecordState::kOutdated);
}

std::shared_ptr<const Meta> StaleRecords::MetaOf(const Node* node) const {
  const std::shared_ptr<const Meta>& meta = SharedMetaOf(node);
  if (is_up_to_date_ || meta == nullptr) return meta;
  if (Contains(node) && HasRecord(*meta)) return std::make_shared<const Meta>(WithValue(*meta, {}));
  return WithoutOldDuplicates(node);
}

std::shared_ptr<const Meta> WithoutOldDuplicates(const Node* node) {
  const Basis* basis = FindBasis(node);
  if (basis == nullptr || basis->old_duplicates == 0) return SharedMetaOf(node);
  Meta meta = node->meta();
  for (size_t i = 0; i < std::size(kDuplicateKeys); ++i) {
    if ((basis->old_duplicates >> i & 1) != 0) meta.extra.Erase(kDuplicateKeys[i]);
  }
  return std::make_shared<const Meta>(std::move(meta));
}

}  // namespace fxir::internal
