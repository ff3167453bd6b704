// FX's `node.meta` dict and the typed Meta, both ways.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_META_H_
#define FXIR_INTEROP_PYTHON_NATIVE_META_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/python/native/decode.h"
#include "fxir/interop/python/native/encode.h"
#include "fxir/interop/python/native/shared_arena.h"
#include "fxir/interop/python/native/tensor_types.h"
#include "fxir/ir/meta.h"
#include "fxir/ir/module.h"

namespace fxir::python {

// The key of `Meta::extra` that holds the attributes set on a node object, such as `node.tag`.
inline constexpr char kNodeAttributes[] = "__dict__";

// The key that holds, as a dict, the entries whose own keys are no str.
inline constexpr char kOtherKeys[] = "__other_keys__";

// Shares the values, scopes and texts that repeat among the nodes that it reads.
class MetaEncoder {
 public:
  // An arena pays where a whole graph is read.
  explicit MetaEncoder(SharedArena* arena = nullptr) : arena_(arena) {}

  void Set(Meta& meta, std::string_view key, nb::handle value);
  void SetAll(Meta& meta, const nb::dict& entries);
  Annotation Type(nb::handle type);
  Value Describe(nb::handle value, size_t depth = 0);
  Scope ToScope(nb::handle stack);

 private:
  void SetValue(Meta& meta, ValueKey key, nb::handle value);
  Arg Extra(nb::handle value);
  SharedText Share(std::string_view text);
  OpaquePtr Handle(nb::handle object);

  // A type's name, which Python is asked for once.
  const SharedText& TextOf(nb::handle type);

  SharedArena* arena_;
  Encoder constants_;
  TensorTypeReader tensors_;
  absl::flat_hash_map<std::string, Scope> scopes_;
  absl::flat_hash_map<absl::string_view, SharedText> texts_;
  absl::flat_hash_map<PyObject*, std::pair<nb::object, SharedText>> types_;
};

// The keys that FX would have, in a fixed order.
std::vector<std::string> MetaKeys(const Meta& meta);

// Whether setting `key` sets what the node is recorded to compute.
bool IsValueKey(const Meta& meta, std::string_view key);

// Whether `key` is among MetaKeys.
bool HasMeta(const Meta& meta, std::string_view key);

// A null object if there is no such key.
nb::object GetMeta(const Meta& meta, std::string_view key, const Decoder& decoder);

// Returns whether there was such a key.
bool EraseMeta(Meta& meta, std::string_view key);

// For Python code that is given `value` as the node's entry `key`, and may change it in place. The
// node holds that very object from then on, also if it was built from the IR's own data.
void ShareWithPython(Node* node, std::string_view key, nb::handle value);

// Reads `nn_module_stack` again where Python code has changed that dict in place.
void RefreshScope(Node* node, MetaEncoder& encoder);
void RefreshScopes(Module& root);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_META_H_
