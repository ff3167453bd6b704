// What an older fxir's headers would have made of a plugin.

#include <cstdlib>

#include "fxir/interop/extension/plugin.h"

extern "C" const FxirPluginV1* fxir_plugin_v1() {
  static const FxirPluginV1 plugin = {"fxir 0.9 and libstdc++", std::abort};
  return &plugin;
}
