// Python's own operators as splitting, inlining and rewriting need to know them.

#ifndef FXIR_PASSES_INTERNAL_EDIT_NODES_H_
#define FXIR_PASSES_INTERNAL_EDIT_NODES_H_

#include <cmath>
#include <functional>
#include <string_view>
#include <vector>

#include "fxir/ir/node.h"

namespace fxir::internal {

// Whether `node` calls the function that has this importable name.
inline bool CallsFunction(const Node* node, std::string_view name) {
  return node->op() == Op::kCallFunction && node->target() == name &&
         node->target().details().callable.is_none();
}

// Whether `node` is `operand(0)[i]` for a constant int `i`.
inline bool TakesItem(const Node* node) {
  return CallsFunction(node, "operator.getitem") && node->num_args() == 2 &&
         node->num_operands() == 1 && node->arg(0).is_node() && node->arg(1).is_int();
}

// Whether FX's source needs a variable for the first argument of `node`: `1 += n` and `1.real` are
// no Python.
inline bool NeedsNodeFirst(const Node* node) {
  return node->op() == Op::kCallMethod || CallsFunction(node, "builtins.getattr") ||
         (node->op() == Op::kCallFunction && node->target().str().starts_with("operator.i"));
}

// For a node in which a pass has put a constant in place of a node. FX's code generator writes
// `(-3) ** n` without the brackets, so such a power becomes a call of `pow`.
inline void ProtectNegativeBase(Node* node) {
  if (node->num_args() != 2 ||
      !(CallsFunction(node, "operator.pow") || CallsFunction(node, "_operator.pow"))) {
    return;
  }
  const Arg base = node->arg(0);
  if (base.is_int() ? base.as_int() < 0 : base.is_float() && std::signbit(base.as_float())) {
    node->SetTarget("builtins.pow");
  }
}

// Calls `visit` for each occurrence of a node in `arg`, depth first.
template <typename Visit>
void ForEachNode(const Arg& arg, const Visit& visit) {
  if (arg.is_node()) visit(arg.as_node());
  for (const Arg& item : arg) ForEachNode(item, visit);
}

// Puts what `replace` gives, a node or a constant, in place of each of the inputs of `user`.
inline void ReplaceInputs(Node* user, const std::function<Arg(Node*)>& replace) {
  std::vector<Kwarg> kwargs = user->kwargs();
  for (Kwarg& kwarg : kwargs) kwarg.value = kwarg.value.MapNodes(replace);
  user->SetArgs(user->args().MapNodes(replace));
  user->SetKwargs(kwargs);
  ProtectNegativeBase(user);
}

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_EDIT_NODES_H_
