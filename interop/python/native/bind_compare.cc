// Comparing modules by structure.

#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/serialization/compare.h"

namespace fxir::python {

void BindCompare(nb::module_& m) {
  m.def("structural_hash", [](const GraphModule& module, bool table, bool values, bool weights) {
    const WithoutGil unlocked;
    return StructuralHash(module, {table, values, weights});
  });
  m.def("structurally_equal",
        [](const GraphModule& a, const GraphModule& b, bool table, bool values, bool weights) {
          const WithoutGil unlocked;
          return StructurallyEqual(a, b, {table, values, weights});
        });
  m.def("diff",
        [](const GraphModule& a, const GraphModule& b, bool table, bool values, bool weights) {
          const WithoutGil unlocked;
          return Diff(a, b, {table, values, weights});
        });
}

}  // namespace fxir::python
