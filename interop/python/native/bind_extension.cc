// Plugins, and the capsules in which modules and errors cross from users' extension modules.

#include <memory>
#include <string>
#include <string_view>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/extension/plugin.h"
#include "fxir/interop/extension/python.h"
#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/graph_module.h"

namespace fxir::python {
namespace {

using internal::python::kErrorCapsule;
using internal::python::kModuleCapsule;
using SharedModule = std::shared_ptr<GraphModule>;

}  // namespace

void BindExtension(nb::module_& m) {
  m.def("load_plugin", [](const nb::bytes& path) { LoadPlugin(std::string(ViewBytes(path))); });
  m.def("check_build",
        [](std::string_view tag) { Private().CheckBuildTag(tag, "this extension module"); });
  m.def("to_capsule", [](const SharedModule& module) {
    return nb::capsule(new SharedModule(module), kModuleCapsule,
                       [](void* held) noexcept { delete static_cast<SharedModule*>(held); });
  });
  m.def("from_capsule", [](const nb::capsule& capsule) {
    return *static_cast<const SharedModule*>(capsule.data(kModuleCapsule));
  });
  m.def("raise_error", [](const nb::capsule& capsule) {
    throw Error(*static_cast<const Error*>(capsule.data(kErrorCapsule)));
  });
}

}  // namespace fxir::python
