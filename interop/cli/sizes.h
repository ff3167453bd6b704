// The flags that say at which sizes a graph is analysed.

#ifndef FXIR_INTEROP_CLI_SIZES_H_
#define FXIR_INTEROP_CLI_SIZES_H_

#include <string>
#include <vector>

#include "fxir/interop/cli/command.h"
#include "fxir/passes/analysis/shapes.h"

namespace fxir::cli {

struct SizeFlags {
  std::vector<std::string> dims;
  std::vector<std::string> inputs;

  // Adds --dim and --input.
  void AddTo(Usage& usage);

  bool empty() const { return dims.empty() && inputs.empty(); }

  // Throws kInvalidArgument for a value that is malformed.
  ShapeOptions Read() const;
};

}  // namespace fxir::cli

#endif  // FXIR_INTEROP_CLI_SIZES_H_
