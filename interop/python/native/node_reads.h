// What a pass in Python reads of nearly every node. FX's nodes hold these as plain fields, so they
// are read here with no detour through properties and the conversion of arguments.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_NODE_READS_H_
#define FXIR_INTEROP_PYTHON_NATIVE_NODE_READS_H_

#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/handles.h"

namespace fxir::python {

nb::str OpOf(const PyNode& self);
nb::tuple ArgsOf(PyNode& self);
nb::dict UsersOf(PyNode& self);

// Takes the edits of a dict that was assigned to the node's `meta`.
void RefreshMeta(PyNode& self);

// A `fxir._objects.meta.NodeMeta` for a `fxir.Node`.
nb::object MetaViewOf(nb::handle node);

// GetAttributeSlot, with a short cut for the properties above and for `target`.
PyType_Slot NodeAttributeSlot();

// `MetaReader`, the base of NodeMeta that has `[]`, `in` and `get`.
void BindMetaReader(nb::module_& m);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_NODE_READS_H_
