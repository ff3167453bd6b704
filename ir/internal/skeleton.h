// A node's arguments with the nodes taken out. Graphs repeat a few of these endlessly, so each is
// stored once, and a node is a pointer to one plus a use record for each hole.

#ifndef FXIR_IR_INTERNAL_SKELETON_H_
#define FXIR_IR_INTERNAL_SKELETON_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "fxir/ir/arg.h"

namespace fxir::internal {

// A hole is an Arg of kind kNode whose node is null. Holes are numbered depth first, and hole `i`
// is filled by Node::operand(i). Within one graph, equal skeletons are the same object.
struct Skeleton {
  uint32_t id;  // Dense within the graph.
  uint32_t num_holes;
  size_t hash;
  absl::InlinedVector<Arg, 2> items;  // The positional arguments, then a value for each key.
  std::vector<std::string> keys;
  uint32_t leading_holes = 0;  // Up to here, positional argument `i` is hole `i`.

  static const Skeleton& Empty();  // What tombstones have. It is of no graph.

  size_t num_args() const { return items.size() - keys.size(); }

  // Whether these arguments have this skeleton.
  bool Matches(ArgSpan args, KwargSpan kwargs) const;
};

class SkeletonTable {
 public:
  // Any kNode makes a hole, also one whose node is null. Throws if a key is given twice.
  const Skeleton* Intern(ArgSpan args, KwargSpan kwargs);

  // Adds a skeleton of another table that this one lacks.
  const Skeleton* Adopt(const Skeleton& foreign);

  size_t size() const { return skeletons_.size(); }

 private:
  struct Key {
    ArgSpan args;
    KwargSpan kwargs;
    size_t hash;
  };
  struct Hash {
    using is_transparent = void;
    size_t operator()(const Skeleton* skeleton) const { return skeleton->hash; }
    size_t operator()(const Key& key) const { return key.hash; }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const Skeleton* a, const Skeleton* b) const { return a == b; }
    bool operator()(const Skeleton* skeleton, const Key& key) const {
      return skeleton->hash == key.hash && skeleton->Matches(key.args, key.kwargs);
    }
  };

  const Skeleton* Add(Skeleton skeleton);

  std::deque<Skeleton> skeletons_;
  absl::flat_hash_set<const Skeleton*, Hash, Equal> index_;
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_SKELETON_H_
