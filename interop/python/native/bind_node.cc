// `fxir.Node`, with torch.fx.Node's names.

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/errors.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/meta.h"
#include "fxir/interop/python/native/node_reads.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/printing.h"
#include "fxir/interop/python/native/weights.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::python {
namespace {

using namespace nb::literals;
using internal::Cat;
using Nodes = nb::typed<nb::list, PyNode>;

Nodes ToList(PyGraph& owner, const NodeList& nodes) {
  nb::list list;
  for (Node* node : nodes) list.append(owner.Wrap(node));
  return list;
}

Decoder DecoderOf(PyNode& self) {
  return Decoder([&self] { return self.owner.builder(); },
                 [&self](Node* node) { return self.owner.Wrap(node); });
}

// Decoding runs Python code, which may set this node's metadata, so it works on a share of it.
nb::object ReadMeta(PyNode& self, std::string_view key) {
  const std::shared_ptr<const Meta> meta = Private().SharedMetaOf(self.node);
  nb::object value = meta ? GetMeta(*meta, key, DecoderOf(self)) : nb::object();
  if (value.is_valid() && key != "val") ShareWithPython(self.node, key, value);
  return value;
}

template <typename Edit>
void EditMeta(PyNode& self, Edit edit, bool sets_value = false) {
  Meta meta = self.node->meta();
  edit(meta);
  Private().SetRecord(self.node, std::move(meta), sets_value);
}

void WriteMeta(PyNode& self, std::string_view key, nb::handle value) {
  const bool sets_value = IsValueKey(self.node->meta(), key);
  EditMeta(self, [&](Meta& meta) { MetaEncoder().Set(meta, key, value); }, sets_value);
  ShareWithPython(self.node, key, value);
}

void ReplaceMeta(PyNode& self, nb::handle mapping) {
  if (!nb::hasattr(mapping, "keys")) {
    throw ArgumentError(Cat("`meta` must be a dict, not ", Py_TYPE(mapping.ptr())->tp_name));
  }
  nb::dict entries;
  entries.update(mapping);
  EditMeta(
      self,
      [&](Meta& meta) {
        for (const std::string& key : MetaKeys(meta)) EraseMeta(meta, key);
        MetaEncoder().SetAll(meta, entries);
      },
      /*sets_value=*/true);
  if (entries.contains("nn_module_stack")) {
    ShareWithPython(self.node, "nn_module_stack", entries["nn_module_stack"]);
  }
  Hook("AssignedMeta").attr("assign")(self.owner.Wrap(self.node), mapping);
}

// Tells FX's hooks that `user` is about to use the node called `name` in place of `old`.
void AnnounceReplacement(PyGraph& owner, Node* old, std::string_view name, Node* user) {
  if (owner.hooks.is_valid())
    owner.hooks.attr("replacing")(owner.Wrap(old), name, owner.Wrap(user));
}

// As in FX, the name is taken as it is; but no other node of the graph may have it.
void SetName(PyNode& self, std::string_view name) {
  if (self.owner.hooks.is_valid()) {
    for (Node* user : self.node->users()) AnnounceReplacement(self.owner, self.node, name, user);
  }
  Private().TakeName(self.node, name);
}

// A node, or what else an argument can be. An unknown object here is far more likely a mistake.
Arg ToReplacement(nb::handle value, const char* parameter) {
  if (Node* node = Unwrap(value)) return node;
  Arg constant = Encoder().Argument(value);
  if (constant.kind() == Arg::Kind::kOpaque) {
    throw ArgumentError(Cat("`", parameter, "` must be a fxir.Node or a constant, not ",
                            Py_TYPE(value.ptr())->tp_name));
  }
  return constant;
}

void ReplaceInput(PyNode& self, PyNode& old_input, nb::handle new_input) {
  const Arg value = ToReplacement(new_input, "new_input");
  if (!value.is_node()) return Private().ReplaceInputWithArg(self.node, old_input.node, value);
  if (self.owner.hooks.is_valid() && &old_input.owner == &self.owner) {
    AnnounceReplacement(self.owner, old_input.node, value.as_node()->name(), self.node);
  }
  self.node->ReplaceInputWith(old_input.node, value.as_node());
}

size_t ToIndex(const PyNode& self, int64_t index) {
  const auto size = static_cast<int64_t>(self.node->num_args());
  return static_cast<size_t>(index < 0 && index >= -size ? index + size : index);
}

// All but the type and the attributes, which FX keeps apart from `meta`.
void CopyMeta(const Node* from, Node* to) {
  Meta meta = from->meta();
  meta.type = to->meta().type;
  meta.extra.Erase(kNodeAttributes);
  if (const Arg* own = to->meta().extra.Find(kNodeAttributes))
    meta.extra.Set(kNodeAttributes, *own);
  to->SetMeta(std::move(meta));
}

Nodes ReplaceAllUses(PyNode& self, nb::handle replace_with, nb::handle filter,
                     bool propagate_meta) {
  CheckCallback(filter, "delete_user_cb");
  const Arg value = ToReplacement(replace_with, "replace_with");
  Node* replacement = value.is_node() ? value.as_node() : nullptr;
  if (propagate_meta && replacement == nullptr) {
    throw ArgumentError("cannot propagate metadata to a constant");
  }
  if (propagate_meta && !MetaKeys(replacement->meta()).empty()) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot propagate metadata to '", replacement->name(), "', which has some"),
                replacement->name());
  }
  std::function<bool(Node*)> accepts;
  if (!filter.is_none() || self.owner.hooks.is_valid()) {
    accepts = [&](Node* user) {
      if (!filter.is_none() && !nb::bool_(filter(self.owner.Wrap(user)))) return false;
      if (replacement != nullptr && user != replacement) {
        AnnounceReplacement(self.owner, self.node, replacement->name(), user);
      }
      return true;
    };
  }
  const NodeList users = self.node->users();
  if (replacement != nullptr) {
    self.node->ReplaceAllUsesWith(replacement, accepts);
  } else {
    Private().ReplaceUsesWithArg(self.node, value, accepts);
  }
  if (propagate_meta) {
    RefreshMeta(self);
    CopyMeta(self.node, replacement);
  }

  // Those that kept their use are in the same order as before.
  const NodeList kept = self.node->users();
  const auto* next_kept = kept.begin();
  nb::list changed;
  for (Node* user : users) {
    if (next_kept != kept.end() && *next_kept == user) {
      ++next_kept;
    } else {
      changed.append(self.owner.Wrap(user));
    }
  }
  return changed;
}

// A copy of the attributes that were set on the node. They lie with its metadata.
nb::dict AttributesOf(PyNode& self) {
  nb::dict attributes;
  if (const nb::object own = ReadMeta(self, kNodeAttributes); own.is_valid())
    attributes.update(own);
  return attributes;
}

nb::object GetAttribute(PyNode& self, const nb::str& name) {
  const nb::object attributes = ReadMeta(self, kNodeAttributes);
  if (attributes.is_valid() && PyMapping_HasKey(attributes.ptr(), name.ptr()) != 0) {
    return attributes[name];
  }
  throw nb::attribute_error(Cat("'Node' object has no attribute '", View(name), "'").c_str());
}

void BindAttributes(nb::class_<PyNode>& node) {
  node.def("_get_attribute", GetAttribute)
      .def(
          "_set_attribute",
          [](PyNode& self, nb::str name, nb::handle value) {
            nb::dict attributes = AttributesOf(self);
            attributes[name] = value;
            WriteMeta(self, kNodeAttributes, attributes);
          },
          "name"_a, "value"_a.none())
      .def("_delete_attribute", [](PyNode& self, const nb::str& name) {
        GetAttribute(self, name);
        nb::dict attributes = AttributesOf(self);
        nb::del(attributes[name]);
        if (nb::len(attributes) > 0) return WriteMeta(self, kNodeAttributes, attributes);
        EditMeta(self, [](Meta& meta) { meta.extra.Erase(kNodeAttributes); });
      });
}

void BindMeta(nb::class_<PyNode>& node) {
  node.def_prop_rw(
          "meta", [](nb::pointer_and_handle<PyNode> self) { return MetaViewOf(self.h); },
          ReplaceMeta,
          nb::for_getter(
              nb::sig("def meta(self, /) -> collections.abc.MutableMapping[str, typing.Any]")))
      .def("_meta_keys", [](PyNode& self) { return MetaKeys(self.node->meta()); })
      .def("_get_meta",
           [](PyNode& self, const std::string& key) {
             nb::object value = ReadMeta(self, key);
             if (!value.is_valid()) throw nb::key_error(key.c_str());
             return value;
           })
      .def("_set_meta", WriteMeta, "key"_a, "value"_a.none())
      .def("_delete_meta",
           [](PyNode& self, const std::string& key) {
             EditMeta(self, [&key](Meta& meta) {
               if (!EraseMeta(meta, key)) throw nb::key_error(key.c_str());
             });
           })
      .def_prop_rw(
          "stack_trace",
          [](PyNode& self) {
            RefreshMeta(self);
            const nb::object trace = ReadMeta(self, "stack_trace");
            return trace.is_valid() ? trace : nb::none();
          },
          [](PyNode& self, nb::handle trace) { WriteMeta(self, "stack_trace", trace); },
          nb::for_setter(nb::arg("value").none()))
      .def_prop_rw(
          "type",
          [](PyNode& self) { return DecoderOf(self).Decode(Annotation(self.node->meta().type)); },
          [](PyNode& self, nb::handle type) {
            EditMeta(self, [type](Meta& meta) { meta.type = MetaEncoder().Type(type); });
          },
          nb::for_setter(nb::arg("value").none()))
      .def_prop_ro(
          "module_type",
          [](PyNode& self) {
            if (self.node->op() == Op::kCallModule) {
              TakeEditsAlong(*self.owner.module(), self.node->target());
            } else if (ExposesAnyHandle()) {
              MetaEncoder encoder;
              RefreshScope(self.node, encoder);
            }
            std::string type = self.node->module_type();
            return type.empty() ? std::nullopt : std::optional(std::move(type));
          },
          "The public class name of the layer that this call is or came from, or None.");
}

void BindCall(nb::class_<PyNode>& node) {
  node.def_prop_rw(
          "op", OpOf,
          [](PyNode& self, std::string_view op) { Private().ChangeOp(self.node, ToOp(op)); })
      .def_prop_rw(
          "target", [](PyNode& self) { return self.owner.TargetOf(self.node); },
          [](PyNode& self, nb::handle target) { self.node->SetTarget(self.owner.Intern(target)); },
          nb::for_getter(nb::sig("def target(self, /) -> typing.Any")))
      .def_prop_ro(
          "target_name", [](PyNode& self) { return self.node->target().str(); },
          "The target as FX prints it. Unlike `target`, it needs nothing to be imported.")
      .def_prop_rw(
          "args", ArgsOf,
          [](PyNode& self, nb::handle args) {
            self.node->SetArgs(Encoder().Call(args, nb::none()).positional());
          },
          nb::for_getter(nb::sig("def args(self, /) -> tuple[typing.Any, ...]")))
      .def_prop_rw(
          "kwargs", [](PyNode& self) { return DecoderOf(self).ReadOnly().Kwargs(self.node); },
          [](PyNode& self, nb::handle kwargs) {
            self.node->SetKwargs(Encoder().Call(nb::none(), kwargs).kwargs);
          },
          nb::for_getter(nb::sig("def kwargs(self, /) -> dict[str, typing.Any]")))
      .def(
          "update_arg",
          [](PyNode& self, int64_t index, nb::handle arg) {
            self.node->UpdateArg(ToIndex(self, index), Encoder().Argument(arg));
          },
          "idx"_a, "arg"_a.none())
      .def(
          "insert_arg",
          [](PyNode& self, int64_t index, nb::handle arg) {
            self.node->InsertArg(ToIndex(self, index), Encoder().Argument(arg));
          },
          "idx"_a, "arg"_a.none())
      .def(
          "update_kwarg",
          [](PyNode& self, std::string_view key, nb::handle arg) {
            self.node->UpdateKwarg(key, Encoder().Argument(arg));
          },
          "key"_a, "arg"_a.none());
}

template <bool kReversed>
nb::typed<nb::object, std::optional<PyNode*>> Neighbour(PyNode& self) {
  const Node* node = self.node;
  if (node->is_erased()) return self.owner.Wrap(Private().NeighbourOf(node, kReversed));
  return self.owner.Wrap(kReversed ? node->prev() : node->next());
}

void BindLinks(nb::class_<PyNode>& node) {
  node.def_prop_ro("graph",
                   [](PyNode& self) -> GraphObject { return nb::borrow(self.owner.self()); })
      .def_prop_ro("next", Neighbour<false>)
      .def_prop_ro("prev", Neighbour<true>)
      .def_prop_ro("all_input_nodes",
                   [](PyNode& self) { return ToList(self.owner, self.node->inputs()); })
      .def_prop_ro("users", UsersOf, nb::sig("def users(self, /) -> dict[Node, None]"))
      .def(
          "prepend", [](PyNode& self, PyNode& x) { self.node->Prepend(x.node); }, "x"_a)
      .def(
          "append", [](PyNode& self, PyNode& x) { self.node->Append(x.node); }, "x"_a)
      .def("replace_input_with", ReplaceInput, "old_input"_a, "new_input"_a.none())
      .def("replace_all_uses_with", ReplaceAllUses, "replace_with"_a.none(),
           "delete_user_cb"_a = nb::none(), nb::kw_only(), "propagate_meta"_a = false,
           "Points the uses of this node at a node or a constant, and returns the users that "
           "changed.\n"
           "`replace_with` and what it depends on keep their uses, so no cycle can form.")
      .def("__lt__", [](PyNode& a, PyNode& b) { return a.node->IsBefore(b.node); })
      .def("__gt__", [](PyNode& a, PyNode& b) { return b.node->IsBefore(a.node); })
      .def("__le__", [](PyNode& a, PyNode& b) { return !b.node->IsBefore(a.node); })
      .def("__ge__", [](PyNode& a, PyNode& b) { return !a.node->IsBefore(b.node); });
}

int ClearNode(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<PyNode>(self)->ForgetArgs();
  return 0;
}

}  // namespace

void BindNode(nb::module_& m) {
  static const PyType_Slot kSlots[] = {NodeAttributeSlot(),
                                       SetAttributeSlot(),
                                       TraverseSlot<PyNode>(),
                                       {Py_tp_clear, reinterpret_cast<void*>(ClearNode)},
                                       {}};
  nb::class_<PyNode> node(m, "Node", nb::is_final(), nb::is_weak_referenceable(),
                          nb::type_slots(kSlots), "One step of a graph, as torch.fx.Node.");
  node.def_prop_rw(
          "name", [](PyNode& self) { return self.node->name(); }, SetName)
      .def("_rename",
           [](PyNode& self, std::string_view candidate) {
             const std::string old = self.node->name();
             self.node->Rename(candidate);
             if (!self.owner.hooks.is_valid() || self.node->name() == old) return;
             // FX's hooks find the old name on the node.
             const std::string name = self.node->name();
             Private().TakeName(self.node, old);
             SetName(self, name);
           })
      .def_prop_ro("_erased", [](PyNode& self) { return self.node->is_erased(); })
      .def("_format", [](PyNode& self) { return Printed(*self.node); })
      .def("__repr__", [](PyNode& self) { return self.node->name(); });
  BindCall(node);
  BindLinks(node);
  BindMeta(node);
  BindMetaReader(m);
  BindAttributes(node);
}

}  // namespace fxir::python
