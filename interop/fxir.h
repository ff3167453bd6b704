// The public API of fxir.

#ifndef FXIR_FXIR_H_
#define FXIR_FXIR_H_

// IWYU pragma: begin_exports
#include "fxir/interop/extension/plugin.h"
#include "fxir/interop/extension/rules_file.h"
#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/limits.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/call_shapes.h"
#include "fxir/passes/analysis/cost.h"
#include "fxir/passes/analysis/device.h"
#include "fxir/passes/analysis/draw.h"
#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/analysis/layers.h"
#include "fxir/passes/analysis/scope.h"
#include "fxir/passes/analysis/shapes.h"
#include "fxir/passes/analysis/verify.h"
#include "fxir/passes/analysis/work.h"
#include "fxir/passes/operators/call.h"
#include "fxir/passes/operators/operator.h"
#include "fxir/passes/operators/operator_info.h"
#include "fxir/passes/pass_options.h"
#include "fxir/passes/pipeline.h"
#include "fxir/passes/rewrite/pattern.h"
#include "fxir/passes/rewrite/rewrite.h"
#include "fxir/passes/transforms/common_subexpressions.h"
#include "fxir/passes/transforms/dead_code.h"
#include "fxir/passes/transforms/extract.h"
#include "fxir/passes/transforms/fold_batch_norm.h"
#include "fxir/passes/transforms/inline.h"
#include "fxir/passes/transforms/lift.h"
#include "fxir/passes/transforms/simplify.h"
#include "fxir/passes/transforms/specialize.h"
#include "fxir/passes/transforms/split.h"
#include "fxir/passes/transforms/topological_sort.h"
#include "fxir/passes/transforms/unused_state.h"
#include "fxir/serialization/compare.h"
#include "fxir/serialization/file.h"
#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"
#include "fxir/serialization/python_source.h"
#include "fxir/version.h"
// IWYU pragma: end_exports

#endif  // FXIR_FXIR_H_
