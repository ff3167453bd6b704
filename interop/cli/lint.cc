// `fxir lint`: whether a file holds a valid module.

#include <cstddef>
#include <iostream>
#include <memory>
#include <string>

#include "fxir/interop/cli/commands.h"
#include "fxir/interop/cli/io.h"
#include "fxir/passes/analysis/verify.h"

namespace fxir::cli {
namespace {

class LintCommand final : public Command {
 public:
  Usage Describe() override {
    Usage usage{
        .name = "lint",
        .summary = "Check that a graph is well formed",
        .footer = "The status is 0 if it is, and otherwise 2, with the first fault on stderr."};
    input_.AddTo(usage);
    usage.options.push_back(
        {"--strict", &is_strict_,
         "Also check each known call against its signature and its inputs' shapes"});
    return usage;
  }

  int Run() override {
    const std::shared_ptr<const GraphModule> module = input_.Read();  // Reading lints.
    if (is_strict_) Verify(*module);
    size_t nodes = 0;
    module->ForEachGraph([&nodes](const std::string& path, const GraphModule& nested) {
      nodes += nested.graph().size();
      if (nested.graph().output_node() != nullptr) return;
      Warn((path.empty() ? "the graph" : "the graph '" + path + "'") + " has no output");
    });
    std::cout << "ok: " << nodes << (nodes == 1 ? " node\n" : " nodes\n");
    return 0;
  }

 private:
  Input input_;
  bool is_strict_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeLintCommand() { return std::make_unique<LintCommand>(); }

}  // namespace fxir::cli
