#include "fxir/passes/operators/trait.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {
namespace {

// In the order of Trait.
constexpr std::string_view kNames[] = {
    "core",          "pointwise",    "reduction",      "view_copy",  "in_place_view",
    "dynamic_shape", "view",         "overlaps",       "reshape",    "cast",
    "dense_result",  "keeps_rank",   "reads_metadata", "like_other", "commutative",
    "wraps_numbers", "real_scalars", "dropout",        "batch_norm", "convolution",
    "region",        "runs_children"};
static_assert(std::size(kNames) == kNumTraits);

}  // namespace

std::string_view TraitName(Trait trait) { return kNames[static_cast<size_t>(trait)]; }

Trait ParseTrait(std::string_view name) {
  const auto found = std::ranges::find(kNames, name);
  if (found != std::end(kNames)) return static_cast<Trait>(found - std::begin(kNames));
  const std::vector<std::string> names(std::begin(kNames), std::end(kNames));
  throw Error(ErrorCode::kNotFound,
              internal::Cat("there is no trait '", name, "'", internal::DidYouMean(name, names)));
}

}  // namespace fxir
