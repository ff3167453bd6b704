// A guard names the call's arguments by position: `Size(Input(1), 0)` is `args[1].size()[0]`.

#include "fxir/ir/internal/guard_edits.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "fxir/ir/internal/input_checks.h"

namespace fxir::internal {
namespace {

std::optional<int64_t> InputIndex(const Expr& expr) {
  const bool is_input =
      expr.function() == "Input" && expr.operands().size() == 1 && expr.operands()[0].is_int();
  return is_input ? std::optional(expr.operands()[0].as_int()) : std::nullopt;
}

bool Mentions(const Expr& expr, int64_t input) {
  return InputIndex(expr) == input ||
         std::ranges::any_of(expr.operands(), [&](const Expr& e) { return Mentions(e, input); });
}

// Whether `expr` is the input itself, which is then a number, or one of its sizes.
bool IsIntegerOf(const Expr& expr, int64_t input) {
  const bool is_size = expr.function() == "Size" && expr.operands().size() == 2;
  return InputIndex(is_size ? expr.operands()[0] : expr) == input;
}

Expr Replaced(const Expr& expr, const std::function<std::optional<Expr>(const Expr&)>& replace) {
  if (std::optional<Expr> replacement = replace(expr)) return *replacement;
  if (expr.operands().empty()) return expr;
  std::vector<Expr> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(Replaced(operand, replace));
  return Expr(expr.function(), std::move(operands));
}

struct Guard {
  Expr condition;
  Arg message;
};

void RemoveArgument(std::vector<Guard>& guards, int64_t input) {
  for (const Guard& guard : guards) {
    const Expr equation = guard.condition;
    if (equation.function() != "Eq" || equation.operands().size() != 2) continue;
    const bool is_left = IsIntegerOf(equation.operands()[0], input);
    const Expr& gone = equation.operands()[is_left ? 0 : 1];
    const Expr& equal = equation.operands()[is_left ? 1 : 0];
    if (!IsIntegerOf(gone, input) || Mentions(equal, input)) continue;
    for (Guard& other : guards) {
      if (&other == &guard) continue;
      other.condition = Replaced(other.condition, [&](const Expr& part) {
        return part == gone ? std::optional(equal) : std::nullopt;
      });
    }
  }
  std::erase_if(guards, [&](const Guard& guard) { return Mentions(guard.condition, input); });
  for (Guard& guard : guards) {
    guard.condition = Replaced(guard.condition, [&](const Expr& part) -> std::optional<Expr> {
      const std::optional<int64_t> index = InputIndex(part);
      if (!index || *index < input) return std::nullopt;
      return Expr("Input", {*index - 1});
    });
  }
}

}  // namespace

void StopGuarding(GraphModule& module, const Node* placeholder) {
  const std::optional<Guards> found = FindGuards(module);
  if (!found) return;
  std::vector<Guard> guards;
  for (const Arg& guard : found->list) guards.push_back({guard[0].as_symbolic().expr, guard[1]});
  const std::vector<const Node*> own_contracts = PlaceholdersWithOwnContract(module);

  auto* call = const_cast<Node*>(found->call);
  std::vector<Arg> args;
  for (const Arg& arg : call->args()) {
    if (arg.is_node() && arg.as_node() == placeholder) {
      RemoveArgument(guards, std::ssize(args));
    } else {
      args.push_back(arg);
    }
  }
  std::vector<Arg> items;
  for (const auto& [condition, message] : guards) {
    items.push_back(Tuple{SymbolicNumber{NumberType::kBool, condition}, message});
  }
  call->SetArgs(args);
  module.FindSubmodule(call->target())
      ->settings()
      .Set("guards", Arg::Object(found->list.reference(), items));
  for (const auto& [node, contract] : ContractsFromChecks(module)) {
    if (std::ranges::count(own_contracts, node) == 0) node->SetContract(contract);
  }
}

}  // namespace fxir::internal
