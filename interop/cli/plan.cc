// `fxir plan`: a place in one arena for each tensor that a graph computes.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "fxir/interop/cli/commands.h"
#include "fxir/interop/cli/io.h"
#include "fxir/interop/cli/sizes.h"
#include "fxir/passes/analysis/memory_plan.h"
#include "fxir/serialization/internal/file_kind.h"

namespace fxir::cli {
namespace {

class PlanCommand final : public Command {
 public:
  Usage Describe() override {
    Usage usage{.name = "plan",
                .summary = "Give each computed tensor an offset in one arena",
                .footer =
                    "Examples:\n"
                    "  fxir plan ready.pt2 --json\n"
                    "  fxir plan llama.pt2 --dim s0=128 --draw arena.svg"};
    input_.AddTo(usage);
    sizes_.AddTo(usage);
    usage.options.insert(
        usage.options.end(),
        {{"--alignment", &alignment_, "Of each offset: a power of two (default: 64)", "BYTES"},
         {"--json", &json_, "Print the whole plan as JSON"},
         {"--draw", &picture_, "Also draw the arena over time, as SVG; - prints only that",
          "FILE"}});
    return usage;
  }

  int Run() override {
    if (!picture_.empty() && picture_ != "-") internal::RefuseReplacingModel(picture_);
    MemoryPlanOptions options{.shapes = sizes_.Read()};
    options.alignment = alignment_.value_or(options.alignment);
    const MemoryPlan plan = PlanMemory(*input_.Read(), options);
    if (!picture_.empty()) WriteAll(picture_, MemoryPlanSvg(plan));
    if (picture_ != "-") WriteAll("-", json_ ? MemoryPlanJson(plan) : MemoryPlanTable(plan));
    return 0;
  }

 private:
  Input input_;
  SizeFlags sizes_;
  std::optional<int64_t> alignment_;
  bool json_ = false;
  std::string picture_;
};

}  // namespace

std::unique_ptr<Command> MakePlanCommand() { return std::make_unique<PlanCommand>(); }

}  // namespace fxir::cli
