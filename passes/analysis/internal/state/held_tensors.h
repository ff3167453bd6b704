// Visits the tensors that a constant or a module holds.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_STATE_HELD_TENSORS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_STATE_HELD_TENSORS_H_

#include <string>

#include "fxir/ir/arg.h"
#include "fxir/ir/module.h"

namespace fxir::internal {

// At any depth.
template <typename Visit>
void ForEachTensor(const Arg& constant, const Visit& visit) {
  if (constant.kind() == Arg::Kind::kTensor) visit(constant.as_tensor());
  for (const Arg& item : constant) ForEachTensor(item, visit);
}

// In the parameters, buffers and settings of `module` and of all modules below it.
template <typename Visit>
void ForEachTensor(const Module& module, const Visit& visit) {
  module.ForEachModule([&](const std::string&, const Module& each) {
    for (const Attributes* table : {&each.parameters(), &each.buffers(), &each.settings()}) {
      for (const auto& entry : *table) ForEachTensor(entry.second, visit);
    }
  });
}

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_STATE_HELD_TENSORS_H_
