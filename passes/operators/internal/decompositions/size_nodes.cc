// Recursion here is bounded by kMaxExprDepth.

#include "fxir/passes/operators/internal/decompositions/size_nodes.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <variant>
#include <vector>

#include "fxir/ir/internal/symbolic/polynomial.h"
#include "fxir/passes/operators/internal/decompositions/context.h"
#include "fxir/passes/operators/internal/decompositions/emitter_state.h"

namespace fxir::internal::lowering {
namespace {

// For each of Expr's functions, the one that an exported program calls.
constexpr std::pair<std::string_view, std::string_view> kFunctions[] = {
    {"Add", "operator.add"},
    {"And", "operator.and_"},
    {"CeilToInt", "math.ceil"},
    {"CleanDiv", "operator.floordiv"},
    {"Eq", "operator.eq"},
    {"FloatPow", "operator.pow"},
    {"FloatTrueDiv", "operator.truediv"},
    {"FloorDiv", "operator.floordiv"},
    {"FloorToInt", "math.floor"},
    {"Ge", "operator.ge"},
    {"Gt", "operator.gt"},
    {"IntTrueDiv", "operator.truediv"},
    {"Le", "operator.le"},
    {"Lt", "operator.lt"},
    {"Max", "torch.sym_max"},
    {"Min", "torch.sym_min"},
    {"Mod", "operator.mod"},
    {"Mul", "operator.mul"},
    {"Ne", "operator.ne"},
    {"Not", "torch.sym_not"},
    {"OpaqueUnaryFn_sqrt", "torch._sym_sqrt"},
    {"Or", "operator.or_"},
    {"Pow", "operator.pow"},
    {"PowByNatural", "operator.pow"},
    {"PythonMod", "operator.mod"},
    {"Rational", "operator.truediv"},
    {"ToFloat", "torch.sym_float"},
    {"TruncToInt", "math.trunc"}};

// Empty if there is none.
std::string_view PythonFunction(std::string_view function) {
  const auto* found = std::ranges::find(kFunctions, function, [](auto each) { return each.first; });
  return found != std::end(kFunctions) ? found->second : "";
}

// The `s` of a size `a*s + b`, or null.
const Atom* LinearSymbol(const Dim& size) {
  const Polynomial* sum = Polynomial::Of(size);
  if (sum == nullptr || sum->terms.empty() || sum->terms.size() > 2) return nullptr;
  const Atom* atom = OnlyAtom(sum->terms[0]);
  const bool is_linear = sum->terms.size() == 1 || sum->terms[1].atoms.empty();
  return is_linear && atom != nullptr && atom->kind == Atom::Kind::kSymbol ? atom : nullptr;
}

}  // namespace

bool IsSizeFunction(std::string_view function) {
  return std::ranges::any_of(kFunctions, [&](auto each) { return each.second == function; });
}

void SizeNodes::Offer(Node* node, const Value& value) {
  is_offered_[node] = true;
  if (inference::IsKind(value, Arg::Kind::kSymbolic)) {
    return Enter(numbers_, value.scalar().as_symbolic().expr, {node});
  }
  if (!value.is_tensor()) return;
  const std::vector<Expr>& sizes = value.tensor().sizes;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Expr& size = sizes[axis];
    if (size.is_int()) continue;
    if (size.kind() == Expr::Kind::kCall && !tensors_.contains(size)) {
      const Dim form(size);
      if (const Atom* symbol = LinearSymbol(form))
        Enter(multiples_, symbol->expr, {node, axis, size});
    }
    Enter(tensors_, size, {node, axis});
  }
}

void SizeNodes::OfferAllBefore(Node* anchor) {
  std::vector<Node*> pending;
  for (Node* node = anchor->prev(); node != nullptr && !is_offered_[node]; node = node->prev()) {
    pending.push_back(node);
  }
  for (Node* node : std::views::reverse(pending)) Offer(node, state_.ValueOf(node));
  for (Node* input : anchor->inputs()) Offer(input, state_.ValueOf(input));
}

void SizeNodes::Withdraw(const Node* node) { is_offered_[node] = is_withdrawn_[node] = true; }

void SizeNodes::Enter(Holders& holders, const Expr& key, Holder holder) const {
  if (IsGone(holder.node)) return;
  Holder& entry = holders[key];
  if (entry.node == nullptr || IsGone(entry.node) || holder.node->IsBefore(entry.node)) {
    entry = std::move(holder);
  }
}

const SizeNodes::Holder* SizeNodes::Find(const Holders& holders, const Expr& key) const {
  const auto found = holders.find(key);
  const bool is_at_hand = found != holders.end() && !IsGone(found->second.node) &&
                          found->second.node->IsBefore(state_.anchor());
  return is_at_hand ? &found->second : nullptr;
}

Arg SizeNodes::Get(const Expr& expr) {
  if (expr.kind() < Expr::Kind::kSymbol) {
    return std::visit([](auto number) { return Arg(number); }, expr.number());
  }
  if (const Holder* number = Find(numbers_, expr)) return number->node;
  const Holder* tensor = Find(tensors_, expr);
  Arg result = tensor != nullptr
                   ? Apply("torch.ops.aten.sym_size.int", {tensor->node, tensor->axis})
               : expr.kind() == Expr::Kind::kSymbol ? Solve(expr)
                                                    : Compute(expr);
  if (result.is_node()) Enter(numbers_, expr, {result.as_node()});
  return result;
}

Arg SizeNodes::Compute(const Expr& expr) {
  const std::string_view function = PythonFunction(expr.function());
  const std::span<const Expr> operands = expr.operands();
  if (function.empty() || operands.empty()) GiveUp("no call computes its size ", expr.ToString());
  if (operands.size() == 1) return Apply(function, {Get(operands[0])});
  // A long sum or product starts with one that other sizes may share. Its constant comes last.
  const bool commutes = expr.function() == "Add" || expr.function() == "Mul";
  std::vector<Expr> head(operands.begin(), operands.end());
  if (commutes && head[0].is_int()) std::rotate(head.begin(), head.begin() + 1, head.end());
  const Expr last = head.back();
  head.pop_back();
  const Arg first = Get(head.size() == 1 ? head[0] : Expr(expr.function(), head));
  // FX's code generator writes `(-3) ** n` without the brackets.
  if (function == "operator.pow" && !first.is_node() && Term(first).as_double() < 0) {
    GiveUp("no call computes its size ", expr.ToString());
  }
  return Apply(function, {first, Get(last)});
}

Arg SizeNodes::Solve(const Expr& symbol) {
  const Holder* holder = Find(multiples_, symbol);
  if (holder == nullptr) GiveUp("no earlier node has the size ", symbol.ToString());
  const Holder found = *holder;
  const std::vector<internal::Term> terms = TermsOf(Dim(found.size));
  Arg result = Apply("torch.ops.aten.sym_size.int", {found.node, found.axis});
  if (terms.size() == 2) result = Apply("operator.sub", {result, terms[1].coefficient.get()});
  const int64_t factor = terms[0].coefficient.get();
  return factor == 1 ? result : Apply("operator.floordiv", {result, factor});
}

Arg SizeNodes::Apply(std::string_view function, ArgSpan operands) {
  return state_.Add(Op::kCallFunction, function, operands);
}

}  // namespace fxir::internal::lowering
