// Sums of products over labelled dimensions. Operands are multiplied from left to right, each pair
// by one `bmm`.

#include <algorithm>
#include <iterator>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"
#include "fxir/passes/operators/internal/decompositions/matmul.h"

namespace fxir::internal::lowering {
namespace {

bool HasLabel(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

Labels Chained(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

struct Labelled {
  Term tensor;
  Labels labels;

  size_t AxisOf(int label) const { return std::ranges::find(labels, label) - labels.begin(); }

  Sizes SizesOf(const Labels& wanted) const {
    Sizes sizes;
    for (const int label : wanted) sizes.push_back(tensor.size(AxisOf(label)));
    return sizes;
  }

  // With its dimensions in that order, and one of size 1 for each label that it lacks.
  Term InOrder(const Labels& wanted) const {
    Axes order;
    for (const int label : wanted) {
      if (HasLabel(labels, label)) order.push_back(AxisOf(label));
    }
    Term x = Permute(tensor, order);
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!HasLabel(labels, wanted[i])) x = Unsqueeze(x, i);
    }
    return x;
  }
};

// A label that stands twice takes the diagonal.
Labelled WithoutRepeats(Labelled x) {
  for (size_t later = 0; later < x.labels.size(); ++later) {
    const int label = x.labels[later];
    const size_t first = x.AxisOf(label);
    if (first == later) continue;
    x.tensor = x.tensor.Emit("diagonal", {0, first, later});
    x.labels.erase(x.labels.begin() + later);
    x.labels.erase(x.labels.begin() + first);
    x.labels.push_back(label);
    later = 0;
  }
  return x;
}

Labelled SummedExcept(const Labelled& x, const Labels& needed, DType dtype) {
  Axes summed;
  Labels kept;
  for (size_t axis = 0; axis < x.labels.size(); ++axis) {
    HasLabel(needed, x.labels[axis]) ? kept.push_back(x.labels[axis]) : summed.push_back(axis);
  }
  return {Cast(Sum(x.tensor, summed), dtype), kept};
}

Labelled MultiplyPair(Labelled a, Labelled b, const Labels& needed, DType dtype) {
  a = SummedExcept(a, Chained({needed, b.labels}), dtype);
  b = SummedExcept(b, Chained({needed, a.labels}), dtype);
  Labels batch, rows, depth, columns;
  for (const int label : a.labels) {
    (!HasLabel(b.labels, label) ? rows : HasLabel(needed, label) ? batch : depth).push_back(label);
  }
  for (const int label : b.labels) {
    if (!HasLabel(a.labels, label)) columns.push_back(label);
  }
  const Labels labels = Chained({batch, rows, columns});
  if (depth.empty()) {
    const Term left = a.InOrder(labels);
    return {left * b.InOrder(labels), labels};
  }

  const Sizes stack = inference::Broadcast(a.SizesOf(batch), b.SizesOf(batch));
  const Sizes inner = inference::Broadcast(a.SizesOf(depth), b.SizesOf(depth));
  const auto matrices = [&](const Term& x, const Sizes& down, const Sizes& across) {
    return Reshape(Expand(x, Join(Join(stack, down), across)),
                   {Product(stack), Product(down), Product(across)});
  };
  const Term left = matrices(a.InOrder(Chained({batch, rows, depth})), a.SizesOf(rows), inner);
  const Term right =
      matrices(b.InOrder(Chained({batch, depth, columns})), inner, b.SizesOf(columns));
  return {Reshape(left.Emit("bmm.default", {right}),
                  Join(Join(stack, a.SizesOf(rows)), b.SizesOf(columns))),
          labels};
}

Labels Counting(int first, size_t count) {
  Labels labels;
  while (labels.size() < count) labels.push_back(first++);
  return labels;
}

}  // namespace

Term Contract(Terms operands, const std::vector<Labels>& inputs, const Labels& output) {
  DType dtype = operands[0].dtype();
  for (const Term& operand : operands) dtype = inference::Promote(dtype, operand.dtype());
  Labelled product = WithoutRepeats({operands[0], inputs[0]});
  for (size_t i = 1; i < operands.size(); ++i) {
    Labels needed = output;
    for (size_t later = i + 1; later < inputs.size(); ++later) {
      std::ranges::copy(inputs[later], std::back_inserter(needed));
    }
    product = MultiplyPair(product, WithoutRepeats({operands[i], inputs[i]}), needed, dtype);
  }
  if (product.labels.size() == output.size()) return product.InOrder(output);
  return SummedExcept(product, output, IsInexact(dtype) ? dtype : DType::kInt64).InOrder(output);
}

Arg ContractPairs(Context& call, const Ints& left_dims, const Ints& right_dims) {
  const Term a = call.AsResult(call[0]);
  const Term b = call.AsResult(call[1]);
  const Labels left = Counting(0, a.rank());
  Labels right = Counting(static_cast<int>(a.rank()), b.rank());
  Labels output = Chained({left, right});
  for (size_t i = 0; i < left_dims.size() && a.rank() > 0 && b.rank() > 0; ++i) {
    int& paired = right[b.shape().Axis(right_dims[i])];
    std::erase(output, paired);
    paired = left[a.shape().Axis(left_dims[i])];
    std::erase(output, paired);
  }
  return Contract({a, b}, {left, right}, output);
}

Arg Bilinear(Context& call) {
  enum : int { kFirst, kSecond, kResult, kBatch };
  const Labels batch = Counting(kBatch, call[0].rank() - 1);
  const Term product = Contract(
      {call[0], call["weight"], call[1]},
      {Chained({batch, {kFirst}}), {kResult, kFirst, kSecond}, Chained({batch, {kSecond}})},
      Chained({batch, {kResult}}));
  return call.Has("bias") ? product + call["bias"] : product;
}

// Each list names the dimensions that an operand, or the result, lacks.
Arg Trilinear(Context& call) {
  const size_t rank = call[0].rank() + call.Numbers(3).size();
  const auto all_but = [&](Param absent) {
    Labels labels = Counting(0, rank);
    for (const Int dim : call.Numbers(absent))
      std::erase(labels, static_cast<int>(WrapAxis(dim, rank)));
    return labels;
  };
  return Contract({call[0], call[1], call[2]}, {all_but(3), all_but(4), all_but(5)},
                  all_but("sumdim"));
}

}  // namespace fxir::internal::lowering
