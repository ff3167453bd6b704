// `fxir layers`: the calls of layers, and which feeds which.

#include "fxir/passes/analysis/layers.h"

#include <memory>
#include <string>
#include <vector>

#include "fxir/interop/cli/commands.h"
#include "fxir/interop/cli/io.h"
#include "fxir/interop/cli/layer_flags.h"
#include "fxir/interop/cli/sizes.h"

namespace fxir::cli {
namespace {

class LayersCommand final : public Command {
 public:
  Usage Describe() override {
    Usage usage{.name = "layers", .summary = "List the layers, with their shapes and inputs"};
    input_.AddTo(usage);
    folding_.AddTo(usage);
    usage.options.push_back({"--operators", &operators_, "List the operators between layers too"});
    sizes_.AddTo(usage);
    usage.options.push_back({"--json", &json_, "Print everything about each layer as JSON"});
    return usage;
  }

  int Run() override {
    const LayerOptions options{.depth = folding_.ReadDepth(),
                               .expand = folding_.expand,
                               .operators = operators_,
                               .shapes = sizes_.Read()};
    const std::shared_ptr<const GraphModule> module = input_.Read();
    const auto write = [](bool is_empty, const std::string& text) {
      if (is_empty) Warn("no node comes from a submodule; --operators lists the operators");
      WriteAll("-", text);
    };
    if (json_) {
      const std::vector<Layer> layers = FindLayers(*module, options);
      write(layers.empty(), LayersJson(layers));
    } else {
      const LayerGraph graph(*module, options);
      write(graph.layers().empty(), LayersTable(graph));
    }
    return 0;
  }

 private:
  Input input_;
  LayerFlags folding_;
  SizeFlags sizes_;
  bool operators_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeLayersCommand() { return std::make_unique<LayersCommand>(); }

}  // namespace fxir::cli
