#include "fxir/passes/operators/internal/schema/generated.h"

#include <algorithm>

namespace fxir::internal {
namespace {

// Sorted by name.
constexpr GeneratedSchema kSchemas[] = {
#include "fxir/passes/operators/internal/schema/torch_schemas.inc"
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

}  // namespace fxir::internal
