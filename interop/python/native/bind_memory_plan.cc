// Memory plans.

#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/shapes.h"
#include "fxir/passes/analysis/memory_plan.h"

namespace fxir::python {
namespace {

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

nb::list SymbolsOf(const MemoryPlan& plan) {
  nb::list symbols;
  for (const auto& [name, value, is_hint] : plan.symbols()) {
    symbols.append(nb::make_tuple(name, value, is_hint));
  }
  return symbols;
}

}  // namespace

void BindMemoryPlan(nb::module_& m) {
  nb::class_<MemoryPlan>(m, "MemoryPlan")
      .def("size", &MemoryPlan::size)
      .def("lower_bound", &MemoryPlan::lower_bound)
      .def("buffers", BuffersOf)
      .def("steps", StepsOf)
      .def("symbols", SymbolsOf)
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
          return PlanMemory(module, {shapes, alignment});
        });
}

}  // namespace fxir::python
