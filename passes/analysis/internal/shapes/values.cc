// Values as inference sees them. Recursion here is bounded by kMaxArgDepth.

#include "fxir/passes/analysis/internal/shapes/values.h"

#include <algorithm>
#include <utility>
#include <variant>

namespace fxir::internal::inference {
namespace {

[[noreturn]] void Unexpected(const Value& value, const char* wanted) {
  if (!value.is_known()) throw Undetermined{};
  if (IsSymbolic(value)) throw Undetermined{Cat(value.ToString(), " depends on data")};
  throw Undetermined{Cat("it is given ", value.ToString(), " for ", wanted)};
}

bool IsSymbolicNumber(const Value& value) {
  return value.is_scalar() && value.scalar().kind() == Arg::Kind::kSymbolic;
}

Value SequenceLike(bool is_list, std::vector<Value> items) {
  return is_list ? Value::List(std::move(items)) : Value::Tuple(std::move(items));
}

Expr Evaluated(const Expr& expr, const Bindings& bindings) {
  const std::optional<Number> number = expr.Evaluate(bindings);
  return number && std::holds_alternative<int64_t>(*number) ? Expr(*number) : expr;
}

Value Evaluated(const SymbolicNumber& symbolic, const Bindings& bindings) {
  const std::optional<Number> number = symbolic.expr.Evaluate(bindings);
  if (!number) return Value::Scalar(symbolic);
  return std::visit(
      [&](auto plain) {
        return Value::Scalar(symbolic.type == NumberType::kFloat ? Arg(static_cast<double>(plain))
                                                                 : Arg(plain));
      },
      *number);
}

}  // namespace

Value ValueOf(const Arg& arg, const std::function<Value(const Node*)>& of_node) {
  if (arg.is_node()) return of_node(arg.as_node());
  if (arg.kind() == Arg::Kind::kTensor) return Value::Of(arg.as_tensor());
  if (arg.is_sequence()) {
    std::vector<Value> items;
    items.reserve(arg.size());
    for (const Arg& item : arg) items.push_back(ValueOf(item, of_node));
    return SequenceLike(arg.kind() == Arg::Kind::kList, std::move(items));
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

Value Integer(Int value) { return Value::Scalar(value.get()); }

Value IntegerTuple(const Sizes& sizes) {
  std::vector<Value> items;
  for (const Int size : sizes) items.push_back(Integer(size));
  return Value::Tuple(std::move(items));
}

Value UndecidedNumber(NumberType type) {
  return Value::Scalar(SymbolicNumber{type, Expr(Symbol{.name = "item", .type = type})});
}

bool IsNone(const Value& value) { return value.is_scalar() && value.scalar().is_none(); }

bool IsSequence(const Value& value) {
  return value.is_sequence() || (value.is_scalar() && value.scalar().is_sequence());
}

std::vector<Value> ItemsOf(const Value& sequence) {
  if (!IsSequence(sequence)) Unexpected(sequence, "a sequence");
  const Value expanded = sequence.is_scalar() ? ValueOf(sequence.scalar(), nullptr) : sequence;
  return {expanded.items().begin(), expanded.items().end()};
}

Int IntOf(const Value& value) {
  if (value.is_scalar() && value.scalar().is_int()) return value.scalar().as_int();
  if (value.is_scalar() && value.scalar().is_bool()) return value.scalar().as_bool();
  Unexpected(value, "an integer");
}

double RealNumberOf(const Value& value) {
  if (value.is_scalar() && value.scalar().is_float()) return value.scalar().as_float();
  return IntOf(value).real();
}

Sizes IntsOf(const Value& value) {
  if (!IsSequence(value)) return {IntOf(value)};
  const std::vector<Value> items = ItemsOf(value);
  // In `x.view(y.shape)` the one size that is given turns out to be all of them.
  if (items.size() == 1 && IsSequence(items[0])) return IntsOf(items[0]);
  if (std::cmp_greater(items.size(), kMaxItems)) throw Undetermined{"a list is too long"};
  Sizes sizes;
  for (const Value& item : items) sizes.push_back(IntOf(item));
  return sizes;
}

bool IsComplete(const Value& value) {
  return value.is_known() && std::ranges::all_of(value.items(), IsComplete);
}

bool HasTensor(const Value& value) {
  return value.is_tensor() || std::ranges::any_of(value.items(), HasTensor);
}

bool IsOnMetaDevice(const Value& value) {
  if (value.is_tensor()) return value.tensor().device == "meta";
  return std::ranges::any_of(value.items(), IsOnMetaDevice);
}

Int BytesOf(const Value& value) {
  if (value.is_tensor()) {
    const std::vector<Expr>& sizes = value.tensor().sizes;
    const bool is_plain = sizes.size() <= kMaxRank && std::ranges::all_of(sizes, &Expr::is_int);
    return is_plain ? Shape::Of(value).bytes() : 0;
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

bool SameLayouts(const Value& a, const Value& b) {
  if (a.is_sequence() && b.is_sequence()) {
    return a == b || std::ranges::equal(a.items(), b.items(), SameLayouts);
  }
  if (!SameShapes(a, b)) return false;
  if (!a.is_tensor() || !a.tensor().strides || !b.tensor().strides) return true;
  const TensorType& type = a.tensor();
  for (size_t i = 0; i < type.sizes.size(); ++i) {
    if (type.sizes[i] != 1 && (*type.strides)[i] != (*b.tensor().strides)[i]) return false;
  }
  return true;
}

void ForEachSymbol(const Value& value, const std::function<void(const Symbol&)>& visit) {
  if (value.is_tensor()) {
    for (const Expr& size : value.tensor().sizes) size.ForEachSymbol(visit);
    if (!value.tensor().strides) return;
    for (const Expr& stride : *value.tensor().strides) stride.ForEachSymbol(visit);
  } else if (IsSymbolicNumber(value)) {
    value.scalar().as_symbolic().expr.ForEachSymbol(visit);
  } else if (value.is_sequence()) {
    for (const Value& item : value.items()) ForEachSymbol(item, visit);
  } else if (IsSequence(value)) {
    ForEachSymbol(ValueOf(value.scalar(), nullptr), visit);
  }
}

bool IsSymbolic(const Value& value) {
  bool found = IsSymbolicNumber(value);
  ForEachSymbol(value, [&](const Symbol&) { found = true; });
  return found;
}

Value Evaluated(const Value& value, const Bindings& bindings) {
  if (IsSymbolicNumber(value)) return Evaluated(value.scalar().as_symbolic(), bindings);
  if (IsSequence(value)) {
    std::vector<Value> items = ItemsOf(value);
    for (Value& item : items) item = Evaluated(item, bindings);
    return SequenceLike(value.kind() == Value::Kind::kList, std::move(items));
  }
  if (!value.is_tensor() || (value.tensor().offset.is_int() && !IsSymbolic(value))) return value;
  TensorType type = value.tensor();
  for (Expr& size : type.sizes) {
    size = Evaluated(size, bindings);
    if (size.is_int() && size.as_int() < 0) return Value();
  }
  if (type.strides) {
    for (Expr& stride : *type.strides) stride = Evaluated(stride, bindings);
  }
  type.offset = Evaluated(type.offset, bindings);
  return type;
}

Value RecordedValue(const Node* node) {
  if (node->value().is_known()) return node->value();
  // ShapeProp's named tuple starts with the shape and the dtype.
  const Arg* meta = node->meta().extra.Find("tensor_meta");
  if (meta == nullptr || meta->kind() != Arg::Kind::kNamedTuple || meta->size() < 2) return {};
  const Arg sizes = (*meta)[0];
  if (!sizes.is_sequence() || (*meta)[1].kind() != Arg::Kind::kDType) return {};
  TensorType type{.dtype = (*meta)[1].as_dtype()};
  for (const Arg& size : sizes) {
    if (!size.is_int() || size.as_int() < 0) return {};
    type.sizes.emplace_back(size.as_int());
  }
  return type;
}

}  // namespace fxir::internal::inference
