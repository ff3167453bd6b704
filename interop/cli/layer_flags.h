// The flags that say what counts as one layer.

#ifndef FXIR_INTEROP_CLI_LAYER_FLAGS_H_
#define FXIR_INTEROP_CLI_LAYER_FLAGS_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "fxir/interop/cli/command.h"
#include "fxir/ir/error.h"

namespace fxir::cli {

struct LayerFlags {
  std::optional<int64_t> depth;
  bool expand = false;

  void AddTo(Usage& usage) {
    usage.options.push_back({"--depth", &depth, "Fold each module this many calls down", "N"});
    usage.options.push_back({"--expand", &expand, "Look inside torch.nn's composite layers"});
  }

  // 0 for no limit.
  int ReadDepth() const {
    if (depth && *depth < 1) throw Error(ErrorCode::kInvalidArgument, "--depth must be at least 1");
    return static_cast<int>(std::min<int64_t>(depth.value_or(0), INT32_MAX));
  }
};

}  // namespace fxir::cli

#endif  // FXIR_INTEROP_CLI_LAYER_FLAGS_H_
