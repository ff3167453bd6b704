// What the graphs of one module share while their constants are folded: which weights are fixed,
// who reads them, and where autocast is on.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_FOLDING_CONTEXT_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_FOLDING_CONTEXT_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/internal/shapes/assumed.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/operators/internal/bind/resolver.h"
#include "fxir/passes/transforms/fold_constants.h"

namespace fxir::internal {

// The tensors that a node takes from the module table: its weight, or all of a layer's.
std::vector<Tensor> WeightsReadBy(const Node* node);

// The module must not change while this is in use.
class FoldingContext {
 public:
  FoldingContext(const GraphModule& root, FoldConstantsOptions options);

  const FoldConstantsOptions& options() const { return options_; }
  const std::shared_ptr<ResolverContext>& resolver_context() const { return resolver_context_; }
  // Of any one tensor, also of one that is only a step towards a smaller one.
  size_t max_working_bytes() const { return max_working_bytes_; }

  bool IsWeight(const Storage* storage) const { return readers_.contains(storage); }
  bool IsReadOnlyBy(const Storage* weight, const Graph& graph) const {
    return readers_.at(weight) == &graph;
  }
  // Whether a weight has the same value in every call, and may be taken so.
  bool IsFixed(const Tensor& weight) const;
  // False only if it is proved that no region of the graph's own casts on such a device.
  bool MayBeUnderAutocast(const Node* node, std::string_view device);

  // Counts one more run of a nested graph. False once there have been too many.
  bool MayRun(const Graph& nested);

 private:
  const GraphModule& root_;
  FoldConstantsOptions options_;
  const WrittenWeights written_;
  std::shared_ptr<ResolverContext> resolver_context_ = std::make_shared<ResolverContext>();
  absl::flat_hash_map<const Storage*, const Graph*> readers_;  // Null if there are several.
  size_t max_working_bytes_ = 0;
  size_t nested_steps_ = 0;
  bool may_change_modes_ = false;
  bool has_inferred_ = false;
  std::optional<AssumedValues> assumed_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_FOLDING_CONTEXT_H_
