// The start of a `forward`: the statements that turn its parameters into the graph's inputs.
//
//   def forward(self, batch, L_x_):
//       a: "f32[2]"; b: "f32[3]";                                       declarations
//       a, b, = fx_pytree.tree_flatten_spec([batch], self._in_spec)     a pytree, or a boxed list
//       l_x_ = L_x_                                                     a node's name

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_INPUTS_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_INPUTS_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "fxir/ir/convention.h"
#include "fxir/serialization/internal/source/finder.h"
#include "fxir/serialization/internal/source/parser.h"

namespace fxir::internal::text {

struct FunctionInputs {
  struct Input {
    FunctionHeader::Parameter parameter;
    std::string_view node_name;  // The parameter's own, unless a statement gives another.
  };

  std::vector<Input> inputs;
  std::string_view result_annotation;
  CallingConvention::Kind convention = CallingConvention::Kind::kPlain;
  size_t first_statement = 0;  // Of the body, past those that only unpack.
};

// Throws SyntaxError.
FunctionInputs ReadInputs(const FunctionText& text);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_INPUTS_H_
