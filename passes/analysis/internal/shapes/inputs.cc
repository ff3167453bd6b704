// Checking a user's symbols and input sizes against a graph.

#include "fxir/passes/analysis/internal/shapes/inputs.h"

#include <algorithm>
#include <map>
#include <string>
#include <variant>

#include "absl/strings/str_join.h"
#include "fxir/passes/analysis/internal/shapes/run.h"
#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::inference {
namespace {

// torch assumes that a size is at least this, but runs the graph on smaller ones too.
constexpr int64_t kAssumedLeastSize = 2;

void CheckRange(const Symbol& symbol, int64_t value) {
  const auto bound = [](const std::optional<Number>& number, int64_t fallback) {
    return number && std::holds_alternative<int64_t>(*number) ? std::get<int64_t>(*number)
                                                              : fallback;
  };
  int64_t lower = bound(symbol.lower, symbol.hint ? 0 : INT64_MIN);
  if (lower == kAssumedLeastSize) lower = 1;
  const int64_t upper = bound(symbol.upper, INT64_MAX);
  if (value >= lower && value <= upper) return;
  throw Error(
      ErrorCode::kInvalidArgument,
      Cat("cannot set '", symbol.name, "' to ", value, ": the graph holds only where it is ",
          value < lower ? "at least " : "at most ", value < lower ? lower : upper));
}

void CheckBindings(const GraphModule& module, const Bindings& bindings) {
  if (bindings.empty()) return;
  std::map<std::string, Symbol> symbols;
  module.ForEachGraph([&](const std::string&, const GraphModule& each) {
    for (const Node* node : each.graph().nodes()) {
      ForEachSymbol(node->value(),
                    [&](const Symbol& symbol) { symbols.emplace(symbol.name, symbol); });
    }
  });
  for (const auto& [name, value] : bindings) {
    if (const auto found = symbols.find(name); found != symbols.end()) {
      CheckRange(found->second, value);
      continue;
    }
    const auto key = [](std::string* out, const auto& entry) { out->append(entry.first); };
    throw Error(ErrorCode::kNotFound,
                Cat("the graph has no symbol '", name, "'; ",
                    symbols.empty() ? "its sizes are all fixed, so give new input sizes instead"
                                    : Cat("it has ", absl::StrJoin(symbols, ", ", key))));
  }
}

// Dynamo writes `l_self_parameters_weight_`, and for a model's own input `l_camera_parameters_`.
bool NamesMemberOf(std::string_view name, std::string_view table) {
  const size_t place = name.find(table);
  return place != std::string_view::npos && place + table.size() < name.size() &&
         name.ends_with('_');
}

bool IsModelInput(const Node* node) { return !node->value().is_scalar() && !IsLiftedWeight(node); }

// The place among `placeholders` that `input` is for. `next` is where unnamed ones go on from.
size_t PlaceOf(const InputShape& input, const std::vector<Node*>& placeholders, size_t& next) {
  if (input.name.empty()) {
    while (next < placeholders.size() && !IsModelInput(placeholders[next])) ++next;
    if (next < placeholders.size()) return next++;
    throw Error(ErrorCode::kNotFound, "there are more input sizes than the graph has inputs");
  }
  std::vector<std::string> names;
  for (const Node* node : placeholders) {
    if (node->name() == input.name || node->target() == input.name) return names.size();
    names.push_back(node->name());
  }
  throw Error(ErrorCode::kNotFound,
              Cat("the graph has no input '", input.name, "'", DidYouMean(input.name, names)));
}

Value ValueFor(const InputShape& input, const Node* node, Bindings& bindings) {
  if (input.sizes.size() > kMaxRank ||
      std::ranges::any_of(input.sizes, [](int64_t n) { return n < 0; })) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("the sizes for '", node->name(), "' are no tensor's"));
  }
  const Value recorded = RecordedValue(node);
  const TensorType was = recorded.is_tensor() ? recorded.tensor() : TensorType();
  for (size_t i = 0; i < was.sizes.size() && was.sizes.size() == input.sizes.size(); ++i) {
    if (was.sizes[i].kind() == Expr::Kind::kSymbol) {
      bindings.emplace(was.sizes[i].symbol().name, input.sizes[i]);
    }
  }
  return Shape{.device = was.device}.With(Sizes(input.sizes.begin(), input.sizes.end()),
                                          input.dtype.value_or(was.dtype));
}

}  // namespace

bool IsLiftedParameter(const Node* node) {
  if (node->op() != Op::kPlaceholder) return false;
  const std::string& name = node->target().str();
  const bool is_exports =
      name.starts_with("p_") && node->value().is_tensor() && node->value().tensor().requires_grad;
  return is_exports || NamesMemberOf(name, "_parameters_");
}

bool IsLiftedWeight(const Node* node) {
  if (node->op() != Op::kPlaceholder) return false;
  if (IsLiftedParameter(node)) return true;
  const std::string& name = node->target().str();
  if (NamesMemberOf(name, "_buffers_")) return true;
  // Export puts parameters first, and buffers and constants right after them.
  const Node* first = *node->graph().nodes().begin();
  return (name.starts_with("b_") || name.starts_with("c_")) && IsLiftedParameter(first);
}

Inputs ResolveInputs(const GraphModule& module, const ShapeOptions& options) {
  CheckBindings(module, options.dims);
  const std::vector<Node*> placeholders = module.graph().FindNodes(Op::kPlaceholder);
  Inputs inputs{std::vector<Value>(placeholders.size()), options.dims};
  size_t next = 0;
  for (const InputShape& input : options.inputs) {
    const size_t place = PlaceOf(input, placeholders, next);
    inputs.values[place] = ValueFor(input, placeholders[place], inputs.bindings);
  }
  for (size_t i = 0; i < placeholders.size(); ++i) {
    Value& value = inputs.values[i];
    if (!value.is_known()) value = Evaluated(RecordedValue(placeholders[i]), inputs.bindings);
    // A user who describes a call, and leaves out a parameter, means its default.
    if (!value.is_known() && !options.inputs.empty() && placeholders[i]->num_args() == 1) {
      value = ValueOf(placeholders[i]->arg(0), [](const Node*) { return Value(); });
    }
  }
  return inputs;
}

}  // namespace fxir::internal::inference
