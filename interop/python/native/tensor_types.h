// Describing torch's tensors, real or fake, as values.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_TENSOR_TYPES_H_
#define FXIR_INTEROP_PYTHON_NATIVE_TENSOR_TYPES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/python/native/bindings.h"
#include "fxir/ir/value.h"

namespace fxir::python {

// A graph's thousands of tensors have a few dozen types, and fewer symbolic sizes. Each of those is
// translated once, so a reader must not outlive a change to a shape environment.
class TensorTypeReader {
 public:
  // Unknown for a tensor that sizes and strides cannot describe, such as a sparse or nested one.
  Value Read(nb::handle tensor);

 private:
  // A size, stride or offset as one word: itself if it is not negative, or else the complement of
  // an index into `exprs_`.
  using Word = int64_t;

  Value ReadOrThrow(nb::handle tensor);
  void AddWords(nb::handle numbers);
  Word WordOf(nb::handle number);
  Word Keep(Expr expr);
  std::vector<Expr> ExprsAt(size_t first, size_t count) const;
  size_t IndexOfDevice(nb::object device);

  std::vector<Word> words_;  // Of the tensor that is being read.
  absl::flat_hash_map<std::vector<Word>, Value> values_;
  std::vector<Expr> exprs_;
  // By sympy expression and shape environment, which `held_` keeps at their addresses.
  absl::flat_hash_map<std::pair<PyObject*, PyObject*>, Word> symbolic_;
  std::vector<nb::object> held_;
  std::vector<nb::object> devices_;
};

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_TENSOR_TYPES_H_
