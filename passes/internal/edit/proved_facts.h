// What is proved of single values during a sweep.
//
// The contract proves sizes, but few dtypes and no device. Export asserts both of those ahead of
// each cast, and most calls hand them on. So they are traced back from the value that is asked
// about, over a bounded number of nodes, and the whole module is inferred only if that fails.

#ifndef FXIR_PASSES_INTERNAL_EDIT_PROVED_FACTS_H_
#define FXIR_PASSES_INTERNAL_EDIT_PROVED_FACTS_H_

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/internal/shapes/proved.h"
#include "fxir/passes/internal/edit/spellings.h"

namespace fxir::internal {

// What the shape rule of `call` gives for these operands. Unknown if it has none or refuses them.
Value ApplyRule(const Call& call, std::span<const Value> operands);

// Each answer holds when `user` runs, in every call of the module that gets that far.
class ProvedFacts {
 public:
  ProvedFacts(SweepState& sweep, ProvedValues& values) : sweep_(sweep), values_(values) {}

  // None if it is not proved.
  Arg PropertyOf(const Node* value, Property property, const Node* user);

  // A number, or a tensor whose sizes are proved but not its dtype or strides. Else unknown.
  Value SizesOf(const Node* value, const Node* user);
  std::optional<size_t> RankOf(const Node* value, const Node* user);

  // The input of a cast that is proved to return that very tensor. Null for any other node.
  Node* InputOfIdleCast(const Node* node);

  // The result of a call has `property` if all of `operands` have it. Empty if none decide it.
  struct Sources {
    std::vector<Node*> operands{};
    bool is_exact = false;  // Where they agree, it has no value of the property but theirs.
  };
  Sources SourcesOf(const Node* node, Property property);

  // Whether a call in between may give `value` other sizes or another type, as `t_` does.
  bool MayChange(const Node* value, const Node* user);

 private:
  Arg Trace(const Node* value, Property property, const Node* user, size_t& budget);
  Arg Asserted(const Node* value, Property property, const Node* user);
  Arg Named(const Node* node, Property property);
  Arg FixedDType(const Node* value);
  // The dtype that the rule gives for the recorded operands, which all have the dtype `given`.
  std::optional<DType> DTypeByRule(const Node* node, DType given);

  SweepState& sweep_;
  ProvedValues& values_;
  absl::flat_hash_map<std::pair<const Binding*, DType>, DType> by_rule_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_EDIT_PROVED_FACTS_H_
