// The shape table, and writing shapes into nodes. Rules work on numbers, so a symbolic size is
// recovered by inferring twice, with different values for the symbols.

#include "fxir/passes/analysis/shapes.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/internal/shapes/run.h"
#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir {
namespace {

using namespace internal::inference;  // NOLINT(google-build-using-namespace)

// Stands for a symbol without a hint. It has many divisors, so that few rules refuse it.
constexpr int64_t kProbeSize = 120;
constexpr size_t kMaxCandidates = 64;

// Two sets of values for the symbols in a node's inputs, and the sizes that are written in them.
class Probes {
 public:
  explicit Probes(const Node* node) {
    for (const Node* input : node->inputs()) {
      ForEachSymbol(input->value(), [&](const Symbol& symbol) { Bind(symbol); });
      AddCandidates(input->value());
    }
  }

  const Bindings& first() const { return first_; }
  const Bindings& second() const { return second_; }
  bool is_at_hints() const { return is_at_hints_; }

  // The value that is `a` under the first bindings and `b` under the second; unknown if none is.
  Value Generalize(const Value& a, const Value& b) const {
    if (a == b) return a;
    if (a.is_tensor() && b.is_tensor()) return Generalize(Shape::Of(a), Shape::Of(b));
    if (a.is_scalar() && b.is_scalar() && a.scalar().is_int() && b.scalar().is_int()) {
      const std::optional<Expr> size = Generalize(IntOf(a), IntOf(b));
      return size ? Value::Scalar(SymbolicNumber{NumberType::kInt, *size}) : Value();
    }
    if (!a.is_sequence() || a.items().size() != b.items().size()) return {};
    std::vector<Value> items;
    for (size_t i = 0; i < a.items().size(); ++i)
      items.push_back(Generalize(a.items()[i], b.items()[i]));
    return a.kind() == Value::Kind::kList ? Value::List(items) : Value::Tuple(items);
  }

 private:
  // The second value is a multiple of the first, so that what divided still does.
  void Bind(const Symbol& symbol) {
    if (symbol.type != NumberType::kInt || first_.contains(symbol.name)) return;
    const bool has_hint = symbol.hint && std::holds_alternative<int64_t>(*symbol.hint);
    const Int value = has_hint ? std::get<int64_t>(*symbol.hint) : kProbeSize;
    is_at_hints_ = is_at_hints_ && has_hint;
    first_[symbol.name] = value.get();
    second_[symbol.name] = (Max(value, 1) * (2 * first_.size() + 1)).get();
  }

  void AddCandidates(const Value& value) {
    const auto add = [&](const Expr& size) {
      if (!size.is_int() && candidates_.size() < kMaxCandidates) candidates_.push_back(size);
    };
    if (value.is_tensor()) std::ranges::for_each(value.tensor().sizes, add);
    if (value.is_scalar() && value.scalar().kind() == Arg::Kind::kSymbolic) {
      add(value.scalar().as_symbolic().expr);
    }
    for (const Value& item : value.items()) AddCandidates(item);
  }

  // A constant, or a multiple of an input's size.
  std::optional<Expr> Generalize(Int a, Int b) const {
    if (a == b) return a.get();
    std::optional<Expr> multiple;
    for (const Expr& size : candidates_) {
      const std::optional<Number> first = size.Evaluate(first_);
      const std::optional<Number> second = size.Evaluate(second_);
      const int64_t* x = first ? std::get_if<int64_t>(&*first) : nullptr;
      const int64_t* y = second ? std::get_if<int64_t>(&*second) : nullptr;
      if (x == nullptr || y == nullptr || *x == 0 || a % *x != 0 || a / *x * *y != b) continue;
      if (a == *x) return size;
      if (!multiple) multiple = Expr("Mul", {(a / *x).get(), size});
    }
    return multiple;
  }

  Value Generalize(const Shape& a, const Shape& b) const {
    if (a.rank() != b.rank() || a.dtype != b.dtype) return {};
    TensorType type{.dtype = a.dtype, .device = a.device};
    for (size_t i = 0; i < a.rank(); ++i) {
      const std::optional<Expr> size = Generalize(a.sizes[i], b.sizes[i]);
      if (!size) return {};
      type.sizes.push_back(*size);
    }
    if (!b.IsDense() || b.offset != 0) return type;
    type.strides.emplace(a.rank());
    Expr stride = 1;
    const Axes order = MemoryOrder({&b, 1}, b.sizes);
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      const Expr& size = type.sizes[*axis];
      (*type.strides)[*axis] = stride;
      if (stride.is_int() && size.is_int()) {
        stride = (Int(stride.as_int()) * size.as_int()).get();
      } else {
        stride = stride == 1 ? size : Expr("Mul", {stride, size});
      }
    }
    return type;
  }

  Bindings first_;
  Bindings second_;
  bool is_at_hints_ = true;
  std::vector<Expr> candidates_;
};

// What is worth writing into a node: not a number of which only the type is known.
Value Recordable(const Value& value) {
  return value.is_scalar() && IsSymbolic(value) ? Value() : value;
}

void ListUnknown(const Run& run, std::vector<UnknownNode>& unknown) {
  for (const Step& step : run.steps) {
    if (!step.value.is_known() && !step.reason.empty()) {
      unknown.push_back({internal::JoinPath(run.path, step.node->name()), step.reason});
    }
    for (const Run& nested : step.nested) ListUnknown(nested, unknown);
  }
}

// A nested graph that is called with different shapes has none of its own.
void CollectValues(const Run& run, absl::flat_hash_map<const Node*, Value>& values) {
  for (const Step& step : run.steps) {
    const auto [entry, is_new] = values.emplace(step.node, step.value);
    if (!is_new && !SameShapes(entry->second, step.value)) entry->second = Value();
    for (const Run& nested : step.nested) CollectValues(nested, values);
  }
}

Value InferValueOrNothing(const Node* node) {
  try {
    return node->op() == Op::kPlaceholder ? Value() : InferValue(node);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Shapes InferShapes(const GraphModule& module, const ShapeOptions& options) {
  Inference inference = Infer(module, options);
  Shapes shapes{NodeMap<Value>(module.graph()), NodeMap<const Node*>(module.graph()),
                std::move(inference.symbols)};
  for (const Step& step : inference.run.steps) {
    shapes.values[step.node] = step.value;
    shapes.view_of[step.node] = step.view_of;
  }
  ListUnknown(inference.run, shapes.unknown);
  return shapes;
}

size_t RecordShapes(GraphModule& module, const ShapeOptions& options) {
  const Inference inference = Infer(module, options);
  absl::flat_hash_map<const Node*, Value> values;
  CollectValues(inference.run, values);
  const bool has_options = !options.dims.empty() || !options.inputs.empty();
  const bool stays_symbolic = !has_options && !inference.symbols.empty();

  size_t changes = 0;
  module.ForEachGraph([&](const std::string&, GraphModule& each) {
    for (Node* node : each.graph().nodes()) {
      const auto found = values.find(node);
      if (found == values.end()) continue;  // In a graph that no rule runs.
      const Value& old = node->value();
      const auto is_same = IsOnMetaDevice(old) ? SameShapes : SameLayouts;
      if (is_same(found->second, has_options ? old : Evaluated(old, {}))) continue;
      if (!old.is_known() && (node->op() == Op::kOutput || IsNone(found->second))) continue;
      // A number that depends on data is still what it was.
      if (old.is_scalar() && found->second.is_scalar() && IsSymbolic(found->second)) continue;
      const Value value = stays_symbolic ? InferValueOrNothing(node) : Recordable(found->second);
      if (value == old) continue;
      node->SetValue(value.WithOrigin(nullptr));
      ++changes;
    }
  });
  return changes;
}

Value InferValue(const Node* node) {
  if (node == nullptr || node->is_erased()) {
    throw Error(ErrorCode::kInvalidArgument, "cannot infer the shape of a null or erased node");
  }
  if (node->op() == Op::kPlaceholder) return node->value();
  const auto has_nothing = [](const Node* input) {
    return !input->value().is_known() && input->op() != Op::kGetAttr;
  };
  if (std::ranges::any_of(node->inputs(), has_nothing)) return {};

  const Probes probes(node);
  if (probes.first().empty()) return Recordable(InferStep(node).value).WithOrigin(nullptr);
  // Only a mismatch at the hints is a real one.
  const Value at_hints = probes.is_at_hints() ? InferStep(node).value : Value();
  try {
    const Value first = probes.is_at_hints() ? at_hints : InferStep(node, probes.first()).value;
    const Value second = InferStep(node, probes.second()).value;
    return probes.Generalize(Recordable(first), Recordable(second)).WithOrigin(nullptr);
  } catch (const Error&) {
    return {};
  } catch (const Undetermined&) {
    return {};
  }
}

}  // namespace fxir
