// Interning skeletons. A call's arguments are hashed and compared as if all nodes were equal, so
// `(x, 1)` and `(y, 1)` find the same skeleton, and only a new one is ever built.

#include "fxir/ir/internal/skeleton.h"

#include <algorithm>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/arg_rep.h"
#include "fxir/ir/internal/hash.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir::internal {
namespace {

// Equality that takes any node for any other.
bool SameButForNodes(const Arg& a, const Arg& b) {
  if (a.kind() != b.kind()) return false;
  if (a.is_node()) return true;
  if (!a.is_container() || ArgAccess::Rep(a)->nodes == 0) return a == b;
  const ContainerRep& x = ArgAccess::Container(a);
  const ContainerRep& y = ArgAccess::Container(b);
  return x.hash == y.hash && x.type == y.type &&
         std::ranges::equal(x.items(), y.items(), SameButForNodes);
}

void RefuseRepeatedKeys(KwargSpan kwargs) {
  if (kwargs.size() < 2) return;
  absl::flat_hash_set<absl::string_view> seen;
  for (const Kwarg& kwarg : kwargs) {
    if (!seen.insert(kwarg.key).second) {
      throw Error(ErrorCode::kInvalidArgument,
                  Cat("the keyword argument '", kwarg.key, "' is given twice"));
    }
  }
}

}  // namespace

const Skeleton& Skeleton::Empty() {
  static const Skeleton* const kEmpty = new Skeleton();
  return *kEmpty;
}

bool Skeleton::Matches(ArgSpan args, KwargSpan kwargs) const {
  if (kwargs.size() != keys.size() || args.size() + kwargs.size() != items.size()) return false;
  const Arg* item = items.data();
  for (const Arg& arg : args) {
    if (!SameButForNodes(*item++, arg)) return false;
  }
  for (size_t i = 0; i < kwargs.size(); ++i) {
    if (keys[i] != kwargs[i].key || !SameButForNodes(*item++, kwargs[i].value)) return false;
  }
  return true;
}

const Skeleton* SkeletonTable::Intern(ArgSpan args, KwargSpan kwargs) {
  size_t hash = args.size();
  for (const Arg& arg : args) hash = Mix(hash, arg.Hash());
  for (const Kwarg& kwarg : kwargs) hash = Mix(Mix(hash, kwarg.key), kwarg.value.Hash());
  if (const auto found = index_.find(Key{args, kwargs, hash}); found != index_.end()) return *found;

  RefuseRepeatedKeys(kwargs);
  Skeleton skeleton{.id = 0, .num_holes = 0, .hash = hash, .items = {}, .keys = {}};
  const auto add_item = [&skeleton](const Arg& arg) {
    ArgAccess::CheckLimits(arg);
    if (skeleton.num_holes + arg.node_count() > kMaxArgSize) {
      throw Error(ErrorCode::kLimitExceeded, Cat("a node has more than ", kMaxArgSize, " inputs"));
    }
    skeleton.items.push_back(ArgAccess::MapNodes(
        arg, [&skeleton](const Arg&) { return ArgAccess::Hole(skeleton.num_holes++); }));
  };
  skeleton.items.reserve(args.size() + kwargs.size());
  std::ranges::for_each(args, add_item);
  skeleton.leading_holes = std::ranges::find_if_not(args, &Arg::is_node) - args.begin();
  for (const Kwarg& kwarg : kwargs) {
    add_item(kwarg.value);
    skeleton.keys.push_back(kwarg.key);
  }
  return Add(std::move(skeleton));
}

const Skeleton* SkeletonTable::Adopt(const Skeleton& foreign) { return Add(foreign); }

const Skeleton* SkeletonTable::Add(Skeleton skeleton) {
  skeleton.id = static_cast<uint32_t>(skeletons_.size());
  const Skeleton* stored = &skeletons_.emplace_back(std::move(skeleton));
  index_.insert(stored);
  return stored;
}

}  // namespace fxir::internal
