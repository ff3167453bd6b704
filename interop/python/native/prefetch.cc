// Goes breadth first, so that no object is looked into until a whole level has been asked for.

#include "fxir/interop/python/native/prefetch.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace fxir::python {
namespace {

constexpr size_t kLevels =
    4;  // `meta`, `nn_module_stack`, one of its entries, and that one's path.
constexpr Py_ssize_t kMostItems = 16;
constexpr size_t kLine = 64;
constexpr size_t kMostBytes = 16 * kLine;

void Prefetch(uintptr_t start, size_t size) {
  for (size_t offset = 0; offset < std::min(size, kMostBytes); offset += kLine) {
    __builtin_prefetch(std::bit_cast<const void*>(start + offset));
  }
}

void Prefetch(const void* start, size_t size) { Prefetch(std::bit_cast<uintptr_t>(start), size); }

// What an object keeps apart from its head, or after it.
void PrefetchBody(PyObject* object) {
  if (PyDict_CheckExact(object)) {
    Prefetch(reinterpret_cast<PyDictObject*>(object)->ma_keys, 3 * kLine);
  } else if (PyUnicode_CheckExact(object)) {
    Prefetch(object, sizeof(PyASCIIObject) + kLine + PyUnicode_GET_LENGTH(object));
  } else if (PyTypeObject* type = Py_TYPE(object); PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) &&
                                                   type->tp_alloc == PyType_GenericAlloc) {
    // A node's fields, or a tensor's implementation. To prefetch what is no address does no harm.
    const size_t end = std::min(static_cast<size_t>(type->tp_basicsize), 3 * kLine);
    for (size_t at = sizeof(PyObject); at + sizeof(void*) <= end; at += sizeof(void*)) {
      uintptr_t word = 0;
      std::memcpy(&word, reinterpret_cast<const char*>(object) + at, sizeof(word));
      if (word != 0) Prefetch(word, 3 * kLine);
    }
  }
}

void AddItems(PyObject* object, std::vector<PyObject*>& items) {
  if (PyDict_CheckExact(object) && PyDict_GET_SIZE(object) <= kMostItems) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(object, &at, &key, &value) != 0;) {
      items.insert(items.end(), {key, value});
    }
  } else if (PyTuple_CheckExact(object) && PyTuple_GET_SIZE(object) <= kMostItems) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(object); ++i) {
      items.push_back(PyTuple_GET_ITEM(object, i));
    }
  }
}

}  // namespace

void PrefetchNests(std::vector<PyObject*> objects) {
  std::vector<PyObject*> items;
  for (size_t level = 1; !objects.empty(); ++level) {
    for (const PyObject* object : objects) Prefetch(object, 2 * kLine);
    for (PyObject* object : objects) PrefetchBody(object);
    if (level == kLevels) return;
    items.clear();
    for (PyObject* object : objects) AddItems(object, items);
    objects.swap(items);
  }
}

}  // namespace fxir::python
