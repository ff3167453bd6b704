// Export's guards are conditions over `Input(i)` and `Size(Input(i), axis)`, where `i` counts the
// arguments of their call. Any other graph gets ATen's own asserts, which every backend knows.

#include "fxir/passes/transforms/internal/added_checks.h"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/internal/shapes/contracts.h"
#include "fxir/passes/analysis/internal/shapes/inputs.h"

namespace fxir::internal {
namespace {

using inference::IntegersOf;

// The item of `items` that a guard's `index` names, or null.
template <typename T>
const T* ItemAt(const std::vector<T>& items, const Expr& index) {
  const bool exists =
      index.is_int() && index.as_int() >= 0 && std::cmp_less(index.as_int(), items.size());
  return exists ? &items[index.as_int()] : nullptr;
}

// A guard's condition for these arguments. Nothing if it reads what they leave unknown.
std::optional<Expr> ConditionFor(const Expr& expr, const std::vector<Value>& arguments) {
  if (expr.kind() != Expr::Kind::kCall) return expr;
  const bool is_size = expr.function() == "Size" && expr.operands().size() == 2;
  const Expr& input = is_size ? expr.operands()[0] : expr;
  if (input.function() == "Input" && input.operands().size() == 1) {
    const Value* value = ItemAt(arguments, input.operands()[0]);
    if (value == nullptr || value->is_tensor() != is_size) return std::nullopt;
    const std::vector<Expr> integers = IntegersOf(*value);
    const Expr* integer = ItemAt(integers, is_size ? expr.operands()[1] : Expr(0));
    return integer != nullptr ? std::optional(*integer) : std::nullopt;
  }
  std::vector<Expr> operands;
  for (const Expr& operand : expr.operands()) {
    std::optional<Expr> known = ConditionFor(operand, arguments);
    if (!known) return std::nullopt;
    operands.push_back(*std::move(known));
  }
  return Expr(expr.function(), std::move(operands));
}

// The guards for the sizes that have become numbers, in torch's wording.
void AppendGuards(const Node* input, size_t place, const Value& before, const Value& after,
                  std::vector<Arg>& guards) {
  const std::vector<Expr> old_sizes = IntegersOf(before);
  const std::vector<Expr> sizes = IntegersOf(after);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!sizes[axis].is_int() || sizes[axis] == old_sizes[axis]) continue;
    const Expr argument("Input", {place});
    const Expr condition(
        "Eq", {after.is_tensor() ? Expr("Size", {argument, axis}) : argument, sizes[axis]});
    const std::string message =
        Cat("Guard failed: ", input->target().str(),
            after.is_tensor() ? Cat(".size()[", axis, "]") : "", " == ", sizes[axis].as_int());
    guards.push_back(Tuple{SymbolicNumber{NumberType::kBool, condition}, message});
  }
}

// Writes asserts ahead of the first call that is no guard.
class AssertWriter {
 public:
  AssertWriter(Graph& graph, const Node* guards) : graph_(graph) {
    for (Node* node : graph.nodes()) {
      if (node->op() == Op::kPlaceholder || node == guards) last_ = node;
    }
  }

  // Each symbol's first holder is what the other sizes of that name are compared with.
  void NoteHolder(Node* input, const Value& promised) {
    const std::vector<Expr> sizes = IntegersOf(promised);
    for (size_t axis = 0; promised.is_tensor() && axis < sizes.size(); ++axis) {
      if (sizes[axis].kind() != Expr::Kind::kSymbol) continue;
      holders_.try_emplace(sizes[axis].symbol().name, input, axis);
    }
  }

  void Assert(Node* input, const Value& promised) {
    const std::vector<Expr> integers = IntegersOf(promised);
    if (!promised.is_tensor()) {
      if (integers.empty() || !integers[0].is_int()) return;
      const int64_t value = integers[0].as_int();
      Add("torch.ops.aten.sym_constrain_range.default", {input}, {{"min", value}, {"max", value}});
      return TieContractTo(last_, input);
    }
    std::vector<Arg> sizes;
    for (const Expr& size : integers) {
      if (size.is_int()) {
        sizes.emplace_back(size.as_int());
        continue;
      }
      const auto [holder, axis] = size.kind() == Expr::Kind::kSymbol
                                      ? holders_.at(size.symbol().name)
                                      : std::pair(input, sizes.size());
      sizes.emplace_back(Add("torch.ops.aten.sym_size.int", {holder, axis}, {}));
      const std::vector<Expr> recorded = IntegersOf(holder->value());
      if (axis >= recorded.size()) continue;
      last_->SetMeta({.value = inference::NumberValue(NumberType::kInt, recorded[axis]),
                      .value_key = holder->meta().value_key});
    }
    Add("torch.ops.aten._assert_tensor_metadata.default", {input, List(sizes)},
        {{"dtype", promised.tensor().dtype}});
    TieContractTo(last_, input);
  }

 private:
  Node* Add(const char* target, const std::vector<Arg>& args, const std::vector<Kwarg>& kwargs) {
    const InsertionScope scope = graph_.InsertingAfter(last_);
    return last_ = graph_.CallFunction(target, args, kwargs);
  }

  Graph& graph_;
  Node* last_ = nullptr;
  std::map<std::string, std::pair<Node*, size_t>> holders_;
};

}  // namespace

void RequireGuardsToPass(const GraphModule& module, std::span<const InputContract> contracts) {
  const std::optional<Guards> guards = FindGuards(module);
  if (!guards) return;
  NodeMap<Value> promised;
  auto contract = contracts.begin();
  for (const Node* node : module.graph().FindNodes(Op::kPlaceholder)) {
    promised[node] = contract++->value();
  }
  std::vector<Value> arguments;
  for (const Arg& arg : guards->call->args()) {
    arguments.push_back(arg.is_node() ? promised[arg.as_node()] : Value());
  }
  for (const Arg& guard : guards->list) {
    if (guard.size() < 2 || guard[0].kind() != Arg::Kind::kSymbolic) continue;
    const std::optional<Expr> condition = ConditionFor(guard[0].as_symbolic().expr, arguments);
    if (!condition || condition->Simplify() != Expr(Number(false))) continue;
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot specialize: the graph's guards refuse these sizes",
                    guard[1].is_string() ? Cat(": ", guard[1].text()) : ""));
  }
}

size_t EnforceContracts(GraphModule& module, std::span<const InputContract> before,
                        std::span<const InputContract> after) {
  const std::vector<Node*> inputs = module.graph().FindNodes(Op::kPlaceholder);
  const std::optional<Guards> guards = FindGuards(module);
  std::vector<Arg> conditions;
  NodeMap<std::optional<size_t>> places;
  if (guards) {
    conditions.assign(guards->list.begin(), guards->list.end());
    const Arg args = guards->call->args();
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i].is_node()) places[args[i].as_node()] = i;
    }
  }
  AssertWriter writer(module.graph(), guards ? guards->call : nullptr);
  for (const bool is_old : {true, false}) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (before[i].promises_anything() == is_old) writer.NoteHolder(inputs[i], after[i].value());
    }
  }
  size_t narrowed = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i]->SetContract(after[i]);
    if (after[i] == before[i]) continue;
    ++narrowed;
    // Guards check neither rank nor dtype, so they do only where those were promised before.
    if (places[inputs[i]] && before[i].promises_anything()) {
      AppendGuards(inputs[i], *places[inputs[i]], before[i].value(), after[i].value(), conditions);
    } else {
      writer.Assert(inputs[i], after[i].value());
    }
  }
  if (guards && conditions.size() > guards->list.size()) {
    module.FindSubmodule(guards->call->target())
        ->settings()
        .Set("guards", Arg::Object(guards->list.reference(), conditions));
  }
  return narrowed;
}

void AssertRank(Node* tensor, size_t rank, Node* user, std::string_view pass) {
  Graph& graph = user->graph();
  const InsertionScope scope = graph.InsertingBefore(user);
  Node* is_right = graph.CallFunction("operator.eq", {graph.CallMethod("dim", {tensor}), rank});
  graph.CallFunction("torch._assert",
                     {is_right, Cat("after ", pass, ", the input of '", user->name(), "' needs ",
                                    rank, " dimensions")});
}

}  // namespace fxir::internal
