// Sorts the entries of `node.meta` into Meta's typed fields and its open map, and back.

#include "fxir/interop/python/native/meta.h"

#include <algorithm>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir::python {
namespace {

constexpr std::string_view kVal = "val";
constexpr std::string_view kExampleValue = "example_value";
constexpr std::string_view kScope = "nn_module_stack";
constexpr std::string_view kTrace = "stack_trace";

// fxir's own records stay plain data, since the passes that read them cannot look into a handle.
bool IsOwnRecord(std::string_view key) { return key.starts_with("fxir_"); }

// Stands for an `example_value` beside a `val` that has the same description.
const Arg& SameAsVal() {
  static const Arg kMark = Arg::Object("fxir.same_as_val", {});
  return kMark;
}

std::string_view KeyOf(ValueKey key) { return key == ValueKey::kVal ? kVal : kExampleValue; }

bool IsTensor(nb::handle object) {
  static PyTypeObject* tensor_type = nullptr;
  if (tensor_type == nullptr) {
    PyObject* torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    if (torch == nullptr) return false;
    tensor_type = reinterpret_cast<PyTypeObject*>(PyObject_GetAttrString(torch, "Tensor"));
    if (tensor_type == nullptr) nb::raise_python_error();
  }
  return PyObject_TypeCheck(object.ptr(), tensor_type) != 0;
}

// Only what cannot change is copied. A list stays a handle, so that appending to it is not lost.
bool IsImmutableData(nb::handle value, size_t depth = 0) {
  PyObject* raw = value.ptr();
  if (PyTuple_CheckExact(raw)) {
    const auto items = nb::borrow<nb::tuple>(value);
    return depth < kMaxArgDepth &&
           std::all_of(
               items.begin(), items.end(),
               [depth](nb::handle item) { return IsImmutableData(item, depth + 1); });
  }
  return raw == Py_None || PyBool_Check(raw) || PyLong_CheckExact(raw) || PyFloat_CheckExact(raw) ||
         PyUnicode_CheckExact(raw) || PyBytes_CheckExact(raw);
}

bool HasMutablePart(const Arg& value) {
  const Arg::Kind kind = value.kind();
  return kind == Arg::Kind::kList || kind == Arg::Kind::kDict || kind == Arg::Kind::kObject ||
         std::ranges::any_of(value, HasMutablePart);
}

// The dict behind `nn_module_stack`, which lies in the open map while it is empty or malformed.
const OpaquePtr& StackOf(const Meta& meta) {
  const Arg* extra = meta.scope.empty() ? meta.extra.Find(kScope) : nullptr;
  const bool is_handle = extra != nullptr && extra->kind() == Arg::Kind::kOpaque;
  return is_handle ? extra->as_opaque() : meta.scope.origin();
}

}  // namespace

void MetaEncoder::SetAll(Meta& meta, const nb::dict& entries) {
  nb::object others;
  for (const auto& [key, value] : entries) {
    if (IsUtf8(key)) {
      Set(meta, View(key), value);
    } else {
      if (!others.is_valid()) others = nb::dict();
      others[key] = value;
    }
  }
  if (others.is_valid()) Set(meta, kOtherKeys, others);
}

void MetaEncoder::Set(Meta& meta, std::string_view key, nb::handle value) {
  if (key == kVal) return SetValue(meta, ValueKey::kVal, value);
  if (key == kExampleValue) return SetValue(meta, ValueKey::kExampleValue, value);
  if (key == kScope || key == kTrace) {
    EraseMeta(meta, key);
    if (key == kScope) {
      meta.scope = ToScope(value);
    } else if (IsUtf8(value)) {
      meta.stack_trace = Share(View(value));
    }
    if (key == kScope ? !meta.scope.empty() : !meta.stack_trace.empty()) return;
  }
  meta.extra.Set(key, IsOwnRecord(key) ? constants_.Constant(value) : Extra(value));
}

// Of a node with both keys, `val` is the typed value and `example_value` goes in the open map.
void MetaEncoder::SetValue(Meta& meta, ValueKey key, nb::handle value) {
  Value described = Describe(value);
  meta.extra.Erase(KeyOf(key));
  if (!meta.value.is_known() || meta.value_key == key) {
    meta.value = std::move(described);
    meta.value_key = key;
    return;
  }
  if (key == ValueKey::kVal) std::swap(meta.value, described);
  meta.value_key = ValueKey::kVal;
  const Arg* stand_in = described == meta.value ? &SameAsVal() : nullptr;
  if (const nb::handle example = Held(described.origin())) {
    meta.extra.Set(kExampleValue, Hold(example, Role::kMetadata, stand_in));
  } else if (stand_in != nullptr) {
    meta.extra.Set(kExampleValue, *stand_in);
  }
}

Arg MetaEncoder::Extra(nb::handle value) {
  return IsImmutableData(value) ? constants_.Constant(value) : Arg(Handle(value));
}

OpaquePtr MetaEncoder::Handle(nb::handle object) {
  return arena_ != nullptr ? HoldMetadata(object, *arena_) : Hold(object, Role::kMetadata);
}

Value MetaEncoder::Describe(nb::handle value, size_t depth) {
  const Origin origin = Handle(value);
  if (IsTensor(value)) {
    const Value tensor = tensors_.Read(value);
    return tensor.is_known() ? tensor.WithOrigin(origin) : Value::Scalar(origin, origin);
  }
  const bool is_list = PyList_Check(value.ptr());
  if ((is_list || PyTuple_Check(value.ptr())) && depth < kMaxArgDepth) {
    std::vector<Value> items;
    for (const nb::handle item : value) items.push_back(Describe(item, depth + 1));
    return is_list ? Value::List(std::move(items), origin) : Value::Tuple(std::move(items), origin);
  }
  if (IsImmutableData(value)) return Value::Scalar(constants_.Constant(value));
  const nb::object scalar = Hook("encode_scalar")(value);
  return Value::Scalar(scalar.is_none() ? Arg(origin) : nb::cast<Arg>(scalar), origin);
}

// Empty unless `stack` has FX's form: key -> (path, class or its name).
Scope MetaEncoder::ToScope(nb::handle stack) {
  if (!PyDict_Check(stack.ptr())) return {};
  struct Frame {
    std::string_view key, path, type;
    bool type_is_text;
  };
  absl::InlinedVector<Frame, 8> frames;
  thread_local std::string spelling;  // Keeps its memory from one call to the next.
  for (const auto& [key, entry] : nb::borrow<nb::dict>(stack)) {
    if (!PyTuple_Check(entry.ptr()) || PyTuple_GET_SIZE(entry.ptr()) != 2) return {};
    const nb::handle path = PyTuple_GET_ITEM(entry.ptr(), 0);
    const nb::handle type = PyTuple_GET_ITEM(entry.ptr(), 1);
    const bool is_text = IsUtf8(type);
    if (!IsUtf8(key) || !IsUtf8(path) || !(is_text || PyType_Check(type.ptr()))) return {};
    frames.emplace_back(
        Frame{View(key), View(path), is_text ? View(type) : TextOf(type).view(), is_text});
  }
  spelling.clear();
  for (const Frame& frame : frames) {
    spelling.append(frame.key).append(1, '\n').append(frame.path);
    spelling.append(frame.type_is_text ? "\n'" : "\n").append(frame.type).append(1, '\n');
  }
  Scope& scope = scopes_[spelling];
  if (scope.empty()) {
    std::vector<ScopeFrame> owned;
    for (const Frame& frame : frames) {
      owned.push_back({std::string(frame.key), std::string(frame.path), std::string(frame.type),
                       frame.type_is_text});
    }
    scope = Scope(std::move(owned));
  }
  return scope.WithOrigin(Handle(stack));
}

Annotation MetaEncoder::Type(nb::handle type) {
  if (type.is_none()) return {};
  return {TextOf(type), Handle(type)};
}

SharedText MetaEncoder::Share(std::string_view text) {
  if (const auto known = texts_.find(internal::Piece(text)); known != texts_.end()) {
    return known->second;
  }
  const SharedText shared{std::string(text)};
  texts_.emplace(internal::Piece(shared.view()), shared);
  return shared;
}

const SharedText& MetaEncoder::TextOf(nb::handle type) {
  auto& [kept, name] = types_[type.ptr()];
  if (!kept.is_valid()) {
    name = nb::cast<std::string>(Hook("type_text")(type));
    kept = nb::borrow(type);
  }
  return name;
}

std::vector<std::string> MetaKeys(const Meta& meta) {
  std::vector<std::string> keys;
  if (meta.value.is_known()) keys.emplace_back(KeyOf(meta.value_key));
  if (!meta.scope.empty()) keys.emplace_back(kScope);
  if (!meta.stack_trace.empty()) keys.emplace_back(kTrace);
  const auto typed = static_cast<ptrdiff_t>(keys.size());
  for (const auto& [key, value] : meta.extra) {
    const bool shadowed = std::count(keys.begin(), keys.begin() + typed, key) > 0;
    if (key != kNodeAttributes && !shadowed) keys.push_back(key);
  }
  return keys;
}

bool IsValueKey(const Meta& meta, std::string_view key) {
  return key == kVal || key == KeyOf(meta.value_key) ||
         (!meta.value.is_known() && (key == kExampleValue || key == "tensor_meta"));
}

bool HasMeta(const Meta& meta, std::string_view key) {
  return (meta.value.is_known() && key == KeyOf(meta.value_key)) ||
         (!meta.scope.empty() && key == kScope) || (!meta.stack_trace.empty() && key == kTrace) ||
         (key != kNodeAttributes && meta.extra.Contains(key));
}

nb::object GetMeta(const Meta& meta, std::string_view key, const Decoder& decoder) {
  if (meta.value.is_known() && key == KeyOf(meta.value_key)) return decoder.Decode(meta.value);
  if (!meta.scope.empty() && key == kScope) return decoder.Decode(meta.scope);
  if (!meta.stack_trace.empty() && key == kTrace) return ToStr(meta.stack_trace.view());
  const Arg* extra = meta.extra.Find(key);
  if (extra == nullptr) return {};
  return *extra == SameAsVal() ? decoder.Decode(meta.value) : decoder.Decode(*extra);
}

bool EraseMeta(Meta& meta, std::string_view key) {
  const bool was_extra = meta.extra.Erase(key);
  if (meta.value.is_known() && key == KeyOf(meta.value_key)) {
    meta.value = {};
  } else if (!meta.scope.empty() && key == kScope) {
    meta.scope = {};
  } else if (!meta.stack_trace.empty() && key == kTrace) {
    meta.stack_trace = {};
  } else {
    return was_extra;
  }
  return true;
}

void ShareWithPython(Node* node, std::string_view key, nb::handle value) {
  const bool is_scope = key == kScope && !node->meta().scope.empty();
  const Arg* extra = node->meta().extra.Find(key);
  // These describe the result, and writing one would vouch for it.
  const bool is_record = key == kExampleValue || key == "tensor_meta" || key == "unbacked_bindings";
  const bool was_built =
      is_scope ? node->meta().scope.origin() == nullptr
               : extra != nullptr && !is_record && !IsOwnRecord(key) && HasMutablePart(*extra);
  if (was_built && !node->is_erased()) {
    Meta meta = node->meta();
    const Origin handle = Hold(value, Role::kMetadata);
    if (is_scope) {
      meta.scope = meta.scope.WithOrigin(handle);
    } else {
      meta.extra.Set(key, handle);
    }
    Private().SetRecord(node, std::move(meta), /*is_vouched_for=*/false);
  }
  if (key == kScope) MarkExposed(StackOf(node->meta()));
}

void RefreshScope(Node* node, MetaEncoder& encoder) {
  const nb::object stack = nb::borrow(Held(StackOf(node->meta())));
  if (!stack.is_valid() || node->is_erased()) return;
  if (const Scope scope = encoder.ToScope(stack); scope == node->meta().scope) return;
  Meta meta = node->meta();
  encoder.Set(meta, kScope, stack);
  MarkExposed(StackOf(meta));
  Private().SetRecord(node, std::move(meta), /*is_vouched_for=*/false);
}

void RefreshScopes(Module& root) {
  if (!ExposesAnyHandle()) return;
  MetaEncoder encoder;
  root.ForEachModule([&encoder](const std::string&, Module& module) {
    GraphModule* owner = module.as_graph_module();
    const auto is_exposed = [](const Node* node) { return IsExposed(StackOf(node->meta())); };
    if (owner == nullptr || std::ranges::none_of(owner->graph().nodes(), is_exposed)) return;
    // Nodes may share one dict, so an edit through one may have reached any other.
    for (Node* node : owner->graph().nodes()) RefreshScope(node, encoder);
  });
}

}  // namespace fxir::python
