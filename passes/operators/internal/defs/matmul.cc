// Matrix products, in all their spellings.

#include <algorithm>
#include <bit>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// torch.matmul. A vector is a matrix whose added dimension is dropped again.
Shape MatrixProduct(Site& site, const Shape& left, const Shape& right) {
  if (left.rank() == 0 || right.rank() == 0 ||
      left.size(-1) != right.size(right.rank() == 1 ? 0 : -2)) {
    Mismatch(left, " and ", right, " cannot be multiplied");
  }
  const Shape a = left.rank() == 1 ? left.Unsqueezed(0) : left;
  const Shape b = right.rank() == 1 ? right.Unsqueezed(1) : right;
  const Sizes batch = Broadcast(Part(a.sizes, 0, -2), Part(b.sizes, 0, -2));
  Gemm gemm{Product(batch), a.size(-2), a.size(-1), b.size(-1), site.ProductType(a.dtype)};
  Sizes sizes = batch;
  if (left.rank() > 1) sizes.push_back(gemm.m);
  if (right.rank() > 1) sizes.push_back(gemm.n);

  // An operand is copied unless its batch can be addressed as one dimension.
  for (const Shape* operand : {&a, &b}) {
    const Sizes matrix = Part(operand->sizes, -2);
    const Shape spread = operand->Expanded(Join(batch, matrix));
    if (!spread.Viewed(Join({gemm.batch}, matrix))) Contiguous(site, spread);
  }
  if (b.rank() == 2) gemm.m *= std::exchange(gemm.batch, 1);
  Multiply(site, gemm);
  return a.With(sizes, site.DTypeOr(gemm.dtype, "out_dtype"));
}

Value Matmul(Site& site) { return MatrixProduct(site, site.Tensor(0), site.Tensor(1)); }

Value IntegerMatmul(Site& site) { return Shape::Of(Matmul(site)).As(DType::kInt32); }

Value AddMatmul(Site& site) {
  const Shape addend = site.Tensor(0);
  Shape result = MatrixProduct(site, site.Tensor(1), site.Tensor(2));
  if (site.name() == "addbmm") result = result.Without(0);
  static_cast<void>(addend.Expanded(result.sizes));  // Refuses what does not broadcast.
  site.Count(&Work::other_flops, result.numel());
  site.Count(&Work::bytes_moved, addend.bytes());
  return result;
}

Value LinearLayer(Site& site) {
  return Linear(site, site.Tensor(), site.Tensor("weight"), site.Has("bias"));
}

Value LinearBackward(Site& site) {
  const Shape input = site.Tensor("self");
  const Shape weight = site.Tensor("weight");
  const Sizes wanted = site.Numbers("output_mask", 3, 1);
  const Int rows = Product(Part(input.sizes, 0, -1));
  if (wanted[0] != 0) Multiply(site, {1, rows, weight.size(0), weight.size(1), input.dtype});
  if (wanted[1] != 0) Multiply(site, {1, weight.size(0), rows, weight.size(1), input.dtype});
  return Value::Tuple({wanted[0] != 0 ? Value(input.Fresh()) : None(),
                       wanted[1] != 0 ? Value(weight.Fresh()) : None(),
                       wanted[2] != 0 ? Value(weight.With({weight.size(0)})) : None()});
}

Value Bilinear(Site& site) {
  const Shape first = site.Tensor(0);
  const Shape weight = site.Tensor("weight");
  if (first.size(-1) != weight.size(1) || site.Tensor(1).size(-1) != weight.size(2)) {
    Mismatch(first, " and ", site.Tensor(1), " do not fit the weight ", weight);
  }
  const Sizes rows = Part(first.sizes, 0, -1);
  Multiply(site, {1, Product(rows), weight.size(1), weight.size(0) * weight.size(2), first.dtype});
  Multiply(site, {Product(rows), weight.size(0), weight.size(2), 1, first.dtype});
  return first.With(Join(rows, {weight.size(0)}));
}

// Nothing is summed, so these are no MACs.
Value Outer(Site& site) {
  const int first = site.name() == "addr" ? 1 : 0;
  const std::vector<Value> operands = {site.Get(first), site.Get(first + 1)};
  return Elementwise(site, {site.Tensor(first).Unsqueezed(1), site.Tensor(first + 1)},
                     ResultType(operands));
}

// Sums over the dimensions `a_dims` of `a` and `b_dims` of `b`.
Value Contract(Site& site, Shape a, Shape b, const Sizes& a_dims, const Sizes& b_dims) {
  if (a_dims.size() != b_dims.size())
    Mismatch("it pairs the dimensions ", a_dims, " with ", b_dims);
  Int depth = 1;
  for (size_t i = 0; i < a_dims.size(); ++i) {
    depth *= Broadcast({a.size(a_dims[i])}, {b.size(b_dims[i])})[0];
  }
  const auto rest = [](const Shape& operand, const Sizes& dims) {
    Sizes sizes;
    for (size_t axis = 0; axis < operand.rank(); ++axis) {
      if (std::ranges::none_of(dims, [&](Int dim) { return operand.Axis(dim) == axis; })) {
        sizes.push_back(operand.sizes[axis]);
      }
    }
    return sizes;
  };
  const DType dtype = site.ProductType(a.dtype);
  Multiply(site, {1, Product(rest(a, a_dims)), depth, Product(rest(b, b_dims)), dtype});
  return a.With(Join(rest(a, a_dims), rest(b, b_dims)), dtype);
}

Value Inner(Site& site) {
  if (site.Tensor(0).rank() == 0 || site.Tensor(1).rank() == 0) return FindRule("mul")(site);
  return Contract(site, site.Tensor(0), site.Tensor(1), {-1}, {-1});
}

Value TensorDot(Site& site) {
  const Shape a = site.Tensor(0);
  const Shape b = site.Tensor(1);
  if (site.Takes("dims_other")) return Contract(site, a, b, site.Numbers(2), site.Numbers(3));
  if (IsSequence(site.Get(2))) {
    const std::vector<Value> dims = ItemsOf(site.Get(2));
    if (dims.size() != 2) throw Undetermined{"its dims are no pair"};
    return Contract(site, a, b, IntsOf(dims[0]), IntsOf(dims[1]));
  }
  Sizes a_dims;
  Sizes b_dims;
  const Int count = site.Number(2);
  for (Int i = 0; i < count; i += 1) {
    a_dims.push_back(a.Axis(i - count));
    b_dims.push_back(i);
  }
  return Contract(site, a, b, a_dims, b_dims);
}

Value VectorDot(Site& site) {
  const Shape a = site.Tensor(0);
  const Shape both = a.With(Broadcast(a.sizes, site.Tensor(1).sizes));
  const Int dim = site.Number("dim", -1);
  const Sizes rest = both.rank() == 0 ? Sizes() : both.Without(both.Axis(dim)).sizes;
  Multiply(site, {Product(rest), 1, both.size(dim), 1, site.ProductType(a.dtype)});
  return a.With(rest, site.ProductType(a.dtype));
}

// By repeated squaring.
Value MatrixPower(Site& site) {
  const Shape matrix = site.Tensor();
  const int64_t exponent = site.Number("n").get();
  if (exponent < 0) throw Undetermined{"it inverts its matrix"};
  const auto bits = static_cast<uint64_t>(exponent);
  const int products = exponent == 0 ? 0 : std::bit_width(bits) + std::popcount(bits) - 2;
  for (int i = 0; i < products; ++i) MatrixProduct(site, matrix, matrix);
  return matrix.With(matrix.sizes);
}

// torch multiplies a chain in the order that takes the fewest MACs.
Value MatrixChain(Site& site) {
  const std::vector<Shape> chain = site.Tensors(0);
  const size_t count = chain.size();
  if (count > kMaxRank) throw Undetermined{"it has too many matrices"};
  Sizes sides = {chain.front().rank() == 1 ? 1 : chain.front().size(0)};
  for (size_t i = 0; i < count; ++i) {
    if (i > 0 && chain[i].size(0) != sides.back())
      Mismatch(chain[i - 1], " and ", chain[i], " cannot be multiplied");
    sides.push_back(i > 0 && chain[i].rank() == 1 ? 1 : chain[i].size(-1));
  }
  // For the matrices from i up to j: their least MACs, and where the last product divides them.
  std::map<std::pair<size_t, size_t>, std::pair<Int, size_t>> best;
  for (size_t length = 2; length <= count; ++length) {
    for (size_t i = 0, j = length; j <= count; ++i, ++j) {
      for (size_t k = i + 1; k < j; ++k) {
        const Int macs = best[{i, k}].first + best[{k, j}].first + sides[i] * sides[k] * sides[j];
        if (k == i + 1 || macs < best[{i, j}].first) best[{i, j}] = {macs, k};
      }
    }
  }
  const DType dtype = site.ProductType(chain.front().dtype);
  for (std::vector<std::pair<size_t, size_t>> pending = {{0, count}}; !pending.empty();) {
    const auto [i, j] = pending.back();
    pending.pop_back();
    if (j - i < 2) continue;
    const size_t k = best[{i, j}].second;
    Multiply(site, {1, sides[i], sides[k], sides[j], dtype});
    pending.insert(pending.end(), {{i, k}, {k, j}});
  }
  return chain.front().With(Join(Part(chain.front().sizes, 0, -1), Part(chain.back().sizes, 1)),
                            dtype);
}

// ---- einsum. The dimensions of an ellipsis are labelled -1, -2... from its end.

using Labels = std::vector<int>;
using Term = std::map<int, Int>;  // The size of each label.

Labels LabelsOf(std::string_view subscripts, Int ellipsis_rank) {
  Labels labels;
  for (size_t i = 0; i < subscripts.size(); ++i) {
    if (subscripts.substr(i).starts_with("...")) {
      for (Int k = std::exchange(ellipsis_rank, 0); k > 0; k -= 1) {
        labels.push_back(static_cast<int>(-k.get()));
      }
      i += 2;
    } else {
      labels.push_back(static_cast<unsigned char>(subscripts[i]));
    }
  }
  return labels;
}

// Multiplies two terms, summing over the labels that `is_needed` refuses.
Term MultiplyTerms(Site& site, const Term& a, const Term& b, DType dtype, const auto& is_needed) {
  Gemm gemm{1, 1, 1, 1, dtype};
  bool sums = false;
  Term result = a;
  result.insert(b.begin(), b.end());
  for (const auto& [label, size] : result) {
    const bool in_both = a.contains(label) && b.contains(label);
    if (is_needed(label)) {
      (in_both ? gemm.batch : a.contains(label) ? gemm.m : gemm.n) *= size;
    } else if (in_both) {
      gemm.k *= size;
      sums = true;
    }
  }
  std::erase_if(result, [&](const auto& entry) { return !is_needed(entry.first); });
  if (sums) {
    Multiply(site, gemm);
  } else {
    const Shape product = Shape().With({gemm.batch, gemm.m, gemm.n}, dtype);
    site.Count(&Work::other_flops, Gather(site, product).numel());
  }
  return result;
}

// Operands are multiplied from left to right, as torch does without opt_einsum.
Value Einsum(Site& site) {
  std::string equation = site.Text(0);
  std::erase(equation, ' ');
  const std::vector<Shape> operands = site.Tensors(1);
  if (equation.empty() || operands.size() > kMaxRank) throw Undetermined{"it has no equation"};
  const size_t arrow = equation.find("->");
  std::string_view inputs = std::string_view(equation).substr(0, arrow);

  std::vector<Term> terms;
  Term all;
  std::map<int, size_t> occurrences;
  std::map<int, size_t> last_term;
  DType dtype = operands[0].dtype;
  for (const Shape& operand : operands) {
    const std::string_view subscripts = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(inputs.size(), subscripts.size() + 1));
    const Labels labels = LabelsOf(subscripts, Int(operand.rank()) - subscripts.size() + 3);
    if (labels.size() != operand.rank()) Mismatch(operand, " does not fit '", subscripts, "'");
    Term& term = terms.emplace_back();
    for (size_t i = 0; i < labels.size(); ++i) {
      Int& size = all.try_emplace(labels[i], 1).first->second;
      if (size != 1 && operand.sizes[i] != 1 && size != operand.sizes[i]) {
        Mismatch(operands[0], " and ", operand, " do not fit '", equation, "'");
      }
      if (operand.sizes[i] != 1) term[labels[i]] = operand.sizes[i];  // Or it only broadcasts.
      if (size == 1) size = operand.sizes[i];
      ++occurrences[labels[i]];
      last_term[labels[i]] = terms.size() - 1;
    }
    dtype = Promote(dtype, operand.dtype);
  }

  Labels output;
  if (arrow != std::string::npos) {
    output = LabelsOf(equation.substr(arrow + 2), all.empty() ? 0 : Max(-all.begin()->first, 0));
  } else {
    for (const auto& [label, count] : occurrences) {
      if (label < 0 || count == 1) output.push_back(label);
    }
  }
  Sizes sizes;
  for (const int label : output) {
    if (!all.contains(label)) Mismatch("'", equation, "' asks for a subscript that no input has");
    sizes.push_back(all[label]);
  }
  if (terms.size() == 1) return Reduce(site, operands[0], operands[0].With(sizes));

  dtype = site.ProductType(dtype);
  Term product = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    product = MultiplyTerms(site, product, terms[i], dtype, [&](int label) {
      return last_term[label] > i || std::ranges::count(output, label) > 0;
    });
  }
  return operands[0].With(sizes, dtype);
}

}  // namespace

std::vector<RuleRow> MatmulRules() {
  return {
      {"matmul mm bmm mv dot vdot _scaled_mm", Matmul},
      {"_int_mm", IntegerMatmul},
      {"addmm addmv addbmm baddbmm _addmm_activation", AddMatmul},
      {"linear", LinearLayer},
      {"linear_backward", LinearBackward},
      {"bilinear", Bilinear},
      {"outer addr", Outer},
      {"inner", Inner},
      {"tensordot", TensorDot},
      {"linalg_vecdot", VectorDot},
      {"matrix_power linalg_matrix_power", MatrixPower},
      {"chain_matmul linalg_multi_dot", MatrixChain},
      {"einsum", Einsum},
  };
}

}  // namespace fxir::internal::inference
