#include "fxir/passes/analysis/internal/shapes/arguments.h"

#include <tuple>
#include <utility>

#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir::internal::inference {

std::optional<size_t> Arguments::IndexOf(Param param) const {
  if (!param.index) return call_.FindArg(param.name);
  return *param.index < call_.num_args() ? param.index : std::nullopt;
}

Value Arguments::Get(Param param) const {
  static const Value* const kNone = new Value(None());
  const std::optional<size_t> index = IndexOf(param);
  if (!index) return *kNone;
  const Slot& slot = Resolver::BindingOf(call_).args[*index];
  size_t next = slot.first_operand;
  if (slot.value.is_node()) return operands_[next];
  return ValueOf(slot.value, [&](const Node*) { return operands_[next++]; });
}

std::optional<size_t> Arguments::OperandOf(Param param) const {
  const std::optional<size_t> index = IndexOf(param);
  if (!index) return std::nullopt;
  const Slot& slot = Resolver::BindingOf(call_).args[*index];
  return slot.value.node_count() > 0 ? std::optional<size_t>(slot.first_operand) : std::nullopt;
}

bool Arguments::IsTensor(Param param) const {
  const Value value = Get(param);
  if (!value.is_known()) throw Undetermined{};
  return value.is_tensor();
}

Param Arguments::Either(std::initializer_list<const char*> names) const {
  for (const char* name : names) {
    if (Has(name)) return name;
  }
  return *std::prev(names.end());
}

std::vector<Shape> Arguments::Tensors(Param param) const {
  std::vector<Value> items = ItemsOf(Get(param));
  if (items.size() == 1 && IsSequence(items[0])) items = ItemsOf(items[0]);
  if (items.empty()) throw Undetermined{"it is given no tensors"};
  std::vector<Shape> tensors;
  for (const Value& item : items) tensors.push_back(Shape::Of(item));
  return tensors;
}

std::vector<Shape> Arguments::AllTensors() const {
  std::vector<Shape> tensors;
  for (size_t i = 0; i < call_.num_args(); ++i) {
    if (IsTensor(i)) tensors.push_back(Tensor(i));
  }
  return tensors;
}

Sizes Arguments::SizeList(Param param, size_t count, const Dim& fallback) const {
  Sizes given = SizeList(param);
  if (given.size() <= 1) return Sizes(count, given.empty() ? fallback : given[0]);
  if (given.size() != count) Mismatch(param.name, " is ", given, " for ", count, " dimensions");
  return given;
}

Ints Arguments::Numbers(Param param) const {
  Ints numbers;
  for (const Dim& size : SizeList(param)) numbers.push_back(Concrete(size));
  return numbers;
}

std::string Arguments::Text(Param param) const {
  const Value value = Get(param);
  if (!value.is_known()) throw Undetermined{};
  const Arg::Kind kind = value.is_scalar() ? value.scalar().kind() : Arg::Kind::kNone;
  const bool has_text = kind >= Arg::Kind::kString && kind <= Arg::Kind::kMemoryFormat;
  return has_text ? std::string(value.scalar().text()) : std::string();
}

DType Arguments::DTypeOr(DType fallback, Param param) const {
  const Value value = Get(param);
  if (IsNone(value)) return fallback;
  if (!value.is_known()) throw Undetermined{};
  if (!IsKind(value, Arg::Kind::kDType)) {
    throw Undetermined{Cat("it is given ", value.ToString(), " for a dtype")};
  }
  return value.scalar().as_dtype();
}

const Module& Arguments::layer() const {
  if (call_.module() == nullptr) throw Undetermined{"it calls no layer"};
  return *call_.module();
}

void Arguments::AskUser(const std::function<void(const CallShapes&)>& ask, bool needs_numbers,
                        const Value& result) const {
  for (const Value& operand : operands_) {
    if (!IsComplete(operand)) throw Undetermined{};
    if (needs_numbers && IsSymbolic(operand)) {
      throw Undetermined{"its rule takes plain integers, and its sizes are symbolic"};
    }
  }
  const Node* node = call_.node();
  const auto snapshot = [&] { return std::tuple(node->is_erased(), node->args(), node->kwargs()); };
  const auto before = snapshot();
  ask(CallShapes(*this, result));
  if (snapshot() != before) throw Error(ErrorCode::kInvalidArgument, "its rule edited it");
}

bool HasWeight(const Module& layer, std::string_view path) {
  const Arg* weight = layer.FindAttribute(path);
  return weight != nullptr && weight->kind() == Arg::Kind::kTensor;
}

Shape WeightOf(const Module& layer, std::string_view path) {
  if (!HasWeight(layer, path)) throw Undetermined{Cat("its layer has no weight '", path, "'")};
  return Shape::Of(Value::Of(layer.FindAttribute(path)->as_tensor()));
}

Int SettingOf(const Module& layer, std::string_view path, std::optional<Int> fallback) {
  if (const Arg* setting = layer.FindAttribute(path)) return Concrete(DimOf(ValueOf(*setting)));
  if (!fallback) throw Undetermined{Cat("its layer has no setting '", path, "'")};
  return *fallback;
}

std::optional<std::string> Attempt(const Call& call, std::string_view subject,
                                   const std::function<void()>& rule) {
  try {
    rule();
    return std::nullopt;
  } catch (Undetermined& undetermined) {
    return std::move(undetermined.reason);
  } catch (const Error& error) {
    if (!error.node().empty()) throw;  // From a nested graph.
    const std::string name = call.node()->name();
    throw Error(error.code(),
                Cat("cannot infer the ", subject, " of '", name, "' (", OperatorName(call),
                    "): ", error.what()),
                name);
  }
}

}  // namespace fxir::internal::inference
