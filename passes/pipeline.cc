// Runs passes in a row, and lints between them so that an error names the pass that caused it.

#include "fxir/passes/pipeline.h"

#include <chrono>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/interrupt.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/internal/builtin_pass.h"

namespace fxir {
namespace {

using internal::Cat;

// Runs `step`, and puts `blame` in front of an error's message.
template <typename Step>
void Blaming(const std::string& blame, Step step) {
  try {
    step();
  } catch (const Error& error) {
    throw Error(error.code(), Cat(blame, ": ", error.what()), error.node());
  }
}

bool Lints(const GraphModule& module) {
  try {
    module.Lint();
    return true;
  } catch (const Error&) {
    return false;
  }
}

// `has_linted` says whether the graph is known to be valid, before and after.
PassReport RunPass(GraphModule& module, const Pass& pass, bool& has_linted) {
  if (!pass.run)
    throw Error(ErrorCode::kInvalidArgument,
                Cat("the pass '", pass.name, "' has no function to run"));
  // A user's pass may edit without counting. To blame it, the graph must have been valid before; it
  // need not be, as the pass may be there to mend it.
  const bool is_builtin = pass.run.target<internal::BuiltinPass>() != nullptr;
  if (!is_builtin && !has_linted) has_linted = Lints(module);

  PassReport report{.name = pass.name};
  const auto start = std::chrono::steady_clock::now();
  Blaming(Cat("the pass '", pass.name, "' failed"), [&] {
    PassResult result = pass.run(module);
    report.changes = result.changes;
    report.notes = std::move(result.notes);
  });
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (report.changes > 0 || (!is_builtin && has_linted)) {
    Blaming(Cat("the graph is invalid after the pass '", pass.name, "'",
                is_builtin || has_linted ? "" : ", as it was before"),
            [&] { module.Lint(); });
    has_linted = true;
    internal::UpdateValues(module);
  }
  return report;
}

}  // namespace

std::vector<PassReport> RunPasses(GraphModule& module, std::span<const Pass> passes) {
  std::vector<PassReport> reports;
  bool has_linted = false;
  for (const Pass& pass : passes) {
    internal::CheckInterrupt();
    reports.push_back(RunPass(module, pass, has_linted));
  }
  return reports;
}

std::vector<PassReport> RunPasses(GraphModule& module, std::string_view names) {
  return RunPasses(module, FindPasses(names));
}

}  // namespace fxir
