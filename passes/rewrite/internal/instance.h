// A replacement made ready for one match, but not yet in the graph.
//
// It is a small graph of its own, in which the captured constants are filled in and the layers
// that it shares with the pattern are the ones that matched. So the effect analysis can say
// exactly what it would do, before anything is changed.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_INSTANCE_H_
#define FXIR_PASSES_REWRITE_INTERNAL_INSTANCE_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/rewrite/internal/carried_weights.h"
#include "fxir/passes/rewrite/internal/demands.h"
#include "fxir/passes/rewrite/internal/footprint.h"
#include "fxir/passes/rewrite/internal/matcher.h"

namespace fxir::internal {

// Whether `node` is no call, an overload of torch.ops, or the unpacking of one's results.
bool BelongsInProgram(const Node* node, SweepState& sweep);

struct Body {
  struct Source {
    // For a get_attr or call_module: where its target is, in the replacement's table or the
    // graph's.
    std::string path;
    bool is_in_graph = false;
    const Node* copy_of = nullptr;  // The matched node that this one repeats.
  };

  Body(std::shared_ptr<const GraphModule> graph_module, NodeMap<Source> node_sources);

  std::shared_ptr<const GraphModule> module;
  NodeMap<Source> sources;
  std::vector<Node*> placeholders;
  std::vector<Node*> nodes;  // All but the placeholders and the output.
  std::vector<Node*> outputs;
  Footprint footprint;
  std::vector<Demand> demands;
  std::vector<const Node*> arithmetic;
  std::vector<const Node*> saved;  // The values that its backward pass is known to need.
  bool is_aten = false;            // Whether all its nodes belong in a program.
};

struct Instance {
  CarriedWeights weights;  // With the table that the body's sources name.
  std::shared_ptr<const Body> body;
  NodeMap<Node*> inputs;  // The graph's node for each placeholder of the body.
  bool is_lowered = false;

  // The graph's node for a placeholder, or for the get_attr of a weight that is carried over.
  Node* GraphNodeFor(const Node* node) const;
  std::vector<DroppedWeight> FindDroppedWeights() const;
};

// Makes the instances of one rule's replacements.
class Instantiator {
 public:
  Instantiator(const Plan& plan, SweepState& sweep, LayerCalls& layers, WeightCarrier& carrier)
      : plan_(plan), sweep_(sweep), layers_(layers), carrier_(carrier) {}

  // Nothing if the replacement cannot take what was captured. Throws if it does not fit the rule.
  std::optional<Instance> Make(const Pattern& replacement, const Candidate& candidate,
                               Reason& reason);

 private:
  const Plan& plan_;
  SweepState& sweep_;
  LayerCalls& layers_;
  WeightCarrier& carrier_;

  // Of the latest replacement. Unless it names layers or weights, one body serves all the matches
  // that captured the same constants, with nodes in the same places.
  Pattern latest_;
  std::vector<const Node*> pattern_inputs_;
  std::vector<Node*> placeholders_;
  bool names_state_ = false;
  absl::flat_hash_map<Arg, std::shared_ptr<const Body>, std::hash<Arg>> bodies_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_INSTANCE_H_
