// Chooses which constants of a graph become weights, within the limit on growth, and computes them.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_FOLD_PLAN_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_FOLD_PLAN_H_

#include <string>
#include <vector>

#include "fxir/passes/transforms/internal/folding_context.h"

namespace fxir::internal {

// Each list is in the graph's order.
struct FoldPlan {
  struct Result {
    Node* node;
    Arg value;  // A tensor or a number.
    bool is_from_saved_state;
  };
  struct Obstacle {
    const Node* node;
    std::string reason;
  };

  std::vector<Result> results;
  std::vector<Node*> calls;  // Those that go: the results, and what only they need.
  std::vector<Obstacle> obstacles;
};

// Without `may_add_weights`, only numbers are folded. O(size), beside the arithmetic.
FoldPlan PlanFolds(Graph& graph, FoldingContext& context, bool may_add_weights);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_FOLD_PLAN_H_
