// Registers a pass whose summary tells how often the plugin has been initialised.

#include <string>

#include "fxir/interop/extension/plugin.h"
#include "fxir/passes/pipeline.h"

FXIR_PLUGIN() {
  static int loads = 0;
  fxir::RegisterPass({.name = "rename_module",
                      .summary = std::to_string(++loads),
                      .run = [](fxir::GraphModule& module) {
                        module.set_name("Renamed");
                        return fxir::PassResult{.changes = 1};
                      }});
}
