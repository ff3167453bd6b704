// What a node computes, described without computing it.

#ifndef FXIR_IR_VALUE_H_
#define FXIR_IR_VALUE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fxir/ir/arg.h"
#include "fxir/ir/dtype.h"
#include "fxir/ir/expr.h"
#include "fxir/ir/opaque.h"

namespace fxir {

struct TensorType {
  DType dtype = DType::kFloat32;
  std::vector<Expr> sizes{};
  std::optional<std::vector<Expr>> strides{};  // Absent where unknown, or for a sparse tensor.
  Expr offset{};                               // Into the storage, in elements.
  std::string device = "cpu";
  bool requires_grad = false;

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

// An immutable handle; copying is O(1). Comparison is by contents and ignores the origin.
class Value {
 public:
  enum class Kind : uint8_t {
    kUnknown,
    kTensor,
    kScalar,  // Any constant: a plain or symbolic number, None, a dtype, an opaque handle.
    kTuple,
    kList,
  };

  Value() = default;  // Unknown.

  // Throws if the strides and sizes differ in number, or a size is negative.
  Value(TensorType tensor, Origin origin = nullptr);
  // Throws if `constant` holds a node.
  static Value Scalar(Arg constant, Origin origin = nullptr);
  // These throw past kMaxArgDepth or kMaxArgSize.
  static Value Tuple(std::vector<Value> items, Origin origin = nullptr);
  static Value List(std::vector<Value> items, Origin origin = nullptr);
  // The description of a weight.
  static Value Of(const Tensor& tensor);

  Kind kind() const;
  bool is_known() const { return rep_ != nullptr; }
  bool is_tensor() const { return kind() == Kind::kTensor; }
  bool is_scalar() const { return kind() == Kind::kScalar; }
  bool is_sequence() const { return kind() >= Kind::kTuple; }

  // These two throw on another kind.
  const TensorType& tensor() const;
  const Arg& scalar() const;

  // Empty unless this is a tuple or a list.
  std::span<const Value> items() const;

  const Origin& origin() const;

  // The same description, sharing its contents, with another origin.
  Value WithOrigin(Origin origin) const;

  // For people: `float32[s0, 3]`, `(int64[], 2)`, `?`.
  std::string ToString() const;

  size_t Hash() const;  // O(1).
  friend bool operator==(const Value& a, const Value& b);

 private:
  struct Rep;

  static Value Sequence(Kind kind, std::vector<Value> items, Origin origin);

  std::shared_ptr<const Rep> rep_;
  Origin origin_;
};

}  // namespace fxir

#endif  // FXIR_IR_VALUE_H_
