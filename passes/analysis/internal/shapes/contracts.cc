// A lapse is found when the contract is read, so that no edit has to watch for one.

#include "fxir/passes/analysis/internal/shapes/contracts.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/input_checks.h"
#include "fxir/passes/analysis/internal/shapes/values.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir::internal {
namespace {

constexpr std::string_view kTiedKey = "fxir_input_check";

bool IsTied(const Node* node) { return node->meta().extra.Contains(kTiedKey); }

// The nodes that a check is given. Split may have moved it into a nested graph, so an argument
// counts if the callee's parameter does.
class CheckedValues {
 public:
  explicit CheckedValues(bool (*is_check)(const Node*)) : is_check_(is_check) {}

  bool Contains(const Node* node) {
    Visit(node->graph());
    return checked_.contains(node);
  }

 private:
  void Visit(const Graph& graph) {
    if (!visited_.insert(&graph).second) return;
    absl::flat_hash_set<const Node*> users;
    for (const Node* input : graph.FindNodes(Op::kPlaceholder)) {
      for (const Node* user : input->users()) {
        if (users.insert(user).second) VisitUser(user);
      }
    }
  }

  void VisitUser(const Node* user) {
    if (is_check_(user)) {
      for (const Node* input : user->inputs()) checked_.insert(input);
      return;
    }
    const Module* called = user->op() == Op::kCallModule ? SubmoduleOf(user) : nullptr;
    const GraphModule* callee = called != nullptr ? called->as_graph_module() : nullptr;
    if (callee == nullptr) return;
    const std::vector<Node*> parameters = callee->graph().FindNodes(Op::kPlaceholder);
    const Arg args = user->args();
    for (size_t i = 0; i < std::min(parameters.size(), args.size()); ++i) {
      if (args[i].is_node() && Contains(parameters[i])) checked_.insert(args[i].as_node());
    }
  }

  bool (*is_check_)(const Node*);
  absl::flat_hash_set<const Graph*> visited_;
  absl::flat_hash_set<const Node*> checked_;
};

// Whether the checks demand each fixed size that `promised` has. Export's hook compares with the
// recorded values, so it demands others once those are replaced.
bool Enforces(const Value& checked, const Value& promised) {
  if (!checked.is_tensor() || !promised.is_tensor()) return true;
  return checked.tensor().dtype == promised.tensor().dtype &&
         std::ranges::equal(checked.tensor().sizes, promised.tensor().sizes,
                            [](const Expr& a, const Expr& b) { return !b.is_int() || a == b; });
}

}  // namespace

std::vector<InputContract> ContractsInForce(const GraphModule& module) {
  const bool has_guards = module.FindSubmodule(kGuardsModule) != nullptr;
  const Contracts from_checks = ContractsFromChecks(module);
  absl::flat_hash_map<const Node*, InputContract> checked(from_checks.begin(), from_checks.end());
  CheckedValues guarded(IsExportGuard);
  CheckedValues asserted(IsTied);
  std::vector<InputContract> contracts;
  for (const Node* node : module.graph().FindNodes(Op::kPlaceholder)) {
    const InputContract contract = node->contract();
    const bool holds = contract.promises_anything() &&
                       (IsTied(node) ? asserted.Contains(node)
                                     : (!has_guards || guarded.Contains(node)) &&
                                           Enforces(checked[node].value(), contract.value()));
    contracts.push_back(holds ? contract : InputContract());
  }
  return contracts;
}

Value PromisedValue(const InputContract& contract) {
  Value value = inference::Substituted(contract.value(), {});
  if (!value.is_tensor() || contract.level() != InputContract::Level::kStrides) return value;
  TensorType type = value.tensor();
  type.offset = Dim::Unknown().ToExpr();
  return type;
}

void ClearLapsedContracts(GraphModule& module) {
  const std::vector<InputContract> contracts = ContractsInForce(module);
  auto contract = contracts.begin();
  for (Node* node : module.graph().FindNodes(Op::kPlaceholder)) node->SetContract(*contract++);
}

bool DetachContractsFromChecks(GraphModule& module) {
  ClearLapsedContracts(module);
  for (Node* node : module.graph().FindNodes(Op::kPlaceholder)) {
    if (!IsTied(node)) continue;
    Meta meta = node->meta();
    meta.extra.Erase(kTiedKey);
    node->SetMeta(std::move(meta));
  }
  return module.hooks().Erase(kExportHook);
}

bool IsCheckOfContract(const Node* node) { return node->is_call() && IsTied(node); }

void TieContractTo(Node* check, Node* placeholder) {
  for (Node* node : {check, placeholder}) {
    Meta meta = node->meta();
    meta.extra.Set(kTiedKey, true);
    node->SetMeta(std::move(meta));
  }
}

}  // namespace fxir::internal
