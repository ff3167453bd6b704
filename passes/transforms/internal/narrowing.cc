// The options first become the sizes that are asked of each input. Those give numbers to the
// symbols of the contracts, and each must then be what its contract comes to. An input without a
// contract simply gets what is asked of it.

#include "fxir/passes/transforms/internal/narrowing.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "fxir/passes/analysis/internal/shapes/contracts.h"
#include "fxir/passes/analysis/internal/shapes/inputs.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"
#include "fxir/passes/analysis/internal/shapes/symbols.h"

namespace fxir::internal {
namespace {

using inference::IntegersOf;

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw Error(ErrorCode::kInvalidArgument, Cat("cannot specialize: ", parts...));
}

// A contract's bounds hold to the letter, unlike those that torch records.
void CheckBounds(const Symbol& symbol, int64_t value) {
  const auto bound = [&](const std::optional<Number>& number) {
    const int64_t* integer = number ? std::get_if<int64_t>(&*number) : nullptr;
    return integer != nullptr ? *integer : value;
  };
  const int64_t nearest = std::min(std::max(value, bound(symbol.lower)), bound(symbol.upper));
  if (nearest == value) return;
  Refuse("'", symbol.name, "' cannot be ", value, "; the graph holds only where it is ",
         value < nearest ? "at least " : "at most ", nearest);
}

// For an input that had none. `symbols` are those of all contracts.
InputContract ContractFor(const Node* input, TensorType type,
                          std::map<std::string, Symbol>& symbols) {
  for (size_t axis = 0; axis < type.sizes.size(); ++axis) {
    Expr& size = type.sizes[axis];
    if (size.is_int()) continue;
    // The check that goes with it compares sizes of one name, and demands no more of them.
    const std::string name =
        size.kind() == Expr::Kind::kSymbol ? size.symbol().name : Cat(input->name(), "_dim", axis);
    const Symbol open{.name = name, .lower = int64_t{0}, .nonnegative = true};
    size = Expr(symbols.emplace(name, open).first->second);
  }
  return {type, InputContract::Level::kSizes};
}

std::map<std::string, Symbol> SymbolsOf(const std::vector<InputContract>& contracts) {
  std::map<std::string, Symbol> symbols;
  for (const InputContract& contract : contracts) {
    inference::ForEachSymbol(contract.value(),
                             [&](const Symbol& each) { symbols.emplace(each.name, each); });
  }
  return symbols;
}

class Narrower {
 public:
  Narrower(const GraphModule& module, const SpecializeOptions& options)
      : placeholders_(module.graph().FindNodes(Op::kPlaceholder)),
        fixes_all_(options.dims.empty() && options.inputs.empty()),
        result_{ContractsInForce(module), {options.dims, options.inputs, /*keep_symbols=*/true}},
        symbols_(SymbolsOf(result_.contracts)) {
    if (fixes_all_) AskForHints();
    asked_ = inference::ResolveInputs(module, result_.shapes);
    bindings_.numbers = asked_.substitution.numbers;
  }

  Narrowing Run() && {
    RequireSymbolsOfInputs();
    for (size_t i = 0; i < placeholders_.size(); ++i) Bind(i);
    for (const auto& [name, value] : bindings_.numbers) {
      if (symbols_.contains(name)) CheckBounds(symbols_.at(name), value);
    }
    std::vector<InputContract> contracts;
    for (size_t i = 0; i < placeholders_.size(); ++i) {
      contracts.push_back(Promised(i).is_known() ? Narrowed(i) : Created(i));
    }
    result_.contracts = std::move(contracts);
    return std::move(result_);
  }

 private:
  const Value& Promised(size_t i) const { return result_.contracts[i].value(); }

  void AskForHints() {
    for (size_t i = 0; i < placeholders_.size(); ++i) {
      const Value recorded = inference::RecordedValue(placeholders_[i]);
      inference::ForEachSymbol(recorded.is_known() ? recorded : Promised(i), [&](const Symbol& s) {
        if (s.hint && s.type == NumberType::kInt && std::holds_alternative<int64_t>(*s.hint)) {
          result_.shapes.dims.emplace(s.name, std::get<int64_t>(*s.hint));
        }
      });
    }
  }

  // No check of the inputs can fix a size that depends on data.
  void RequireSymbolsOfInputs() const {
    std::map<std::string, Symbol> known = symbols_;
    for (const Node* node : placeholders_) {
      inference::ForEachSymbol(node->value(), [&](const Symbol& s) { known.emplace(s.name, s); });
    }
    for (const InputShape& input : result_.shapes.inputs) {
      for (const std::string& name : input.size_names) known.emplace(name, Symbol());
    }
    std::vector<std::string> names;
    for (const auto& [name, symbol] : known) names.push_back(name);
    for (const auto& [name, value] : bindings_.numbers) {
      if (known.contains(name)) continue;
      throw Error(ErrorCode::kNotFound, Cat("cannot specialize: no input has the symbol '", name,
                                            "'", DidYouMean(name, names)));
    }
  }

  bool IsWhollyAsked(size_t i) const { return fixes_all_ || asked_.is_given[i]; }

  // For each size of an input, the number that the options ask for. A size that was recorded as a
  // number is only an example, unless all of the input is asked for.
  std::vector<std::optional<int64_t>> AskedSizes(size_t i) const {
    const std::vector<Expr> recorded = IntegersOf(inference::RecordedValue(placeholders_[i]));
    std::vector<std::optional<int64_t>> asked;
    for (const Expr& size : IntegersOf(asked_.values[i])) {
      const size_t axis = asked.size();
      const bool is_asked =
          IsWhollyAsked(i) || (axis < recorded.size() && !recorded[axis].is_int());
      asked.push_back(is_asked && size.is_int() ? std::optional(size.as_int()) : std::nullopt);
    }
    return asked;
  }

  void Bind(size_t i) {
    const std::vector<Expr> promised = IntegersOf(Promised(i));
    const std::vector<std::optional<int64_t>> asked = AskedSizes(i);
    for (size_t axis = 0; axis < std::min(promised.size(), asked.size()); ++axis) {
      if (!asked[axis]) continue;
      if (const auto solution = inference::Solve(promised[axis], *asked[axis], placeholders_[i])) {
        bindings_.numbers.emplace(solution->first.name, solution->second);
      }
    }
  }

  InputContract Narrowed(size_t i) const {
    const InputContract& old = result_.contracts[i];
    bool is_bound = false;
    const auto note = [&](const Symbol& each) {
      is_bound |= bindings_.numbers.contains(each.name);
    };
    inference::ForEachSymbolWithLayout(old.value(), note);
    const Value value = is_bound ? inference::Substituted(old.value(), bindings_) : old.value();

    const Value& wanted = asked_.values[i];
    const std::vector<Expr> sizes = IntegersOf(value);
    const std::vector<std::optional<int64_t>> asked = AskedSizes(i);
    bool fits = value.is_known();
    if (IsWhollyAsked(i) && wanted.is_tensor()) {
      fits = value.is_tensor() && value.tensor().dtype == wanted.tensor().dtype &&
             sizes.size() == asked.size();
    }
    for (size_t axis = 0; axis < std::min(sizes.size(), asked.size()); ++axis) {
      fits = fits && (!asked[axis] || sizes[axis] == *asked[axis]);
    }
    if (!fits) {
      Refuse("'", placeholders_[i]->name(), "' cannot be ", wanted.ToString(),
             "; the graph holds only where it is ", old.value().ToString(),
             value.is_known() && is_bound ? Cat(", which comes to ", value.ToString()) : "");
    }
    return {value, old.level()};
  }

  InputContract Created(size_t i) {
    const Value& wanted = asked_.values[i];
    const bool is_asked = IsWhollyAsked(i) || std::ranges::any_of(AskedSizes(i), [](auto size) {
                            return size.has_value();
                          });
    if (!is_asked || !wanted.is_tensor()) return {};
    return ContractFor(placeholders_[i], wanted.tensor(), symbols_);
  }

  const std::vector<Node*> placeholders_;
  const bool fixes_all_;
  Narrowing result_;                       // With the old contracts, until the end.
  std::map<std::string, Symbol> symbols_;  // Of the contracts.
  inference::Inputs asked_;
  inference::Substitution bindings_;
};

}  // namespace

Narrowing NarrowContracts(const GraphModule& module, const SpecializeOptions& options) {
  return Narrower(module, options).Run();
}

std::vector<InputContract> WithRecordedInputs(const GraphModule& module,
                                              std::vector<InputContract> contracts) {
  std::map<std::string, Symbol> symbols = SymbolsOf(contracts);
  auto contract = contracts.begin();
  for (const Node* input : module.graph().FindNodes(Op::kPlaceholder)) {
    const Value recorded = inference::RecordedValue(input);
    if (!contract->promises_anything() && recorded.is_tensor() && !module.WeightOf(input)) {
      *contract = ContractFor(input, recorded.tensor(), symbols);
    }
    ++contract;
  }
  return contracts;
}

}  // namespace fxir::internal
