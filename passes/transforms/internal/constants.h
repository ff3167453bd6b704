// Which nodes of a graph depend on no input, and their values.
//
// A value is first only *outlined*: the shape rule gives its tensors, on storages with no data. So
// the size of each result is known before any is computed, and only those that are wanted are.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_CONSTANTS_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_CONSTANTS_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/transforms/internal/folding_context.h"

namespace fxir::internal {

class Constants {
 public:
  // Outlines every constant, and computes those whose sizes cannot be known otherwise. `inputs`, if
  // given, has a constant for each placeholder.
  Constants(const Graph& graph, FoldingContext& context, std::span<const Arg> inputs = {});

  const Graph& graph() const { return resolver_.graph(); }
  const EffectAnalysis& effects() const { return effects_; }

  // Null unless the node is a constant as far as is known now.
  const Arg* OutlineOf(const Node* node) const {
    return entries_[node].outline ? &*entries_[node].outline : nullptr;
  }
  // Nothing if it cannot be computed after all. It is then no longer a constant.
  std::optional<Arg> Compute(const Node* node);

  // Whether it follows from a weight that is part of the module's `state_dict`.
  bool IsFromSavedState(const Node* node) const { return entries_[node].is_from_saved_state; }
  // Why a node is no constant though its operands are. Empty where that is as it should be.
  const std::string& ObstacleOf(const Node* node) const { return entries_[node].obstacle; }

 private:
  struct Entry {
    std::optional<Arg> outline;
    std::optional<Arg> value;
    std::string obstacle;
    size_t waiting_uses = 0;  // Once no use waits for it, a value is dropped to save memory.
    bool has_run = false;
    bool is_outline_whole = false;  // The outline has its data, and so is the value.
    bool is_from_saved_state = false;
  };

  bool AcceptWeights(const Node* node);
  void OutlineRead(const Node* node);
  void OutlineCall(const Node* node);
  void Outline(const Call& call);
  bool IsCastByAutocast(const Call& call, std::span<const Arg> operands);

  void Run(const Node* node);
  Arg Evaluate(const Call& call);
  Arg EvaluateGraph(const Node* node);
  template <typename Step>
  void Attempt(const Node* node, Step step);

  FoldingContext& context_;
  Resolver resolver_;
  EffectAnalysis effects_;
  NodeMap<Entry> entries_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_CONSTANTS_H_
