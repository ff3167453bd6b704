// The Opaque and the Storage that hold a Python object.

#include "fxir/interop/python/native/objects.h"

#include <atomic>
#include <cstring>
#include <exception>
#include <optional>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/encode.h"
#include "fxir/interop/python/native/errors.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/shared_arena.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::python {
namespace {

// A reference that C++ may drop on any thread, and even after Python has shut down.
class Owned {
 public:
  explicit Owned(nb::handle object) : object_(object.inc_ref()) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { DropReference(object_); }

  nb::handle get() const { return object_; }

  // Leaves None in its place.
  nb::object Take() { return nb::steal(std::exchange(object_, nb::none().release())); }

 private:
  nb::handle object_;
};

std::atomic<size_t> exposed_handles = 0;
std::atomic<size_t> linked_modules = 0;

class PyOpaque : public Opaque {
 public:
  PyOpaque(nb::handle object, Role role, const Arg* stand_in)
      : object_(object), role_(role), stand_in_(stand_in != nullptr ? *stand_in : Arg()) {}
  ~PyOpaque() override { exposed_handles -= is_exposed_ ? 1 : 0; }

  bool is_exposed() const { return is_exposed_; }
  void MarkExposed() const { exposed_handles += std::exchange(is_exposed_, true) ? 0 : 1; }

  // Breaks a cycle of garbage.
  nb::object TakeObject() const { return object_.Take(); }

  nb::handle object() const { return object_.get(); }
  const void* identity() const override { return object().ptr(); }

  std::string Describe() const override {
    const WithGil gil;
    try {
      return std::string(View(nb::repr(object())));
    } catch (const std::exception&) {
      return internal::Cat("<", Py_TYPE(object().ptr())->tp_name, " object>");
    }
  }

  Arg Portable() const override {
    if (!stand_in_.is_none()) return stand_in_;
    const WithGil gil;
    try {
      const nb::object lowered =
          (role_ == Role::kMetadata ? Hook("lower_metadata") : Hook("lower"))(object());
      return lowered.is_none() ? Arg() : nb::cast<Arg>(lowered);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      throw Error(ErrorCode::kUnsupported, std::string(View(nb::str(error.value()))));
    }
  }

 private:
  mutable Owned object_;
  Role role_;
  mutable bool is_exposed_ = false;
  Arg stand_in_;
};

// The origin of a module that has a link: it holds the pair (origin, link). Clones copy the origin,
// so it names the one module whose link that is.
class LinkedOrigin final : public PyOpaque {
 public:
  LinkedOrigin(const Module& module, nb::handle origin, nb::handle link)
      : PyOpaque(nb::make_tuple(origin, link), Role::kBehaviour, nullptr),
        module_(module.weak_from_this()) {
    ++linked_modules;
  }
  ~LinkedOrigin() override { --linked_modules; }

  nb::handle origin() const { return Item(0); }
  nb::handle LinkOf(const Module& module) const {
    return module_.lock().get() == &module ? Item(1) : nb::handle();
  }

 private:
  nb::handle Item(Py_ssize_t index) const {
    PyObject* item = object().is_none() ? Py_None : PyTuple_GET_ITEM(object().ptr(), index);
    return item == Py_None ? nullptr : item;
  }

  std::weak_ptr<const Module> module_;
};

// The handles that nothing but this Python object keeps alive. While a native call is under way a
// module may be half edited, so there are none; a later collection finds them.
std::vector<const PyOpaque*> HandlesOwnedBy(nb::handle self) {
  std::vector<const PyOpaque*> owned;
  if (activity.calls > 0 || !nb::inst_ready(self)) return owned;
  const Module& module = *nb::inst_ptr<Module>(self);
  if (module.weak_from_this().use_count() != 1) return owned;
  Private().ForEachOwnedHandle(module, [&owned](const Opaque& handle) {
    if (const auto* held = dynamic_cast<const PyOpaque*>(&handle)) owned.push_back(held);
  });
  return owned;
}

class PyStorage final : public Storage {
 public:
  PyStorage(nb::handle storage, uintptr_t key, bool has_data)
      : storage_(storage),
        key_(key),
        size_(nb::cast<size_t>(storage.attr("nbytes")())),
        has_data_(has_data) {
    ++count;
  }

  ~PyStorage() override {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire gil;
    --count;
    const auto entry = Live().find(key_);
    if (entry != Live().end() && entry->second.expired()) Live().erase(entry);
  }

  // The interpreter's lock guards both: how many there are, and the latest for each of torch's.
  static inline size_t count = 0;
  static absl::flat_hash_map<uintptr_t, std::weak_ptr<const Storage>>& Live() {
    static auto* live = new absl::flat_hash_map<uintptr_t, std::weak_ptr<const Storage>>;
    return *live;
  }

  nb::handle object() const { return storage_.get(); }
  size_t size() const override { return size_; }
  bool has_data() const override { return has_data_; }

  // Asked anew each time, since torch may have resized the storage, or freed it.
  const std::byte* data() const override {
    if (!has_data_) return nullptr;
    const nb::gil_scoped_acquire gil;
    const bool is_in_memory = nb::str(object().attr("device")).equal(ToStr("cpu")) &&
                              nb::cast<size_t>(object().attr("nbytes")()) >= size_;
    if (!is_in_memory) return nullptr;
    return static_cast<const std::byte*>(PyLong_AsVoidPtr(object().attr("data_ptr")().ptr()));
  }

 private:
  void ReadChecked(size_t offset, std::span<std::byte> out) const override {
    if (!has_data_) throw Error(ErrorCode::kNotFound, "the tensor has no data: it is meta or fake");
    if (out.empty()) return;
    const nb::gil_scoped_acquire gil;
    const nb::object part = Hook("host_slice")(object(), offset, out.size());
    std::memcpy(out.data(), PyLong_AsVoidPtr(part.attr("data_ptr")().ptr()), out.size());
  }

  Owned storage_;
  uintptr_t key_;
  size_t size_;
  bool has_data_;
};

}  // namespace

OpaquePtr Hold(nb::handle object, Role role, const Arg* stand_in) {
  return std::make_shared<const PyOpaque>(object, role, stand_in);
}

OpaquePtr HoldMetadata(nb::handle object, SharedArena& arena) {
  return arena.MakeShared<PyOpaque>(object, Role::kMetadata, nullptr);
}

nb::handle Held(const OpaquePtr& opaque) {
  const Opaque* any = opaque.get();
  if (any == nullptr) return {};
  const bool is_exact = typeid(*any) == typeid(PyOpaque);  // Far quicker than dynamic_cast.
  const auto* held =
      is_exact ? static_cast<const PyOpaque*>(any) : dynamic_cast<const PyOpaque*>(any);
  return held != nullptr ? held->object() : nb::handle();
}

void MarkExposed(const OpaquePtr& opaque) {
  if (const auto* held = dynamic_cast<const PyOpaque*>(opaque.get())) held->MarkExposed();
}

bool IsExposed(const OpaquePtr& opaque) {
  const auto* held = dynamic_cast<const PyOpaque*>(opaque.get());
  return held != nullptr && held->is_exposed();
}

bool ExposesAnyHandle() { return exposed_handles > 0; }

nb::handle OriginOf(const Module& module) {
  const auto* linked = dynamic_cast<const LinkedOrigin*>(module.origin().get());
  return linked != nullptr ? linked->origin() : Held(module.origin());
}

nb::handle LinkOf(const Module& module) {
  const auto* linked = dynamic_cast<const LinkedOrigin*>(module.origin().get());
  return linked != nullptr ? linked->LinkOf(module) : nb::handle();
}

void SetLink(Module& module, nb::handle link) {
  const Origin old = module.origin();  // Dropping it may run Python code, so that comes last.
  const nb::handle origin = OriginOf(module);
  if (link.is_none()) return module.set_origin(origin ? Hold(origin) : nullptr);
  module.set_origin(
      std::make_shared<const LinkedOrigin>(module, origin ? origin : nb::handle(Py_None), link));
}

bool LinksAnyModule() { return linked_modules > 0; }

int TraverseModule(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  for (const PyOpaque* handle : HandlesOwnedBy(self)) Py_VISIT(handle->object().ptr());
  return 0;
}

int ClearModule(PyObject* self) {
  std::vector<nb::object> taken;  // Dropped together, after the last handle has been touched.
  for (const PyOpaque* handle : HandlesOwnedBy(self)) taken.push_back(handle->TakeObject());
  return 0;
}

std::shared_ptr<const Storage> ShareStorage(nb::handle storage, uintptr_t key, bool has_data) {
  auto fresh = std::make_shared<const PyStorage>(storage, key, has_data);
  std::weak_ptr<const Storage>& entry = PyStorage::Live()[key];
  if (auto known = entry.lock(); known != nullptr && known->size() == fresh->size()) return known;
  entry = fresh;
  return fresh;
}

bool SharesAnyStorage() { return PyStorage::count > 0; }

nb::handle HeldStorage(const Storage& storage) {
  const auto* held = dynamic_cast<const PyStorage*>(&storage);
  return held != nullptr ? held->object() : nb::handle();
}

nb::object Hook(const char* name) {
  // No static initializer: an import may release the interpreter's lock while it holds C++'s.
  static nb::handle table;
  if (!table) table = nb::module_::import_("fxir._hooks").release();
  return table.attr(name);
}

nb::str ToMessage(std::string_view text) {
  return nb::borrow<nb::str>(Checked(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace")));
}

bool IsUtf8(nb::handle text) {
  if (!PyUnicode_CheckExact(text.ptr())) return false;
  if (PyUnicode_IS_COMPACT_ASCII(text.ptr())) return true;
  if (PyUnicode_AsUTF8AndSize(text.ptr(), nullptr) != nullptr) return true;
  PyErr_Clear();
  return false;
}

std::string_view View(nb::handle text) {
  if (!PyUnicode_Check(text.ptr())) {
    throw ArgumentError(internal::Cat("expected a str, not ", Py_TYPE(text.ptr())->tp_name));
  }
  if (PyUnicode_IS_COMPACT_ASCII(text.ptr())) {
    return {static_cast<const char*>(PyUnicode_DATA(text.ptr())),
            static_cast<size_t>(PyUnicode_GET_LENGTH(text.ptr()))};
  }
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) {
    PyErr_Clear();
    throw ArgumentError(internal::Cat(PyUnicode_AsUTF8(Checked(PyObject_ASCII(text.ptr())).ptr()),
                                      " is not valid Unicode"));
  }
  return {data, static_cast<size_t>(size)};
}

}  // namespace fxir::python
