// Keeping recorded values up to date, and offering torch's fake implementations to inference.

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/meta.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/shapes.h"

namespace fxir::python {
namespace {

using internal::inference::FakeCall;

Value AskTorch(const FakeCall& call) {
  if (!IsPythonThread()) return {};
  const WithGil gil;
  const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (!torch.is_valid() || torch.is_none()) return {};

  const nb::object arguments = nb::cpp_function([call](nb::handle builder) {
    const Decoder decoder([builder] { return builder; }, nullptr);
    nb::dict kwargs;
    for (const auto& [key, value] : call.kwargs) kwargs[ToStr(key)] = decoder.Decode(value);
    return nb::make_tuple(decoder.Decode(call.args), kwargs);
  });
  nb::dict autocast;
  for (const auto& [device, dtype] : call.autocast) autocast[ToStr(device)] = DTypeName(dtype);
  const Node* node = call.node;
  const nb::object result =
      Hook("fake_result")(node->target().str(), node->op() == Op::kCallMethod, arguments, autocast);
  return result.is(nb::ellipsis()) ? Value() : MetaEncoder().Describe(result);
}

}  // namespace

void BindValues(nb::module_& m) {
  Private().SetFakeRule(AskTorch);
  m.def("accept_values", [](Module& module) { Private().AcceptRecords(module); });
  m.def("update_values", [](GraphModule& module) {
    const auto kept = KeepAlive(module);
    Private().UpdateValues(module);
  });
}

}  // namespace fxir::python
