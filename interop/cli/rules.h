// The flags by which `fxir opt` takes rewrite rules.

#ifndef FXIR_INTEROP_CLI_RULES_H_
#define FXIR_INTEROP_CLI_RULES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fxir/interop/cli/command.h"
#include "fxir/passes/pipeline.h"

namespace fxir::cli {

struct RuleFlags {
  std::vector<std::string> paths;
  std::optional<int64_t> max_sweeps;

  // Adds --rules and --max-sweeps.
  void AddTo(Usage& usage);

  // Reads the files, and gives a pass for each.
  std::vector<Pass> ReadPasses() const;
};

}  // namespace fxir::cli

#endif  // FXIR_INTEROP_CLI_RULES_H_
