#include "fxir/passes/operators/internal/decompositions/linalg.h"

#include <limits>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {

BuiltinDecomposition LeadingResults(std::string_view kernel, size_t count, std::string_view flag,
                                    bool value) {
  return [=](Context& call) -> Arg {
    std::vector<Keyword> keywords;
    for (size_t i = 1; i < call.call().num_args(); ++i) {
      keywords.push_back({call.call().arg_name(i), call[i]});
    }
    if (!flag.empty()) keywords.push_back({flag, value});
    std::vector<Term> results = call.Emit(kernel, {call[0]}, keywords).items();
    results.resize(count);
    return count == 1 ? results[0] : TupleOf(results);
  };
}

Arg SingularValues(Context& call) {
  return call.Forward("_linalg_svd", {{"compute_uv", false}})[1];
}

Arg LogDeterminant(Context& call) {
  const std::vector<Term> parts = call[0].Emit("_linalg_slogdet").items();
  if (IsComplex(call[0].dtype())) return Log(parts[0]) + parts[1];
  return Where(parts[0] < 0, std::numeric_limits<double>::quiet_NaN(), parts[1]);
}

Arg SolveWithErrors(Context& call) {
  const std::vector<Term> results = call.Forward("_linalg_solve_ex").items();
  return TupleOf({results.front(), results.back()});
}

}  // namespace fxir::internal::lowering
