#include "fxir/interop/cli/sizes.h"

#include "fxir/passes/analysis/internal/shapes/size_flags.h"

namespace fxir::cli {

void SizeFlags::AddTo(Usage& usage) {
  usage.options.push_back(
      {"--dim", &dims, "A value for a symbolic size, in place of its hint: s0=32", "SYMBOL=N"});
  usage.options.push_back(
      {"--input", &inputs,
       "New sizes for the named input, or else for the next: 1x3x224x224 or batch,3,h,w",
       "[NAME=]SIZES[:DTYPE]"});
}

ShapeOptions SizeFlags::Read() const {
  ShapeOptions options;
  for (const std::string& dim : dims) internal::ReadDimFlag(dim, options.dims);
  for (const std::string& input : inputs) options.inputs.push_back(internal::ReadInputFlag(input));
  return options;
}

}  // namespace fxir::cli
