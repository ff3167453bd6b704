// What passes and analyses ask about an operator, so that none of them keeps a list of names.

#ifndef FXIR_PASSES_OPERATORS_TRAIT_H_
#define FXIR_PASSES_OPERATORS_TRAIT_H_

#include <cstdint>
#include <string_view>

namespace fxir {

// A trait is a promise on which passes rely, so leave out one that does not always hold. "The
// input" is the first argument.
enum class Trait : uint8_t {
  // ---- torch's own tags, which hold for an overload. A definition may state them too.

  kCore,          // Belongs to core ATen.
  kPointwise,     // Each element of the result comes from the operands' elements at its place.
  kReduction,     // Combines the elements along some dimensions.
  kViewCopy,      // Returns a copy of a view, as `view_copy` does.
  kInPlaceView,   // Changes the input's sizes, strides, storage or flags, as `unsqueeze_` does.
  kDynamicShape,  // The result's sizes may depend on data.

  // ---- The result.

  // Never copies: it returns a new tensor, or several, on the input's memory.
  kView,
  // Several of its elements may share one place in memory, as after `expand`.
  kOverlaps,
  // Only resizes: a result with the input's sizes and dtype is a view of all of it, in order.
  kReshape,
  // Only converts: a result with the input's dtype and device has the input's values. If the
  // signature lets it alias, it is then the input itself, unless `copy` or `memory_format` is
  // given.
  kCast,
  // Is laid out as its clone would be: with no gaps, offset or lazy conjugation. A new pointwise
  // result or reduction is, without saying so.
  kDenseResult,
  // Has as many dimensions as the input. Those of the families below do, without saying so.
  kKeepsRank,

  // ---- The arguments.

  kReadsMetadata,  // Reads no element of the input, only its sizes, strides, dtype or device.
  kLikeOther,      // The same for the second argument, as in `x.type_as(other)`.
  kCommutative,    // `self` and `other` may change places, if any `alpha` is 1.
  kWrapsNumbers,   // Takes a Python number wherever its signature says Tensor.
  kRealScalars,    // An int for a Scalar means the same as that float.

  // ---- Families.

  // Returns the input itself, untouched, whenever it draws nothing. The probability is `p`.
  kDropout,
  // Batch norm with ATen's `running_mean`, `running_var`, `weight`, `bias` and `eps` or `epsilon`.
  // It uses the running statistics unless it has a `training` that is true. Any further results
  // follow the normalized one.
  kBatchNorm,
  // A convolution with ATen's `weight`, `bias` and `groups`. If it has a `transposed`, it takes
  // only
  // a batch. Otherwise it is transposed if it has an `output_padding`.
  kConvolution,
  // A higher-order operator that runs its one graph exactly once, on the arguments that follow the
  // graph, and returns its result. It may set a mode meanwhile, by the arguments before the graph.
  kRegion,
  // A layer that calls its submodules, and so has their effects.
  kRunsChildren,
};

inline constexpr int kNumTraits = static_cast<int>(Trait::kRunsChildren) + 1;

// The name in Python and on the command line: "view_copy".
std::string_view TraitName(Trait trait);

// The inverse of TraitName. Throws kNotFound.
Trait ParseTrait(std::string_view name);

}  // namespace fxir

#endif  // FXIR_PASSES_OPERATORS_TRAIT_H_
