// Norms of vectors and matrices, and the distances that are made of them.

#include <cmath>
#include <string>

#include "fxir/passes/operators/internal/decompositions/formulas.h"
#include "fxir/passes/operators/internal/decompositions/reductions.h"

namespace fxir::internal::lowering {
namespace {

// The input in the dtype that is asked for, or in a wider one to compute in.
Term Elements(Context& call) { return Widened(Cast(call[0], call.DTypeOr(call[0].dtype()))); }

Term PowerSum(const Term& x, double order, const Axes& axes, bool keepdim) {
  const bool is_even = !IsComplex(x.dtype()) && std::fmod(order, 2) == 0;
  const Term magnitude = is_even ? x : Abs(x);
  return Sum(order == 1 ? magnitude : Pow(magnitude, order), axes, keepdim);
}

Term NormOf(const Term& x, double order, const Axes& axes, bool keepdim) {
  if (order == kInfinity) return Extremum("amax", Abs(x), axes, keepdim, 0);
  if (order == -kInfinity) return Extremum("amin", Abs(x), axes, keepdim, kInfinity);
  if (order == 0) return Sum(Cast(Ne(x, 0), inference::RealOf(x.dtype())), axes, keepdim);
  if (axes.empty()) return Abs(x);
  const Term sum = PowerSum(x, order, axes, keepdim);
  return order == 1 ? sum : Pow(sum, 1 / order);
}

// None and "fro" stand for 2.
double OrderOf(Context& call) {
  const Param order = call.Either({"ord", "p"});
  return call.Has(order) && call.Text(order) != "fro" ? call[order].as_double() : 2;
}

}  // namespace

Arg VectorNorm(Context& call) {
  return call.AsResult(
      NormOf(Elements(call), OrderOf(call), ReducedAxes(call), call.Flag("keepdim")));
}

// Orders 1 and infinity give the largest sum of a column and of a row, and their negatives the
// least.
Arg MatrixNorm(Context& call) {
  if (call.Text("ord") == "fro") return VectorNorm(call);
  const Axes axes = ReducedAxes(call);
  const bool is_nuclear = call.name() == "nuclear_norm" || call.Text(1) == "nuc";
  const double order = is_nuclear ? 2 : OrderOf(call);
  if (axes.size() != 2) GiveUp("its input is no matrix");
  Term result;
  if (std::abs(order) == 2) {
    const Term x = Cast(call[0], call.DTypeOr(call[0].dtype()));
    const Term matrices = x.Emit("movedim.intlist", {axes, Ints{-2, -1}});
    const Term spectrum = matrices.Emit("linalg_svdvals");
    result = NormOf(spectrum, is_nuclear ? 1 : order * kInfinity, {spectrum.rank() - 1}, false);
  } else {
    const size_t summed = std::abs(order) == 1 ? 0 : 1;
    const Term sums = Sum(Abs(Elements(call)), {axes[summed]}, true);
    result = Extremum(order > 0 ? "amax" : "amin", sums, {axes[1 - summed]}, true,
                      order > 0 ? 0 : kInfinity);
  }
  return call.AsResult(Reshape(result, call.result().sizes));
}

Arg VectorOrMatrixNorm(Context& call) {
  return call.Has("ord") && ReducedAxes(call).size() == 2 ? MatrixNorm(call) : VectorNorm(call);
}

Arg Norm(Context& call) { return call.Text("p") == "nuc" ? MatrixNorm(call) : VectorNorm(call); }

Arg SumOfPowers(Context& call) {
  return call.AsResult(
      PowerSum(Elements(call), OrderOf(call), ReducedAxes(call), call.Flag("keepdim")));
}

// Each is normalized first, since the product of the lengths could overflow.
Arg CosineSimilarity(Context& call) {
  const Sizes sizes = inference::Broadcast(call[0].sizes(), call[1].sizes());
  const Axes axes = sizes.empty() ? Axes() : Axes{WrapAxis(call.Number("dim"), sizes.size())};
  const auto direction = [&](size_t position) {
    const Term x = Expand(Operand(call, position), sizes);
    return x / Clamp(NormOf(x, 2, axes, true), call["eps"]);
  };
  const Term first = direction(0);
  return call.AsResult(Sum(first * direction(1), axes));
}

Arg PairwiseDistance(Context& call) {
  const Term gaps = Widened(call[0] - call[1] + call["eps"]);
  const Axes last = gaps.rank() == 0 ? Axes() : Axes{gaps.rank() - 1};
  return call.AsResult(NormOf(gaps, OrderOf(call), last, call.Flag("keepdim")));
}

Arg Distance(Context& call) {
  const Term gaps = Widened(call[0] - call[1]);
  return call.AsResult(NormOf(gaps, OrderOf(call), AllAxes(gaps.rank()), false));
}

Arg CrossDistances(Context& call) {
  const std::string mode = call.Text("compute_mode");
  if (mode.empty()) return call.Forward("_cdist_forward");
  const Term number = mode == "use_mm_for_euclid_dist"         ? Term(1)
                      : mode == "donot_use_mm_for_euclid_dist" ? Term(2)
                                                               : Term();
  return call.Emit("_cdist_forward", {call[0], call[1], call["p"], number});
}

Arg EuclideanDistances(Context& call) {
  return call.Emit("_cdist_forward", {call[0], call[1], 2.0, 1});
}

Arg InnerDistances(Context& call) {
  return Contiguous(call[0]).Emit("_pdist_forward", {call["p"]});
}

}  // namespace fxir::internal::lowering
