// Where a pattern names a layer by its class and the replacement is another layer, the model's
// trained weights take the place of the replacement's own, by name.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_CARRIED_WEIGHTS_H_
#define FXIR_PASSES_REWRITE_INTERNAL_CARRIED_WEIGHTS_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "fxir/passes/rewrite/internal/matcher.h"

namespace fxir::internal {

// A weight of a matched layer.
struct MatchedWeight {
  std::string layer;
  std::string name;      // From the layer. Only its last part, where the graph shows no more.
  std::string path{};    // In the graph's table, for a layer that is whole.
  Node* node = nullptr;  // Otherwise what gives it: mostly a get_attr or an input.
};

struct DroppedWeight {
  MatchedWeight weight;
  std::string cause;
};

struct CarriedWeights {
  // The replacement's table, or for these layers a copy of it that has their weights.
  std::shared_ptr<const GraphModule> table;
  std::map<std::string, MatchedWeight> by_path{};  // In that table.
  std::vector<DroppedWeight> dropped{};
};

// For one rule and one graph, through all sweeps.
class WeightCarrier {
 public:
  explicit WeightCarrier(const Plan& plan);

  // A callback may have computed its replacement's weights, so there only those without data are
  // filled in.
  CarriedWeights Carry(const Pattern& replacement, const Candidate& candidate, SweepState& sweep);

 private:
  const Plan& plan_;
  std::vector<const Node*> replaced_layers_;  // Of the pattern.
  // By the matched layers' paths, so that all calls of one layer get one new layer.
  std::map<std::vector<std::string>, std::shared_ptr<const GraphModule>> tables_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_CARRIED_WEIGHTS_H_
