// Marks the function of a pass as one of fxir's own, which the pipeline trusts to count its
// changes.

#ifndef FXIR_PASSES_INTERNAL_BUILTIN_PASS_H_
#define FXIR_PASSES_INTERNAL_BUILTIN_PASS_H_

#include "fxir/passes/pipeline.h"

namespace fxir::internal {

struct BuiltinPass {
  PassFunction run;

  PassResult operator()(GraphModule& module) const { return run(module); }
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_BUILTIN_PASS_H_
