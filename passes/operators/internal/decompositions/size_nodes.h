// Finds or makes the node that holds a symbolic number.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_SIZE_NODES_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_SIZE_NODES_H_

#include <cstddef>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/operators/internal/decompositions/emitter.h"

namespace fxir::internal::lowering {

// Whether it is one of those that sizes are computed with here.
bool IsSizeFunction(std::string_view function);

class SizeNodes {
 public:
  explicit SizeNodes(Emitter::State& state) : state_(state) {}

  // Notes the number that `node` is, or the sizes that it has. The earliest holder is used.
  void Offer(Node* node, const Value& value);
  // Those that have not been offered yet. Amortized O(1).
  void OfferAllBefore(Node* anchor);
  // For a node that is going to be erased.
  void Withdraw(const Node* node);

  // A constant, or a node before the anchor: one that is there, the `sym_size` of a tensor, or
  // Python's arithmetic on these. Gives up if a symbol is nowhere to be had.
  Arg Get(const Expr& expr);

 private:
  struct ExprHash {
    size_t operator()(const Expr& expr) const { return expr.Hash(); }
  };
  struct Holder {
    Node* node = nullptr;
    size_t axis = 0;
    Expr size{};  // What that axis has.
  };
  using Holders = absl::flat_hash_map<Expr, Holder, ExprHash>;

  void Enter(Holders& holders, const Expr& key, Holder holder) const;
  const Holder* Find(const Holders& holders, const Expr& key) const;
  bool IsGone(const Node* node) const { return node->is_erased() || is_withdrawn_[node]; }
  Arg Compute(const Expr& expr);
  Arg Solve(const Expr& symbol);
  Arg Apply(std::string_view function, ArgSpan operands);

  Emitter::State& state_;
  Holders numbers_;
  Holders tensors_;
  Holders multiples_;  // For a symbol `s`, a tensor with a size `a*s + b`.
  NodeMap<bool> is_offered_;
  NodeMap<bool> is_withdrawn_;
};

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_SIZE_NODES_H_
