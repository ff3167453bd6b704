// Opening a plugin, checking what it was built for, and running it once.

#include "fxir/interop/extension/plugin.h"

#include <dlfcn.h>

#include <exception>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <system_error>

#include "fxir/interop/extension/internal/build_check.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {
namespace {

struct CloseLibrary {
  void operator()(void* handle) const { dlclose(handle); }
};
using Library = std::unique_ptr<void, CloseLibrary>;

Library Open(const std::filesystem::path& path, const std::string& subject) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) {
    throw Error(ErrorCode::kNotFound, "cannot load " + subject + ": there is no such file");
  }
  // Given a bare file name, dlopen would search the system's folders instead of the current one.
  Library library(dlopen(std::filesystem::absolute(path, error).c_str(), RTLD_NOW | RTLD_LOCAL));
  if (library == nullptr) {
    // A plugin for another build mostly fails here, for want of a symbol or of its own libfxir.
    throw Error(ErrorCode::kUnsupported,
                "cannot load " + subject + ": " + dlerror() + "; " + internal::RebuildAdvice());
  }
  return library;
}

const FxirPluginV1& FindEntry(const Library& library, const std::string& subject) {
  using Entry = const FxirPluginV1* (*)();
  const auto entry = reinterpret_cast<Entry>(dlsym(library.get(), "fxir_plugin_v1"));
  const FxirPluginV1* plugin = entry == nullptr ? nullptr : entry();
  if (plugin == nullptr || plugin->build_tag == nullptr || plugin->initialize == nullptr) {
    throw Error(ErrorCode::kInvalidArgument,
                subject + " has no entry point fxir_plugin_v1; define it with FXIR_PLUGIN(), and " +
                    internal::RebuildAdvice());
  }
  return *plugin;
}

void Initialize(const FxirPluginV1& plugin, const std::string& subject) {
  try {
    plugin.initialize();
  } catch (const Error& error) {
    throw Error(error.code(), subject + " failed: " + error.what(), error.node());
  } catch (const std::exception& error) {
    throw Error(ErrorCode::kInvalidArgument, subject + " failed: " + error.what());
  }
}

}  // namespace

namespace internal {

std::string RebuildAdvice() {
  return "rebuild it with " FXIR_BUILD_TAG
         ": give CMake this installation's prefix, or -Dfxir_DIR=$(python -m fxir --cmake-dir)";
}

void CheckBuildTag(std::string_view tag, std::string_view subject) {
  if (tag == FXIR_BUILD_TAG) return;
  throw Error(ErrorCode::kUnsupported,
              Cat(subject, " was built with ", tag, "; ", RebuildAdvice()));
}

}  // namespace internal

void LoadPlugin(const std::filesystem::path& path) {
  const std::string subject = "plugin '" + path.string() + "'";
  Library library = Open(path, subject);
  const FxirPluginV1& plugin = FindEntry(library, subject);
  internal::CheckBuildTag(plugin.build_tag, subject);

  // Recursive, since one plugin may load another.
  static std::recursive_mutex mutex;
  static std::set<const void*> loaded;
  const std::lock_guard lock(mutex);
  // From here on the registries may point into the library, so it is never closed.
  const void* handle = library.release();
  if (!loaded.insert(handle).second) return;
  try {
    Initialize(plugin, subject);
  } catch (...) {
    loaded.erase(handle);
    throw;
  }
}

}  // namespace fxir
