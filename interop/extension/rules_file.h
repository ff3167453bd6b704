// Rewrite rules as text. Each holds graphs in the form that Parse reads:
//
//   # A comment.
//   rule silu in_place
//   match
//     %x = placeholder[target=x]
//     %gate = call_method[target=sigmoid](args = (%x,))
//     %mul = call_function[target=operator.mul](args = (%x, %gate))
//     return mul
//   replace
//     %x = placeholder[target=x]
//     %silu = call_function[target=torch.nn.functional.silu](args = (%x,))
//     return silu
//
// The name may be followed by `in_place` and `ignore_constants`. `replace` is optional.

#ifndef FXIR_INTEROP_EXTENSION_RULES_FILE_H_
#define FXIR_INTEROP_EXTENSION_RULES_FILE_H_

#include <string_view>
#include <vector>

#include "fxir/passes/rewrite/rewrite.h"

namespace fxir {

// Takes linear time. Throws kMalformed, with a message that starts with the source's name and the
// line, for text that holds no rules or a rule that Rewrite would refuse.
std::vector<Rule> ParseRules(std::string_view text, std::string_view source_name = "<rules>");

}  // namespace fxir

#endif  // FXIR_INTEROP_EXTENSION_RULES_FILE_H_
