// Turning each rules file into a pass of the pipeline.

#include "fxir/interop/cli/rules.h"

#include <cstddef>

#include "fxir/interop/cli/io.h"
#include "fxir/interop/extension/rules_file.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::cli {

void RuleFlags::AddTo(Usage& usage) {
  usage.options.push_back(
      {"--rules", &paths, "Apply a file of rewrite rules, before any passes", "FILE"});
  usage.options.push_back({"--max-sweeps", &max_sweeps,
                           "Repeat each file's rules until none applies, at most N times", "N"});
}

std::vector<Pass> RuleFlags::ReadPasses() const {
  if (max_sweeps.value_or(1) < 1) {
    throw Error(ErrorCode::kInvalidArgument, "--max-sweeps must be at least 1");
  }
  const RewriteOptions options{.max_sweeps = static_cast<size_t>(max_sweeps.value_or(1))};
  std::vector<Pass> passes;
  for (const std::string& path : paths) {
    const auto run = [=, rules = ParseRules(ReadAll(path), path)](GraphModule& module) {
      for (const std::string& problem : ExplainUnknownCalls(module, rules)) Warn(problem);
      const RewriteResult result = Rewrite(module, rules, options);
      for (const std::string& warning : result.warnings) Warn(warning);
      if (options.max_sweeps > 1 && !result.reached_fixed_point) {
        Warn(internal::Cat("the rules of ", path, " still applied in sweep ", options.max_sweeps));
      }
      return PassResult{result.matches.size()};
    };
    passes.push_back({.name = path, .summary = "", .run = run});
  }
  return passes;
}

}  // namespace fxir::cli
