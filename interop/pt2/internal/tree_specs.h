// Pytree specs as torch serializes them: JSON within a string, with each context encoded again.

#ifndef FXIR_INTEROP_PT2_INTERNAL_TREE_SPECS_H_
#define FXIR_INTEROP_PT2_INTERNAL_TREE_SPECS_H_

#include <string>
#include <string_view>

#include "fxir/interop/pt2/internal/json.h"
#include "fxir/ir/convention.h"

namespace fxir::internal::pt2 {

// A container that is not Python's own becomes a class with the name under which it is registered.
// Its context is read if it is only field names, as a dataclass's is. Any other may be in a format
// of the class's own, and is kept as a `fxir.dumped_context` of its JSON.
TreeSpec ReadTreeSpec(const Json& text);

// A JSON string. Throws kUnsupported for a container or a context that has no name or no JSON.
std::string TreeSpecJson(const TreeSpec& spec);

// The dotted name of a container's type. Empty for a leaf, and for a class without one.
std::string_view TypeName(const TreeSpec& spec);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_TREE_SPECS_H_
