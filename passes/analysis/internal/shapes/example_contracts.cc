#include "fxir/passes/analysis/internal/shapes/example_contracts.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "fxir/ir/internal/reshapes.h"
#include "fxir/passes/operators/call.h"

namespace fxir::internal {
namespace {

// torch.compile records the very fake tensor that it traces with. So after `x.t_()` the record of
// `x` is that of the call, and no longer says what the caller passes.
std::vector<Value> ReshapedExamples(const Graph& graph) {
  std::vector<Value> values;
  std::optional<CallResolver> resolver;
  for (const Node* node : graph.nodes()) {
    if (!node->is_call() || !node->value().is_tensor() ||
        node->meta().value_key == ValueKey::kVal || !HasInPlaceName(node)) {
      continue;
    }
    if (!resolver) resolver.emplace(graph);
    if (resolver->Resolve(node).has(Trait::kInPlaceView)) values.push_back(node->value());
  }
  return values;
}

}  // namespace

Contracts ContractsFromExamples(const Graph& graph) {
  const std::vector<Value> reshaped = ReshapedExamples(graph);
  Contracts contracts;
  for (Node* node : graph.FindNodes(Op::kPlaceholder)) {
    const Value& value = node->value();
    const bool is_size = value.is_scalar() && value.scalar().kind() == Arg::Kind::kSymbolic;
    if ((value.is_tensor() || is_size) && std::ranges::count(reshaped, value) == 0) {
      contracts.emplace_back(node, InputContract{value, InputContract::Level::kStrides});
    }
  }
  return contracts;
}

}  // namespace fxir::internal
