// The prices of a run's calls. A model repeats its blocks, so most calls have that of an earlier
// one.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_COST_PRICES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_COST_PRICES_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/hash.h"
#include "fxir/passes/analysis/internal/cost/work_rule.h"

namespace fxir::internal::inference {

class Prices {
 public:
  explicit Prices(const Run& run) : run_(run) {}

  // Valid until the next call.
  const Price& Of(const Step& step) {
    if (const auto found = shared_.find(&step); found != shared_.end()) return found->second;
    last_ = PriceOf(step, run_);
    const bool can_be_shared = !last_.depends_on_node && !last_.failure && step.nested.empty();
    return can_be_shared ? shared_.emplace(&step, std::move(last_)).first->second : last_;
  }

 private:
  struct HashOfCall {
    size_t operator()(const Step* step) const {
      const auto binding = reinterpret_cast<uintptr_t>(&Resolver::BindingOf(step->call));
      size_t hash = Mix(binding, step->value.Hash());
      for (const Value& operand : step->operands) hash = Mix(hash, operand.Hash());
      return hash;
    }
  };
  struct SameCall {
    bool operator()(const Step* a, const Step* b) const {
      return &Resolver::BindingOf(a->call) == &Resolver::BindingOf(b->call) &&
             a->modes == b->modes && a->operands == b->operands && a->value == b->value;
    }
  };

  const Run& run_;
  absl::flat_hash_map<const Step*, Price, HashOfCall, SameCall> shared_;
  Price last_;
};

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_COST_PRICES_H_
