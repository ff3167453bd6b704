// `fxir opt`: read a module, change it, and write it in any form.

#include <algorithm>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "fxir/interop/cli/commands.h"
#include "fxir/interop/cli/io.h"
#include "fxir/interop/cli/rules.h"
#include "fxir/interop/cli/sizes.h"
#include "fxir/passes/pipeline.h"

namespace fxir::cli {
namespace {

int LongestName(const std::vector<Pass>& passes) {
  size_t longest = 0;
  for (const Pass& pass : passes) longest = std::max(longest, pass.name.size());
  return static_cast<int>(longest);
}

// Without `with_options` it is one line a pass, which scripts rely on.
std::string DescribePasses(const std::vector<Pass>& passes, bool with_options) {
  std::string text;
  for (const Pass& pass : passes) {
    std::vector<std::string> usages;
    for (const PassOption& option : pass.options) usages.push_back(option.usage());
    const std::string brief =
        with_options || usages.empty() ? "" : absl::StrFormat(" {%s}", absl::StrJoin(usages, " "));
    absl::StrAppendFormat(&text, "%-*s  %s%s\n", LongestName(passes), pass.name, pass.summary,
                          brief);
    if (!with_options) continue;
    for (const PassOption& option : pass.options) {
      absl::StrAppendFormat(&text, "%*s    %-14s %s\n", LongestName(passes), "", option.usage(),
                            option.summary);
    }
  }
  return text;
}

class OptCommand final : public Command {
 public:
  Usage Describe() override {
    Usage usage{.name = "opt",
                .summary = "Run passes on a graph, or convert it to another form",
                .footer = "The output may be the input itself."};
    input_.AddTo(usage, /*required=*/false);
    usage.options.push_back({"-p,--passes", &passes_,
                             "Passes to run after any rules: cse,specialize{dim=s0=8}", "LIST"});
    usage.options.push_back(
        {"--list", &list_, "List the passes, or explain the options of those after -p"});
    usage.options.push_back(
        {"-q,--quiet", &quiet_, "Do not report each pass's changes and time on stderr"});
    output_.AddTo(usage);
    rules_.AddTo(usage);
    sizes_.AddTo(usage);
    return usage;
  }

  int Run() override {
    if (list_) {
      const bool is_chosen = !passes_.empty();
      WriteAll("-",
               DescribePasses(is_chosen ? FindPasses(absl::StrJoin(passes_, ",")) : ListPasses(),
                              is_chosen));
      return 0;
    }
    std::vector<Pass> passes = rules_.ReadPasses();
    for (Pass& pass : FindPasses(absl::StrJoin(passes_, ","))) passes.push_back(std::move(pass));
    const std::shared_ptr<GraphModule> module = input_.Read();
    if (!sizes_.empty()) ApplySizes(*module, passes);
    for (const PassReport& report : RunPasses(*module, passes)) {
      if (!quiet_) {
        std::cerr << absl::StrFormat("%-*s %8d %-7s %10.3f ms\n", LongestName(passes), report.name,
                                     report.changes, report.changes == 1 ? "change" : "changes",
                                     1e3 * report.seconds);
      }
      for (const std::string& note : report.notes) Warn(report.name + ": " + note);
    }
    output_.Write(*module);
    return 0;
  }

 private:
  // They are the options of `specialize` where that is to run, and are otherwise only recorded.
  void ApplySizes(GraphModule& module, std::vector<Pass>& passes) const {
    const ShapeOptions sizes = sizes_.Read();
    if (std::ranges::count(passes, "specialize", &Pass::name) == 0) RecordShapes(module, sizes);
    for (Pass& pass : passes) {
      if (pass.name != "specialize") continue;
      pass.run = pass.configure({{{"dim", sizes_.dims}, {"input", sizes_.inputs}}});
    }
  }

  Input input_;
  Output output_;
  RuleFlags rules_;
  SizeFlags sizes_;
  std::vector<std::string> passes_;
  bool list_ = false;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeOptCommand() { return std::make_unique<OptCommand>(); }

}  // namespace fxir::cli
