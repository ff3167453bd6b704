// Python objects held by the IR, and small conveniences for reading them.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_OBJECTS_H_
#define FXIR_INTEROP_PYTHON_NATIVE_OBJECTS_H_

#include <memory>
#include <string_view>

#include "fxir/interop/python/native/bindings.h"
#include "fxir/ir/module.h"
#include "fxir/ir/opaque.h"
#include "fxir/ir/tensor.h"

namespace fxir::python {

// What a save does with an object that has no portable form: refuse, or drop it.
enum class Role : uint8_t { kBehaviour, kMetadata };

// `stand_in`, if given, is saved in the object's place.
OpaquePtr Hold(nb::handle object, Role role = Role::kBehaviour, const Arg* stand_in = nullptr);

// A null handle unless `opaque` came from Hold.
nb::handle Held(const OpaquePtr& opaque);

// Notes that Python code has been given the object behind a handle, and so may change it.
void MarkExposed(const OpaquePtr& opaque);
bool IsExposed(const OpaquePtr& opaque);
bool ExposesAnyHandle();

// The Python object that a module was read from, and the `fxir._live` link to the torch object that
// stands for it now. Each is a null handle if there is none. A clone has the first, but no link.
nb::handle OriginOf(const Module& module);
nb::handle LinkOf(const Module& module);
void SetLink(Module& module, nb::handle link);  // None removes it.
bool LinksAnyModule();

// The garbage collector's `tp_traverse` and `tp_clear` for the Python object of a Module.
int TraverseModule(PyObject* self, visitproc visit, void* arg);
int ClearModule(PyObject* self);

// The one Storage for a torch.UntypedStorage, whose address is `key`.
std::shared_ptr<const Storage> ShareStorage(nb::handle storage, uintptr_t key, bool has_data);

// Whether a Storage from ShareStorage is alive anywhere.
bool SharesAnyStorage();

// A null handle unless `storage` came from ShareStorage.
nb::handle HeldStorage(const Storage& storage);

// An entry of the table in `fxir/_hooks.py`, which is the one way into the package's Python half.
nb::object Hook(const char* name);

// Whether it is a str, and has no lone surrogate, which UTF-8 cannot hold.
bool IsUtf8(nb::handle text);

// Valid while `text` lives. Throws if it is no str.
std::string_view View(nb::handle text);

inline nb::str ToStr(std::string_view text) { return nb::str(text.data(), text.size()); }

// For text that may quote a path or a damaged file: a byte that is not UTF-8 becomes `\xe9`.
nb::str ToMessage(std::string_view text);

inline std::string_view ViewBytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// Takes over the result of a call to Python's C API, or throws its error.
inline nb::object Checked(PyObject* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

// An attribute's name, interned once and never freed.
class Key {
 public:
  explicit Key(const char* name) : name_(PyUnicode_InternFromString(name)) {}
  explicit Key(nb::handle name) : Key(View(name).data()) {}

  PyObject* name() const { return name_; }
  bool Is(const PyObject* name) const { return name == name_; }

  nb::object Of(nb::handle object) const { return Checked(PyObject_GetAttr(object.ptr(), name_)); }
  nb::object CallOn(nb::handle object) const {
    return Checked(PyObject_CallMethodNoArgs(object.ptr(), name_));
  }

 private:
  PyObject* name_;
};

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_OBJECTS_H_
