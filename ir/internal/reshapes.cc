#include "fxir/ir/internal/reshapes.h"

#include <algorithm>
#include <optional>
#include <string>

#include "fxir/ir/value.h"

namespace fxir::internal {

bool HasInPlaceName(const Node* call) {
  const std::string& name = call->target().str();
  return name.ends_with('_') || name.find("_.") != std::string::npos;
}

bool ReshapesAnOperand(const Node* node) {
  if (!node->is_call() || node->num_operands() == 0 || !node->value().is_tensor()) return false;
  const bool is_in_place = HasInPlaceName(node);
  const Node* written = is_in_place ? node->operand(0) : nullptr;
  if (!is_in_place) {
    const std::optional<Arg> out = node->kwarg("out");
    if (out && out->is_node()) written = out->as_node();
  }
  if (written == nullptr || !written->value().is_tensor()) return false;
  const TensorType& before = written->value().tensor();
  const TensorType& after = node->value().tensor();
  // torch writes `-1 + n` where inference writes `n - 1`.
  const auto is_same = [](const Expr& a, const Expr& b) {
    return a == b || a.Simplify() == b.Simplify();
  };
  return !std::ranges::equal(before.sizes, after.sizes, is_same) ||
         (before.strides && after.strides &&
          !std::ranges::equal(*before.strides, *after.strides, is_same));
}

}  // namespace fxir::internal
