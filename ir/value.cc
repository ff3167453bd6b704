// A Value's shared contents, with the hash and size that are computed once, and its short text.

#include "fxir/ir/value.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/str_join.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/hash.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir {

using internal::Cat;
using internal::Mix;

struct Value::Rep {
  Kind kind;
  size_t hash;
  std::variant<TensorType, Arg, std::vector<Value>> contents;
  size_t depth = 0;
  size_t total_items = 0;
};

namespace {

template <typename Items>
std::string Joined(const Items& items) {
  return absl::StrJoin(items, ", ",
                       [](std::string* out, const auto& item) { *out += item.ToString(); });
}

std::string ScalarText(const Arg& scalar) {
  if (scalar.is_int()) return std::to_string(scalar.as_int());
  if (scalar.is_float()) return internal::FloatRepr(scalar.as_float());
  if (scalar.is_bool()) return scalar.as_bool() ? "True" : "False";
  if (scalar.kind() == Arg::Kind::kSymbolic) return scalar.as_symbolic().expr.ToString();
  return std::string(KindName(scalar.kind()));
}

}  // namespace

Value::Value(TensorType tensor, Origin origin) : origin_(std::move(origin)) {
  if (tensor.strides && tensor.strides->size() != tensor.sizes.size()) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("a tensor has ", tensor.sizes.size(), " sizes but ", tensor.strides->size(),
                    " strides"));
  }
  auto hash = static_cast<size_t>(tensor.dtype);
  for (const Expr& size : tensor.sizes) {
    if (size.is_int() && size.as_int() < 0) {
      throw Error(ErrorCode::kInvalidArgument, Cat("a tensor has the size ", size.as_int()));
    }
    hash = Mix(hash, size.Hash());
  }
  if (tensor.strides) {
    for (const Expr& stride : *tensor.strides) hash = Mix(hash, stride.Hash());
  }
  hash = Mix(hash, tensor.offset.Hash());
  rep_ = std::make_shared<const Rep>(Rep{Kind::kTensor, hash, std::move(tensor)});
}

Value Value::Scalar(Arg constant, Origin origin) {
  if (constant.node_count() > 0) {
    throw Error(ErrorCode::kInvalidArgument, "the description of a value cannot hold a node");
  }
  Value value;
  const size_t hash = constant.Hash();
  value.rep_ = std::make_shared<const Rep>(Rep{Kind::kScalar, hash, std::move(constant)});
  value.origin_ = std::move(origin);
  return value;
}

Value Value::Sequence(Kind kind, std::vector<Value> items, Origin origin) {
  auto hash = static_cast<size_t>(kind);
  size_t depth = 1;
  size_t total_items = items.size();
  for (const Value& item : items) {
    hash = Mix(hash, item.Hash());
    if (!item.is_known()) continue;
    depth = std::max(depth, item.rep_->depth + 1);
    total_items += item.rep_->total_items;
  }
  if (depth > kMaxArgDepth || total_items > kMaxArgSize) {
    throw Error(ErrorCode::kLimitExceeded, Cat("the description of a value may nest ", kMaxArgDepth,
                                               " deep and hold ", kMaxArgSize, " items"));
  }
  Value value;
  value.rep_ = std::make_shared<const Rep>(Rep{kind, hash, std::move(items), depth, total_items});
  value.origin_ = std::move(origin);
  return value;
}

Value Value::Tuple(std::vector<Value> items, Origin origin) {
  return Sequence(Kind::kTuple, std::move(items), std::move(origin));
}

Value Value::List(std::vector<Value> items, Origin origin) {
  return Sequence(Kind::kList, std::move(items), std::move(origin));
}

Value Value::Of(const Tensor& tensor) {
  const Tensor::Layout& layout = tensor.layout();
  return TensorType{.dtype = layout.dtype,
                    .sizes = std::vector<Expr>(layout.sizes.begin(), layout.sizes.end()),
                    .strides = std::vector<Expr>(layout.strides.begin(), layout.strides.end()),
                    .offset = layout.offset,
                    .device = layout.device,
                    .requires_grad = layout.requires_grad};
}

Value::Kind Value::kind() const { return rep_ ? rep_->kind : Kind::kUnknown; }

const TensorType& Value::tensor() const {
  if (!is_tensor()) throw Error(ErrorCode::kInvalidArgument, Cat(ToString(), " is not a tensor"));
  return std::get<TensorType>(rep_->contents);
}

const Arg& Value::scalar() const {
  if (!is_scalar()) throw Error(ErrorCode::kInvalidArgument, Cat(ToString(), " is not a scalar"));
  return std::get<Arg>(rep_->contents);
}

std::span<const Value> Value::items() const {
  if (!is_sequence()) return {};
  return std::get<std::vector<Value>>(rep_->contents);
}

const Origin& Value::origin() const { return origin_; }

Value Value::WithOrigin(Origin origin) const {
  Value value;
  value.rep_ = rep_;
  value.origin_ = std::move(origin);
  return value;
}

std::string Value::ToString() const {
  switch (kind()) {
    case Kind::kTensor:
      return Cat(DTypeName(tensor().dtype), "[", Joined(tensor().sizes), "]");
    case Kind::kScalar:
      return ScalarText(scalar());
    case Kind::kTuple:
      return Cat("(", Joined(items()), items().size() == 1 ? ",)" : ")");
    case Kind::kList:
      return Cat("[", Joined(items()), "]");
    case Kind::kUnknown:
      break;
  }
  return "?";
}

size_t Value::Hash() const { return rep_ ? rep_->hash : 0; }

bool operator==(const Value& a, const Value& b) {
  return a.rep_ == b.rep_ ||
         (a.kind() == b.kind() && a.Hash() == b.Hash() && a.rep_->contents == b.rep_->contents);
}

}  // namespace fxir
