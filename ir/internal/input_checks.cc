// torch.export checks a module's inputs in one of two ways. A call of the submodule `_guards_fn`
// asserts conditions such as `Eq(Size(Input(0), 1), 3)`; without it, a hook compares the inputs
// with the recorded values. Neither checks a lower bound of 2 or less. A condition that is not
// understood is left out, which only makes the contract weaker.

#include "fxir/ir/internal/input_checks.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

constexpr int64_t kNoLower = INT64_MIN;
constexpr int64_t kNoUpper = INT64_MAX;

// The integers that checks are about: a tensor's sizes, or an integer input itself. Nothing for any
// other input.
std::optional<std::vector<Expr>> IntegersOf(const Value& value) {
  if (value.is_tensor()) return value.tensor().sizes;
  if (!value.is_scalar()) return std::nullopt;
  const Arg& scalar = value.scalar();
  if (scalar.is_int()) return std::vector<Expr>{scalar.as_int()};
  if (scalar.kind() != Arg::Kind::kSymbolic) return std::nullopt;
  if (scalar.as_symbolic().type != NumberType::kInt) return std::nullopt;
  return std::vector<Expr>{scalar.as_symbolic().expr};
}

// The contract of an input like `recorded`, but with these integers.
InputContract ContractWith(const Value& recorded, std::vector<Expr> integers) {
  constexpr auto kLevel = InputContract::Level::kSizes;
  if (recorded.is_tensor()) {
    return {TensorType{.dtype = recorded.tensor().dtype, .sizes = std::move(integers)}, kLevel};
  }
  const Expr& number = integers.front();
  if (number.is_int()) return {Value::Scalar(number.as_int()), kLevel};
  return {Value::Scalar(SymbolicNumber{NumberType::kInt, number}), kLevel};
}

// Makes the symbols of one contract, each under a name of its own.
class SymbolMaker {
 public:
  // It goes by the recorded symbol's name, or else is named after the input.
  Expr Make(const Expr& recorded, const Node* input, size_t axis, int64_t lower, int64_t upper) {
    Symbol symbol{
        .name = "", .hint = recorded.Evaluate(), .positive = lower > 0, .nonnegative = lower >= 0};
    if (lower != kNoLower) symbol.lower = lower;
    if (upper != kNoUpper) symbol.upper = upper;
    if (recorded.kind() == Expr::Kind::kSymbol) symbol.name = recorded.symbol().name;
    if (symbol.name.empty() || taken_.contains(symbol.name)) {
      symbol.name = Cat(input->name(), "_dim", axis);
    }
    while (!taken_.insert(symbol.name).second) symbol.name += '_';
    return Expr(std::move(symbol));
  }

 private:
  absl::flat_hash_set<std::string> taken_;
};

// `expr` with each part replaced for which `replace` gives something. Nothing if what is left holds
// more than sums, products and quotients of integers.
template <typename Replace>
std::optional<Expr> Substitute(const Expr& expr, const Replace& replace) {
  if (expr.is_int()) return expr;
  if (std::optional<Expr> replacement = replace(expr)) return replacement;
  std::vector<Expr> operands;
  for (const Expr& operand : expr.operands()) {
    const std::optional<Expr> substituted = Substitute(operand, replace);
    if (!substituted) return std::nullopt;
    operands.push_back(*substituted);
  }
  const std::string_view function = expr.function();
  if (function == "Neg" && operands.size() == 1) {
    const bool is_plain = operands[0].is_int() && operands[0].as_int() != INT64_MIN;
    return is_plain ? Expr(-operands[0].as_int()) : Expr("Mul", {-1, operands[0]});
  }
  const bool is_arithmetic =
      function == "Add" || function == "Sub" || function == "Mul" || function == "FloorDiv";
  if (!is_arithmetic || operands.size() < 2) return std::nullopt;
  return Expr(function, std::move(operands));
}

// Each integer of each input starts as an unknown. Guards that say two are equal join them into one
// class (a union-find), and the others bound a class or give it a formula over other classes. In
// the end a class is a constant, or its formula, or else a symbol with its bounds.
class GuardReader {
 public:
  explicit GuardReader(const Node* call) {
    for (const Arg& arg : call->args()) {
      Node* node = arg.is_node() ? arg.as_node() : nullptr;
      arguments_.push_back(node);
      if (node == nullptr || node->op() != Op::kPlaceholder || first_.contains(node)) continue;
      const std::optional<std::vector<Expr>> integers = IntegersOf(node->value());
      if (!integers) continue;
      inputs_.emplace_back(node, integers->size());
      first_[node] = unknowns_.size();
      for (size_t axis = 0; axis < integers->size(); ++axis) {
        unknowns_.push_back({node, axis, (*integers)[axis], unknowns_.size(),
                             node->value().is_tensor() ? 0 : kNoLower});
      }
    }
  }

  void Assume(const Expr& condition) {
    const std::span<const Expr> sides = condition.operands();
    const std::string_view relation = condition.function();
    if (relation == "And") {
      for (const Expr& part : sides) Assume(part);
    } else if (sides.size() == 2) {
      Relate(sides[0], relation, sides[1], /*is_mirrored=*/false);
      Relate(sides[1], relation, sides[0], /*is_mirrored=*/true);
    }
  }

  Contracts Finish() {
    for (size_t i = 0; i < unknowns_.size(); ++i) {
      Unknown& root = unknowns_[RootOf(i)];
      root.lower = std::max(root.lower, unknowns_[i].lower);
      root.upper = std::min(root.upper, unknowns_[i].upper);
      if (!root.formula) root.formula = unknowns_[i].formula;
    }
    for (const auto& [value, index] : excluded_) {
      Unknown& root = unknowns_[RootOf(index)];
      if (root.lower == value && value < root.upper) ++root.lower;
    }
    Contracts contracts;
    for (const auto& [input, count] : inputs_) {
      std::vector<Expr> integers;
      for (size_t axis = 0; axis < count; ++axis) {
        integers.push_back(Solve(first_.at(input) + axis));
      }
      if (!misfits_.contains(input)) {
        contracts.emplace_back(input, ContractWith(input->value(), std::move(integers)));
      }
    }
    return contracts;
  }

 private:
  struct Unknown {
    const Node* input;
    size_t axis;
    Expr recorded;
    size_t parent;
    int64_t lower;
    int64_t upper = kNoUpper;
    std::optional<Expr> formula{};  // As the guard has it.
    std::optional<Expr> solution{};
  };

  // The unknown that `Size(Input(i), axis)` or `Input(i)` stands for.
  std::optional<size_t> Find(const Expr& expr) {
    const bool is_size = expr.function() == "Size" && expr.operands().size() == 2;
    const Expr& input = is_size ? expr.operands()[0] : expr;
    if (input.function() != "Input" || input.operands().size() != 1) return std::nullopt;
    const auto index_below = [](const Expr& index, size_t bound) {
      return index.is_int() && index.as_int() >= 0 && std::cmp_less(index.as_int(), bound);
    };
    if (!index_below(input.operands()[0], arguments_.size())) return std::nullopt;
    const Node* node = arguments_[input.operands()[0].as_int()];
    if (!first_.contains(node) || is_size != node->value().is_tensor()) return std::nullopt;
    if (!is_size) return first_.at(node);
    if (index_below(expr.operands()[1], node->value().tensor().sizes.size())) {
      return first_.at(node) + expr.operands()[1].as_int();
    }
    misfits_.insert(node);
    return std::nullopt;
  }

  size_t RootOf(size_t index) {
    while (unknowns_[index].parent != index) {
      index = unknowns_[index].parent = unknowns_[unknowns_[index].parent].parent;
    }
    return index;
  }

  void Relate(const Expr& side, std::string_view relation, const Expr& other, bool is_mirrored) {
    const std::optional<size_t> index = Find(side);
    if (!index) return;
    Unknown& unknown = unknowns_[*index];
    if (!other.is_int()) {
      if (relation != "Eq") return;
      if (const std::optional<size_t> equal = Find(other)) {
        const size_t a = RootOf(*index);
        const size_t b = RootOf(*equal);
        unknowns_[std::max(a, b)].parent = std::min(a, b);
      } else if (!unknown.formula) {
        unknown.formula = other;
      }
      return;
    }
    const int64_t value = other.as_int();
    if (value == kNoLower || value == kNoUpper || (value < 0 && unknown.lower >= 0)) return;
    const bool is_less = relation == "Lt" || relation == "Le";
    const bool is_greater = relation == "Gt" || relation == "Ge";
    const int64_t gap = relation == "Lt" || relation == "Gt" ? 1 : 0;
    if (relation == "Eq" || (is_mirrored ? is_less : is_greater)) {
      unknown.lower = std::max(unknown.lower, value + gap);
    }
    if (relation == "Eq" || (is_mirrored ? is_greater : is_less)) {
      unknown.upper = std::min(unknown.upper, value - gap);
    }
    if (relation == "Ne") excluded_.emplace(value, *index);
  }

  // A formula counts only if it is over classes that need none, so that there is no cycle.
  Expr Solve(size_t index) {
    Unknown& root = unknowns_[RootOf(index)];
    if (root.lower == root.upper) return root.lower;
    if (root.formula && !root.solution) {
      root.solution = Substitute(*root.formula, [this](const Expr& part) -> std::optional<Expr> {
        const std::optional<size_t> other = Find(part);
        if (!other || unknowns_[RootOf(*other)].formula) return std::nullopt;
        return Solve(*other);
      });
      if (root.solution && root.solution->is_int()) root.solution.reset();  // It is negative.
    }
    if (!root.solution) {
      root.solution = symbols_.Make(root.recorded, root.input, root.axis, root.lower, root.upper);
    }
    return *root.solution;
  }

  std::vector<const Node*> arguments_;            // Null for one that is no node.
  std::vector<std::pair<Node*, size_t>> inputs_;  // Each with the number of its unknowns.
  absl::flat_hash_map<const Node*, size_t> first_;
  std::vector<Unknown> unknowns_;
  std::set<std::pair<int64_t, size_t>> excluded_;  // Values that an unknown is not, lowest first.
  absl::flat_hash_set<const Node*> misfits_;       // Recorded with fewer sizes than a guard reads.
  SymbolMaker symbols_;
};

// The call of the guards, if it comes before anything that could reshape an input.
const Node* FindGuardsCall(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (node->op() == Op::kCallModule && node->target() == kGuardsModule) return node;
    if (node->is_call()) break;
  }
  return nullptr;
}

int64_t BoundOr(const std::optional<Number>& bound, int64_t fallback) {
  return bound && std::holds_alternative<int64_t>(*bound) ? std::get<int64_t>(*bound) : fallback;
}

}  // namespace

std::optional<Guards> FindGuards(const GraphModule& gm) {
  const Module* guards = gm.FindSubmodule(kGuardsModule);
  if (guards == nullptr) return std::nullopt;
  const Arg list = guards->settings().Get("guards");
  const Node* call = FindGuardsCall(gm.graph());
  if (call == nullptr || list.kind() != Arg::Kind::kObject || list.reference() != "fxir.guards") {
    return std::nullopt;
  }
  return Guards{call, list};
}

Contracts ContractsFromChecks(const GraphModule& gm) {
  if (gm.FindSubmodule(kGuardsModule) == nullptr) {
    const bool has_hook =
        gm.hooks().Contains(kExportHook) && gm.settings().Get("validate_inputs") != Arg(false);
    return has_hook ? ContractsFromExportedValues(gm.graph()) : Contracts();
  }
  const std::optional<Guards> guards = FindGuards(gm);
  if (!guards) return {};
  GuardReader reader(guards->call);
  for (const Arg& guard : guards->list) {
    if (guard.size() > 0 && guard[0].kind() == Arg::Kind::kSymbolic) {
      reader.Assume(guard[0].as_symbolic().expr);
    }
  }
  return reader.Finish();
}

Contracts ContractsFromExportedValues(const Graph& graph) {
  constexpr int64_t kHighestUncheckedLower = 2;
  std::vector<std::pair<Node*, std::vector<Expr>>> inputs;
  for (Node* node : graph.FindNodes(Op::kPlaceholder)) {
    if (auto integers = IntegersOf(node->value())) inputs.emplace_back(node, *std::move(integers));
  }
  const auto least = [](const Node* input) { return input->value().is_tensor() ? 0 : kNoLower; };

  SymbolMaker maker;
  absl::flat_hash_map<std::string, Expr> symbols;
  for (const auto& [input, integers] : inputs) {
    for (size_t axis = 0; axis < integers.size(); ++axis) {
      if (integers[axis].kind() != Expr::Kind::kSymbol) continue;
      const Symbol& symbol = integers[axis].symbol();
      if (symbols.contains(symbol.name)) continue;
      const int64_t lower = BoundOr(symbol.lower, kNoLower);
      symbols[symbol.name] = maker.Make(integers[axis], input, axis,
                                        lower > kHighestUncheckedLower ? lower : least(input),
                                        BoundOr(symbol.upper, kNoUpper));
    }
  }

  // The hook checks a derived size, such as `2*s0`, only if it has one symbol.
  Contracts contracts;
  for (auto& [input, integers] : inputs) {
    for (size_t axis = 0; axis < integers.size(); ++axis) {
      std::string only;
      const std::optional<Expr> checked =
          Substitute(integers[axis], [&](const Expr& part) -> std::optional<Expr> {
            if (part.kind() != Expr::Kind::kSymbol) return std::nullopt;
            if (only.empty()) only = part.symbol().name;
            if (part.symbol().name != only || !symbols.contains(only)) return std::nullopt;
            return symbols.at(only);
          });
      const bool is_valid = checked && (!checked->is_int() || checked->as_int() >= least(input));
      integers[axis] =
          is_valid ? *checked : maker.Make(integers[axis], input, axis, least(input), kNoUpper);
    }
    contracts.emplace_back(input, ContractWith(input->value(), std::move(integers)));
  }
  return contracts;
}

std::vector<const Node*> PlaceholdersWithOwnContract(const GraphModule& gm) {
  const Contracts from_checks = ContractsFromChecks(gm);
  if (from_checks.empty() && Access::State(gm.graph()).contracts.empty()) return {};
  absl::flat_hash_map<const Node*, InputContract> implied(from_checks.begin(), from_checks.end());
  std::vector<const Node*> placeholders;
  for (const Node* node : gm.graph().FindNodes(Op::kPlaceholder)) {
    if (node->contract() != implied[node]) placeholders.push_back(node);
  }
  return placeholders;
}

}  // namespace fxir::internal
