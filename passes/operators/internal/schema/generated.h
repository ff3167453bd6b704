// The schemas of ATen and prims as torch states them: constant data, read on demand.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_SCHEMA_GENERATED_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_SCHEMA_GENERATED_H_

#include <span>
#include <string_view>

namespace fxir::internal {

struct GeneratedSchema {
  enum class Flag : char {
    kInTorch = 't',       // torch.NAME is this operator.
    kInFunctional = 'f',  // So is torch.nn.functional.NAME.
    kMethod = 'm',        // So is Tensor.NAME.
    kRandom = 'r',
    kMayAlias = 'a',  // An internal composite, which nothing keeps from returning an input.

    // torch's tags.
    kCore = 'c',
    kPointwise = 'p',
    kReduction = 'd',
    kViewCopy = 'v',
    kInPlaceView = 'i',
    kDynamicShape = 'y',

    // What autocast does to it on a GPU, and whether it does anything on a CPU.
    kAutocastsLower = 'L',
    kAutocastsToFloat32 = 'F',
    kAutocastsToWidest = 'W',
    kAutocastsOnCpu = 'C',
  };

  std::string_view name;      // "add_", "prims::sum"
  std::string_view overload;  // Empty for the default one.
  std::string_view flags;
  std::string_view signature;

  bool Has(Flag flag) const { return flags.find(static_cast<char>(flag)) != flags.npos; }
};

// The overloads of `name`, but for its `out=` forms. O(log operators).
std::span<const GeneratedSchema> FindGeneratedSchemas(std::string_view name);

// Sorted by name.
std::span<const GeneratedSchema> AllGeneratedSchemas();

// The overloads of `name` that torch has beside those, with spaces between them: `out=` forms, and
// TorchScript's own.
std::string_view FindOtherOverloads(std::string_view name);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_SCHEMA_GENERATED_H_
