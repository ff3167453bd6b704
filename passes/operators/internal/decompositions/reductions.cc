#include "fxir/passes/operators/internal/decompositions/reductions.h"

#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

// Over the call's dimensions, or over all.
Term Total(Context& call, const Term& x, const Term& dtype = {}) {
  return x.Emit("sum.dim_IntList", {call.Numbers("dim"), call.Flag("keepdim"), dtype});
}

Term VarianceOf(Context& call, const Term& x) {
  const Term correction =
      call.Takes("unbiased") ? Term(call.Flag("unbiased") ? 1 : 0) : call["correction"];
  return x.Emit("var.correction", {call["dim"], correction, call.Flag("keepdim")});
}

// Core ATen's `sort` does not promise to be stable.
Term Sorted(Context& call, Int dim) {
  const bool is_descending = call.Flag("descending");
  if (call.Flag("stable")) return call[0].Emit("sort.stable", {true, dim, is_descending});
  return call[0].Emit("sort.default", {dim, is_descending});
}

}  // namespace

Arg WholeSum(Context& call) { return Total(call, call[0], call["dtype"]); }

Arg NanSum(Context& call) {
  const Term x = call[0];
  return Total(call, IsInexact(x.dtype()) ? Where(IsNan(x), 0, x) : x, call["dtype"]);
}

Arg NanMean(Context& call) {
  return call.AsResult(call.Of(NanSum(call)) / Total(call, Not(IsNan(call[0]))));
}

Arg SumToSize(Context& call) {
  const Term x = call[0];
  const Sizes sizes = call.SizeList(1);
  if (sizes.empty()) return x.Emit("sum.dim_IntList", {Axes()});
  const size_t leading = x.rank() - sizes.size();
  Axes axes = AllAxes(leading);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!call.Decide(sizes[i], x.sizes()[leading + i])) axes.push_back(leading + i);
  }
  return Reshape(Sum(x, axes, true), sizes);
}

Arg Trace(Context& call) { return Total(call, call[0].Emit("diagonal")); }

Arg CountNonzero(Context& call) { return Total(call, Ne(call[0], 0)); }

Arg All(Context& call) { return call.AsResult(Not(call.Forward("any", {{"self", Not(call[0])}}))); }

// The largest term is factored out, unless it is infinite.
Arg LogSumExp(Context& call) {
  const Term x = RequireReal(Operand(call, 0));
  const Axes axes = ReducedAxes(call);
  const Term largest = Extremum("amax", x, axes, true, -kInfinity);
  const Term shift = Where(largest.Emit("isinf"), 0, largest);
  const Term result = Log(Sum(Exp(x - shift), axes, true)) + shift;
  const bool keeps = call.Flag("keepdim") || axes.empty();
  return call.AsResult(keeps ? result : result.Emit("squeeze.dims", {axes}));
}

Arg Variance(Context& call) { return VarianceOf(call, call[0]); }

Arg Deviation(Context& call) {
  const Term x = call[0];
  return Cast(Sqrt(VarianceOf(call, Widened(x))), inference::RealOf(x.dtype()));
}

BuiltinDecomposition WithMean(const BuiltinDecomposition& spread) {
  return [=](Context& call) -> Arg {
    return TupleOf(
        {call.Of(spread(call)), call[0].Emit("mean.dim", {call["dim"], call.Flag("keepdim")})});
  };
}

BuiltinDecomposition Extreme(std::string_view of_two, std::string_view of_one) {
  return [=](Context& call) -> Arg {
    return call.Has("other") ? call[0].Emit(of_two, {call["other"]}) : call[0].Emit(of_one);
  };
}

Arg MinAndMax(Context& call) {
  const Ints dims = call.Numbers("dim");
  return TupleOf({call[0].Emit("amin", {dims, call["keepdim"]}),
                  call[0].Emit("amax", {dims, call["keepdim"]})});
}

BuiltinDecomposition Primitive(std::string_view reduction) {
  return [=](Context& call) -> Arg {
    const Ints dims = call.Numbers("dims");
    return call.AsResult(dims.empty() && call.Has("dims") ? call[0]
                                                          : call[0].Emit(reduction, {dims}));
  };
}

Arg Sort(Context& call) {
  if (call.Flag("stable")) GiveUp("core ATen has no stable sort");
  return Sorted(call, call.Number("dim"));
}

Arg SortedIndices(Context& call) { return Sorted(call, call.Number("dim"))[1]; }
Arg SortedRows(Context& call) { return Sorted(call, 0)[0]; }

Arg Difference(Context& call) {
  const Int dim = call.Number("dim");
  const Int order = call.Number("n");
  if (order == 0) return call[0].Emit("clone");
  if (order > inference::kMaxItems) GiveUp("its order is too high");
  std::vector<Term> parts = {call[0]};
  if (call.Has("prepend")) parts.insert(parts.begin(), call["prepend"]);
  if (call.Has("append")) parts.push_back(call["append"]);
  Term x = Concat(parts, dim);
  for (Int i = 0; i < order && !x.size(dim).Is(0); i += 1) {
    const Term later = Slice(x, dim, 1, {});
    const Term earlier = Slice(x, dim, 0, -1);
    x = x.dtype() == DType::kBool ? later.Emit("logical_xor", {earlier}) : later - earlier;
  }
  return x;
}

}  // namespace fxir::internal::lowering
