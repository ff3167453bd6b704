// The text that names passes and their options, as mlir-opt writes it:
//
//   specialize{dim=batch=8},decompose{keep=linear keep=conv2d},dce

#ifndef FXIR_PASSES_INTERNAL_PASS_LIST_H_
#define FXIR_PASSES_INTERNAL_PASS_LIST_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/passes/pipeline.h"

namespace fxir::internal {

// One entry of a list, as it is written.
struct PassRequest {
  struct Option {
    std::string name;
    std::optional<std::string> value;  // Absent if there is no `=`.
  };

  std::string name;
  std::vector<Option> options;
};

// Throws kInvalidArgument for braces or quotes that do not match.
std::vector<PassRequest> ReadPassList(std::string_view text);

// `pass`, made to run with the options of `request`. Throws kInvalidArgument, listing the options
// that there are, for one that the pass does not take and for a value that it refuses.
Pass Configure(Pass pass, const PassRequest& request);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_PASS_LIST_H_
