// FX's `node.meta` dict and the typed Meta, both ways.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_META_H_
#define FXIR_INTEROP_PYTHON_NATIVE_META_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/interop/python/native/decode.h"
#include "fxir/interop/python/native/encode.h"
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
  void Set(Meta& meta, std::string_view key, nb::handle value);
  void SetAll(Meta& meta, const nb::dict& entries);
  Annotation Type(nb::handle type);
  Value Describe(nb::handle value, size_t depth = 0);
  Scope ToScope(nb::handle stack);

 private:
  struct ValueHash {
    size_t operator()(const Value& value) const { return value.Hash(); }
  };

  void SetValue(Meta& meta, ValueKey key, nb::handle value);
  Value DescribeTensor(nb::handle tensor);
  std::vector<Expr> Sizes(nb::handle sizes);
  Expr Size(nb::handle size);
  Arg Extra(nb::handle value);
  SharedText Share(std::string_view text);

  // `Hook(hook)(object)`, asked once for each object.
  const SharedText& NameOf(const char* hook, nb::handle object);

  Encoder constants_;
  absl::flat_hash_set<Value, ValueHash> values_;
  absl::flat_hash_map<std::string, Scope> scopes_;
  absl::flat_hash_map<absl::string_view, SharedText> texts_;
  absl::flat_hash_map<std::pair<const char*, PyObject*>, std::pair<nb::object, SharedText>> names_;
  nb::object last_device_;
  std::string last_device_name_;
  nb::object last_dtype_object_;
  DType last_dtype_ = DType::kFloat32;
};

// The keys that FX would have, in a fixed order.
std::vector<std::string> MetaKeys(const Meta& meta);

// Whether setting `key` sets what the node is recorded to compute.
bool IsValueKey(const Meta& meta, std::string_view key);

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
