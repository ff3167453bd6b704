// `fxir cost`: what a graph costs to run.

#include "fxir/passes/analysis/cost.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>

#include "fxir/interop/cli/commands.h"
#include "fxir/interop/cli/io.h"
#include "fxir/interop/cli/sizes.h"
#include "fxir/ir/error.h"

namespace fxir::cli {
namespace {

class CostCommand final : public Command {
 public:
  Usage Describe() override {
    Usage usage{.name = "cost",
                .summary = "Count arithmetic, memory and parameters, and predict the time",
                .footer =
                    "Examples:\n"
                    "  fxir cost resnet.fxir --input 64x3x224x224 --device h100\n"
                    "  fxir cost llama.fxir --dim s0=32 --by module --depth 3"};
    input_.AddTo(usage);
    sizes_.AddTo(usage);
    usage.options.insert(
        usage.options.end(),
        {{"--device", &device_, "Predict the time on h100, or by a profile's file", "DEVICE"},
         {"--by",
          &view_,
          "What the rows are (default: operator)",
          "VIEW",
          {"operator", "module", "node"}},
         {"--depth", &depth_, "List modules, down to this many parts of a path (default: 2)", "N"},
         {"--json", &json_, "Print the whole report as JSON"}});
    return usage;
  }

  int Run() override {
    if (depth_ && *depth_ < 1)
      throw Error(ErrorCode::kInvalidArgument, "--depth must be at least 1");
    CostOptions options{.shapes = sizes_.Read()};
    if (!device_.empty()) options.device = Device::Load(device_);
    const std::shared_ptr<const GraphModule> module = input_.Read();
    const CostReport report = EstimateCost(*module, options);
    if (view_.empty() && depth_) view_ = "module";
    const CostView view = view_ == "node"     ? CostView::kNode
                          : view_ == "module" ? CostView::kModule
                                              : CostView::kOperator;
    const auto depth = static_cast<int>(std::min<int64_t>(depth_.value_or(2), INT32_MAX));
    WriteAll("-", json_ ? CostJson(report) : CostTable(report, view, depth));
    return 0;
  }

 private:
  Input input_;
  SizeFlags sizes_;
  std::string device_;
  std::string view_;
  std::optional<int64_t> depth_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeCostCommand() { return std::make_unique<CostCommand>(); }

}  // namespace fxir::cli
