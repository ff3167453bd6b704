// Slots that Python calls directly. Whatever is not simple they pass on to the ordinary binding.

#include "fxir/interop/python/native/node_reads.h"

#include <structmember.h>

#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/errors.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/meta.h"
#include "fxir/interop/python/native/objects.h"

namespace fxir::python {
namespace {

// ---- Fields.

// Null if `name` is not one of these. Names in Python code are interned, so identity will do.
nb::object ReadField(nb::handle self, PyObject* name) {
  static const Key kOp("op"), kTarget("target"), kArgs("args"), kUsers("users"), kMeta("meta");
  PyNode& node = *nb::inst_ptr<PyNode>(self);
  if (kOp.Is(name)) return OpOf(node);
  if (kTarget.Is(name)) return node.owner.TargetOf(node.node);
  if (kArgs.Is(name)) return ArgsOf(node);
  if (kUsers.Is(name)) return UsersOf(node);
  if (kMeta.Is(name)) return MetaViewOf(self);
  return {};
}

PyObject* GetNodeAttribute(PyObject* self, PyObject* name) {
  static const auto kOrdinary = reinterpret_cast<getattrofunc>(GetAttributeSlot().pfunc);
  if (activity.is_reserved || !nb::inst_ready(self)) return kOrdinary(self, name);
  nb::object field;
  bool has_failed = false;
  ++activity.calls;
  try {
    field = ReadField(self, name);
  } catch (...) {
    SetCurrentError();
    has_failed = true;
  }
  --activity.calls;
  return field.is_valid() || has_failed ? field.release().ptr() : kOrdinary(self, name);
}

// ---- Metadata.

struct MetaReader {
  PyObject base;
  PyObject* node;  // A fxir.Node.
};

PyObject*& NodeOf(PyObject* reader) { return reinterpret_cast<MetaReader*>(reader)->node; }

int TraverseReader(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(NodeOf(self));
  return 0;
}

void FreeReader(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  Py_CLEAR(NodeOf(self));
  type->tp_free(self);
  Py_DECREF(type);
}

// The object that the node's value was read from, if `key` is "val". Otherwise null.
PyObject* HeldValue(PyObject* self, PyObject* key) {
  static const Key kVal("val");
  if (!kVal.Is(key) || activity.is_reserved) return nullptr;
  const Meta& meta = nb::inst_ptr<PyNode>(NodeOf(self))->node->meta();
  if (!meta.value.is_known() || meta.value_key != ValueKey::kVal) return nullptr;
  return Py_XNewRef(Held(meta.value.origin()).ptr());
}

// `action` on the dict of the entries whose keys are no str.
template <typename Result>
Result OnOthers(PyObject* self, Result (*action)(PyObject*, PyObject*), PyObject* key,
                Result failure) {
  const nb::object others = nb::steal(PyObject_CallMethod(self, "_others", nullptr));
  return others.is_valid() ? action(others.ptr(), key) : failure;
}

PyObject* GetEntry(PyObject* self, PyObject* key) {
  static const Key kGetMeta("_get_meta");
  if (PyObject* value = HeldValue(self, key)) return value;
  if (!PyUnicode_Check(key)) return OnOthers<PyObject*>(self, PyObject_GetItem, key, nullptr);
  return PyObject_CallMethodOneArg(NodeOf(self), kGetMeta.name(), key);
}

int HasEntry(PyObject* self, PyObject* key) {
  if (!PyUnicode_Check(key)) return OnOthers(self, PyDict_Contains, key, -1);
  if (activity.is_reserved && !WaitForTurn()) return -1;
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(key, &size);
  if (text == nullptr) {
    PyErr_Clear();
    return 0;
  }
  const Meta& meta = nb::inst_ptr<PyNode>(NodeOf(self))->node->meta();
  return HasMeta(meta, {text, static_cast<size_t>(size)}) ? 1 : 0;
}

PyObject* GetEntryOr(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  if (keywords != nullptr || count < 1 || count > 2) {
    const nb::object general = nb::steal(PyObject_GetAttrString(self, "_get"));
    return general.is_valid() ? PyObject_Vectorcall(general.ptr(), args, count, keywords) : nullptr;
  }
  if (PyObject* value = HeldValue(self, args[0])) return value;
  const int found = HasEntry(self, args[0]);
  if (found < 0) return nullptr;
  return found > 0 ? GetEntry(self, args[0]) : Py_NewRef(count == 2 ? args[1] : Py_None);
}

}  // namespace

nb::str OpOf(const PyNode& self) {
  static std::array<PyObject*, static_cast<size_t>(Op::kOutput) + 1> names{};
  PyObject*& name = names.at(static_cast<size_t>(self.node->op()));
  if (name == nullptr) name = Key(OpName(self.node->op()).data()).name();
  return nb::borrow<nb::str>(name);
}

nb::tuple ArgsOf(PyNode& self) {
  const internal::Skeleton* skeleton = &Private().SkeletonOf(self.node);
  decltype(self.last_args.operands) operands;
  for (size_t i = 0; i < self.node->num_operands(); ++i) operands.push_back(self.node->operand(i));
  const auto& last = self.last_args;
  if (last.tuple && last.skeleton == skeleton && last.operands == operands) {
    return nb::borrow<nb::tuple>(last.tuple);
  }
  const auto count = static_cast<Py_ssize_t>(self.node->num_args());
  auto args = nb::steal<nb::tuple>(Checked(PyTuple_New(count)).release());
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyTuple_SET_ITEM(args.ptr(), i, self.owner.Decode(self.node->arg(i)).release().ptr());
  }
  std::exchange(self.last_args, {args, skeleton, std::move(operands)});
  return args;
}

nb::dict UsersOf(PyNode& self) {
  nb::dict users;
  for (Node* user : self.node->users()) {
    if (PyDict_SetItem(users.ptr(), self.owner.Wrap(user).ptr(), Py_None) < 0) {
      nb::raise_python_error();
    }
  }
  return users;
}

void RefreshMeta(PyNode& self) {
  const nb::handle link = LinksAnyModule() ? LinkOf(*self.node->graph().owner()) : nb::handle();
  if (!link) return;
  static PyObject* kind = nullptr;  // No static initializer, for the reason given in Hook.
  if (kind == nullptr) kind = Hook("AssignedMeta").release().ptr();
  if (const nb::object part = nb::borrow(PyDict_GetItem(link.ptr(), kind)); part.is_valid()) {
    part.attr("take_edits_of")(self.owner.Wrap(self.node));
  }
}

nb::object MetaViewOf(nb::handle node) {
  RefreshMeta(*nb::inst_ptr<PyNode>(node));
  static PyTypeObject* type = nullptr;  // No static initializer, for the reason given in Hook.
  if (type == nullptr) type = reinterpret_cast<PyTypeObject*>(Hook("NodeMeta").release().ptr());
  nb::object view = Checked(type->tp_alloc(type, 0));
  NodeOf(view.ptr()) = Py_NewRef(node.ptr());
  return view;
}

PyType_Slot NodeAttributeSlot() {
  return {Py_tp_getattro, reinterpret_cast<void*>(GetNodeAttribute)};
}

void BindMetaReader(nb::module_& m) {
  static PyMemberDef members[] = {
      {"_node", T_OBJECT, offsetof(MetaReader, node), READONLY, nullptr}, {}};
  static PyMethodDef methods[] = {
      {"get", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(GetEntryOr)),
       METH_FASTCALL | METH_KEYWORDS, nullptr},
      {}};
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(TraverseReader)},
                                {Py_tp_dealloc, reinterpret_cast<void*>(FreeReader)},
                                {Py_mp_subscript, reinterpret_cast<void*>(GetEntry)},
                                {Py_sq_contains, reinterpret_cast<void*>(HasEntry)},
                                {Py_tp_members, members},
                                {Py_tp_methods, methods},
                                {}};
  // Only MetaViewOf makes one, so each has its node.
  static PyType_Spec spec = {"fxir._native.MetaReader", sizeof(MetaReader), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                                 Py_TPFLAGS_DISALLOW_INSTANTIATION,
                             slots};
  m.attr("MetaReader") = Checked(PyType_FromSpec(&spec));
}

}  // namespace fxir::python
