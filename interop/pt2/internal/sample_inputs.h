// The sample inputs of an archive. torch checks a program's guards only if it has some, and hands
// them to compilers. They are a pickle, so those of another archive are neither read nor passed on:
// fxir writes its own, of zeros with the recorded sizes, which torch loads with `weights_only`.

#ifndef FXIR_INTEROP_PT2_INTERNAL_SAMPLE_INPUTS_H_
#define FXIR_INTEROP_PT2_INTERNAL_SAMPLE_INPUTS_H_

#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir::internal::pt2 {

// What `torch.save((args, kwargs))` would write, for a program's lifted module. A tuple stands in
// for each container that is not Python's own.
std::string SampleInputs(const GraphModule& module);

// What a guard must call each input, for torch to find it among those samples.
std::vector<std::string> SamplePaths(const CallingConvention& convention);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_SAMPLE_INPUTS_H_
