// A module's signature, the weights behind its nodes, and edits of its inputs and results.

#include <nanobind/stl/tuple.h>

#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/meta.h"
#include "fxir/interop/python/native/shapes.h"
#include "fxir/ir/error.h"

namespace fxir::python {
namespace {

// A kind's name, and a path or target.
using Spec = std::pair<std::string, std::string>;

template <typename Kind>
Kind Known(std::optional<Kind> kind, const std::string& name) {
  if (!kind) throw Error(ErrorCode::kMalformed, "a signature has no kind '" + name + "'");
  return *kind;
}

}  // namespace

void BindSignature(nb::module_& m) {
  m.def("signature", [](const GraphModule& module) {
    const GraphSignature signature = module.signature();
    std::vector<std::tuple<NodeObject, std::string_view, std::string>> inputs;
    std::vector<Spec> outputs;
    inputs.reserve(signature.inputs.size());
    outputs.reserve(signature.outputs.size());
    for (const auto& [node, spec] : signature.inputs) {
      inputs.emplace_back(Wrap(node), KindName(spec.kind), spec.path);
    }
    for (const auto& [kind, target] : signature.outputs)
      outputs.emplace_back(KindName(kind), target);
    return std::tuple(std::move(inputs), std::move(outputs), signature.ToString());
  });
  m.def("set_input_spec", [](PyNode& input, const std::string& kind, const std::string& path) {
    input.node->SetInputSpec({Known(ParseInputKind(kind), kind), path});
  });
  m.def("set_output_specs", [](GraphModule& module, const std::vector<Spec>& given) {
    std::vector<OutputSpec> specs;
    specs.reserve(given.size());
    for (const auto& [kind, target] : given)
      specs.push_back({Known(ParseOutputKind(kind), kind), target});
    module.set_output_specs(std::move(specs));
  });
  m.def("input_kinds_from_names", [](const GraphModule& module) {
    std::vector<std::pair<NodeObject, std::string_view>> kinds;
    for (const auto& [node, kind] : Private().InputKindsFromNames(module)) {
      kinds.emplace_back(Wrap(node), KindName(kind));
    }
    return kinds;
  });
  m.def("is_lifted", &GraphModule::is_lifted);
  m.def("weight_of", [](const GraphModule& module, PyNode& node, std::string_view name) {
    const Tensor* weight = module.WeightOf(node.node, name);
    return node.owner.Decode(weight != nullptr ? Arg(*weight) : Arg());
  });
  m.def(
      "add_input",
      [](GraphModule& module, std::string_view name, nb::handle example, bool is_shape) {
        Value value;
        if (!example.is_none())
          value = is_shape ? ToValue(example) : MetaEncoder().Describe(example);
        return Wrap(module.AddInput(name, value.WithOrigin(nullptr)));
      },
      nb::arg("module"), nb::arg("name"), nb::arg("example").none(), nb::arg("is_shape"));
  m.def("remove_input", [](GraphModule& module, PyNode& input) { module.RemoveInput(input.node); });
  m.def("add_output", [](GraphModule& module, PyNode& result) { module.AddOutput(result.node); });
  m.def("remove_output", &GraphModule::RemoveOutput);
}

}  // namespace fxir::python
