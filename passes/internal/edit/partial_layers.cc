// A layer's call is known by its frame in the nodes' scopes, which passes hand on unchanged.

#include "fxir/passes/internal/edit/partial_layers.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/reference.h"

namespace fxir::internal {
namespace {

// How many calls of layers, from the outermost, both nodes belong to.
size_t SharedDepth(const Node* a, const Node* b) {
  const std::span<const ScopeFrame> frames = a->meta().scope.frames();
  const std::span<const ScopeFrame> others = b->meta().scope.frames();
  if (frames.data() == others.data()) return frames.size();
  return std::ranges::mismatch(frames, others).in1 - frames.begin();
}

}  // namespace

bool IsInPartialLayer(const Node* node, std::string_view type) {
  const Arg* types = node->meta().extra.Find(kPartialLayersKey);
  return types != nullptr && std::ranges::count(*types, Arg(type)) > 0;
}

void PartialLayers::Note(std::span<Node* const> leaving, const Node* successor) {
  size_t whole = successor->meta().scope.frames().size();
  for (const Node* node : leaving) whole = std::min(whole, SharedDepth(node, successor));

  const absl::flat_hash_set<const Node*> leaves(leaving.begin(), leaving.end());
  for (const Node* node : leaving) {
    const std::span<const ScopeFrame> frames = node->meta().scope.frames();
    if (frames.size() <= whole) continue;
    const auto note_if_it_stays = [&](const Node* neighbour) {
      if (!neighbour->is_call() || leaves.contains(neighbour)) return;
      const size_t shared = SharedDepth(node, neighbour);
      for (size_t i = whole; i < shared; ++i) frames_.emplace(frames[i].key, frames[i].path);
    };
    std::ranges::for_each(node->inputs(), note_if_it_stays);
    std::ranges::for_each(node->users(), note_if_it_stays);
  }
}

void PartialLayers::Mark(Graph& graph, Journal* journal) {
  if (frames_.empty()) return;
  for (Node* node : graph.nodes()) {
    if (!node->is_call()) continue;
    std::vector<Arg> types;
    for (const ScopeFrame& frame : node->meta().scope.frames()) {
      if (!frames_.contains(std::pair(frame.key, frame.path))) continue;
      const std::string type = PublicClassName(frame.type);
      if (!IsInPartialLayer(node, type)) types.emplace_back(type);
    }
    if (types.empty()) continue;

    Meta meta = node->meta();
    if (const Arg* earlier = meta.extra.Find(kPartialLayersKey)) {
      types.insert(types.end(), earlier->begin(), earlier->end());
    }
    meta.extra.Set(kPartialLayersKey, Tuple(types));
    if (journal != nullptr) journal->NoteMeta(node);
    ShareMeta(node, std::make_shared<const Meta>(std::move(meta)));
  }
  frames_.clear();
}

}  // namespace fxir::internal
