#include "fxir/passes/operators/internal/schema/saved_tensors.h"

#include <algorithm>
#include <iterator>

namespace fxir::internal {
namespace {

struct Row {
  std::string_view name;
  std::string_view letters;
};

// Sorted by name.
constexpr Row kRows[] = {
#include "fxir/passes/operators/internal/schema/torch_saved_tensors.inc"
};

}  // namespace

std::optional<SavedTensors> FindSavedTensors(std::string_view name) {
  const Row* row = std::ranges::lower_bound(kRows, name, {}, &Row::name);
  if (row == std::end(kRows) || row->name != name) return std::nullopt;
  const auto has = [row](char letter) { return row->letters.find(letter) != row->letters.npos; };
  return SavedTensors{has('s'), has('o'), has('r')};
}

}  // namespace fxir::internal
