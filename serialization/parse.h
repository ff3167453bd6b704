// One reader for FX's Python source and printed form, as people paste or log them, and for fxir's
// exact form:
//
//   graph():
//     %x : float32[s0, 3, 8, 8] = placeholder[target=x]
//     %conv = call_module[target=stem.0](args = (%x,)) {scope=[('stem.0', 'torch.nn.Conv2d')]}
//     %gelu = call_function[target=torch.nn.functional.gelu](args = (%conv,),
//                                                            kwargs = {approximate: 'tanh'})
//     %body = call_module[target=body](args = (%gelu,))
//     return (body, gelu)
//
//   @stem.0 = module torch.nn.Conv2d(in_channels=3, out_channels=4, kernel_size=(3, 3)) {eval}
//   @stem.0.weight = parameter float32[4, 3, 3, 3]
//   @stem.0.bias = parameter float32[4] {data=[1, 2, 3, 4]}
//   @steps = buffer int64[]
//   @body = graph():
//     %y = placeholder[target=y]
//     return y
//   $s0 = symbol int {hint=2, lower=1}
//
// All but the nodes is optional. Text without an `@` line gives a bare module. docs/text.md has
// the whole syntax, and the reading that is chosen where FX's form is ambiguous.

#ifndef FXIR_SERIALIZATION_PARSE_H_
#define FXIR_SERIALIZATION_PARSE_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir {

inline constexpr size_t kMaxTextSize = size_t{1} << 30;  // In bytes.

struct ParseOptions {
  // The number of the text's first line, where it is part of a larger file.
  size_t first_line = 1;
  // Which graph to read, from 0. Without it, text that holds several is refused.
  std::optional<size_t> index{};
  // In place of the index: words of the graph's banner, such as "Forward graph 1".
  std::string banner{};
};

struct ParseReport {
  // What was cut off or not shown, and what was done about it. Each starts as an error does.
  std::vector<std::string> warnings{};
};

// Runs nothing, and takes linear time. Throws kMalformed or kLimitExceeded, with a message that
// starts with the source's name, the line and the column:
//
//   model.txt:7:41: '%relu_2' is not defined; did you mean '%relu_1'?
std::shared_ptr<GraphModule> Parse(std::string_view text, std::string_view source_name = "<text>",
                                   const ParseOptions& options = {}, ParseReport* report = nullptr);

}  // namespace fxir

#endif  // FXIR_SERIALIZATION_PARSE_H_
