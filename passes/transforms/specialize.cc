// Works out the new contracts and what they prove, which is the part that can fail. Only then does
// it record, fold and add checks.

#include "fxir/passes/transforms/specialize.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/shapes/contracts.h"
#include "fxir/passes/analysis/internal/shapes/proved.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/internal/lowering/general_rules.h"
#include "fxir/passes/transforms/internal/added_checks.h"
#include "fxir/passes/transforms/internal/narrowing.h"

namespace fxir {
namespace {

using internal::Evaluation;

// A plain number, or a tuple of them. A list is none, since its users could tell copies apart.
bool IsNumeric(const Value& value) {
  if (value.kind() == Value::Kind::kTuple) return std::ranges::all_of(value.items(), IsNumeric);
  return internal::inference::AsNumber(value) && !internal::inference::IsSymbolic(value);
}

// Replaces what one graph computes from sizes alone by constants.
class SizeFolder {
 public:
  SizeFolder(Graph& graph, internal::ProvedValues& proved, bool is_outermost)
      : graph_(graph), resolver_(graph), is_outermost_(is_outermost) {
    for (Node* node : graph.nodes()) {
      const Call call = resolver_.CallOf(node);
      if (const std::optional<bool> passes = OutcomeOfCheck(call)) {
        if (*passes) idle_.push_back(node);
        // A nested graph may be a branch that is never taken.
        if (!*passes && is_outermost) {
          throw Error(ErrorCode::kInvalidArgument,
                      internal::Cat("cannot specialize: the check '", node->name(),
                                    "' fails for these sizes"),
                      node->name());
        }
      } else if (node->op() == Op::kPlaceholder || ComputesFromSizes(call)) {
        constants_[node] = ConstantInEveryRun(node, proved);
        if (constants_[node] && node->is_call()) idle_.push_back(node);
      }
    }
  }

  // Returns how many nodes went.
  size_t Apply() {
    for (Node* node : graph_.nodes()) PutConstantsInto(node);
    const size_t before = graph_.size();
    for (Node* node : std::views::reverse(idle_)) {
      if (!node->has_users()) graph_.EraseNode(node);
    }
    return before - graph_.size();
  }

 private:
  bool HasConstantOperands(const Node* node) const {
    return std::ranges::all_of(node->inputs(),
                               [&](const Node* input) { return constants_[input].has_value(); });
  }

  // Nothing unless it asserts a condition that has become constant.
  std::optional<bool> OutcomeOfCheck(const Call& call) const {
    const Node* node = call.node();
    if (call.effects() != Effects{.checks = true} || call.module() != nullptr ||
        node->num_args() == 0 || !node->arg(0).is_node() || !HasConstantOperands(node)) {
      return std::nullopt;
    }
    const Arg& condition = *constants_[node->arg(0).as_node()];
    return condition.is_bool() ? std::optional(condition.as_bool()) : std::nullopt;
  }

  // An element's size follows the dtype, which `.half()` on the module may change. `n += 1` counts
  // as a write, but a number has nothing to write to.
  bool ComputesFromSizes(const Call& call) const {
    if (!call.is_known() || call.module() != nullptr) return false;
    const bool is_pure = call.effects().is_pure();
    if (call.has(Trait::kReadsMetadata)) return is_pure && call.name() != "element_size";
    return (is_pure || (call.is_python_operator() && call.is_in_place())) &&
           HasConstantOperands(call.node());
  }

  static std::optional<Arg> ConstantInEveryRun(const Node* node, internal::ProvedValues& proved) {
    std::optional<Arg> common;
    const bool is_constant = proved.Always(node, [&](const Evaluation& each) {
      const std::optional<Arg> constant =
          IsNumeric(each.result()) ? internal::lowering::AsArgument(each.result()) : std::nullopt;
      const bool may_read_strides = !each.has_fixed_strides && each.Input().is_tensor() &&
                                    each.Input().tensor().strides.has_value();
      if (!common) common = constant;
      return constant && constant == common && !may_read_strides;
    });
    return is_constant ? common : std::nullopt;
  }

  void PutConstantsInto(Node* user) {
    const Call call = resolver_.CallOf(user);
    // The contract rests on the checks of the inputs, so it must not decide those.
    const bool checks_inputs = is_outermost_ && call.effects().checks && !call.effects().unknown;
    // Only torch's operators are sure not to tell a tuple from a torch.Size.
    const bool takes_tuples = !call.overload().empty() && !call.is_python_operator();
    const Node* variable =
        internal::NeedsNodeFirst(user) && user->num_operands() > 0 ? user->operand(0) : nullptr;
    const auto is_replaced = [&](const Node* input) {
      return constants_[input] && input != variable &&
             (takes_tuples || !constants_[input]->is_sequence()) &&
             !(checks_inputs && input->op() == Op::kPlaceholder);
    };
    if (std::ranges::none_of(user->inputs(), is_replaced)) return;
    internal::ReplaceInputs(
        user, [&](Node* input) { return is_replaced(input) ? *constants_[input] : Arg(input); });
  }

  Graph& graph_;
  internal::Resolver resolver_;
  const bool is_outermost_;
  NodeMap<std::optional<Arg>> constants_;
  std::vector<Node*> idle_;  // The constant calls and the checks that pass, in order.
};

}  // namespace

PassResult Specialize(GraphModule& module, const SpecializeOptions& options) {
  module.Lint();
  const internal::Narrowing narrowing = internal::NarrowContracts(module, options);
  internal::RequireGuardsToPass(module, narrowing.contracts);
  internal::ProvedValues proved(module, narrowing.contracts);
  std::vector<std::unique_ptr<SizeFolder>> folders;
  module.ForEachGraph([&](const std::string&, GraphModule& each) {
    folders.push_back(std::make_unique<SizeFolder>(each.graph(), proved, &each == &module));
  });

  const std::vector<InputContract> before = internal::ContractsInForce(module);
  RecordShapes(module, narrowing.shapes);
  PassResult result;
  for (const std::unique_ptr<SizeFolder>& folder : folders) result.changes += folder->Apply();
  result.changes += internal::EnforceContracts(module, before, narrowing.contracts);
  internal::AcceptRecords(module);  // A size that became a constant changes no value.
  return result;
}

}  // namespace fxir
