// Whether each value of a graph is a number, a tensor or a sequence, with or without recorded
// values. The operators' signatures tell for most. Python's `+`, `*` and `[]` work on all three, so
// their results are inferred from their operands, in one walk in graph order.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_ALIAS_VALUE_KINDS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_ALIAS_VALUE_KINDS_H_

#include "fxir/ir/graph.h"
#include "fxir/ir/internal/id_map.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir::internal {

struct ValueKind {
  // The memory that it may hold. kTensor rules out a container, but not a number: `a - b`.
  Structure structure = Structure::kAnything;
  // These are false where there is no telling.
  bool is_tensor = false;
  bool is_sequence = false;  // A tuple or a list, of sizes or of anything else.
  bool is_number = false;    // Or a shape, a dtype or the like. A type annotation is believed.
};

class ValueKinds {
 public:
  // Empty, for a walk that calls Add for each node.
  explicit ValueKinds(const Graph& graph) : kinds_(graph.id_bound(), graph.size()) {}
  // Of all nodes of the resolver's graph. O(size).
  explicit ValueKinds(Resolver& resolver);

  // Infers the kind of `node`, and learns from its call about its operands: an untyped input that
  // `conv2d` takes is a tensor. Returns the structure that the call alone implies, which the
  // recorded value may have narrowed.
  Structure Add(const Node* node, const Binding& binding);

  // Nothing is known of a newer node, until it is Set.
  ValueKind operator[](const Node* node) const { return kinds_[node->id()]; }
  void Set(const Node* node, ValueKind kind) { kinds_[node->id()] = kind; }

 private:
  ValueKind OfCall(const Node* node, const Binding& binding) const;
  ValueKind OfPythonOperator(const Node* node, const Binding& binding) const;
  void LearnFromUses(const Node* node, const Binding& binding);

  IdMap<ValueKind> kinds_;  // By node id.
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_ALIAS_VALUE_KINDS_H_
