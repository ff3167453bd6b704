// Each edit keeps up what FX's own would: the list, the users, the index, the names and the count.

#include "fxir/interop/python/native/fx_editor.h"

namespace fxir::python {
namespace {

// Throws the error of a call to Python's C API that returns a status.
void Check(int status) {
  if (status < 0) nb::raise_python_error();
}

PyTypeObject* AsType(nb::handle type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); }

bool IsSame(nb::handle a, nb::handle b) { return a.is(b) || a.equal(b); }

}  // namespace

FxEditor::FxEditor(nb::handle graph) : internals_(Hook("GraphInternals")(graph)) {}

nb::object FxEditor::NewNode(const FxLabel& label) const {
  const nb::tuple fields = nb::make_tuple(graph_, label.name, label.op, label.target, nb::none());
  nb::object node = Checked(AsType(node_type_)->tp_new(AsType(node_type_), fields.ptr(), nullptr));
  Check(AsType(base_type_)->tp_init(node.ptr(), fields.ptr(), nullptr));
  return node;
}

void FxEditor::Insert(nb::handle node, nb::handle after, const FxArguments& arguments,
                      const FxMetadata& metadata) {
  Check(PyDict_SetItem(IndexEntry(node).ptr(), node.ptr(), Py_None));
  ++uncounted_nodes_;
  Move(node, after);
  ClaimName(node);
  SetArguments(node, arguments);
  type_.Set(node, metadata.type);
  meta_.Set(node, metadata.meta);
  if (metadata.attributes) Internal("set_attributes")(node, metadata.attributes);
  Notify(on_create_, node);
}

void FxEditor::Move(nb::handle node, nb::handle after) const {
  const nb::object following = next_.Of(after ? after : nb::handle(root_));
  if (!following.is(node)) prepend_(following, node);
}

void FxEditor::SetCall(nb::handle node, const FxLabel& label, const FxArguments& arguments) {
  if (!IsSame(name_.Of(node), label.name) || !IsSame(op_.Of(node), label.op) ||
      !IsSame(target_.Of(node), label.target)) {
    Notify(Internal("relabel"), node, label.name, label.op, label.target);
    ClaimName(node);
  }
  Notify(on_replace_, node, arguments.args, arguments.kwargs ? arguments.kwargs : no_kwargs_);
  SetArguments(node, arguments);
}

void FxEditor::SetMetadata(nb::handle node, const FxMetadata& metadata) const {
  auto meta = nb::cast<nb::dict>(meta_.Of(node));  // Someone may hold this very dict.
  meta.clear();
  meta.update(metadata.meta);
  type_.Set(node, metadata.type);
  if (metadata.attributes) Internal("set_attributes")(node, metadata.attributes);
}

void FxEditor::Erase(nb::handle node) {
  Notify(on_erase_, node);
  Check(PyDict_DelItem(IndexEntry(node).ptr(), node.ptr()));
  --uncounted_nodes_;
  unlink_(node);
  erased_.Set(node, Py_True);
  SetArguments(node, {.args = nb::tuple()});
}

void FxEditor::Finish() {
  if (uncounted_nodes_ != 0) Internal("add_to_count")(std::exchange(uncounted_nodes_, 0));
}

// torch makes an immutable copy of any dict, which for an empty one takes longer than all the rest.
// It stores None as it is, so that is passed, and then replaced with one shared empty dict.
void FxEditor::SetArguments(nb::handle node, const FxArguments& arguments) const {
  set_arguments_(node, arguments.args, arguments.kwargs ? arguments.kwargs : nb::none());
  if (!arguments.kwargs) kwargs_.Set(node, no_kwargs_);
}

void FxEditor::ClaimName(nb::handle node) const {
  const nb::object name = name_.Of(node);
  Check(PySet_Add(used_names_.ptr(), name.ptr()));
  Check(PyObject_SetItem(name_of_node_.ptr(), node.ptr(), name.ptr()));
}

nb::handle FxEditor::IndexEntry(nb::handle node) {
  const nb::object op = op_.Of(node);
  const nb::object key = View(op) == "call_function" ? target_.Of(node) : op;
  auto found = index_entries_.find(key.ptr());
  if (found == index_entries_.end()) {
    found = index_entries_.try_emplace(key.ptr(), key, Internal("index_entry")(node)).first;
  }
  return found->second.second;
}

}  // namespace fxir::python
