// Finds each node's binding, and makes each binding once.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_BIND_RESOLVER_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_BIND_RESOLVER_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/passes/operators/internal/bind/binding.h"

namespace fxir::internal {

// The layer that torch.export adds to check a program's inputs. Only its class proves what it does.
// Its path is all that a pasted graph has, and enough to leave it out of a report.
inline constexpr std::string_view kExportGuardType = "torch.export._unlift.GuardsFn";
bool IsExportGuard(const Node* node);

// What a call of a nested graph or a layer does, as its caller sees it.
struct Summary {
  Effects effects;
  bool writes_inputs = false;
  bool writes_state = false;
  bool aliases = false;  // The result may share with, or an input come to hold, an input or state.

  void Add(const Summary& other);
  static Summary Unknown();
};

// Shared by the resolvers of a graph and of those within it, so that each is summarised once.
struct ResolverContext {
  std::shared_ptr<const Table> table = Table::Current();
  absl::flat_hash_map<const Module*, Summary> summaries;
  size_t depth = 0;
};

class Resolver {
 public:
  // A null `context` stands for a new one.
  explicit Resolver(const Graph& graph, std::shared_ptr<ResolverContext> context = nullptr);

  const Graph& graph() const { return graph_; }

  // `node` is of this graph. The binding lives as long as the resolver.
  const Binding& BindingOf(const Node* node) {
    if (!node->is_call()) return no_call_;
    const uint64_t key = KeyOf(node);
    Recent& recent = recent_[(key * 0x9e3779b97f4a7c15) >> (64 - kRecentBits)];
    if (recent.key != key) recent = {key, &Find(node, key)};
    return recent.binding->calls_operands ? WithGraphs(node, *recent.binding) : *recent.binding;
  }

  Call CallOf(const Node* node) { return {node, &BindingOf(node)}; }
  static const Binding& BindingOf(const Call& call) { return *call.binding_; }

 private:
  static constexpr int kRecentBits = 7;

  struct Recent {
    uint64_t key = 0;  // No call's.
    const Binding* binding = nullptr;
  };

  static uint64_t KeyOf(const Node* node) {
    return uint64_t{SkeletonOf(node).id} << 34 | uint64_t{node->target().id()} << 2 |
           (static_cast<uint64_t>(node->op()) - static_cast<uint64_t>(Op::kGetAttr));
  }

  const Binding& Find(const Node* node, uint64_t key);
  const Callees& CalleesOf(const Node* node);
  Binding BindModule(const Module* module, const Skeleton& skeleton);
  const Binding& WithGraphs(const Node* node, const Binding& plain);
  const Module* FindModule(const Node* node) const;

  Summary Summarize(const Module& module);
  Summary SummarizeChildren(const Module& layer);
  Summary SummarizeLayer(const Module& layer);

  const Graph& graph_;
  std::shared_ptr<ResolverContext> context_;
  const Binding no_call_;
  std::deque<Binding> bindings_;
  absl::flat_hash_map<uint64_t, const Binding*> by_key_;
  absl::flat_hash_map<std::pair<Op, uint32_t>, Callees> by_target_;
  absl::flat_hash_map<std::pair<const Binding*, std::vector<const Module*>>, const Binding*>
      by_graphs_;
  Recent recent_[1 << kRecentBits];  // In front of `by_key_`.
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_BIND_RESOLVER_H_
