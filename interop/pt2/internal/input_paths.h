// The names by which export's guards refer to a program's inputs.

#ifndef FXIR_INTEROP_PT2_INTERNAL_INPUT_PATHS_H_
#define FXIR_INTEROP_PT2_INTERNAL_INPUT_PATHS_H_

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "fxir/ir/convention.h"

namespace fxir::internal::pt2 {

// The fields of named tuples, by the class's dotted name.
using TupleFields = std::map<std::string, std::vector<std::string>, std::less<>>;

// What a guard calls each flattened input of a pytree convention: `L['batch']['ids'][0]`. Within a
// container whose keys are not known here it is `L['flat_args'][i]`, which torch also takes.
std::vector<std::string> InputPaths(const CallingConvention& convention,
                                    const TupleFields& fields = {});

// `L['flat_args'][index]`. Unlike a path that InputPaths gives, it holds none of a user's text.
std::string FlatInputPath(size_t index);

// `arg_names`, or those that torch makes up where there are none.
std::vector<std::string> ParameterNames(const CallingConvention& convention);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_INPUT_PATHS_H_
