// The layer graph, extraction, pictures and splitting.

#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/shapes.h"
#include "fxir/passes/analysis/draw.h"
#include "fxir/passes/analysis/internal/draw/draw_names.h"
#include "fxir/passes/analysis/layers.h"
#include "fxir/passes/transforms/extract.h"
#include "fxir/passes/transforms/split.h"
#include "fxir/serialization/internal/file_kind.h"
#include "fxir/serialization/internal/replace.h"

namespace fxir::python {
namespace {

using namespace nb::literals;

// None for what is unknown or no tensor.
nb::object ShapeOf(const Value& value) {
  if (!value.is_tensor()) return nb::none();
  nb::list sizes;
  for (const Expr& size : value.tensor().sizes) {
    sizes.append(size.is_int() ? nb::cast(size.as_int()) : nb::cast(size.ToString()));
  }
  return nb::tuple(sizes);
}

// The fields of `fxir.Layer`, but for its links.
nb::dict FieldsOf(const Layer& layer) {
  nb::list arguments;
  nb::list results;
  nb::list nodes;
  for (const Value& value : layer.arguments) arguments.append(ShapeOf(value));
  for (const Value& value : layer.results) results.append(ShapeOf(value));
  for (Node* node : layer.nodes) nodes.append(Wrap(node));
  nb::dict fields;
  fields["id"] = layer.id;
  fields["type"] = layer.type;
  fields["input_shapes"] = arguments;
  fields["output_shapes"] = results;
  fields["nodes"] = nodes;
  return fields;
}

nb::list IdsOf(const LayerGraph& graph, const std::vector<size_t>& indices) {
  nb::list ids;
  for (const size_t index : indices) ids.append(graph.layers()[index].id);
  return ids;
}

}  // namespace

void BindLayers(nb::module_& m) {
  nb::class_<LayerGraph>(m, "LayerGraph")
      .def("inputs_of",
           [](const LayerGraph& self, size_t i) { return IdsOf(self, self.InputsOf(i)); })
      .def("outputs_of",
           [](const LayerGraph& self, size_t i) { return IdsOf(self, self.OutputsOf(i)); });
  m.def("find_layers", [](const GraphModule& module, int depth, bool expand, bool operators,
                          const ShapeOptions& shapes) {
    const auto kept = KeepAlive(module);
    nb::list layers;
    LayerGraph graph =
        CallWithoutGil([&] { return LayerGraph(module, {depth, expand, operators, shapes}); });
    for (const Layer& layer : graph.layers()) layers.append(FieldsOf(layer));
    return nb::make_tuple(std::move(graph), layers);
  });
  m.def("extract", [](const GraphModule& module, const std::vector<std::string>& ids,
                      std::vector<std::string> after) {
    const auto kept = KeepAlive(module);
    const WithoutGil unlocked;
    return Extract(module, ids, {std::move(after)});
  });
  m.def(
      "draw",
      [](const GraphModule& module, std::string_view format, const nb::bytes& path, bool nodes,
         int depth, bool expand, size_t max_boxes, bool horizontal, std::string_view color,
         const ShapeOptions& shapes, const std::optional<Device>& device) {
        const DrawOptions options{internal::ChooseImageFormat(format, ViewBytes(path)),
                                  nodes,
                                  depth,
                                  expand,
                                  max_boxes,
                                  horizontal,
                                  internal::ChooseColor(color),
                                  {shapes, device}};
        const auto kept = KeepAlive(module);
        const std::string image = CallWithoutGil([&] { return Draw(module, options); });
        return nb::bytes(image.data(), image.size());
      },
      "module"_a, nb::kw_only(), "format"_a, "path"_a = nb::bytes(""), "nodes"_a = false,
      "depth"_a = 0, "expand"_a = false, "max_boxes"_a = 0, "horizontal"_a = false, "color"_a = "",
      "shapes"_a = ShapeOptions(), "device"_a = nb::none());
  m.def("write_picture", [](const nb::bytes& path, const nb::bytes& image) {
    const std::string_view name = ViewBytes(path);
    const std::string_view bytes = ViewBytes(image);
    const WithoutGil unlocked(LongWork::Data::kOwn);
    internal::RefuseReplacingModel(name);
    internal::ReplaceFile(name, [&](internal::OpenFile& file) { file.Write(bytes); });
  });

  m.def("split",
        [](GraphModule& module, const nb::callable& label_of, bool own_weights, bool only_tensors) {
          Split(module, [&](Node* node) { return std::string(View(label_of(Wrap(node)))); },
                {own_weights, only_tensors});
        });
  m.def("split_supported", [](GraphModule& module, const nb::callable& is_supported,
                              bool own_weights, bool only_tensors) {
    SplitSupported(module, [&](Node* node) { return nb::cast<bool>(is_supported(Wrap(node))); },
                   {own_weights, only_tensors});
  });
}

}  // namespace fxir::python
