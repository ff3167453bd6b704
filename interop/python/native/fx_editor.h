// Making, placing and erasing the nodes of a torch.fx.Graph.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_FX_EDITOR_H_
#define FXIR_INTEROP_PYTHON_NATIVE_FX_EDITOR_H_

#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/field.h"
#include "fxir/interop/python/native/objects.h"

namespace fxir::python {

// The fields of an fx.Node, in the groups that change together.
struct FxLabel {
  nb::object name, op, target;
};
struct FxArguments {
  nb::object args;
  nb::object kwargs{};  // Null if there are none.
};
struct FxMetadata {
  nb::object type, meta;
  nb::object attributes;  // A dict of those set on the node object, or null.
};

// Makes edits that are known to be sound. FX's own methods spend most of their time on checks and
// on choosing names; this does neither, but it does call the hooks of the graph's module.
//
// torch's private names all come from `_torch_private.GraphInternals`.
class FxEditor {
 public:
  explicit FxEditor(nb::handle graph);

  // A node that has no arguments and no place yet, so the graph does not know of it.
  nb::object NewNode(const FxLabel& label) const;

  // Completes a node from NewNode, and puts it behind `after`, or first if that is null.
  void Insert(nb::handle node, nb::handle after, const FxArguments& arguments,
              const FxMetadata& metadata);

  void Move(nb::handle node, nb::handle after) const;
  void SetCall(nb::handle node, const FxLabel& label, const FxArguments& arguments);
  void SetMetadata(nb::handle node, const FxMetadata& metadata) const;

  // Only other nodes that are about to be erased may still use it.
  void Erase(nb::handle node);

  // Call it after the last edit.
  void Finish();

 private:
  nb::object Internal(const char* name) const { return internals_.attr(name); }
  void SetArguments(nb::handle node, const FxArguments& arguments) const;
  void ClaimName(nb::handle node) const;

  // The dict that lists the node for `Graph.find_nodes`.
  nb::handle IndexEntry(nb::handle node);

  // Calls one of GraphInternals' `on_` functions, unless it is None.
  template <typename... Args>
  void Notify(nb::handle hook, const Args&... args) {
    if (hook.is_none()) return;
    Finish();
    hook(args...);
  }

  nb::object internals_;
  nb::object graph_ = Internal("graph"), root_ = Internal("root");
  nb::object node_type_ = Internal("node_type"), base_type_ = Internal("base_type");
  nb::object used_names_ = Internal("used_names"), name_of_node_ = Internal("name_of_node");
  nb::object prepend_ = Internal("prepend"), unlink_ = Internal("unlink");
  nb::object set_arguments_ = Internal("set_arguments"), no_kwargs_ = Internal("no_kwargs");
  nb::object on_create_ = Internal("on_create"), on_replace_ = Internal("on_replace");
  nb::object on_erase_ = Internal("on_erase");
  Field name_{node_type_, Key("name")}, op_{node_type_, Key("op")};
  Field target_{node_type_, Key("target")}, type_{node_type_, Key("type")};
  Field meta_{node_type_, Key("meta")}, kwargs_{node_type_, Key(Hook("NODE_KWARGS"))};
  Field next_{node_type_, Key(Internal("NEXT"))}, erased_{node_type_, Key(Internal("ERASED"))};

  // By the address of a function or an opcode, which is kept too. An operator is slow to hash.
  absl::flat_hash_map<PyObject*, std::pair<nb::object, nb::object>> index_entries_;
  int64_t uncounted_nodes_ = 0;  // Those inserted, less those erased, since Finish.
};

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_FX_EDITOR_H_
