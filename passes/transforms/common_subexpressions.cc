#include "fxir/passes/transforms/common_subexpressions.h"

#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/internal/bulk.h"
#include "fxir/passes/analysis/internal/alias_sets.h"

namespace fxir {
namespace {

using internal::AliasSets;
using internal::SkeletonOf;

// The nodes seen so far, by what they compute. Skeletons and targets are interned, so a comparison
// is a few pointers. It never grows, and keeps part of each hash so that a miss touches no node.
class ExpressionTable {
 public:
  explicit ExpressionTable(size_t capacity)
      : entries_(std::bit_ceil(capacity + capacity / 2 + 1)) {}

  // The place of the node that is equal to `node`. It is null, and to be filled, if there is none.
  Node*& Find(const Node* node) {
    const uint64_t hash = Hash(node);
    const size_t mask = entries_.size() - 1;
    for (size_t i = hash >> 32 & mask;; i = (i + 1) & mask) {
      Entry& entry = entries_[i];
      if (entry.node == nullptr) entry.hash = hash;
      if (entry.hash == hash && (entry.node == nullptr || AreEqual(entry.node, node)))
        return entry.node;
    }
  }

 private:
  struct Entry {
    uint64_t hash = 0;
    Node* node = nullptr;
  };

  static uint64_t Mix(uint64_t hash, uint64_t word) {
    return (std::rotl(hash, 29) ^ word) * 0x9e3779b97f4a7c15;
  }

  static uint64_t Hash(const Node* node) {
    uint64_t hash = Mix(0, uint64_t{SkeletonOf(node).id} << 32 | node->target().id());
    for (size_t i = 0; i < node->num_operands(); ++i) hash = Mix(hash, node->operand(i)->id());
    return Mix(hash, 0);
  }

  static bool AreEqual(const Node* a, const Node* b) {
    if (a->op() != b->op() || a->target() != b->target() || &SkeletonOf(a) != &SkeletonOf(b))
      return false;
    for (size_t i = 0; i < a->num_operands(); ++i) {
      if (a->operand(i) != b->operand(i)) return false;
    }
    return true;
  }

  std::vector<Entry> entries_;
};

// A path that is not in the table may be a property, which makes a new tensor each time.
bool FetchesStoredValue(const Node* node) {
  return node->graph().owner()->Contains(node->target());
}

// Whether `node` may stand for another, or another for it, as far as it alone can tell.
bool IsCandidate(const AliasSets& sets, const Node* node) {
  if (node->op() == Op::kGetAttr) return FetchesStoredValue(node);
  return node->is_call() && sets[node].binding->effects.is_pure() &&
         !sets.IsWritten(sets.SetOf(node), sets[node].position, AliasSets::kEnd);
}

bool CanReplace(const AliasSets& sets, const Node* later, const Node* earlier) {
  const AliasSets::Position first = sets[earlier].position;
  const AliasSets::Position last = sets[later].position;
  if (later->op() == Op::kGetAttr) {
    return !sets.HasUnknown(first, last) && !sets.IsWritten(sets.SetOf(later), first, last);
  }
  // The caller would get one tensor where it had two.
  if (sets[earlier].is_returned && sets[later].is_returned &&
      sets[later].structure != internal::Structure::kImmutable) {
    return false;
  }
  // Later shapes are written in the symbols that this very node defines.
  if (later->meta().extra.Contains("unbacked_bindings")) return false;
  return !sets.ReadsChange(later, first, last);
}

void MergeDuplicates(Graph& graph, std::shared_ptr<internal::ResolverContext> context) {
  AliasSets sets(graph, std::move(context));
  ExpressionTable table(graph.size());
  for (Node* node : graph.nodes()) {
    if (!IsCandidate(sets, node)) continue;
    Node*& earlier = table.Find(node);
    if (earlier == nullptr || !CanReplace(sets, node, earlier)) {
      earlier = node;
      continue;
    }
    if (sets[node].is_returned) sets.MarkReturned(earlier);
    node->ReplaceAllUsesWith(earlier);
    graph.EraseNode(node);
  }
}

}  // namespace

PassResult EliminateCommonSubexpressions(GraphModule& module) {
  PassResult result;
  const auto context = std::make_shared<internal::ResolverContext>();
  module.ForEachGraph([&](const std::string&, GraphModule& nested) {
    const size_t size = nested.graph().size();
    MergeDuplicates(nested.graph(), context);
    result.changes += size - nested.graph().size();
  });
  return result;
}

}  // namespace fxir
