// The parts of a module are shared and counted. The walk enters a part only when it has come upon
// as many references to it as the part has owners: then nothing outside the module holds it. So a
// reference that the walk overlooks can only keep a handle from being visited.

#include "fxir/ir/internal/owned_handles.h"

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/arg_rep.h"
#include "fxir/ir/internal/graph_state.h"

namespace fxir::internal {
namespace {

class OwnershipWalk {
 public:
  explicit OwnershipWalk(const std::function<void(const Opaque&)>& visit) : visit_(visit) {}

  void Run(const Module& root) {
    pending_.push_back(&root);
    while (!pending_.empty()) {
      const Module* module = pending_.back();
      pending_.pop_back();
      Enter(*module);
    }
  }

 private:
  // Counts one more reference to `part`, and returns whether that was the last.
  bool IsLastReference(const void* part, size_t owners) {
    return owners == 1 || ++references_[part] == owners;
  }
  template <typename T>
  bool IsLastReference(const std::shared_ptr<T>& part) {
    return part != nullptr && IsLastReference(part.get(), static_cast<size_t>(part.use_count()));
  }

  void Enter(const Module& module) {
    Follow(module.origin());
    for (const Attributes* table : {&module.settings(), &module.parameters(), &module.buffers(),
                                    &module.hooks(), &module.meta()}) {
      Follow(*table);
    }
    for (const auto& [name, child] : module.children()) {
      if (IsLastReference(child)) pending_.push_back(child.get());
    }
    if (const GraphModule* owner = module.as_graph_module()) {
      Follow(owner->convention().custom);
      Enter(owner->graph());
    }
  }

  void Enter(const Graph& graph) {
    const GraphState& state = Access::State(graph);
    for (const auto& meta : state.metas) Follow(meta);
    for (const auto& meta : state.records.results) Follow(meta);
    for (const TargetSlot& target : state.targets.slots()) {
      Follow(target.details.origin);
      Follow(target.details.callable);
      Follow(target.details.callable);  // The table's index holds it too.
    }
    std::vector<bool> is_seen(state.skeletons.size());
    for (const Node* node : graph.nodes()) {
      const Skeleton& skeleton = SkeletonOf(node);
      if (skeleton.items.empty() || is_seen[skeleton.id]) continue;
      is_seen[skeleton.id] = true;
      for (const Arg& item : skeleton.items) Follow(item);
    }
  }

  void Follow(const std::shared_ptr<const Meta>& meta) {
    if (!IsLastReference(meta)) return;
    Follow(meta->value.origin());
    Follow(meta->scope.origin());
    Follow(meta->type.origin);
    Follow(meta->extra);
  }

  void Follow(const Attributes& table) {
    for (const auto& [name, value] : table) Follow(value);
  }

  void Follow(const Arg& arg) {
    if (arg.kind() != Arg::Kind::kOpaque && !arg.is_container()) return;
    const ArgRep* rep = ArgAccess::Rep(arg);
    if (rep == nullptr || !rep->has_opaque || !IsLastReference(rep, rep->owners)) return;
    if (arg.kind() == Arg::Kind::kOpaque) return Follow(arg.as_opaque());
    for (const Arg& item : arg) Follow(item);
  }

  void Follow(const OpaquePtr& handle) {
    if (IsLastReference(handle)) visit_(*handle);
  }

  const std::function<void(const Opaque&)>& visit_;
  std::vector<const Module*> pending_;
  absl::flat_hash_map<const void*, size_t> references_;
};

}  // namespace

void ForEachOwnedHandle(const Module& module, const std::function<void(const Opaque&)>& visit) {
  OwnershipWalk(visit).Run(module);
}

}  // namespace fxir::internal
