// `fxir opt`: read a module, change it, and write it in any form.

#include <memory>
#include <vector>

#include "fxir/interop/cli/commands.h"
#include "fxir/interop/cli/io.h"
#include "fxir/interop/cli/rules.h"

namespace fxir::cli {
namespace {

class OptCommand final : public Command {
 public:
  Usage Describe() override {
    Usage usage{.name = "opt",
                .summary = "Run passes on a graph, or convert it to another form",
                .footer = "The output may be the input itself."};
    input_.AddTo(usage);
    output_.AddTo(usage);
    rules_.AddTo(usage);
    return usage;
  }

  int Run() override {
    const std::vector<Pass> passes = rules_.ReadPasses();
    const std::shared_ptr<GraphModule> module = input_.Read();
    RunPasses(*module, passes);
    output_.Write(*module);
    return 0;
  }

 private:
  Input input_;
  Output output_;
  RuleFlags rules_;
};

}  // namespace

std::unique_ptr<Command> MakeOptCommand() { return std::make_unique<OptCommand>(); }

}  // namespace fxir::cli
