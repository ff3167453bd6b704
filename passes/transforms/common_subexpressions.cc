// One walk in graph order looks each pure node up among those seen so far, by its target and its
// arguments. The alias sets then say whether the earlier one still has the same value.

#include "fxir/passes/transforms/common_subexpressions.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/hash.h"
#include "fxir/ir/internal/interrupt.h"
#include "fxir/passes/analysis/internal/alias/alias_sets.h"
#include "fxir/passes/internal/edit/partial_layers.h"

namespace fxir {
namespace {

using internal::AliasSets;
using internal::SkeletonOf;

// Equal for calls with the same constants in the same places. Normalized means that positional,
// keyword and default arguments were put in the signature's order, so that `sum(x, 1)` and
// `sum(x, dim=1)` are equal. Otherwise `id` is that of the arguments as they are written.
struct ArgsKey {
  bool is_normalized = false;
  uint32_t id = 0;

  friend bool operator==(ArgsKey, ArgsKey) = default;
};

// The arguments of a call, apart from which nodes they name.
struct Form {
  ArgsKey key;
  absl::InlinedVector<uint32_t, 4> order{};  // Of the operands; empty if they are in order.

  const Node* Operand(const Node* node, size_t i) const {
    return node->operand(order.empty() ? i : order[i]);
  }
};

// Makes each distinct form once.
class Forms {
 public:
  const Form& Of(const Node* node, const internal::Binding& binding) {
    const uint64_t key = uint64_t{SkeletonOf(node).id} << 32 | node->target().id();
    const Form*& form = by_call_[{key, node->op()}];
    if (form == nullptr) form = &forms_.emplace_back(Make(node, binding));
    return *form;
  }

 private:
  struct ArgsHash {
    size_t operator()(const std::vector<Arg>& args) const {
      size_t hash = 0;
      for (const Arg& arg : args) hash = internal::Mix(hash, arg.Hash());
      return hash;
    }
  };

  // Only what a typed signature accounts for in full is normalized.
  Form Make(const Node* node, const internal::Binding& binding) {
    Form as_written{{.id = SkeletonOf(node).id}};
    if (node->op() == Op::kCallModule || !binding.callee || binding.callee->is_python_operator ||
        binding.has_wrong_kind ||
        (binding.callee->spelling && HasVariadic(*binding.callee->spelling))) {
      return as_written;
    }
    Form form;
    std::vector<Arg> key;
    for (const internal::Slot& slot : binding.args) {
      if (slot.parameter == nullptr || slot.parameter->is_variadic ||
          slot.parameter->type == internal::Type::kAny)
        return as_written;
      key.insert(key.end(), {slot.name, slot.value, slot.was_int && !slot.is_default});
      for (uint32_t i = 0; i < slot.value.node_count(); ++i)
        form.order.push_back(slot.first_operand + i);
    }
    if (form.order.size() != node->num_operands()) return as_written;
    if (std::ranges::is_sorted(form.order)) form.order.clear();
    form.key = {true, ids_.try_emplace(std::move(key), ids_.size()).first->second};
    return form;
  }

  static bool HasVariadic(const internal::Signature& signature) {
    return std::ranges::any_of(signature.parameters, &internal::Parameter::is_variadic);
  }

  std::deque<Form> forms_;
  absl::flat_hash_map<std::pair<uint64_t, Op>, const Form*> by_call_;
  absl::flat_hash_map<std::vector<Arg>, uint32_t, ArgsHash> ids_;
};

// The nodes seen so far, by what they compute. Forms and targets are interned, so a comparison
// is a few pointers.
//
// Equal nodes have the same newest operand, and most values are that of one node at most. So the
// first for each value is kept by the value's position, and only the others are hashed.
class SeenExpressions {
 public:
  explicit SeenExpressions(const AliasSets& sets)
      : sets_(sets),
        first_users_(sets.graph().size()),
        entries_(std::bit_ceil(sets.graph().size() * 3 / 2 + 1)) {
    nodes_.reserve(sets.graph().size());
  }

  // The place of the node that is equal to `node`. It is null, and to be filled, if there is none.
  Node*& Find(const Node* node) {
    if (node->num_operands() == 0) return FindByHash(node);
    uint32_t newest = 0;
    for (size_t i = 0; i < node->num_operands(); ++i) {
      newest = std::max(newest, sets_[node->operand(i)].position);
    }
    Node*& first = first_users_[newest];
    return first == nullptr || AreEqual(first, node) ? first : FindByHash(node);
  }

 private:
  // Small, since each is fetched from memory at random.
  struct Entry {
    uint32_t hash = 0;
    uint32_t number = 0;  // The node's place in `nodes_`, from 1. Zero if the entry is free.
  };

  // The table never grows, and keeps part of each hash so that a miss touches no node.
  [[gnu::noinline]] Node*& FindByHash(const Node* node) {
    const uint64_t hash = Hash(node, FormOf(node));
    const size_t mask = entries_.size() - 1;
    for (size_t i = hash >> 32 & mask;; i = (i + 1) & mask) {
      Entry& entry = entries_[i];
      if (entry.number == 0) {
        entry = {static_cast<uint32_t>(hash), static_cast<uint32_t>(nodes_.size() + 1)};
        return nodes_.emplace_back();
      }
      if (entry.hash != static_cast<uint32_t>(hash)) continue;
      if (Node*& found = nodes_[entry.number - 1]; AreEqual(found, node)) return found;
    }
  }

  static uint64_t Mix(uint64_t hash, uint64_t word) {
    return (std::rotl(hash, 29) ^ word) * 0x9e3779b97f4a7c15;
  }

  const Form& FormOf(const Node* node) { return forms_.Of(node, *sets_[node].binding); }

  static uint64_t Hash(const Node* node, const Form& form) {
    uint64_t hash = Mix(0, uint64_t{form.key.id} << 32 | node->target().id());
    for (size_t i = 0; i < node->num_operands(); ++i) hash = Mix(hash, form.Operand(node, i)->id());
    return Mix(hash, 0);
  }

  bool AreEqual(const Node* a, const Node* b) {
    if (a->op() != b->op() || a->target().id() != b->target().id()) return false;
    if (&SkeletonOf(a) != &SkeletonOf(b)) return AreEqualOnceNormalized(a, b);
    for (size_t i = 0; i < a->num_operands(); ++i) {
      if (a->operand(i) != b->operand(i)) return false;
    }
    return true;
  }

  [[gnu::noinline]] bool AreEqualOnceNormalized(const Node* a, const Node* b) {
    const Form& a_form = FormOf(a);
    const Form& b_form = FormOf(b);
    if (a_form.key != b_form.key) return false;
    for (size_t i = 0; i < a->num_operands(); ++i) {
      if (a_form.Operand(a, i) != b_form.Operand(b, i)) return false;
    }
    return true;
  }

  const AliasSets& sets_;
  Forms forms_;
  std::vector<Node*> first_users_;
  std::vector<Entry> entries_;
  std::vector<Node*> nodes_;
};

// A path that is not in the module table may be a property, which makes a new tensor each time.
bool FetchesStoredValue(const Node* node) {
  return node->graph().owner()->Contains(node->target());
}

// Whether `node` may stand for another, or another for it, as far as it alone can tell.
bool IsCandidate(const AliasSets& sets, const Node* node) {
  if (node->op() == Op::kGetAttr) return FetchesStoredValue(node);
  return node->is_call() && sets[node].binding->effects.is_pure() &&
         !sets.IsWritten(sets.SetOf(node), sets[node].position, AliasSets::kEnd);
}

bool CanReplace(const AliasSets& sets, const Node* later, const Node* earlier,
                bool results_are_written) {
  const AliasSets::Position first = sets[earlier].position;
  const AliasSets::Position last = sets[later].position;
  if (later->op() == Op::kGetAttr) {
    return !sets.HasUnknown(first, last) && !sets.IsWritten(sets.SetOf(later), first, last);
  }
  if (sets.StructureOf(later) != internal::Structure::kImmutable) {
    const int returned = sets[earlier].is_returned + sets[later].is_returned;
    // The caller would get one tensor where it had two, or overwrite what autograd saved.
    if (returned == 2 || (returned == 1 && results_are_written)) return false;
  }
  // Later shapes are written in the symbols that this very node defines.
  if (later->meta().extra.Contains("unbacked_bindings")) return false;
  return !sets.ReadsChange(later, first, last);
}

// `written` holds the graphs whose results a caller may write, and gains those that `graph` calls.
void MergeDuplicates(Graph& graph, std::shared_ptr<internal::ResolverContext> context,
                     absl::flat_hash_set<const Graph*>& written) {
  AliasSets sets(graph, std::move(context));
  const bool results_are_written = written.contains(&graph);
  for (const auto& [call, callee] : sets.graph_calls()) {
    if ((results_are_written && sets[call].is_returned) ||
        sets.IsWritten(sets.SetOf(call), sets[call].position, AliasSets::kEnd)) {
      written.insert(&callee->graph());
    }
  }
  SeenExpressions seen(sets);
  internal::PartialLayers partial;
  internal::InterruptCheck interrupt;
  for (Node* node : graph.nodes()) {
    interrupt.Tick();
    if (!IsCandidate(sets, node)) continue;
    Node*& earlier = seen.Find(node);
    if (earlier == nullptr || !CanReplace(sets, node, earlier, results_are_written)) {
      earlier = node;
      continue;
    }
    if (sets[node].is_returned) sets.MarkReturned(earlier);
    // A layer is still whole if it shares a weight or a size with another.
    if (node->is_call() && sets.StructureOf(node) != internal::Structure::kImmutable) {
      partial.Note({&node, 1}, earlier);
    }
    node->ReplaceAllUsesWith(earlier);
    graph.EraseNode(node);
  }
  partial.Mark(graph);
}

}  // namespace

PassResult EliminateCommonSubexpressions(GraphModule& module) {
  PassResult result;
  const auto context = std::make_shared<internal::ResolverContext>();
  absl::flat_hash_set<const Graph*> written;
  module.ForEachGraph([&](const std::string&, GraphModule& nested) {
    const size_t size = nested.graph().size();
    MergeDuplicates(nested.graph(), context, written);
    result.changes += size - nested.graph().size();
  });
  return result;
}

}  // namespace fxir
