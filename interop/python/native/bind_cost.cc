// Shapes, costs, memory plans and devices. Values cross as `fxir.Shape` and plain Python, so
// nothing needs torch.

#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/encode.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/shapes.h"
#include "fxir/passes/analysis/cost.h"
#include "fxir/passes/analysis/internal/shapes/size_flags.h"
#include "fxir/passes/analysis/memory_plan.h"
#include "fxir/passes/transforms/specialize.h"

namespace fxir::python {
namespace {

using namespace nb::literals;

using NamedSizes = std::tuple<std::string, std::vector<int64_t>, std::vector<std::string>,
                              std::optional<std::string>>;

void InitShapeOptions(ShapeOptions* self, const std::map<std::string, int64_t>& dims,
                      const std::vector<NamedSizes>& inputs, bool keep_symbols) {
  ShapeOptions options{.dims = Bindings(dims.begin(), dims.end()), .keep_symbols = keep_symbols};
  for (const auto& [name, sizes, size_names, dtype] : inputs) {
    options.inputs.push_back(
        {name, sizes, dtype ? std::optional(ToDType(*dtype)) : std::nullopt, size_names});
  }
  new (self) ShapeOptions(std::move(options));
}

nb::list SymbolList(std::span<const SymbolValue> symbols) {
  nb::list list;
  for (const auto& [name, value, is_hint] : symbols)
    list.append(nb::make_tuple(name, value, is_hint));
  return list;
}

// Values and the bases of views by node name, the symbols, and the unknown nodes with their
// reasons.
std::tuple<nb::dict, nb::dict, nb::list, nb::dict> ShapeTables(const GraphModule& module,
                                                               const ShapeOptions& options) {
  const auto kept = KeepAlive(module);
  const Shapes shapes = CallWithoutGil([&] { return InferShapes(module, options); });
  nb::dict values;
  nb::dict views;
  nb::dict unknown;
  for (const Node* node : module.graph().nodes()) {
    const nb::str name = ToStr(node->name());
    if (shapes.values[node].is_known())
      values[name] = ToPython(shapes.values[node], Symbols::kAsText);
    if (const Node* base = shapes.view_of[node]) views[name] = base->name();
  }
  for (const auto& [node, reason] : shapes.unknown) unknown[ToStr(node)] = reason;
  return {values, views, SymbolList(shapes.symbols), unknown};
}

// Each in the order of `fxir.PlannedBuffer`'s fields.
nb::list BuffersOf(const MemoryPlan& plan) {
  nb::list buffers;
  for (const auto& [name, item, offset, size, symbolic, first, last] : plan.buffers()) {
    buffers.append(nb::make_tuple(ToStr(name), item, offset, size,
                                  symbolic ? ToPython(*symbolic, Symbols::kAsExpr) : nb::none(),
                                  first, last));
  }
  return buffers;
}

nb::list StepsOf(const MemoryPlan& plan) {
  nb::list steps;
  for (const std::string& name : plan.steps()) steps.append(ToStr(name));
  return steps;
}

// The name, and then the fields of `fxir.Cost` in their order.
nb::tuple RowOf(const Cost& cost, const CostReport& report) {
  const Work& work = cost.work;
  const bool has_times = !report.device.empty();
  return nb::make_tuple(ToMessage(cost.name), work.matmul_macs, work.conv_macs, work.attention_macs,
                        work.other_flops, work.bytes_moved, cost.calls, cost.unknown_calls,
                        cost.params, cost.peak_memory,
                        has_times ? std::optional(cost.seconds) : std::nullopt,
                        has_times ? std::optional(BoundName(cost.bound)) : std::nullopt);
}

nb::list RowsOf(const CostReport& report, CostView view) {
  nb::list rows;
  if (view == CostView::kNode) {
    for (const Cost& cost : report.by_node) rows.append(RowOf(cost, report));
  } else {
    for (const Cost& cost : view == CostView::kModule ? report.by_module : report.by_operator) {
      rows.append(RowOf(cost, report));
    }
  }
  return rows;
}

void BindCostReport(nb::module_& m) {
  nb::class_<CostReport>(m, "CostReport")
      .def("total", [](const CostReport& report) { return RowOf(report.total, report); })
      .def("rows", RowsOf)
      .def("device", [](const CostReport& report) { return ToMessage(report.device); })
      .def("symbols", [](const CostReport& report) { return SymbolList(report.symbols); })
      .def("unknown",
           [](const CostReport& report) {
             nb::dict reasons;
             for (const auto& [node, reason] : report.unknown) {
               reasons[ToMessage(node)] = ToMessage(reason);
             }
             return reasons;
           })
      .def("table", &CostTable)
      .def("to_json", &CostJson);
}

void BindMemoryPlan(nb::module_& m) {
  nb::class_<MemoryPlan>(m, "MemoryPlan")
      .def("size", &MemoryPlan::size)
      .def("lower_bound", &MemoryPlan::lower_bound)
      .def("buffers", BuffersOf)
      .def("steps", StepsOf)
      .def("symbols", [](const MemoryPlan& plan) { return SymbolList(plan.symbols()); })
      .def("offset_of_node", [](const MemoryPlan& plan, PyNode& node,
                                size_t item) { return plan.OffsetOf(node.node, item); })
      .def("offset_of_name", [](const MemoryPlan& plan, std::string_view name,
                                size_t item) { return plan.OffsetOf(name, item); })
      .def("table", &MemoryPlanTable)
      .def("to_json", &MemoryPlanJson)
      .def("to_svg", &MemoryPlanSvg);
  m.def("plan_memory",
        [](const GraphModule& module, const ShapeOptions& shapes, int64_t alignment) {
          const auto kept = KeepAlive(module);
          const WithoutGil unlocked;
          return PlanMemory(module, {shapes, alignment});
        });
}

}  // namespace

void BindCost(nb::module_& m) {
  nb::class_<ShapeOptions>(m, "ShapeOptions")
      .def("__init__", InitShapeOptions, "dims"_a, "inputs"_a, "keep_symbols"_a);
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
  BindCostReport(m);

  m.def("read_input_flag", [](const nb::bytes& flag) {
    const InputShape input = internal::ReadInputFlag(std::string(ViewBytes(flag)));
    if (std::ranges::any_of(input.size_names,
                            [](const std::string& name) { return !name.empty(); })) {
      throw Error(ErrorCode::kInvalidArgument,
                  "an example input needs numbers for its sizes, and no names");
    }
    return std::tuple(!input.name.empty(), input.sizes,
                      DTypeName(input.dtype.value_or(DType::kFloat32)));
  });
  m.def("infer_shapes", ShapeTables);
  m.def("record_shapes", [](GraphModule& module, const ShapeOptions& options) {
    const auto kept = KeepAlive(module);
    const WithoutGil unlocked;
    return RecordShapes(module, options);
  });
  m.def("specialize", [](GraphModule& module, const ShapeOptions& options) {
    const auto kept = KeepAlive(module);
    const WithoutGil unlocked;
    return Specialize(module, {options.dims, options.inputs}).changes;
  });
  m.def(
      "estimate_cost",
      [](const GraphModule& module, const ShapeOptions& shapes, std::optional<Device> device) {
        const auto kept = KeepAlive(module);
        const WithoutGil unlocked;
        return EstimateCost(module, {shapes, std::move(device)});
      },
      "module"_a, "shapes"_a, "device"_a.none());
  BindMemoryPlan(m);
  m.def("fit_profile", Private().Calibrate);

  // For example inputs. The first raises if the values on the node's inputs do not fit together.
  m.def("has_rule", [](PyNode& node) { return Private().HasPrice(node.node); });
  m.def("record_trace",
        [](PyNode& node, const Arg& calls) { Private().RecordCalls(node.node, calls); });
}

}  // namespace fxir::python
