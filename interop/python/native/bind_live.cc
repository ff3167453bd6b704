// What `fxir._live` needs to keep torch's layers and the module table in step. None of it is
// public.

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/weights.h"
#include "fxir/ir/internal/hash.h"

namespace fxir::python {
namespace {

using internal::Mix;

// A tensor that stands for a Python object counts as that object, whatever memory it has now.
uint64_t Fingerprint(const Arg& value) {
  uint64_t hash = Mix(0, static_cast<uint64_t>(value.kind()));
  if (value.kind() == Arg::Kind::kTensor) {
    const Tensor& tensor = value.as_tensor();
    const void* identity = tensor.origin() ? tensor.origin()->identity() : tensor.identity();
    return Mix(hash, reinterpret_cast<uintptr_t>(identity));
  }
  if (!value.is_container()) return Mix(hash, value.Hash());
  for (const Arg& item : value) hash = Mix(hash, Fingerprint(item));
  return hash;
}

// Of all but its children, by the kind of entry and its name.
nb::dict Fingerprints(const Module& module) {
  nb::dict found;
  const auto add = [&found](const char* kind, const Attributes& table) {
    for (const auto& [name, value] : table) found[nb::make_tuple(kind, name)] = Fingerprint(value);
  };
  add("parameter", module.parameters());
  add("setting", module.settings());
  add("hook", module.hooks());
  for (const auto& [name, value] : module.buffers()) {
    found[nb::make_tuple("buffer", name)] =
        Mix(Fingerprint(value), static_cast<uint64_t>(module.IsPersistent(name)));
  }
  found[nb::make_tuple("class", "")] = module.type().str();
  found[nb::make_tuple("mode", "")] = module.training();
  return found;
}

const char* KindOf(const Module& module, std::string_view name) {
  if (module.children().Contains(name)) return "child";
  if (module.parameters().Contains(name)) return "parameter";
  if (module.buffers().Contains(name)) return "buffer";
  return module.settings().Contains(name) ? "setting" : "";
}

bool Holds(const Module& root, const Module& inner) {
  bool is_found = false;
  root.ForEachModule([&](const std::string&, const Module& each) { is_found |= &each == &inner; });
  return is_found;
}

}  // namespace

void BindLive(nb::module_& m) {
  nb::borrow<nb::class_<Module>>(nb::type<Module>())
      .def_prop_rw(
          "link",
          [](const Module& module) {
            const nb::handle link = LinkOf(module);
            return link ? nb::borrow(link) : nb::none();
          },
          SetLink, nb::for_getter(nb::sig("def link(self, /) -> typing.Any")),
          nb::for_setter(nb::arg("value").none()))
      .def("linked_modules", LinkedModules)
      .def("fingerprints", Fingerprints)
      .def("kind_of", KindOf)
      .def("holds", Holds)
      .def("erase_hook", [](Module& module, std::string_view name) { module.hooks().Erase(name); })
      .def("find_meta",
           [](const Module& module, std::string_view key) {
             const Arg* found = module.meta().Find(key);
             return found != nullptr ? std::optional(*found) : std::nullopt;
           })
      .def("take_edits", TakeEdits)
      .def("unshared_tensors", UnsharedTensors)
      .def("replace_tensors", ReplaceTensors);
  m.def("table_epoch", TableEpoch);
}

}  // namespace fxir::python
