// Operators that combine the elements along dimensions: sums, extremes, sorts, scans and losses.

#include <algorithm>
#include <bit>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// `input` without the dimensions that the call names; with none named, without any.
Shape Reduced(const Site& site, const Shape& input, DType dtype) {
  const Sizes dims = site.Numbers(site.Either({"dim", "dims"}));
  std::vector<bool> is_reduced(input.rank() + 1, dims.empty());
  for (const Int dim : dims) is_reduced[input.Axis(dim)] = true;
  Sizes sizes;
  for (size_t i = 0; i < input.rank(); ++i) {
    if (!is_reduced[i] || site.Flag("keepdim")) sizes.push_back(is_reduced[i] ? 1 : input.sizes[i]);
  }
  return input.With(sizes, dtype);
}

// `kResult` gives the result's dtype from the input's, where the call asks for none.
template <DType (*kResult)(DType), int kFlops = 1>
Value Reduction(Site& site) {
  const Shape input = site.Tensor();
  return Reduce(site, input, Reduced(site, input, kResult(site.DTypeOr(input.dtype))), kFlops);
}

DType Kept(DType dtype) { return dtype; }
DType Position(DType) { return DType::kInt64; }
DType Truth(DType dtype) { return dtype == DType::kUInt8 ? dtype : DType::kBool; }

DType SumType(const Site& site) {
  const DType dtype = site.Tensor().dtype;
  return site.DTypeOr(IsFloating(dtype) || IsComplex(dtype) ? dtype : DType::kInt64);
}

Value Sum(Site& site) {
  return Reduce(site, site.Tensor(), Reduced(site, site.Tensor(), SumType(site)));
}

// Unlike the others, these two reduce nothing when they are given an empty list.
Value AnyOrAll(Site& site) {
  if (!site.Has("dim") || !site.Numbers("dim").empty()) return Reduction<Truth>(site);
  return Elementwise(site, {site.Tensor()}, Truth(site.Tensor().dtype));
}

// `x.std(n)` means a dimension or a flag, according to what the node `n` turns out to be.
Value Deviation(Site& site) {
  const Value unbiased = site.Get("unbiased");
  if (!IsNone(unbiased) && !(unbiased.is_scalar() && unbiased.scalar().is_bool())) return Value();
  const Shape spread = Shape::Of(Reduction<RealOf, 3>(site));
  if (!site.name().ends_with("_mean")) return spread;
  return Value::Tuple({spread, spread.As(site.Tensor().dtype)});
}

Value WithIndices(const Shape& values) { return Value::Tuple({values, values.As(DType::kInt64)}); }

Value Extreme(Site& site) {
  if (site.IsTensor("other")) return FindRule("maximum")(site);
  if (site.Has("other")) {  // A node that turns out to be the dimension.
    const Shape input = site.Tensor();
    const Shape rest = input.Without(input.Axis(site.Number("other")));
    return WithIndices(Reduce(site, input, input.With(rest.sizes)));
  }
  const Value values = Reduction<Kept>(site);
  return site.Has("dim") ? WithIndices(Shape::Of(values)) : values;
}

Value MinAndMax(Site& site) {
  const Value extreme = Reduction<Kept, 2>(site);
  return Value::Tuple({extreme, extreme});
}

Value AllEqual(Site& site) {
  Reduce(site, site.Tensor(), site.Tensor().With({}));
  return UndecidedNumber(NumberType::kBool);
}

// Rounds of a sort or a Fourier transform over `length` elements.
Int Rounds(Int length) { return std::bit_width(static_cast<uint64_t>(Max(length - 1, 1).get())); }

Value Sort(Site& site) {
  const Shape input = site.Tensor();
  const size_t axis = input.Axis(site.Number("dim", -1));
  Shape values = input.Fresh();
  if (site.Has("k") && input.rank() > 0) {
    if (site.Number("k") > input.sizes[axis]) Mismatch(input, " has no top ", site.Number("k"));
    values = input.With(input.Narrowed(axis, 0, site.Number("k")).sizes);
  }
  const Shape indices = values.As(DType::kInt64);
  const Int comparisons = input.numel() * Rounds(values.size(axis));
  site.Launch({Family::kStrided, input.dtype, comparisons,
               input.bytes() + values.bytes() + indices.bytes()},
              comparisons);
  return site.name() == "argsort" ? Value(indices) : WithIndices(values);
}

Value Scan(Site& site) {
  const Shape input = site.Tensor();
  const bool has_indices = site.name() == "cummax" || site.name() == "cummin";
  const Shape result = input.With(input.sizes, has_indices ? input.dtype : SumType(site));
  site.Count(&Work::other_flops, Gather(site, result).numel());
  return has_indices ? WithIndices(result) : Value(result);
}

Value Difference(Site& site) {
  const Shape input = site.Tensor();
  const size_t axis = input.Axis(site.Number("dim"));
  Int length = input.size(axis);
  DType dtype = input.dtype;
  for (const char* edge : {"prepend", "append"}) {
    if (!site.Has(edge) || site.Number("n") == 0) continue;
    length += site.Tensor(edge).size(axis);
    dtype = Promote(dtype, site.Tensor(edge).dtype);
  }
  const Shape part = input.Narrowed(axis, 0, Max(length - site.Number("n"), 0));
  if (length != input.size(axis)) Gather(site, input);
  return Elementwise(site, {part, part}, dtype);
}

Value Similarity(Site& site) {
  const DType dtype = FloatingOrDefault(ResultType(std::vector{site.Get(0), site.Get(1)}));
  const Shape both = Elementwise(site, {site.Tensor(0), site.Tensor(1)}, dtype, 3);
  if (both.rank() == 0) return both;
  const Int dim = site.Number("dim", -1);
  const Shape rest = both.Narrowed(both.Axis(dim), 0, 1);
  return Reduce(site, both,
                both.With(site.Flag("keepdim") ? rest.sizes : rest.Without(both.Axis(dim)).sizes),
                3);
}

Value Distances(Site& site) {
  const Shape a = site.Tensor();
  const Shape b = site.IsTensor(1) ? site.Tensor(1) : a;
  if (a.size(-1) != b.size(-1)) Mismatch(a, " and ", b, " differ in their last dimension");
  const Sizes batch = Broadcast(Part(a.sizes, 0, -2), Part(b.sizes, 0, -2));
  const Shape result = a.With(site.IsTensor(1) ? Join(batch, {a.size(-2), b.size(-2)})
                                               : Sizes{a.size(0) * (a.size(0) - 1) / 2});
  const Int pairs = result.numel() * a.size(-1);
  site.Launch({Family::kStrided, a.dtype, pairs, a.bytes() + b.bytes() + result.bytes()},
              3 * pairs);
  return result;
}

// ---- Losses.

Shape ReducedLoss(Site& site, const Shape& each) {
  if (site.Has("size_average") || site.Has("reduce")) {
    throw Undetermined{"it uses the deprecated size_average or reduce"};
  }
  const std::string text = site.Text("reduction");
  const bool keeps_each = text.empty() ? site.Number("reduction", 1) == 0 : text == "none";
  return keeps_each ? each : Reduce(site, each, each.With({}));
}

Value ElementLoss(Site& site) {
  const std::vector<Value> operands = {site.Get(0), site.Get(1)};
  return ReducedLoss(site,
                     Elementwise(site, {site.Tensor(0), site.Tensor(1)}, ResultType(operands), 3));
}

Value ClassLoss(Site& site) {
  const Shape input = site.Tensor();
  if (site.name().starts_with("cross_entropy")) Softmax(site, input, input.dtype);
  const Shape each = input.With(input.Without(input.rank() > 1 ? 1 : 0).sizes);
  const Shape target = site.Tensor("target");
  if (input.rank() > 1 && target.sizes != each.sizes && target.sizes != input.sizes) {
    Mismatch("the scores ", input, " do not fit the target ", target);
  }
  const Shape loss = ReducedLoss(site, Gather(site, each, target.bytes()));
  return site.name().ends_with("_forward") ? Value::Tuple({loss, input.With({})}) : Value(loss);
}

// ---- Fourier transforms. The name says whether an end is real.

Value Fourier(Site& site) {
  const Shape input = site.Tensor();
  const std::string_view name = site.name();
  const bool from_real =
      name.starts_with("fft_rfft") || (name == "_fft_r2c" && site.Flag("onesided"));
  const bool to_real = name.starts_with("fft_irfft") || name == "_fft_c2r";
  const Sizes lengths = site.Numbers(site.Either({"s", "n"}));
  Sizes dims = site.Numbers("dim");
  if (dims.empty()) {
    for (Int i = lengths.empty() ? input.rank() : lengths.size(); i > 0; i -= 1) dims.push_back(-i);
  }
  if (input.rank() == 0 || (!lengths.empty() && lengths.size() != dims.size())) {
    Mismatch(input, " cannot be transformed to ", lengths, " in the dimensions ", dims);
  }
  Sizes sizes = input.sizes;
  Int& last = sizes[input.Axis(dims.back())];
  if (to_real) last = site.Number("last_dim_size", 2 * (last - 1));
  Int rounds = 0;
  for (size_t i = 0; i < dims.size(); ++i) {
    Int& size = sizes[input.Axis(dims[i])];
    if (!lengths.empty() && lengths[i] != -1) size = lengths[i];
    rounds += Rounds(size);
  }
  if (from_real) last = last / 2 + 1;
  const DType complex = ComplexOf(input.dtype);
  const Shape result = Gather(site, input.With(sizes, to_real ? RealOf(complex) : complex));
  site.Count(&Work::other_flops, 5 * rounds * Min(result.numel(), input.numel()));
  return result;
}

}  // namespace

std::vector<RuleRow> ReductionRules() {
  return {
      {"sum nansum prod", Sum},
      {"mean nanmean amax amin prims::sum prims::amax prims::amin", Reduction<Kept>},
      {"logsumexp", Reduction<FloatingOrDefault, 3>},
      {"norm linalg_norm linalg_vector_norm linalg_matrix_norm frobenius_norm",
       Reduction<RealOf, 2>},
      {"argmax argmin count_nonzero", Reduction<Position>},
      {"any all", AnyOrAll},
      {"var std var_mean std_mean prims::var", Deviation},
      {"max min median nanmedian mode kthvalue", Extreme},
      {"aminmax", MinAndMax},
      {"equal allclose", AllEqual},
      {"sort argsort topk", Sort},
      {"cumsum cumprod logcumsumexp cummax cummin", Scan},
      {"diff", Difference},
      {"cosine_similarity pairwise_distance", Similarity},
      {"cdist _cdist_forward pdist _pdist_forward", Distances},
      {"mse_loss l1_loss smooth_l1_loss huber_loss kl_div soft_margin_loss binary_cross_entropy "
       "binary_cross_entropy_with_logits",
       ElementLoss},
      {"cross_entropy_loss nll_loss nll_loss_nd nll_loss2d nll_loss_forward "
       "nll_loss2d_forward",
       ClassLoss},
      {"fft_fft fft_fft2 fft_fftn fft_ifft fft_ifft2 fft_ifftn fft_rfft fft_rfft2 fft_rfftn "
       "fft_irfft fft_irfft2 fft_irfftn _fft_r2c _fft_c2r _fft_c2c",
       Fourier},
  };
}

}  // namespace fxir::internal::inference
