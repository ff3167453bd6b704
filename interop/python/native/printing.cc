// The printer's Host for Python, which asks live objects for their text.

#include "fxir/interop/python/native/printing.h"

#include <optional>
#include <string>
#include <vector>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/serialization/internal/text/host.h"

namespace fxir::python {
namespace {

using internal::text::TupleTypeName;

nb::object Optional(nb::handle object) { return object ? nb::borrow(object) : nb::none(); }

// None unless the object is alive. Nothing is imported or built for the sake of printing.
nb::object LiveObject(const Arg& constant) {
  switch (constant.kind()) {
    case Arg::Kind::kOpaque:
      return Optional(Held(constant.as_opaque()));
    case Arg::Kind::kTensor:
      return Optional(Held(constant.as_tensor().origin()));
    case Arg::Kind::kFunction:
    case Arg::Kind::kClass:
      return Hook("find_loaded")(constant.reference().str());
    case Arg::Kind::kEnum:
      return Hook("find_loaded_member")(constant.reference().str(), constant.text());
    default:
      return nb::none();
  }
}

class PythonHost final : public internal::text::Host {
 public:
  std::optional<std::string> Describe(const Arg& constant, bool repr) const override {
    const nb::object object = LiveObject(constant);
    if (object.is_none()) return std::nullopt;
    return nb::cast<std::string>(Hook("describe")(object, repr));
  }

  std::optional<TupleTypeName> DescribeTupleType(const Arg& type) const override {
    const nb::object object = LiveObject(type);
    TupleTypeName name;
    const bool is_known = nb::try_cast(nb::getattr(object, "__name__", nb::none()), name.name) &&
                          nb::try_cast(nb::getattr(object, "_fields", nb::none()), name.fields);
    return is_known ? std::optional(name) : std::nullopt;
  }
};

}  // namespace

nb::str Printed(const Graph& graph) {
  const PythonHost host;
  return ToMessage(Private().GraphToString(graph, &host));
}
nb::str Printed(const Node& node) {
  const PythonHost host;
  return ToMessage(Private().NodeToString(node, &host));
}

}  // namespace fxir::python
