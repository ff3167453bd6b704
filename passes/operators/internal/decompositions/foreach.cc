#include "fxir/passes/operators/internal/decompositions/foreach.h"

#include <vector>

#include "fxir/passes/operators/internal/decompositions/common.h"

namespace fxir::internal::lowering {

BuiltinDecomposition ForEach(std::string_view name) {
  return [=](Context& call) -> Arg {
    if (call.IsTensor("scalars")) GiveUp("its factors are in a tensor");
    std::vector<std::vector<Term>> calls(inference::ItemsOf(call.result_value()).size());
    for (size_t i = 0; i < call.call().num_args(); ++i) {
      const std::vector<Term> items =
          inference::IsSequence(call.Get(i)) ? call[i].items() : std::vector(calls.size(), call[i]);
      if (items.size() != calls.size()) GiveUp("its lists differ in length");
      for (size_t k = 0; k < calls.size(); ++k) calls[k].push_back(items[k]);
    }
    std::vector<Term> results;
    results.reserve(calls.size());
    for (const std::vector<Term>& args : calls) results.push_back(call.Emit(name, args));
    return ListOf(results);
  };
}

Arg NormOfEach(Context& call) {
  std::vector<Term> norms;
  for (const Term& x : call[0].items()) {
    norms.push_back(call.Forward("linalg_vector_norm", {{"self", x}}));
  }
  return ListOf(norms);
}

}  // namespace fxir::internal::lowering
