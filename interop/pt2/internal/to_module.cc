// From a program to the nodes and table of torch's `program.module()`.

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/interop/pt2/internal/guard_text.h"
#include "fxir/interop/pt2/internal/input_guards.h"
#include "fxir/interop/pt2/internal/input_paths.h"
#include "fxir/interop/pt2/internal/notes.h"
#include "fxir/interop/pt2/internal/program.h"
#include "fxir/interop/pt2/internal/tokens.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/shapes/inputs.h"
#include "fxir/passes/analysis/internal/shapes/values.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/operators/internal/bind/resolver.h"
#include "fxir/passes/transforms/lift.h"
#include "fxir/serialization/internal/text/literals.h"

namespace fxir::internal::pt2 {
namespace {

Notes NotesOn(const Program& program) {
  Notes notes{.calls = program.calls, .dialects = program.dialects, .extras = program.extras};
  for (const auto& [node, spec] : program.module->signature().inputs) {
    if (!spec.path.empty() && node->name() != LiftedName(spec)) {
      notes.input_names[spec.path] = node->name();
    }
  }
  if (!program.ranges.empty()) {
    const std::map<std::string, Symbol> used = inference::SymbolsOf(program.module->graph());
    for (const Range& range : program.ranges) {
      range.size.ForEachSymbol([&](const Symbol& symbol) {
        if (!used.contains(symbol.name)) notes.spare_symbols.insert(symbol.name);
      });
    }
  }
  if (!program.has_sample_inputs) notes.unchecked_guards = program.guards;
  return notes;
}

// A reader makes a node for each result of a call, used or not. torch drops those of a functional
// program here.
void DropUnusedItems(GraphModule& module, const std::vector<ModuleCall>& calls) {
  std::set<std::string> named;
  for (const ModuleCall& call : calls) {
    if (!call.signature) continue;
    for (const Argument& each : call.signature->inputs) named.insert(each.name);
    for (const Argument& each : call.signature->outputs) named.insert(each.name);
  }
  module.ForEachGraph([&named](const std::string&, GraphModule& each) {
    for (Node* node : each.graph().FindNodes(Op::kCallFunction)) {
      if (!node->has_users() && TakesItem(node) && !named.contains(node->name())) {
        each.graph().EraseNode(node);
      }
    }
  });
}

// Names the nodes as a copy of the graph would in FX: the names of erased nodes are free again, and
// `input`, which Python reserves, becomes `input_1`.
void RenewNames(Graph& graph) {
  NameTable& names = Access::State(graph).names;
  names.ReleaseAll();
  for (const Node* node : graph.nodes()) names.Take(NameOf(node));
  for (Node* input : graph.FindNodes(Op::kPlaceholder)) {
    if (!IsReservedName(input->name())) continue;
    Access::SetName(input, names.TakeFirstFree(names.MakeCandidate(input->name())));
  }
}

// A guard's message calls `L['x'][0]` plain `x[0]`.
std::string WithoutScope(std::string_view path) {
  const size_t end = path.find(']');
  const auto name = end == std::string_view::npos || !path.starts_with("L[")
                        ? std::nullopt
                        : text::Unquote(path.substr(2, end - 2));
  return name ? Cat(*name, path.substr(end + 1)) : std::string(path);
}

void AddGuardsCall(const Program& program, const std::vector<Node*>& inputs) {
  GraphModule& module = *program.module;
  std::vector<std::string> paths =
      program.input_paths.empty() ? InputPaths(module.convention()) : program.input_paths;
  std::ranges::transform(paths, paths.begin(), WithoutScope);
  std::vector<Value> values;
  values.reserve(inputs.size());
  for (const Node* input : inputs) values.push_back(input->value());
  std::vector<Expr> conditions = ImpliedGuards(values, program.ranges);
  conditions.insert(conditions.end(), program.guards.begin(), program.guards.end());
  std::vector<Arg> guards;
  guards.reserve(conditions.size());
  for (const Expr& condition : conditions) {
    guards.push_back(Tuple{SymbolicNumber{NumberType::kBool, condition},
                           Cat("Guard failed: ", PrintGuard(condition, paths))});
  }
  module.AddSubmodule(kGuardsModule, Module::Create(kExportGuardType,
                                                    {{"guards", Arg::Object("fxir.guards", guards)},
                                                     {"_is_impure", true}}));

  Graph& graph = module.graph();
  const InsertionScope scope = graph.InsertingAfter(inputs.back());
  Node* call = graph.CallModule(kGuardsModule, std::vector<Arg>(inputs.begin(), inputs.end()));
  for (const Node* node : graph.nodes()) {
    if (node->op() != Op::kCallFunction || node->meta().scope.empty()) continue;
    call->SetMeta({.scope = node->meta().scope});
    break;
  }
}

// What torch's module has besides its graph and weights.
void AddChecks(const Program& program, const std::vector<Node*>& inputs) {
  GraphModule& module = *program.module;
  module.set_type({"torch.export._unlift", "_StatefulGraphModule"});
  module.set_name("GraphModule");
  module.set_origin(nullptr);
  module.hooks().Set(kExportHook, true);
  WriteRanges(program.ranges, module);
  module.settings().Set("validate_inputs", true);
  for (const char* method : {"train", "eval"}) {
    module.settings().Set(method, Arg::Object("fxir.mode_switch", {}));
  }
  if (program.has_sample_inputs && !inputs.empty()) AddGuardsCall(program, inputs);
  module.ForEachModule([](const std::string&, Module& each) { each.set_is_snapshot(true); });
  for (const auto& [node, contract] : ContractsFromChecks(module)) node->SetContract(contract);
}

}  // namespace

std::shared_ptr<GraphModule> ToModule(Program program) {
  GraphModule& module = *program.module;
  Notes notes = NotesOn(program);
  CallingConvention convention = module.convention();
  convention.arg_names = ParameterNames(convention);
  module.set_convention(std::move(convention));

  notes.ordered_operators = RemoveTokens(module);
  if (!program.dialects.empty() && program.dialects[0] == kTrainingDialect) {
    module.meta().Set(kMayWriteKey, true);
  } else {
    DropUnusedItems(module, program.calls);
  }
  AcceptRecords(module);
  RenewNames(module.graph());
  Unlift(module);
  RenewNames(module.graph());  // So that `lift` can give the weights their names back.
  AddChecks(program, module.graph().FindNodes(Op::kPlaceholder));
  WriteNotes(notes, module);
  AcceptRecords(module);
  return std::move(program.module);
}

Argument ArgumentOf(const Arg& arg) {
  using Kind = Argument::Kind;
  if (!arg.is_node()) return {Kind::kConstant, "", arg};
  const Node* node = arg.as_node();
  const Node* call = TakesItem(node) && node->arg(1) == Arg(0) ? node->operand(0) : nullptr;
  if (node->input_spec().kind == InputKind::kToken || (call != nullptr && TakesToken(call))) {
    return {Kind::kToken, node->name()};
  }
  if (node->input_spec().kind == InputKind::kObject) return {Kind::kObject, node->name()};
  if (!node->value().is_scalar()) return {Kind::kTensor, node->name()};
  const Arg& scalar = node->value().scalar();
  if (scalar.kind() == Arg::Kind::kOpaque) return {Kind::kTensor, node->name()};  // A sparse one.
  const bool is_symbolic = scalar.kind() == Arg::Kind::kSymbolic;
  // A call stays a symbolic result though its number is known.
  if (!is_symbolic &&
      !(node->is_call() && (scalar.is_int() || scalar.is_float() || scalar.is_bool()))) {
    return {Kind::kConstant, node->name(), scalar};
  }
  const NumberType type = inference::AsNumber(node->value())->type;
  return {type == NumberType::kInt     ? Kind::kSymInt
          : type == NumberType::kFloat ? Kind::kSymFloat
                                       : Kind::kSymBool,
          node->name()};
}

}  // namespace fxir::internal::pt2
