// Plugins: shared libraries that add passes and operators to a running program.
//
//   FXIR_PLUGIN() {
//     fxir::RegisterPass({.name = "fuse", .summary = "Fuses our layers", .run = Fuse});
//   }

#ifndef FXIR_INTEROP_EXTENSION_PLUGIN_H_
#define FXIR_INTEROP_EXTENSION_PLUGIN_H_

#include <filesystem>

#include "fxir/interop/extension/build_tag.h"

// A plugin's one entry point is `const FxirPluginV1* fxir_plugin_v1(void)`. Both are plain C and
// never change, so that any fxir can ask any plugin what it was built for.
extern "C" struct FxirPluginV1 {
  const char* build_tag;  // FXIR_BUILD_TAG
  void (*initialize)();   // Called only if the tag is the host's. May throw.
};

// Defines the entry point. The block that follows runs when the plugin is loaded.
#define FXIR_PLUGIN()                                                                      \
  static void FxirInitializePlugin();                                                      \
  extern "C" __attribute__((visibility("default"))) const FxirPluginV1* fxir_plugin_v1() { \
    static const FxirPluginV1 plugin = {FXIR_BUILD_TAG, FxirInitializePlugin};             \
    return &plugin;                                                                        \
  }                                                                                        \
  static void FxirInitializePlugin()

namespace fxir {

// Loads a plugin for the rest of the process; loading it again does nothing. This runs the file's
// code, so give it only files that you trust. Safe from several threads.
//
// Throws kNotFound if there is no such file, kInvalidArgument if it is no plugin, and kUnsupported,
// saying what to rebuild, if it was built for another fxir or standard library. If the plugin
// throws, that becomes an Error that names it, and what it had registered by then stays.
void LoadPlugin(const std::filesystem::path& path);

}  // namespace fxir

#endif  // FXIR_INTEROP_EXTENSION_PLUGIN_H_
