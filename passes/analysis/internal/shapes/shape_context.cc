// The services that ShapeContext offers to rules.

#include <algorithm>
#include <utility>

#include "fxir/ir/internal/symbolic/polynomial.h"
#include "fxir/passes/analysis/internal/shapes/shape_rule.h"

namespace fxir::internal::inference {
namespace {

// The place among the graph's inputs of the one whose memory `result` shares.
std::optional<size_t> InputBehind(const Run& run, const Arg& result) {
  if (!result.is_node()) return std::nullopt;
  const Node* node = result.as_node();
  while (run.StepOf(node).view_of != nullptr) node = run.StepOf(node).view_of;
  if (node->op() != Op::kPlaceholder || !run.StepOf(node).value.is_tensor()) return std::nullopt;
  size_t place = 0;
  while ((node = node->prev()) != nullptr) place += node->op() == Op::kPlaceholder;
  return place;
}

}  // namespace

Dim ShapeContext::NewSize(const Dim& most) const {
  // As torch's own, it has no sign: sympy would fold the `u0 >= 0` that torch's passes assert.
  Symbol symbol{.name = "", .lower = int64_t{0}, .size_like = true};
  const int64_t upper = BoundsOf(most).upper;
  if (upper >= 0 && upper < INT64_MAX) symbol.upper = upper;
  const Dim size(environment_.NewSymbol(std::move(symbol)));
  known().AssumeAtMost(size, most);
  return size;
}

// As in torch, a truth is an integer that is compared with 1.
Value ShapeContext::NewNumber(NumberType type) const {
  if (type != NumberType::kBool) {
    return NumberValue(type, environment_.NewSymbol({.name = "", .type = type}));
  }
  return NumberValue(type, Expr("Eq", {NewSize(1).ToExpr(), 1}).Simplify());
}

Shape ShapeContext::Elementwise(const std::vector<Shape>& operands, DType dtype) const {
  Shape result{.dtype = dtype};
  for (const Shape& operand : operands) {
    result.sizes = Broadcast(result.sizes, operand.sizes);
    if (result.is_on_cpu()) result.device = operand.device;
  }
  return LaidOut(result, MemoryOrder(operands, result.sizes));
}

Value ShapeContext::View(Value result, Param of) const {
  step_.outcome.base = OperandOf(of);
  return result;
}

Value ShapeContext::Views(std::vector<Value> items, Param of) const {
  const std::optional<size_t> first = OperandOf(of);
  if (first && operands()[*first].is_sequence()) {
    step_.outcome.base = first;
  } else if (first && operands().size() - *first == items.size()) {
    for (size_t i = 0; i < items.size(); ++i) step_.outcome.item_bases.emplace_back(*first + i);
  }
  return Value::List(std::move(items));
}

Value ShapeContext::Itself(Param param) const {
  const Value value = Get(param);
  const std::optional<size_t> operand = OperandOf(param);
  step_.outcome.is_base_itself = operand && operands()[*operand] == value;
  return View(value, param);
}

Run& ShapeContext::RunGraph(std::string_view path, const std::vector<Value>& inputs) const {
  return step_.nested.emplace_back(environment_.RunNested(path, inputs));
}

Value ShapeContext::CallGraph(std::string_view path, size_t first) const {
  const Node* node = call().node();
  std::vector<Value> inputs;
  std::vector<std::optional<size_t>> operand_of_input;
  size_t next = 0;
  for (size_t i = 0; i < node->num_args(); ++i) {
    const Arg arg = node->arg(i);
    const size_t operand = next;
    const Value value = ValueOf(arg, [&](const Node*) { return operands()[next++]; });
    if (i < first) continue;
    inputs.push_back(value);
    operand_of_input.push_back(arg.is_node() ? std::optional(operand) : std::nullopt);
  }
  const Run& run = RunGraph(path, inputs);
  const Node* output = run.graph->output_node();
  if (output == nullptr || output->num_args() == 0) return run.result;
  const auto base_of = [&](const Arg& result) {
    const std::optional<size_t> input = InputBehind(run, result);
    return input && *input < inputs.size() ? operand_of_input[*input] : std::nullopt;
  };
  const Arg results = output->arg(0);
  step_.outcome.base = base_of(results);
  if (results.is_sequence()) {
    for (const Arg& result : results) step_.outcome.item_bases.push_back(base_of(result));
  }
  return run.result;
}

}  // namespace fxir::internal::inference
