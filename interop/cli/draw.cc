// `fxir draw`: a picture of a graph.

#include "fxir/passes/analysis/draw.h"

#include <memory>
#include <string>

#include "fxir/interop/cli/commands.h"
#include "fxir/interop/cli/io.h"
#include "fxir/interop/cli/layer_flags.h"
#include "fxir/interop/cli/sizes.h"
#include "fxir/passes/analysis/internal/draw/draw_names.h"
#include "fxir/serialization/internal/file_kind.h"

namespace fxir::cli {
namespace {

class DrawCommand final : public Command {
 public:
  Usage Describe() override {
    Usage usage{.name = "draw",
                .summary = "Draw the layers or nodes as DOT, SVG or PNG",
                .footer =
                    "SVG and PNG need Graphviz's `dot`. Examples:\n"
                    "  fxir draw resnet.fxir -o resnet.svg --color macs\n"
                    "  fxir draw llama.fxir -o llama.png --depth 3"};
    input_.AddTo(usage);
    usage.options.insert(
        usage.options.end(),
        {{"-o,--output", &output_, "Where to write (default: standard output)", "FILE"},
         {"--format", &format_, "By default the file's suffix, or dot", "", {"dot", "svg", "png"}},
         {"--nodes", &nodes_, "Draw every node, and not the layers"},
         {"--horizontal", &horizontal_, "Lay out from left to right"},
         {"--color", &color_, "Shade the boxes by a cost", "", {"macs", "bytes", "params", "time"}},
         {"--device", &device_, "For --color time: h100, or a profile's file", "DEVICE"}});
    folding_.AddTo(usage);
    sizes_.AddTo(usage);
    return usage;
  }

  int Run() override {
    if (output_ != "-") internal::RefuseReplacingModel(output_);
    if (color_.empty() && !device_.empty()) color_ = "time";
    DrawOptions options{.format = internal::ChooseImageFormat(format_, output_),
                        .nodes = nodes_,
                        .depth = folding_.ReadDepth(),
                        .expand = folding_.expand,
                        .horizontal = horizontal_,
                        .color = internal::ChooseColor(color_),
                        .cost = {.shapes = sizes_.Read()}};
    if (!device_.empty()) options.cost.device = Device::Load(device_);
    WriteAll(output_, Draw(*input_.Read(), options));
    return 0;
  }

 private:
  Input input_;
  LayerFlags folding_;
  SizeFlags sizes_;
  std::string output_ = "-";
  std::string format_;
  std::string color_;
  std::string device_;
  bool nodes_ = false;
  bool horizontal_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeDrawCommand() { return std::make_unique<DrawCommand>(); }

}  // namespace fxir::cli
