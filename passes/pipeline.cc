#include "fxir/passes/pipeline.h"

#include <chrono>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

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

PassReport RunPass(GraphModule& module, const Pass& pass) {
  if (!pass.run)
    throw Error(ErrorCode::kInvalidArgument,
                Cat("the pass '", pass.name, "' has no function to run"));
  PassReport report{.name = pass.name};
  const auto start = std::chrono::steady_clock::now();
  Blaming(Cat("the pass '", pass.name, "' failed"),
          [&] { report.changes = pass.run(module).changes; });
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (report.changes > 0) {
    Blaming(Cat("the graph is invalid after the pass '", pass.name, "'"), [&] { module.Lint(); });
  }
  return report;
}

}  // namespace

std::vector<PassReport> RunPasses(GraphModule& module, std::span<const Pass> passes) {
  std::vector<PassReport> reports;
  for (const Pass& pass : passes) reports.push_back(RunPass(module, pass));
  return reports;
}

std::vector<PassReport> RunPasses(GraphModule& module, std::string_view names) {
  return RunPasses(module, FindPasses(names));
}

}  // namespace fxir
