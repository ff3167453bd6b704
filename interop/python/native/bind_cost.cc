// Shapes, costs and devices. Values cross as `fxir.Shape` and plain Python, so nothing needs torch.

#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include <tuple>
#include <utility>

#include "fxir/interop/python/native/encode.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/limits.h"
#include "fxir/passes/analysis/call_shapes.h"
#include "fxir/passes/analysis/cost.h"
#include "fxir/passes/analysis/internal/latency/profile.h"
#include "fxir/passes/analysis/internal/shapes/run.h"
#include "fxir/passes/analysis/internal/shapes/size_flags.h"
#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::python {
namespace {

using namespace nb::literals;
namespace inference = internal::inference;

nb::tuple ToPython(const std::vector<Expr>& sizes) {
  nb::list items;
  for (const Expr& size : sizes) {
    items.append(size.is_int() ? nb::cast(size.as_int()) : nb::cast(size.ToString()));
  }
  return nb::tuple(items);
}

nb::object ToPython(const Value& value, nb::handle shape_type) {
  if (value.is_tensor()) {
    const TensorType& type = value.tensor();
    return shape_type(ToPython(type.sizes), DTypeName(type.dtype),
                      type.strides ? nb::object(ToPython(*type.strides)) : nb::none(), type.device);
  }
  if (inference::IsSequence(value)) {
    nb::list items;
    for (const Value& item : inference::ItemsOf(value)) items.append(ToPython(item, shape_type));
    return nb::tuple(items);
  }
  const Arg scalar = value.is_known() ? value.scalar() : Arg();
  if (scalar.is_none()) return nb::none();
  if (scalar.is_bool()) return nb::bool_(scalar.as_bool());
  if (scalar.is_int()) return nb::int_(scalar.as_int());
  if (scalar.is_float()) return nb::float_(scalar.as_float());
  if (scalar.kind() == Arg::Kind::kDType) return ToStr(DTypeName(scalar.as_dtype()));
  if (scalar.is_string() || scalar.kind() == Arg::Kind::kDevice) return ToStr(scalar.text());
  return ToStr(value.ToString());
}

// What a shape rule returned.
Value ToValue(nb::handle result, size_t depth = 0) {
  if (result.is_none()) return {};
  if (nb::isinstance(result, Hook("Shape"))) {
    const auto sizes = nb::cast<std::vector<int64_t>>(result.attr("sizes"));
    const inference::Shape like{.dtype = ToDType(View(result.attr("dtype"))),
                                .device = std::string(View(result.attr("device")))};
    inference::Shape shape = like.With(inference::Sizes(sizes.begin(), sizes.end()));
    if (const nb::object given = result.attr("strides"); !given.is_none()) {
      const auto strides = nb::cast<std::vector<int64_t>>(given);
      if (strides.size() == sizes.size()) shape.strides.assign(strides.begin(), strides.end());
    }
    return shape;
  }
  if (depth < kMaxArgDepth &&
      (nb::isinstance<nb::tuple>(result) || nb::isinstance<nb::list>(result))) {
    std::vector<Value> items;
    for (const nb::handle item : result) items.push_back(ToValue(item, depth + 1));
    return Value::Tuple(std::move(items));
  }
  if (!nb::isinstance<nb::int_>(result) && !nb::isinstance<nb::float_>(result)) {
    throw Error(ErrorCode::kInvalidArgument,
                "a shape rule must return a fxir.Shape, a number, a tuple of these, or None");
  }
  return Value::Scalar(Encoder().Constant(result));
}

// A copy, so that a rule may keep it.
nb::object ToPython(const CallShapes& shapes) {
  const nb::object shape_type = Hook("Shape");
  const Call& call = shapes.call();
  nb::dict args;
  for (size_t i = 0; i < call.num_args(); ++i) {
    args[ToStr(call.arg_name(i))] = ToPython(shapes.arg(i), shape_type);
  }
  nb::dict layer;
  if (const Module* module = call.module()) {
    for (const Attributes* table :
         {&module->settings(), &module->parameters(), &module->buffers()}) {
      for (const auto& [name, arg] : *table) {
        layer[ToStr(name)] = ToPython(inference::ValueOf(arg, nullptr), shape_type);
      }
    }
  }
  return Hook("CallShapes")(call.node()->name(), args, layer,
                            ToPython(shapes.result(), shape_type));
}

// A row lasts for the rest of the process, so its functions are never released.
void SetRules(Operator& row, nb::handle shape, nb::handle cost) {
  if (!shape.is_none()) {
    row.Shape([rule = shape.inc_ref()](const CallShapes& call) {
      const nb::gil_scoped_acquire gil;
      return ToValue(rule(ToPython(call)));
    });
  }
  if (!cost.is_none()) {
    row.Cost([rule = cost.inc_ref()](const CallShapes& call) {
      const nb::gil_scoped_acquire gil;
      return nb::cast<Work>(Hook("returned_work")(rule(ToPython(call))));
    });
  }
}

// A rule in Python could delete a layer that the analysis is reading.
std::vector<std::shared_ptr<Module>> KeepAlive(const GraphModule& module) {
  std::vector<std::shared_ptr<Module>> kept;
  module.ForEachModule([&](const std::string&, const Module& parent) {
    for (const auto& [name, child] : parent.children()) kept.push_back(child);
  });
  return kept;
}

using NamedSizes = std::tuple<std::string, std::vector<int64_t>, std::optional<std::string>>;

void InitShapeOptions(ShapeOptions* self, const std::map<std::string, int64_t>& dims,
                      const std::vector<NamedSizes>& inputs) {
  ShapeOptions options{.dims = Bindings(dims.begin(), dims.end())};
  for (const auto& [name, sizes, dtype] : inputs) {
    options.inputs.push_back({name, sizes, dtype ? std::optional(ToDType(*dtype)) : std::nullopt});
  }
  new (self) ShapeOptions(std::move(options));
}

// Values and the bases of views by node name, the symbols, and the unknown nodes with their
// reasons.
std::tuple<nb::dict, nb::dict, nb::list, nb::dict> ShapeTables(const GraphModule& module,
                                                               const ShapeOptions& options) {
  const auto kept = KeepAlive(module);
  const Shapes shapes = InferShapes(module, options);
  const nb::object shape_type = Hook("Shape");
  nb::dict values;
  nb::dict views;
  nb::list symbols;
  nb::dict unknown;
  for (const Node* node : module.graph().nodes()) {
    const nb::str name = ToStr(node->name());
    if (shapes.values[node].is_known()) values[name] = ToPython(shapes.values[node], shape_type);
    if (const Node* base = shapes.view_of[node]) views[name] = base->name();
  }
  for (const auto& [name, value, is_hint] : shapes.symbols)
    symbols.append(nb::make_tuple(name, value, is_hint));
  for (const auto& [node, reason] : shapes.unknown) unknown[ToStr(node)] = reason;
  return {values, views, symbols, unknown};
}

std::string Fit(std::string name,
                const std::vector<std::pair<std::shared_ptr<GraphModule>, double>>& timed) {
  std::vector<internal::Measurement> measurements;
  for (const auto& [module, seconds] : timed) {
    std::vector<inference::Kernel> kernels;
    for (const inference::Step& step : inference::Infer(*module, {}).run.steps) {
      kernels.insert(kernels.end(), step.kernels.begin(), step.kernels.end());
    }
    measurements.push_back({std::move(kernels), seconds});
  }
  return internal::FitProfile(std::move(name), measurements).ToJson();
}

}  // namespace

void BindCost(nb::module_& m) {
  nb::class_<ShapeOptions>(m, "ShapeOptions")
      .def("__init__", InitShapeOptions, "dims"_a, "inputs"_a);
  nb::class_<Work>(m, "Work")
      .def(nb::init<int64_t, int64_t, int64_t, int64_t, int64_t>())
      .def_prop_ro("macs", &Work::macs)
      .def_prop_ro("flops", &Work::flops);
  nb::class_<Device>(m, "Device")
      .def_static("load",
                  [](const nb::bytes& name) { return Device::Load(std::string(ViewBytes(name))); })
      .def_static("from_json", &Device::FromJson);
  nb::enum_<CostView>(m, "CostView")
      .value("operator", CostView::kOperator)
      .value("module", CostView::kModule)
      .value("node", CostView::kNode);
  nb::class_<CostReport>(m, "CostReport").def("table", &CostTable).def("to_json", &CostJson);

  m.def("read_input_flag", [](const nb::bytes& flag) {
    const InputShape input = internal::ReadInputFlag(std::string(ViewBytes(flag)));
    return std::tuple(!input.name.empty(), input.sizes,
                      DTypeName(input.dtype.value_or(DType::kFloat32)));
  });
  m.def("infer_shapes", ShapeTables);
  m.def("record_shapes", [](GraphModule& module, const ShapeOptions& options) {
    const auto kept = KeepAlive(module);
    return RecordShapes(module, options);
  });
  m.def(
      "estimate_cost",
      [](const GraphModule& module, const ShapeOptions& shapes, std::optional<Device> device) {
        const auto kept = KeepAlive(module);
        return EstimateCost(module, {shapes, std::move(device)});
      },
      "module"_a, "shapes"_a, "device"_a.none());
  m.def("set_rules", SetRules, "row"_a, "shape"_a.none(), "cost"_a.none());
  m.def("fit_profile", Fit);

  // For example inputs. The first raises if the values on the node's inputs do not fit together.
  m.def("has_rule", [](PyNode& node) { return inference::InferStep(node.node).is_priced; });
  m.def("record_trace",
        [](PyNode& node, const Arg& calls) { inference::RecordTrace(node.node, calls); });
}

}  // namespace fxir::python
