#include "fxir/passes/operators/internal/decompositions/softmax.h"

#include <string_view>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

// Without a `dim`, torch.nn takes the channels, and ranks 1 and 3 for having no batch.
Term Normalized(Context& call, std::string_view kernel, const Term& x) {
  const bool has_batch = !call.Has("dim") && x.rank() > 1 && x.rank() != 3;
  const Int dim = call.Number("dim", has_batch ? 1 : 0);
  return Cast(x, call.DTypeOr(x.dtype())).Emit(kernel, {dim, false});
}

}  // namespace

Arg Softmax(Context& call) { return Normalized(call, "_softmax", call[0]); }
Arg LogSoftmax(Context& call) { return Normalized(call, "_log_softmax", call[0]); }
Arg Softmin(Context& call) { return Normalized(call, "_softmax", -call[0]); }

// A row that is wholly masked gives zeros, and not NaN.
Arg SafeSoftmax(Context& call) {
  const Term has_entry = Ne(call[0], -kInfinity).Emit("any.dim", {call["dim"], true});
  return ZeroUnless(has_entry, Normalized(call, "_softmax", call[0]));
}

Arg SoftmaxBackward(Context& call) {
  const Term y = Operand(call, "output");
  const Term gradient = Operand(call, 0);
  return call.AsResult(y * (gradient - Sum(gradient * y, ReducedAxes(call), true)));
}

Arg LogSoftmaxBackward(Context& call) {
  const Term gradient = Operand(call, 0);
  const Term total = Sum(gradient, ReducedAxes(call), true);
  return call.AsResult(gradient - Exp(Operand(call, "output")) * total);
}

}  // namespace fxir::internal::lowering
