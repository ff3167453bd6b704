// Each symbol has a source, the first size that is that symbol or from which it can be solved.
// Every other size is compared with its expression over the sources.

#include "fxir/interop/pt2/internal/input_guards.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/pt2/internal/guard_text.h"
#include "fxir/passes/analysis/internal/shapes/inputs.h"

namespace fxir::internal::pt2 {
namespace {

using inference::IntegersOf;

// As Python's parser sees it: `-3` is a sign and a number.
Expr Literal(int64_t value) {
  return value < 0 && value != INT64_MIN ? Expr("Neg", {-value}) : Expr(value);
}

Expr Equal(const Expr& a, const Expr& b) { return {"Eq", {a, b}}; }

// How a guard reads a tensor's size, or an integer input.
Expr SourceOf(const Value& input, size_t index, size_t axis) {
  const Expr argument("Input", {index});
  return input.is_tensor() ? Expr("Size", {argument, axis}) : argument;
}

std::optional<int64_t> IntegerBound(const std::optional<Number>& bound) {
  if (!bound || !std::holds_alternative<int64_t>(*bound)) return std::nullopt;
  return std::get<int64_t>(*bound);
}

// For a constant that is no integer.
std::optional<Expr> GuardOfConstant(const Arg& constant, size_t index) {
  const Expr input("Input", {index});
  if (constant.is_bool()) return Equal(input, Expr(Number(constant.as_bool())));
  if (constant.is_string()) return Equal(input, TextExpr(constant.text()));
  if (!constant.is_float()) return std::nullopt;
  if (std::isnan(constant.as_float())) return Expr("math_isnan", {input});
  const Expr magnitude(Number(std::abs(constant.as_float())));
  return Equal(input, std::signbit(constant.as_float()) ? Expr("Neg", {magnitude}) : magnitude);
}

// `factor*symbol + offset`, which is the form of every size that export derives.
struct Linear {
  std::string symbol;
  int64_t factor;
  int64_t offset;
};

std::optional<Linear> AsLinear(const Expr& size) {
  std::set<std::string> names;
  Expr symbol;
  size.ForEachSymbol([&](const Symbol& each) {
    names.insert(each.name);
    symbol = Expr(each);
  });
  if (names.size() != 1) return std::nullopt;
  const std::optional<Number> at_zero = size.Evaluate({{*names.begin(), 0}});
  const std::optional<Number> at_one = size.Evaluate({{*names.begin(), 1}});
  const std::optional<int64_t> offset = IntegerBound(at_zero);
  const std::optional<int64_t> sum = IntegerBound(at_one);
  if (!offset || !sum || *sum <= *offset) return std::nullopt;
  const Expr factor = Expr(*sum) - *offset;
  if (size - (factor * symbol + *offset) != Expr(0)) return std::nullopt;
  return Linear{*names.begin(), factor.as_int(), *offset};
}

Expr Shifted(const Expr& term, int64_t offset) {
  return offset == 0 ? term : Expr("Add", {Literal(offset), term});
}

Expr Scaled(const Expr& term, int64_t factor) {
  return factor == 1 ? term : Expr("Mul", {factor, term});
}

// The size `to`, given that `source` is the size `from` of the same symbol.
Expr Converted(const Expr& source, const Linear& from, const Linear& to) {
  if (to.factor % from.factor == 0) {
    const int64_t ratio = to.factor / from.factor;
    return Shifted(Scaled(source, ratio), (to.offset - Expr(ratio) * from.offset).as_int());
  }
  const Expr multiple = Scaled(Shifted(source, (-Expr(from.offset)).as_int()), to.factor);
  return Shifted(Expr("IntTrueDiv", {multiple, from.factor}), to.offset);
}

using Sources = absl::flat_hash_map<std::string, Expr>;

// `size` as a guard computes it. Nothing if a symbol has no source, or Python lacks a function.
std::optional<Expr> OverSources(const Expr& size, const Sources& sources) {
  if (size.is_int()) return Literal(size.as_int());
  if (size.kind() == Expr::Kind::kSymbol) {
    const auto found = sources.find(size.symbol().name);
    return found == sources.end() ? std::nullopt : std::optional(found->second);
  }
  const std::string_view function = size.function() == "Mod" ? "PythonMod" : size.function();
  static const std::set<std::string_view> kShared = {"Add", "Mul", "Pow",      "FloorDiv",
                                                     "Max", "Min", "PythonMod"};
  if (!kShared.contains(function)) return std::nullopt;
  std::vector<Expr> operands;
  for (const Expr& operand : size.operands()) {
    const std::optional<Expr> known = OverSources(operand, sources);
    if (!known) return std::nullopt;
    operands.push_back(*known);
  }
  return Expr(function, std::move(operands));
}

void AddBounds(const Expr& source, std::optional<int64_t> lower, std::optional<int64_t> upper,
               int64_t unchecked, std::vector<Expr>& guards) {
  if (lower && *lower > unchecked) guards.emplace_back("Ge", std::vector{source, Literal(*lower)});
  if (upper) guards.emplace_back("Le", std::vector{source, Literal(*upper)});
}

// The stride of a size of 1 means nothing, and differs between tensors that are laid out alike.
void AddLayout(const InputContract& contract, size_t index, const Sources& sources,
               std::vector<Expr>& guards) {
  const TensorType& type = contract.value().tensor();
  for (size_t axis = 0; type.strides && axis < type.sizes.size(); ++axis) {
    const std::optional<Expr> stride = OverSources((*type.strides)[axis], sources);
    if (!stride || type.sizes[axis] == Expr(1)) continue;
    guards.push_back(Equal(Expr("Stride", {Expr("Input", {index}), axis}), *stride));
  }
  if (contract.level() != InputContract::Level::kOffset) return;
  if (const std::optional<Expr> offset = OverSources(type.offset, sources)) {
    guards.push_back(Equal(Expr("StorageOffset", {Expr("Input", {index})}), *offset));
  }
}

}  // namespace

std::vector<Expr> ImpliedGuards(std::span<const Value> inputs, std::span<const Range> ranges) {
  constexpr int64_t kHighestUncheckedLower = 2;
  const auto key_of = [](const Expr& size) {
    return (size.kind() == Expr::Kind::kSymbol ? size : size.Simplify()).ToString();
  };
  absl::flat_hash_map<std::string, const Range*> bounds;
  for (const Range& range : ranges) bounds[key_of(range.size)] = &range;

  std::vector<Expr> guards;
  Sources sources;
  std::vector<std::pair<Expr, Linear>> derived;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_scalar()) {
      if (const auto guard = GuardOfConstant(inputs[i].scalar(), i)) guards.push_back(*guard);
    }
    const std::vector<Expr> sizes = IntegersOf(inputs[i]);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const Expr source = SourceOf(inputs[i], i, axis);
      if (sizes[axis].is_int()) {
        guards.push_back(Equal(source, Literal(sizes[axis].as_int())));
        continue;
      }
      const auto range = bounds.find(key_of(sizes[axis]));
      if (range == bounds.end()) continue;
      if (const auto linear = AsLinear(sizes[axis])) derived.emplace_back(source, *linear);
      if (const auto [first, is_new] = sources.try_emplace(range->first, source); !is_new) {
        guards.push_back(Equal(source, first->second));
      } else {
        AddBounds(source, IntegerBound(range->second->lower), IntegerBound(range->second->upper),
                  kHighestUncheckedLower, guards);
      }
    }
  }

  // torch relates derived sizes only where their symbol is itself no input's size.
  absl::flat_hash_map<std::string, const std::pair<Expr, Linear>*> solved;
  for (const auto& each : derived) {
    if (sources.contains(each.second.symbol)) continue;
    const auto [first, is_new] = solved.try_emplace(each.second.symbol, &each);
    if (is_new) continue;
    const auto& [source, form] = *first->second;
    guards.push_back(Equal(Converted(source, form, each.second), each.first));
  }
  return guards;
}

std::vector<Expr> GuardsOfContracts(std::span<const InputContract> contracts) {
  std::vector<Expr> guards;
  Sources sources;
  std::vector<std::pair<Expr, Expr>> others;  // Each is a source and its size.
  for (size_t i = 0; i < contracts.size(); ++i) {
    const Value& input = contracts[i].value();
    const std::vector<Expr> sizes = IntegersOf(input);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const Expr source = SourceOf(input, i, axis);
      if (sizes[axis].kind() != Expr::Kind::kSymbol ||
          !sources.try_emplace(sizes[axis].symbol().name, source).second) {
        others.emplace_back(source, sizes[axis]);
        continue;
      }
      const Symbol& symbol = sizes[axis].symbol();
      AddBounds(source, IntegerBound(symbol.lower), IntegerBound(symbol.upper),
                input.is_tensor() ? 0 : INT64_MIN, guards);
    }
  }
  for (const auto& [source, size] : others) {
    if (const std::optional<Expr> computed = OverSources(size, sources)) {
      guards.push_back(Equal(source, *computed));
    } else if (const std::optional<Linear> form = AsLinear(size)) {
      const Expr multiple = Shifted(source, (-Expr(form->offset)).as_int());
      if (form->factor > 1) guards.push_back(Equal(Expr("PythonMod", {multiple, form->factor}), 0));
      sources.try_emplace(form->symbol, Expr("FloorDiv", {multiple, form->factor}));
    }
  }
  for (size_t i = 0; i < contracts.size(); ++i) {
    if (contracts[i].value().is_tensor()) AddLayout(contracts[i], i, sources, guards);
  }
  return guards;
}

}  // namespace fxir::internal::pt2
