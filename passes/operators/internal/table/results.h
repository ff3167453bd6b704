// What the schemas say of an operator's results.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_TABLE_RESULTS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_TABLE_RESULTS_H_

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "fxir/ir/arg.h"

namespace fxir::internal {

// Each as it is written: "Tensor values", "Tensor indices".
std::vector<std::string_view> ResultsOf(std::string_view schema);

// Whether `call`, which returns `count` items, gives them names, as `x.max(0)` does. Through
// torch.ops, no operator does.
bool ReturnsNamedTuple(const Node* call, size_t count);

// Whether `call` returns a tuple where its schema has a list of tensors, as `x.split(2)` does.
bool ReturnsTupleForList(const Node* call);

// The item that `tuple.field` reads, where `tuple` is what one of torch's operators returns: 1 for
// `x.aminmax().max`. Nothing for any other tuple, whose fields may have these names in any order.
std::optional<size_t> PositionOfField(const Arg& tuple, std::string_view field);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_TABLE_RESULTS_H_
