// Which values a graph itself writes to. EffectAnalysis answers for alias sets, and so takes a
// write to one input for a write to them all, lifted weights included.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_ALIAS_WRITTEN_VALUES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_ALIAS_WRITTEN_VALUES_H_

#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/effects.h"

namespace fxir::internal {

// True for a value that may be written, or from which one was made that shares its memory and may
// be. A write that stores the value in a container counts too. O(size).
NodeMap<bool> FindWrittenValues(const Graph& graph, const EffectAnalysis& effects);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_ALIAS_WRITTEN_VALUES_H_
