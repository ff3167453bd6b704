// torch checks a program's inputs by its guards and by those that it derives from the values and
// ranges. Together they must refuse just what the module did.

#include "fxir/interop/pt2/internal/program_inputs.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "fxir/interop/pt2/internal/input_guards.h"
#include "fxir/interop/pt2/internal/program_graph.h"
#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/internal/shapes/contracts.h"
#include "fxir/passes/analysis/internal/shapes/inputs.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::pt2 {
namespace {

using inference::IntegersOf;

constexpr std::string_view kDimNamesKey = "fxir_dim_names";
constexpr int64_t kLeastDynamicSize = 2;  // What torch assumes of one, without checking it.

// `guard` over the placeholders, and not the arguments of the guards' call.
Expr OverPlaceholders(const Expr& guard, const Node* call, const NodeMap<size_t>& places) {
  if (guard.kind() != Expr::Kind::kCall) return guard;
  if (guard.function() == "Input" && guard.operands().size() == 1) {
    const Arg input = call->arg(guard.operands()[0].as_int());
    if (!input.is_node() || input.as_node()->op() != Op::kPlaceholder) {
      Refuse(call, "checks what is no input; erase it, or give it the placeholders");
    }
    return {"Input", {places[input.as_node()]}};
  }
  std::vector<Expr> operands;
  for (const Expr& operand : guard.operands()) {
    operands.push_back(OverPlaceholders(operand, call, places));
  }
  return {guard.function(), std::move(operands)};
}

// Whether checking inputs against `recorded` lets through all that their contracts do.
bool CoversContracts(std::span<const Value> recorded, std::span<const InputContract> contracts) {
  absl::flat_hash_map<std::string, Expr> meanings;
  for (size_t i = 0; i < recorded.size(); ++i) {
    const Value& promised = contracts[i].value();
    if (!promised.is_known()) continue;
    const std::vector<Expr> sizes = IntegersOf(recorded[i]);
    const std::vector<Expr> forms = IntegersOf(promised);
    if (recorded[i].kind() != promised.kind() || sizes.size() != forms.size() ||
        (promised.is_tensor() && promised.tensor().dtype != recorded[i].tensor().dtype)) {
      return false;
    }
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis].is_int() && sizes[axis] != forms[axis]) return false;
      if (sizes[axis].kind() != Expr::Kind::kSymbol) continue;
      const auto meaning = meanings.try_emplace(sizes[axis].symbol().name, forms[axis]).first;
      if (meaning->second != forms[axis]) return false;
    }
  }
  return true;
}

// What is promised, on the example's device.
Value ExampleOf(const Value& promised, const Value& recorded) {
  if (!promised.is_tensor()) return promised;
  TensorType type = promised.tensor();
  type.device = recorded.is_tensor() ? recorded.tensor().device : "cpu";
  type.requires_grad = recorded.is_tensor() && recorded.tensor().requires_grad;
  return type;
}

// torch tells a size (`s0`) from one that depends on data (`u0`) by its name.
bool HasTorchsName(std::string_view name, char letter) {
  return name.size() > 1 && name[0] == letter &&
         std::ranges::all_of(name.substr(1), [](char c) { return absl::ascii_isdigit(c); });
}

int64_t IntegerOr(const std::optional<Number>& number, int64_t fallback) {
  return number && std::holds_alternative<int64_t>(*number) ? std::get<int64_t>(*number) : fallback;
}

// For each symbol of `inputs` that torch could not use as it is, one that it can.
inference::Substitution TorchsSymbols(GraphModule& module, std::span<const Value> inputs,
                                      bool are_from_contracts) {
  inference::Substitution substitution;
  std::set<std::string> taken;
  for (const auto& [name, symbol] : inference::SymbolsOf(module.graph())) taken.insert(name);
  const Arg known_names = module.meta().Get(kDimNamesKey);
  std::vector<Arg> dim_names(known_names.begin(), known_names.end());
  for (const Value& input : inputs) {
    inference::ForEachSymbol(input, [&](const Symbol& symbol) {
      const bool keeps_name = HasTorchsName(symbol.name, 's');
      if (symbol.type != NumberType::kInt || HasTorchsName(symbol.name, 'u') ||
          (keeps_name && symbol.hint && !are_from_contracts) ||
          substitution.renamed.contains(symbol.name)) {
        return;
      }
      Symbol made = symbol;
      if (!keeps_name) {
        for (size_t n = 0; !taken.insert(made.name = Cat("s", n)).second;) ++n;
        dim_names.insert(dim_names.end(), {Arg(symbol.name), Arg(made.name)});
      }
      const int64_t least = std::min(std::max(IntegerOr(symbol.lower, 0), kLeastDynamicSize),
                                     IntegerOr(symbol.upper, INT64_MAX));
      if (input.is_tensor()) {
        made.lower = least;
        made.positive = least > 0;
        made.nonnegative = true;
      }
      made.hint = std::max(IntegerOr(symbol.hint, least), IntegerOr(made.lower, INT64_MIN));
      substitution.renamed.emplace(symbol.name, std::move(made));
    });
  }
  if (dim_names.size() > known_names.size()) {
    module.meta().Set(kDimNamesKey, Arg::Container(Arg::Kind::kDict, dim_names));
  }
  return substitution;
}

bool LacksValues(const GraphModule& module) {
  bool lacks = false;
  module.ForEachGraph([&lacks](const std::string&, const GraphModule& each) {
    lacks = lacks || std::ranges::any_of(each.graph().nodes(), [](const Node* node) {
              return node->op() != Op::kGetAttr && node->has_users() && !node->value().is_known();
            });
  });
  return lacks;
}

std::vector<Range> RangesOf(const GraphModule& module, const Notes& notes) {
  const std::map<std::string, Symbol> symbols = inference::SymbolsOf(module.graph());
  std::vector<Range> ranges;
  std::set<std::string> bounded;
  for (const Range& range : ReadRanges(module, symbols)) {
    bool is_in_use = true;
    range.size.ForEachSymbol([&](const Symbol& symbol) {
      is_in_use &= symbols.contains(symbol.name) || notes.spare_symbols.contains(symbol.name);
    });
    if (is_in_use) ranges.push_back(range);
    bounded.insert(range.size.ToString());
  }
  for (const auto& [name, symbol] : symbols) {
    if (!bounded.contains(name)) ranges.push_back({Expr(symbol), symbol.lower, symbol.upper});
  }
  return ranges;
}

}  // namespace

InputChecks TakeInputChecks(GraphModule& module) {
  InputChecks checks{.contracts = ContractsInForce(module)};
  const std::optional<Guards> guards = FindGuards(module);
  const std::vector<Node*> calls = module.graph().FindNodes(Op::kCallModule, kGuardsModule);
  if (!guards) {
    if (!calls.empty()) {
      Refuse(calls[0], "checks the inputs in a way that cannot be read, or after other calls");
    }
    checks.are_exports = !ContractsFromChecks(module).empty();
    module.Delete(kGuardsModule);
    return checks;
  }
  NodeMap<size_t> places(module.graph());
  size_t count = 0;
  for (const Node* node : module.graph().FindNodes(Op::kPlaceholder)) places[node] = count++;
  for (const Arg& guard : guards->list) {
    checks.guards.push_back(OverPlaceholders(guard[0].as_symbolic().expr, guards->call, places));
  }
  checks.are_exports = true;
  module.graph().EraseNode(calls[0]);
  if (calls.size() == 1) module.Delete(kGuardsModule);
  return checks;
}

void RecordProgramValues(GraphModule& module, std::span<const InputContract> contracts) {
  UpdateValues(module);
  const std::vector<Node*> inputs = module.graph().FindNodes(Op::kPlaceholder);
  std::vector<Value> values;
  values.reserve(inputs.size());
  for (const Node* input : inputs) values.push_back(RecordedValue(input->meta()));
  const bool uses_contracts = !CoversContracts(values, contracts);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (uses_contracts && contracts[i].promises_anything()) {
      values[i] = ExampleOf(contracts[i].value(), values[i]);
    }
    if (!values[i].is_known()) {
      Refuse(inputs[i], "has no known shape; record the inputs' with record_shapes, or '--input'");
    }
    if (values[i].is_sequence()) {
      Refuse(inputs[i], "takes a list or a tuple; give each of its items a placeholder");
    }
  }

  inference::Inputs start{.substitution = TorchsSymbols(module, values, uses_contracts)};
  if (!uses_contracts && start.substitution.renamed.empty() && !LacksValues(module)) return;
  for (const Value& value : values) {
    start.values.push_back(
        inference::WithUsualStrides(inference::Substituted(value, start.substitution)));
  }
  start.is_given.assign(values.size(), uses_contracts);
  RecordValues(module, start);
}

void DescribeInputs(const GraphModule& module, const InputChecks& checks, const Notes& notes,
                    Program& program) {
  program.ranges = RangesOf(module, notes);
  std::vector<Value> values;
  for (const Node* input : module.graph().FindNodes(Op::kPlaceholder)) {
    if (input->input_spec().kind == InputKind::kUser) values.push_back(input->value());
  }
  std::vector<Expr> guards = checks.guards;
  if (!checks.are_exports) {
    guards = GuardsOfContracts(checks.contracts);
  } else if (guards.empty() && notes.unchecked_guards) {
    program.has_sample_inputs = false;
    guards = *notes.unchecked_guards;
  }

  const auto hash = [](const Expr& expr) { return expr.Hash(); };
  const std::vector<Expr> implied = ImpliedGuards(values, program.ranges);
  absl::flat_hash_set<Expr, decltype(hash)> known(implied.begin(), implied.end());
  for (const Expr& guard : guards) {
    if (known.insert(guard).second) program.guards.push_back(guard);
  }
}

}  // namespace fxir::internal::pt2
