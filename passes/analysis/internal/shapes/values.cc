// Recursion here is bounded by kMaxArgDepth.

#include "fxir/passes/analysis/internal/shapes/values.h"

#include <algorithm>
#include <utility>
#include <variant>

namespace fxir::internal::inference {
namespace {

[[noreturn]] void Unexpected(const Value& value, const char* wanted) {
  if (!value.is_known()) throw Undetermined{};
  throw Undetermined{Cat("it is given ", value.ToString(), " for ", wanted)};
}

Value MapItems(const Value& sequence, const std::function<Value(const Value&)>& change) {
  std::vector<Value> items = ItemsOf(sequence);
  for (Value& item : items) item = change(item);
  return sequence.kind() == Value::Kind::kList ? Value::List(std::move(items))
                                               : Value::Tuple(std::move(items));
}

Expr WithSymbolsReplaced(const Expr& expr, const Substitution& substitution) {
  if (expr.kind() == Expr::Kind::kSymbol) {
    const auto renamed = substitution.renamed.find(expr.symbol().name);
    const Symbol& symbol = renamed != substitution.renamed.end() ? renamed->second : expr.symbol();
    const auto bound = substitution.numbers.find(symbol.name);
    if (bound != substitution.numbers.end()) return bound->second;
    return substitution.uses_hints && symbol.hint ? Expr(*symbol.hint) : Expr(symbol);
  }
  if (expr.kind() != Expr::Kind::kCall) return expr;
  std::vector<Expr> operands;
  for (const Expr& operand : expr.operands()) {
    operands.push_back(WithSymbolsReplaced(operand, substitution));
  }
  return Expr(expr.function(), std::move(operands));
}

Expr SubstitutedSize(const Expr& size, const Substitution& substitution) {
  if (size.is_int()) return size;
  return Dim(WithSymbolsReplaced(size, substitution).Simplify()).ToExpr();
}

}  // namespace

Value ValueOf(const Arg& arg, const std::function<Value(const Node*)>& of_node) {
  if (arg.is_node()) return of_node(arg.as_node());
  if (arg.kind() == Arg::Kind::kTensor) return Value::Of(arg.as_tensor());
  if (arg.is_sequence()) {
    std::vector<Value> items;
    items.reserve(arg.size());
    for (const Arg& item : arg) items.push_back(ValueOf(item, of_node));
    return arg.kind() == Arg::Kind::kList ? Value::List(std::move(items))
                                          : Value::Tuple(std::move(items));
  }
  if (arg.node_count() == 0) return Value::Scalar(arg);
  bool all_scalars = true;
  Arg constant = arg.MapNodes([&](const Node* node) {
    const Value value = of_node(node);
    all_scalars = all_scalars && value.is_scalar();
    return value.is_scalar() ? value.scalar() : Arg();
  });
  return all_scalars ? Value::Scalar(std::move(constant)) : Value();
}

Value None() { return Value::Scalar(nullptr); }

Value NumberValue(NumberType type, const Expr& expr) {
  if (expr.kind() >= Expr::Kind::kSymbol) return Value::Scalar(SymbolicNumber{type, expr});
  return std::visit(
      [&](auto plain) {
        if (type == NumberType::kFloat) return Value::Scalar(static_cast<double>(plain));
        return Value::Scalar(type == NumberType::kBool ? Arg(plain != 0) : Arg(+plain));
      },
      expr.number());
}

Value Integer(const Dim& value) {
  return value.is_known() ? NumberValue(NumberType::kInt, value.ToExpr()) : Value();
}

Value IntegerTuple(const Sizes& sizes) {
  std::vector<Value> items;
  for (const Dim& size : sizes) items.push_back(Integer(size));
  return Value::Tuple(std::move(items));
}

bool IsKind(const Value& value, Arg::Kind kind) {
  return value.is_scalar() && value.scalar().kind() == kind;
}

bool IsSequence(const Value& value) {
  return value.is_sequence() || (value.is_scalar() && value.scalar().is_sequence());
}

std::optional<SymbolicNumber> AsNumber(const Value& value) {
  if (!value.is_scalar()) return std::nullopt;
  const Arg& arg = value.scalar();
  if (arg.is_int()) return SymbolicNumber{NumberType::kInt, arg.as_int()};
  if (arg.is_float()) return SymbolicNumber{NumberType::kFloat, Expr(Number(arg.as_float()))};
  if (arg.is_bool()) return SymbolicNumber{NumberType::kBool, Expr(Number(arg.as_bool()))};
  return arg.kind() == Arg::Kind::kSymbolic ? std::optional(arg.as_symbolic()) : std::nullopt;
}

std::vector<Value> ItemsOf(const Value& sequence) {
  if (!IsSequence(sequence)) Unexpected(sequence, "a sequence");
  const Value expanded = sequence.is_scalar() ? ValueOf(sequence.scalar()) : sequence;
  return {expanded.items().begin(), expanded.items().end()};
}

SymbolicNumber NumberOf(const Value& value) {
  if (std::optional<SymbolicNumber> number = AsNumber(value)) return *std::move(number);
  Unexpected(value, "a number");
}

Dim DimOf(const Value& value) {
  if (IsKind(value, Arg::Kind::kBool)) return value.scalar().as_bool();
  const std::optional<SymbolicNumber> number = AsNumber(value);
  if (!number || number->type != NumberType::kInt) Unexpected(value, "an integer");
  return Dim(number->expr);
}

Sizes SizesOf(const Value& value) {
  if (!IsSequence(value)) return {DimOf(value)};
  const std::vector<Value> items = ItemsOf(value);
  // In `x.view(y.shape)` the one size that is given turns out to be all of them.
  if (items.size() == 1 && IsSequence(items[0])) return SizesOf(items[0]);
  if (std::cmp_greater(items.size(), kMaxItems)) throw Undetermined{"a list is too long"};
  Sizes sizes;
  for (const Value& item : items) sizes.push_back(DimOf(item));
  return sizes;
}

bool IsComplete(const Value& value) {
  return value.is_known() && std::all_of(value.items().begin(), value.items().end(), IsComplete);
}

bool HasTensor(const Value& value) {
  return value.is_tensor() || std::any_of(value.items().begin(), value.items().end(), HasTensor);
}

Int BytesOf(const Value& value) {
  if (value.is_tensor()) {
    const bool is_plain = value.tensor().sizes.size() <= kMaxRank && !IsSymbolic(value);
    return is_plain ? Shape::Of(value).bytes().as_int() : 0;
  }
  Int bytes = 0;
  for (const Value& item : value.items()) bytes += BytesOf(item);
  return bytes;
}

bool SameShapes(const Value& a, const Value& b) {
  if (a.is_tensor() && b.is_tensor()) {
    return a.tensor().dtype == b.tensor().dtype && a.tensor().sizes == b.tensor().sizes;
  }
  if (a == b) return true;
  return IsSequence(a) && IsSequence(b) && std::ranges::equal(ItemsOf(a), ItemsOf(b), SameShapes);
}

bool HasStridesOf(const Value& actual, const Value& claimed) {
  if (actual.is_sequence() && claimed.is_sequence()) {
    return actual == claimed || std::ranges::equal(actual.items(), claimed.items(), HasStridesOf);
  }
  if (!claimed.is_tensor() || !claimed.tensor().strides) return true;
  if (!actual.is_tensor() || !actual.tensor().strides) return false;
  const TensorType& type = actual.tensor();
  if (type.sizes.size() != claimed.tensor().sizes.size()) return false;
  for (size_t i = 0; i < type.sizes.size(); ++i) {
    if (type.sizes[i] != 1 && (*type.strides)[i] != (*claimed.tensor().strides)[i]) return false;
  }
  return true;
}

Value MapTensors(const Value& value, const std::function<Value(const Value&)>& change) {
  if (value.is_tensor()) return change(value);
  if (!HasTensor(value)) return value;
  return MapItems(value, [&](const Value& item) { return MapTensors(item, change); });
}

Value WithoutStrides(const Value& value) {
  return MapTensors(value, [](const Value& tensor) -> Value {
    TensorType type = tensor.tensor();
    type.strides.reset();
    type.offset = 0;
    return type;
  });
}

Value WithUsualStrides(const Value& value) {
  return MapTensors(value, [](const Value& tensor) -> Value {
    if (tensor.tensor().strides || tensor.tensor().sizes.size() > kMaxRank) return tensor;
    const Shape shape = Shape::Of(tensor);
    TensorType type = Value(shape.With(shape.sizes)).tensor();
    type.requires_grad = tensor.tensor().requires_grad;
    return type;
  });
}

void ForEachSymbol(const Value& value, const std::function<void(const Symbol&)>& visit) {
  if (value.is_tensor()) {
    for (const Expr& size : value.tensor().sizes) size.ForEachSymbol(visit);
  } else if (IsKind(value, Arg::Kind::kSymbolic)) {
    value.scalar().as_symbolic().expr.ForEachSymbol(visit);
  } else if (IsSequence(value)) {
    for (const Value& item : ItemsOf(value)) ForEachSymbol(item, visit);
  }
}

bool IsSymbolic(const Value& value) {
  if (value.is_tensor()) {
    const std::vector<Expr>& sizes = value.tensor().sizes;
    return std::any_of(sizes.begin(), sizes.end(), [](const Expr& size) { return !size.is_int(); });
  }
  return IsKind(value, Arg::Kind::kSymbolic) ||
         (IsSequence(value) && std::ranges::any_of(ItemsOf(value), IsSymbolic));
}

Value Substituted(const Value& value, const Substitution& substitution) {
  if (IsKind(value, Arg::Kind::kSymbolic)) {
    const auto& [type, expr] = value.scalar().as_symbolic();
    if (type == NumberType::kInt) return Integer(Dim(SubstitutedSize(expr, substitution)));
    return NumberValue(type, WithSymbolsReplaced(expr, substitution).Simplify());
  }
  if (IsSequence(value)) {
    return MapItems(value, [&](const Value& item) { return Substituted(item, substitution); });
  }
  if (!value.is_tensor()) return value.WithOrigin(nullptr);
  TensorType type = value.tensor();
  for (Expr& size : type.sizes) {
    size = SubstitutedSize(size, substitution);
    if (!Dim(size).is_known() || (size.is_int() && size.as_int() < 0)) return Value();
  }
  if (type.strides) {
    for (Expr& stride : *type.strides) stride = SubstitutedSize(stride, substitution);
  }
  type.offset = SubstitutedSize(type.offset, substitution);
  return type;
}

}  // namespace fxir::internal::inference
