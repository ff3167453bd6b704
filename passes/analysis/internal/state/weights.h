// Finds the weights behind nodes, and tells which of them a pass may take as constants.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_STATE_WEIGHTS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_STATE_WEIGHTS_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// "a.b.c" gives "a.b" and "c".
std::pair<std::string_view, std::string_view> SplitLastName(std::string_view path);

// The submodule that a call_module or get_attr names, or null.
const Module* SubmoduleOf(const Node* node);

// The tensor that an argument is, or that it fetches from the module table; otherwise null. Valid
// while both `arg` and the module are unchanged.
const Tensor* TensorOf(const Arg& arg);

// Files the module, weight or setting that `from` has at `path` in `to` as well, as the same kind
// of entry, at `new_path`. Does nothing if there is none, as in a bare module.
void ShareEntry(const Module& from, std::string_view path, Module& to, std::string_view new_path);

// The name of the parameter or buffer of `layer` that is `tensor`. Empty if none is.
std::string_view NameOfWeight(const Module& layer, const Tensor& tensor);

// Whether the elements can be read, and are not a broadcast view of absurd size.
bool IsReadable(const Tensor& tensor);

// One view of one storage, or two tensors with data that agree in dtype, sizes and every bit.
bool SameValues(const Tensor& a, const Tensor& b);

// The weights that running a module may change. An unknown call counts as writing to the weights
// that it is handed or holds, but not to all others: else one wrapped function would rule out
// every use of a weight's value.
class WrittenWeights {
 public:
  explicit WrittenWeights(const GraphModule& module);  // O(size), with nested graphs.

  bool Contains(const Tensor& tensor) const { return storages_.contains(tensor.storage().get()); }

 private:
  void Scan(const Graph& graph);
  void Add(const Arg& arg);
  void Add(const Module& layer);

  absl::flat_hash_set<const Storage*> storages_;
  absl::flat_hash_set<const Module*> layers_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_STATE_WEIGHTS_H_
