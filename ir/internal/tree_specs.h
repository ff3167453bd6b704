// Questions about the pytree specs of a calling convention.

#ifndef FXIR_IR_INTERNAL_TREE_SPECS_H_
#define FXIR_IR_INTERNAL_TREE_SPECS_H_

#include <cstddef>
#include <string_view>

#include "fxir/ir/convention.h"

namespace fxir::internal {

inline size_t CountLeaves(const TreeSpec& spec) {
  size_t leaves = spec.is_leaf() ? 1 : 0;
  for (const TreeSpec& child : spec.children) leaves += CountLeaves(child);
  return leaves;
}

inline bool IsSpecOf(const TreeSpec& spec, std::string_view type) {
  return spec.type.kind() == Arg::Kind::kClass && spec.type.reference() == type;
}

// Whether `in_spec` is the pair `(args, kwargs)`, as export's is, and not the tuple of arguments.
inline bool IsArgsAndKwargs(const TreeSpec& in_spec) {
  return IsSpecOf(in_spec, "builtins.tuple") && in_spec.children.size() == 2 &&
         IsSpecOf(in_spec.children[0], "builtins.tuple") &&
         IsSpecOf(in_spec.children[1], "builtins.dict");
}

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_TREE_SPECS_H_
