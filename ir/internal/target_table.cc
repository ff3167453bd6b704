// Interning targets, by name or else by name and callable, and the node name that FX derives from
// one.

#include "fxir/ir/internal/target_table.h"

#include <ostream>

#include "absl/strings/ascii.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {

std::ostream& operator<<(std::ostream& out, Target target) { return out << target.str(); }

namespace internal {

const TargetSlot* TargetTable::Intern(std::string_view name) {
  const auto found = by_name_.find(Piece(name));
  return found != by_name_.end() ? found->second : Intern(name, {});
}

const TargetSlot* TargetTable::Adopt(const TargetEntry& foreign) {
  return Intern(foreign.name, foreign.details);
}

const TargetSlot* TargetTable::Intern(std::string_view name, TargetDetails details) {
  if (details.callable.node_count() > 0) {
    throw Error(ErrorCode::kInvalidArgument, Cat("the target '", name, "' cannot hold a node"));
  }
  const bool by_name = details.callable.is_none();
  TargetSlot* slot = nullptr;
  if (by_name) {
    if (const auto found = by_name_.find(Piece(name)); found != by_name_.end())
      slot = found->second;
  } else if (const auto found = by_callable_.find({std::string(name), details.callable});
             found != by_callable_.end()) {
    slot = found->second;
  }
  if (slot != nullptr) {
    if (slot->details.module.empty()) slot->details.module = std::move(details.module);
    if (slot->details.schema.empty()) slot->details.schema = std::move(details.schema);
    if (slot->details.origin == nullptr) slot->details.origin = std::move(details.origin);
    return slot;
  }

  const auto id = static_cast<uint32_t>(slots_.size());
  slot = &slots_.emplace_back(TargetSlot{{this, id, std::string(name), std::move(details)}});
  if (by_name) {
    by_name_.emplace(slot->name, slot);
  } else {
    by_callable_.emplace(std::pair(slot->name, slot->details.callable), slot);
  }
  return slot;
}

std::string DefaultName(std::string_view target, bool is_function) {
  constexpr std::string_view kOperators = "torch.ops.";
  if (!is_function) {
    if (target.size() >= 4 && target.starts_with("__") && target.ends_with("__")) {
      target = target.substr(2, target.size() - 4);
    }
  } else if (target.starts_with(kOperators)) {  // The `__name__` of an overload is "add.Tensor".
    target.remove_prefix(target.find('.', kOperators.size()) + 1);
  } else {
    target.remove_prefix(target.rfind('.') + 1);
  }
  std::string snake_case;
  char previous = 0;
  for (const char c : target) {
    if (absl::ascii_islower(previous) && absl::ascii_isupper(c)) snake_case += '_';
    snake_case += absl::ascii_tolower(c);
    previous = c;
  }
  return snake_case;
}

}  // namespace internal
}  // namespace fxir
