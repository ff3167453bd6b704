// Making a replacement fit the graph that it goes into: it must give values of the matched outputs'
// sizes and dtypes, and in a graph of ATen operators it must be written in those.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_FITTING_H_
#define FXIR_PASSES_REWRITE_INTERNAL_FITTING_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/internal/shapes/assumed.h"
#include "fxir/passes/rewrite/internal/instance.h"

namespace fxir::internal {

// The inferences over the whole module that one round of sweeps shares. Each runs only if needed.
class ModuleValues {
 public:
  explicit ModuleValues(const GraphModule& root) : root_(root), proved_(root) {}

  ProvedValues& proved() { return proved_; }
  // Unknown if the module's shapes do not fit together.
  Value Assumed(const Node* node);

 private:
  const GraphModule& root_;
  ProvedValues proved_;
  bool has_tried_ = false;
  std::optional<AssumedValues> assumed_;
};

// A model repeats its blocks, so both answers are kept by body and by the values of its inputs.
class Fitter {
 public:
  Fitter(SweepState& sweep, ModuleValues& values) : sweep_(sweep), values_(values) {}

  // False only if the recorded values show a difference.
  bool GivesSameValues(const Instance& instance, const Candidate& candidate, Reason& reason);

  // Lowers `instance` if the matched calls are ATen's, or if one of its layers is to take a weight
  // that is an input. A call that cannot be lowered stays as it is.
  void Lower(Instance& instance, const Candidate& candidate);

 private:
  struct Key {
    std::shared_ptr<const Body> body;
    Value inputs;

    friend bool operator==(const Key&, const Key&) = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Key& key) {
      return Hash::combine(std::move(hash), key.body.get(), key.inputs.Hash());
    }
  };
  struct Inferred {
    std::vector<Value> outputs{};
    std::string error{};
  };

  bool MayBeAutocast(const Candidate& candidate);
  bool IsAten(const Candidate& candidate);

  SweepState& sweep_;
  ModuleValues& values_;
  absl::flat_hash_map<Key, Inferred> inferred_;
  absl::flat_hash_map<Key, std::shared_ptr<const Body>> lowered_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_FITTING_H_
