#include "fxir/passes/operators/internal/decompositions/matmul.h"

#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"
#include "fxir/passes/operators/internal/decompositions/views.h"
#include "fxir/passes/operators/internal/defs/orders.h"

namespace fxir::internal::lowering {
namespace {

// With all dimensions but the last `kept` merged into one.
Term Folded(const Term& x, int kept) {
  return Reshape(x, Join({Product(Part(x.sizes(), 0, -kept))}, Part(x.sizes(), -kept)));
}

Term Multiply(const Term& a, const Term& b) { return a.Emit("matmul", {b}); }

// The sum keeps an integer's dtype, and a 16-bit float is rounded once.
Term SumOfProducts(Context& call, const Term& a, const Term& b, Int dim) {
  const Term products = Widened(a) * Widened(b);
  const Term dtype = IsInexact(products.dtype()) ? Term() : products.dtype();
  return call.AsResult(products.Emit("sum.dim_IntList", {Ints{dim}, false, dtype}));
}

// A `beta` of 0 hides even NaN.
Term WithAddend(Context& call, const Term& product) {
  const auto scaled = [&](const Term& x, const char* factor) {
    if (call[factor].Is(1)) return x;
    return x * (IsInexact(x.dtype()) ? call[factor] : TensorOperand(call, factor));
  };
  const Term term = scaled(product, "alpha");
  return call.AsResult(call["beta"].Is(0) ? term : scaled(Operand(call, 0), "beta") + term);
}

// The product of the matrices from `first` up to `end`, in the order that `splits` gives.
Term MultiplyChain(const std::vector<Term>& chain, const inference::ChainSplits& splits,
                   size_t first, size_t end) {
  if (end - first == 1) return chain[first];
  const auto found = splits.find({first, end});
  const size_t middle = found != splits.end() ? found->second : end - 1;
  const Term left = MultiplyChain(chain, splits, first, middle);
  return Multiply(left, MultiplyChain(chain, splits, middle, end));
}

}  // namespace

Arg Matmul(Context& call) {
  const Term a = call[0];
  const Term b = call[1];
  const Sizes& sizes = call.result().sizes;
  if (b.rank() == 1)
    return Reshape(a.rank() == 1 ? a.Emit("dot", {b}) : Folded(a, 1).Emit("mv", {b}), sizes);
  if (b.rank() == 2) return Reshape(Folded(a, 1).Emit("mm.default", {b}), sizes);
  const Sizes batch = Part(sizes, 0, a.rank() == 1 ? -1 : -2);
  const auto stacked = [&](const Term& x) {
    return Folded(Expand(x, Join(batch, Part(x.sizes(), -2))), 2);
  };
  return Reshape(call.Emit("bmm.default", {stacked(WithRank(a, 2)), stacked(b)}), sizes);
}

Arg Linear(Context& call) {
  const Term x = call[0];
  const Term weight = Transpose(call["weight"], 0, -1);
  const Term bias = call["bias"];
  if (bias.is_none()) return Multiply(x, weight);
  const bool fits_addmm = weight.rank() == 2 && bias.rank() <= 1 && bias.dtype() == weight.dtype();
  if (!fits_addmm) return call.AsResult(Multiply(x, weight) + bias);
  return Reshape(bias.Emit("addmm.default", {Folded(x, 1), weight}), call.result().sizes);
}

Arg LinearBackward(Context& call) {
  const Term gradient = Folded(call["grad_output"], 1);
  std::vector<Term> results = {Multiply(call["grad_output"], call["weight"]),
                               Multiply(Transpose(gradient, 0, 1), Folded(call[0], 1)),
                               Sum(gradient, {0})};
  return Masked(call, results);
}

Arg MatrixTimesVector(Context& call) { return SumOfProducts(call, call[0], call[1], 1); }

BuiltinDecomposition Dot(bool conjugates) {
  return [=](Context& call) -> Arg {
    return SumOfProducts(call, conjugates ? call[0].Emit("conj") : call[0], call[1],
                         call.Number("dim", -1));
  };
}

Arg AddProductOfMatrices(Context& call) {
  const Term a = Operand(call, 1);
  const Term b = Operand(call, 2);
  if (call.Has("out_dtype")) GiveUp("core ATen has no product with another dtype for its result");
  if (a.rank() == 1) return WithAddend(call, Unsqueeze(a, 1) * b);
  if (call["alpha"].Is(0) && IsInexact(a.dtype()))
    GiveUp("it depends on the kernel whether an alpha of 0 hides NaN");
  const bool sums_batch = a.rank() == 3 && call.result().rank() == 2;
  return WithAddend(call,
                    sums_batch ? Contract({a, b}, {{0, 1, 2}, {0, 2, 3}}, {1, 3}) : Multiply(a, b));
}

Arg AddmmAndActivation(Context& call) {
  const Term sum = call.Forward("addmm.default");
  if (!call.Flag("use_gelu")) return sum.Emit("relu");
  return sum.Emit("gelu", {sum.shape().is_on_cpu() ? "none" : "tanh"});
}

// By repeated squaring.
Arg MatrixPower(Context& call) {
  const Int exponent = call.Number("n");
  Term square = exponent < 0 ? call[0].Emit("linalg_inv") : call[0];
  if (exponent == 0) {
    const Term positions = Arange(square, 0, square.size(-1));
    const Term identity = call.AsResult(Eq(Unsqueeze(positions, 1), positions));
    return Contiguous(Expand(identity, square.sizes()));
  }
  Term power;
  for (Int rest = exponent < 0 ? -exponent : exponent; rest > 0; rest = rest / 2) {
    if (rest % 2 == 1) power = power.is_none() ? square : Multiply(power, square);
    if (rest > 1) square = Multiply(square, square);
  }
  return power;
}

Arg MatrixChain(Context& call) {
  const std::vector<Term> chain = call[0].items();
  return MultiplyChain(chain, inference::CheapestSplits(call.Tensors(0)), 0, chain.size());
}

// ---- Products that sum nothing.

Arg Outer(Context& call) { return Unsqueeze(call[0], 1) * call[1]; }

Arg Kronecker(Context& call) {
  const size_t rank = call.result().rank();
  std::vector<Term> factors;
  for (const size_t side : {0, 1}) {
    const Term x = call[side];
    Sizes sizes(2 * rank, 1);
    for (size_t i = 0; i < x.rank(); ++i) sizes[2 * (rank - x.rank() + i) + side] = x.size(i);
    factors.push_back(call.AsResult(x).Emit("view.default", {sizes}));
  }
  return Reshape(factors[0] * factors[1], call.result().sizes);
}

// Without a `dim`, it takes the first of size 3.
Arg Cross(Context& call) {
  const Term a = Operand(call, 0);
  const Term b = Operand(call, 1);
  Int dim = call.Number("dim", 0);
  while (!call.Has("dim") && !call.Decide(a.size(dim), 3)) dim += 1;
  const Term next = Arange(a, 1, 4).Emit("remainder", {3});
  const Term last = Arange(a, 2, 5).Emit("remainder", {3});
  const auto product = [&](const Term& of_a, const Term& of_b) {
    const Term left = a.Emit("index_select", {dim, of_a});
    return left * b.Emit("index_select", {dim, of_b});
  };
  const Term forward = product(next, last);
  return call.AsResult(forward - product(last, next));
}

}  // namespace fxir::internal::lowering
