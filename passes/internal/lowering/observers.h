// What the rest of a graph can tell of a call's result beside its elements. A decomposition may
// give its result other strides, copy where the call made a view, or take a tuple apart. That is
// fine only as long as nothing sees it.

#ifndef FXIR_PASSES_INTERNAL_LOWERING_OBSERVERS_H_
#define FXIR_PASSES_INTERNAL_LOWERING_OBSERVERS_H_

#include <functional>

#include "fxir/ir/node_map.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir::internal::lowering {

// Whether what the call gives may depend on the strides or the offset of an operand.
bool ReadsLayout(const Call& call);

// `n += 1` and `shape += (1,)` count as writes, but have nothing to write to.
bool ReallyWrites(const Call& call, const Value& first_argument);

// Whether `value` is a tensor for which a new one can be made with just its strides.
bool CanBeLaidOutAgain(const Value& value);

// It describes the graph as it is when this is made, in O(size).
class Observers {
 public:
  Observers(Resolver& resolver, const std::function<Value(const Node*)>& value_of);

  // Whether a write may go through the result, or come before a read of it.
  bool SeesSharing(const Node* node) const { return seen_[node].sharing; }
  // Whether its strides may decide what a later call gives, as those of `as_strided`'s input do.
  bool SeesLayout(const Node* node) const { return seen_[node].layout; }
  // A later node that needs the very tuple or list, or its class, and not just its items. Null if
  // there is none.
  const Node* UserOfObject(const Node* node) const { return seen_[node].object_user; }
  // Whether the graph returns it, or a tuple or list that Python's operators make of it.
  bool IsReturned(const Node* node) const { return seen_[node].is_returned; }

  // One of the copies to inputs and weights that a functional graph ends in.
  bool IsFinalCopy(const Node* node) const { return seen_[node].is_final_copy; }
  // Whether any other call writes, or may do anything.
  bool has_writes() const { return has_writes_; }

 private:
  struct Seen {
    bool sharing = false;
    bool layout = false;
    bool is_returned = false;
    bool is_final_copy = false;
    const Node* object_user = nullptr;
  };

  void FindWrites(Resolver& resolver, const std::function<Value(const Node*)>& value_of);
  void FindSharing(Resolver& resolver);

  NodeMap<Seen> seen_;
  bool has_writes_ = false;
  bool has_final_copies_ = false;
};

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_INTERNAL_LOWERING_OBSERVERS_H_
