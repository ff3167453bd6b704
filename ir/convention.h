// How a caller's arguments become a graph's placeholders, and its result the caller's.

#ifndef FXIR_IR_CONVENTION_H_
#define FXIR_IR_CONVENTION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fxir/ir/arg.h"

namespace fxir {

// The shape of a nest of containers: torch's pytree TreeSpec.
struct TreeSpec {
  // The container's kClass (`builtins.tuple`, `builtins.dict`...), the kFunction
  // `collections.namedtuple`, or a kOpaque. None for a leaf.
  Arg type{};
  // What rebuilding it takes: a dict's list of keys, a named tuple's class.
  Arg context{};
  std::vector<TreeSpec> children{};

  bool is_leaf() const { return type.is_none(); }

  friend bool operator==(const TreeSpec&, const TreeSpec&) = default;
};

// FX's `CodeGen`.
struct CallingConvention {
  enum class Kind : uint8_t {
    kPlain,   // The placeholders are the parameters.
    kPytree,  // The parameters are `arg_names`, flattened by `in_spec` into the placeholders.
    kBoxed,   // One list holds a value for each placeholder, and the call empties it.
    kCustom,  // The host's own, in `custom`.
  };

  Kind kind = Kind::kPlain;
  std::vector<std::string> arg_names{};
  TreeSpec in_spec{};
  std::optional<TreeSpec> out_spec{};  // If absent, the result is returned as it is.
  Arg custom{};

  friend bool operator==(const CallingConvention&, const CallingConvention&) = default;
};

}  // namespace fxir

#endif  // FXIR_IR_CONVENTION_H_
