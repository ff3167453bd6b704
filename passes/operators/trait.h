// What passes and analyses ask about an operator, so that none of them keeps a list of names.

#ifndef FXIR_PASSES_OPERATORS_TRAIT_H_
#define FXIR_PASSES_OPERATORS_TRAIT_H_

#include <cstdint>
#include <string_view>

namespace fxir {

enum class Trait : uint8_t {
  // ---- torch's own tags, which hold for an overload.

  kCore,          // Belongs to core ATen.
  kPointwise,     // Each element of the result comes from the operands' elements at its place.
  kReduction,     // Combines the elements along some dimensions.
  kViewCopy,      // Returns a copy of a view, as `view_copy` does.
  kInPlaceView,   // Changes its first argument's sizes or strides, as `unsqueeze_` does.
  kDynamicShape,  // The result's sizes may depend on data.

  // ---- Stated by a definition.

  kView,          // Never copies: the result is its first argument, or views of it.
  kDropout,       // Returns its first argument itself, untouched, whenever it draws nothing.
  kRunsChildren,  // A layer that calls its submodules, and so has their effects.
};

inline constexpr int kNumTraits = static_cast<int>(Trait::kRunsChildren) + 1;

// The name in Python and on the command line: "view_copy".
std::string_view TraitName(Trait trait);

// The inverse of TraitName. Throws kNotFound.
Trait ParseTrait(std::string_view name);

}  // namespace fxir

#endif  // FXIR_PASSES_OPERATORS_TRAIT_H_
