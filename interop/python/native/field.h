// An attribute that is read from many objects of one class.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_FIELD_H_
#define FXIR_INTEROP_PYTHON_NATIVE_FIELD_H_

#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/objects.h"

namespace fxir::python {

// A slot, property or method. It is looked up in `type` once, where Python would search the class
// and the object at each use. An object of any other class, a subclass too, is asked as usual.
class Field {
 public:
  Field(nb::handle type, Key key) : type_(nb::borrow(type)), key_(key), descriptor_(key.Of(type)) {}

  nb::object Of(nb::handle object) const {
    if (!object.type().is(type_)) return key_.Of(object);
    return Checked(Slots().tp_descr_get(descriptor_.ptr(), object.ptr(), type_.ptr()));
  }

  nb::object CallOn(nb::handle object) const {
    if (!object.type().is(type_)) return key_.CallOn(object);
    return Checked(PyObject_CallOneArg(descriptor_.ptr(), object.ptr()));
  }

  // As `object.__setattr__`, so any `__setattr__` of the object's own class is skipped.
  void Set(nb::handle object, nb::handle value) const {
    if (Slots().tp_descr_set(descriptor_.ptr(), object.ptr(), value.ptr()) < 0) {
      nb::raise_python_error();
    }
  }

 private:
  const PyTypeObject& Slots() const { return *Py_TYPE(descriptor_.ptr()); }

  nb::object type_;
  Key key_;
  nb::object descriptor_;
};

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_FIELD_H_
