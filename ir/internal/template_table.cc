// Finding a template that is not among its target's latest.

#include "fxir/ir/internal/template_table.h"

namespace fxir::internal {

const NodeTemplate* TemplateTable::FindOrAdd(NodeTemplate wanted) {
  const NodeTemplate*& found = index_[{wanted.target->id, wanted.skeleton->id, wanted.name_base}];
  if (found == nullptr) {
    wanted.id = static_cast<uint32_t>(templates_.size());
    found = &templates_.emplace_back(wanted);
  }
  auto& recent = static_cast<const TargetSlot*>(wanted.target)->recent.any;
  recent = {found, recent[0]};
  return found;
}

}  // namespace fxir::internal
