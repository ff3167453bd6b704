#include "fxir/passes/operators/internal/schema/generated.h"

#include <algorithm>
#include <iterator>

namespace fxir::internal {
namespace {

// Sorted by name.
constexpr GeneratedSchema kSchemas[] = {
#include "fxir/passes/operators/internal/schema/torch_schemas.inc"
};

struct OtherOverloads {
  std::string_view name;
  std::string_view overloads;
};

constexpr OtherOverloads kOtherOverloads[] = {
#include "fxir/passes/operators/internal/schema/torch_other_overloads.inc"
};

struct ByName {
  bool operator()(const GeneratedSchema& a, std::string_view b) const { return a.name < b; }
  bool operator()(std::string_view a, const GeneratedSchema& b) const { return a < b.name; }
};

}  // namespace

std::span<const GeneratedSchema> FindGeneratedSchemas(std::string_view name) {
  const auto [first, last] =
      std::equal_range(std::begin(kSchemas), std::end(kSchemas), name, ByName());
  return {first, last};
}

std::span<const GeneratedSchema> AllGeneratedSchemas() { return kSchemas; }

std::string_view FindOtherOverloads(std::string_view name) {
  const auto found = std::ranges::lower_bound(kOtherOverloads, name, {}, &OtherOverloads::name);
  return found != std::end(kOtherOverloads) && found->name == name ? found->overloads : "";
}

}  // namespace fxir::internal
