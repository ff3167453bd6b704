// Removing makes each call hand its token on untouched, so that the token at last goes straight
// from a placeholder to the output, where both are dropped.

#include "fxir/interop/pt2/internal/tokens.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/internal/edit/nodes.h"

namespace fxir::internal::pt2 {
namespace {

constexpr std::string_view kWithEffects = "torch.ops.higher_order.with_effects";
constexpr std::string_view kInvokeSubgraph = "torch.ops.higher_order.invoke_subgraph";

[[noreturn]] void RefuseUse(const Node* node, const Node* user) {
  throw Error(ErrorCode::kUnsupported,
              Cat("cannot remove the token of '", node->name(), "': '", user->name(), "' uses it"),
              user->name());
}

void Replace(Node* node, Node* replacement) {
  node->ReplaceAllUsesWith(replacement);
  node->graph().EraseNode(node);
}

Value WithoutFirst(const Value& value) {
  if (value.items().empty()) return {};
  return Value::Tuple({value.items().begin() + 1, value.items().end()});
}

// Gives the users of `wrapped[0]` the token, and those of the other items the results of `call`.
void RedirectItems(Node* wrapped, Node* token, Node* call, bool has_one_result) {
  for (Node* user : wrapped->users()) {
    if (!TakesItem(user)) RefuseUse(wrapped, user);
    const int64_t index = user->arg(1).as_int();
    if (index == 0 || has_one_result) {
      Replace(user, index == 0 ? token : call);
    } else {
      user->SetArgs({call, index - 1});
    }
  }
}

void Unwrap(Node* node, OperatorNames& operators) {
  Graph& graph = node->graph();
  const Arg args = node->args();
  const Reference function = args[1].reference();
  const std::span<const Value> items = node->value().items();
  const bool has_one_result = items.size() <= 2;
  const InsertionScope scope = graph.InsertingBefore(node);
  Node* call =
      graph.CallFunction(function.str(), std::span(args.begin() + 2, args.end()), node->kwargs());
  call->SetMeta(WithValue(node->meta(), items.size() == 2   ? items[1]
                                        : items.size() == 1 ? Value::Scalar(nullptr)
                                                            : WithoutFirst(node->value())));
  RedirectItems(node, args[0].as_node(), call, has_one_result);
  graph.EraseNode(node);
  operators.insert(function.str());
}

// `invoke_subgraph(graph, name, token, ...)`
void DropTokenArgument(Node* node) {
  const Arg old = node->args();
  RedirectItems(node, old[2].as_node(), node, false);
  std::vector<Arg> args(old.begin(), old.end());
  args.erase(args.begin() + 2);
  node->SetArgs(args);
  node->SetMeta(WithValue(node->meta(), WithoutFirst(node->value())));
}

// Drops the results at `places`, and then `tokens`.
void DropEnds(GraphModule& module, std::span<Node* const> tokens, const std::vector<bool>& places) {
  Node* output = module.graph().output_node();
  const Arg results = output->arg(0);
  std::vector<Arg> kept;
  for (size_t i = 0; i < results.size(); ++i) {
    if (i >= places.size() || !places[i]) kept.push_back(results[i]);
  }
  output->SetArgs({Tuple(kept)});
  output->SetMeta(WithValue(output->meta(), {}));
  for (Node* token : tokens) {
    if (token->has_users()) RefuseUse(token, token->users()[0]);
    module.graph().EraseNode(token);
  }
}

void DropFromSignature(GraphModule& module) {
  const GraphSignature signature = module.signature();
  std::vector<Node*> tokens;
  for (const auto& [node, spec] : signature.inputs) {
    if (spec.kind == InputKind::kToken) tokens.push_back(node);
  }
  if (tokens.empty()) return;
  std::vector<bool> places;
  std::vector<OutputSpec> specs;
  for (const OutputSpec& spec : signature.outputs) {
    places.push_back(spec.kind == OutputKind::kToken);
    if (!places.back()) specs.push_back(spec);
  }
  DropEnds(module, tokens, places);
  module.set_output_specs(std::move(specs));
}

Node* Item(Node* call, int64_t index, const Value& value) {
  Node* item = call->graph().CallFunction("operator.getitem", {call, index});
  item->SetMeta(WithValue(call->meta(), value));
  return item;
}

// Returns the next token.
Node* Wrap(Node* node, Node* token) {
  Graph& graph = node->graph();
  const Arg old = node->args();
  std::vector<Arg> args = {token, Arg::Function(node->target().str())};
  args.insert(args.end(), old.begin(), old.end());
  const Value result = node->value().is_known() ? node->value() : Value::Scalar(nullptr);
  const bool has_one_result = result.kind() != Value::Kind::kTuple;
  std::vector<Value> items = {token->value()};
  if (has_one_result) {
    items.push_back(result);
  } else {
    items.insert(items.end(), result.items().begin(), result.items().end());
  }

  const InsertionScope scope = graph.InsertingBefore(node);
  Node* call = graph.CallFunction(kWithEffects, args, node->kwargs());
  call->SetMeta(WithValue(node->meta(), Value::Tuple(std::move(items))));
  Node* next = Item(call, 0, token->value());
  if (!has_one_result) {
    for (Node* user : node->users()) user->SetArgs({call, user->arg(1).as_int() + 1});
  } else if (node->has_users()) {
    node->ReplaceAllUsesWith(Item(call, 1, result));
  }
  graph.EraseNode(node);
  return next;
}

}  // namespace

bool TakesToken(const Node* node) { return CallsFunction(node, kWithEffects); }

OperatorNames RemoveTokens(GraphModule& module) {
  std::vector<GraphModule*> graphs;
  module.ForEachGraph(
      [&graphs](const std::string&, GraphModule& each) { graphs.push_back(&each); });
  OperatorNames operators;
  absl::flat_hash_set<const GraphModule*> had_token;
  for (GraphModule* each : std::views::reverse(graphs)) {
    for (Node* node : each->graph().FindNodes(Op::kCallFunction)) {
      if (node->is_erased()) continue;
      if (TakesToken(node)) {
        Unwrap(node, operators);
        had_token.insert(each);
      } else if (CallsFunction(node, kInvokeSubgraph) &&
                 std::ranges::any_of(GraphsCalledBy(node), [&](const GraphModule* callee) {
                   return had_token.contains(callee);
                 })) {
        DropTokenArgument(node);
        had_token.insert(each);
      }
    }
    if (each == &module) {
      DropFromSignature(module);
    } else if (had_token.contains(each) && each->graph().output_node() != nullptr) {
      Node* const token = each->graph().output_node()->arg(0)[0].as_node();
      DropEnds(*each, {&token, 1}, {true});
    }
  }
  return operators;
}

void AddTokens(GraphModule& module, const OperatorNames& operators) {
  if (operators.empty()) return;
  Graph& graph = module.graph();
  Node* token = nullptr;
  for (Node* node : graph.FindNodes(Op::kCallFunction)) {
    if (!operators.contains(node->target().str())) continue;
    if (token == nullptr) {
      const InsertionScope scope = graph.InsertingBefore(nullptr);
      token = graph.Placeholder("token");
      token->SetInputSpec({InputKind::kToken});
      token->SetValue(TensorType{.sizes = {0}, .strides = std::vector<Expr>{1}});
    }
    token = Wrap(node, token);
  }
  if (token == nullptr) return;
  std::vector<OutputSpec> specs = module.signature().outputs;
  specs.insert(specs.begin(), {OutputKind::kToken});
  const Arg old = graph.output_node()->arg(0);
  std::vector<Arg> results = {token};
  results.insert(results.end(), old.begin(), old.end());
  graph.output_node()->SetArgs({Tuple(results)});
  module.set_output_specs(std::move(specs));
}

}  // namespace fxir::internal::pt2
