// Matrix products, in all their spellings.

#include "fxir/passes/operators/internal/decompositions/matmul.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/defs/orders.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"
namespace fxir::internal::inference {
namespace {

// ---- torch.matmul. A vector is a matrix whose added dimension is dropped again.

struct Matrices {
  Matrices(const Shape& a, const Shape& b, const Assumptions& known = Assumptions()) {
    if (a.rank() == 0 || b.rank() == 0) Mismatch(a, " and ", b, " cannot be multiplied");
    left = a.rank() == 1 ? a.Unsqueezed(0) : a;
    right = b.rank() == 1 ? b.Unsqueezed(1) : b;
    batch = Broadcast(Part(left.sizes, 0, -2), Part(right.sizes, 0, -2), known);
  }

  Shape left, right;
  Sizes batch;
};

Shape Multiplied(const ShapeContext& call, const Shape& a, const Shape& b) {
  const auto [left, right, batch] = Matrices(a, b, call.known());
  call.RequireEqual(left.size(-1), right.size(-2), a, " and ", b, " cannot be multiplied");
  Sizes sizes = batch;
  if (a.rank() > 1) sizes.push_back(left.size(-2));
  if (b.rank() > 1) sizes.push_back(right.size(-1));
  return a.With(sizes, call.DTypeOr(a.dtype, "out_dtype"));
}

// `dtype` is the result's, which under autocast is that of the product.
void Multiply(const WorkContext& call, const Shape& a, const Shape& b,
              const Dim& addend_bytes = 0) {
  const auto [left, right, batch] = Matrices(a, b);
  const DType dtype =
      ItemSize(a.dtype) < ItemSize(call.Output().dtype) ? a.dtype : call.Output().dtype;
  primitive::MatrixProduct product{
      Product(batch), left.size(-2), left.size(-1), right.size(-1), dtype, {}, addend_bytes};
  for (const Shape& operand : {left, right}) {
    const Sizes matrix = Part(operand.sizes, -2);
    product.operands.push_back(
        {operand.Expanded(Join(batch, matrix)), Join({product.batch}, matrix)});
  }
  if (right.rank() == 2) product.m *= std::exchange(product.batch, 1);
  call.Multiply(std::move(product));
}

Value Matmul(ShapeContext& call) { return Multiplied(call, call.Tensor(0), call.Tensor(1)); }
void MatmulWork(WorkContext& call) { Multiply(call, call.Tensor(0), call.Tensor(1)); }

Value IntegerMatmul(ShapeContext& call) { return Shape::Of(Matmul(call)).As(DType::kInt32); }

BuiltinShapeRule AddMatmul(bool sums_batch) {
  return [=](ShapeContext& call) -> Value {
    const Shape product = Multiplied(call, call.Tensor(1), call.Tensor(2));
    const Shape result = sums_batch ? product.With(Part(product.sizes, 1)) : product;
    static_cast<void>(call.Tensor(0).Expanded(result.sizes));  // Refuses what does not broadcast.
    return result;
  };
}

void AddMatmulWork(WorkContext& call) {
  Multiply(call, call.Tensor(1), call.Tensor(2), call.Tensor(0).bytes());
}

// A matrix stands for the rows, or the columns, of all groups together. Of two matrices, the
// groups divide the dimension that is summed.
Value GroupedMatmul(ShapeContext& call) {
  const Shape a = call.Tensor(0);
  const Shape b = call.Tensor(1);
  Sizes sizes = {a.size(-2), b.size(-1)};
  if (a.rank() == b.rank())
    sizes = Join({a.rank() == 3 ? a.size(0) : call.Tensor("offs").numel()}, sizes);
  const bool is_scaled = call.Takes("scale_a");
  return call.Usually(
      a.With(sizes, call.DTypeOr(is_scaled ? DType::kBFloat16 : a.dtype, "out_dtype")));
}

void GroupedMatmulWork(WorkContext& call) {
  const Shape a = call.Tensor(0);
  const Shape b = call.Tensor(1);
  const Dim batch = a.rank() == 3 && b.rank() == 3 ? a.size(0) : 1;
  call.Multiply({batch, a.size(-2), a.size(-1), b.size(-1), a.dtype});
  // Each group has a matrix of its own to read.
  const Shape& stacked = a.rank() == 3 ? a : b;
  if (a.rank() != b.rank()) {
    const Shape others = stacked.Narrowed(0, 0, Max(stacked.size(0) - 1, 0));
    call.Add({primitive::Counted{{.bytes_moved = Concrete(others.bytes()).get()}, a.dtype}});
  }
}

// ---- Layers.

Value Linear(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Shape weight = call.Tensor("weight");
  if (input.rank() == 0 || weight.rank() == 0 || weight.rank() > 2) {
    Mismatch("the input ", input, " does not fit the weight ", weight);
  }
  call.RequireEqual(input.size(-1), weight.size(-1), "the input ", input,
                    " does not fit the weight ", weight);
  return input.With(Join(Part(input.sizes, 0, -1), Part(weight.sizes, 0, -1)));
}

void LinearWork(WorkContext& call) {
  const Dim columns = Product(Part(call.Tensor("weight").sizes, 0, -1));
  call.Linear(call.Tensor(), columns, call.Output().dtype, call.Has("bias"));
}

Value LinearBackward(ShapeContext& call) {
  const Shape weight = call.Tensor("weight");
  const Sizes wanted = call.SizeList("output_mask", 3, 1);
  const Shape gradients[] = {call.Tensor("self"), weight, weight.With({weight.size(0)})};
  std::vector<Value> results;
  for (const Shape& each : gradients) {
    results.push_back(Concrete(wanted[results.size()]) != 0 ? Value(call.Usually(each.Fresh()))
                                                            : None());
  }
  return Value::Tuple(std::move(results));
}

void LinearBackwardWork(WorkContext& call) {
  const Shape input = call.Tensor("self");
  const Shape weight = call.Tensor("weight");
  const Sizes wanted = call.SizeList("output_mask", 3, 1);
  const Dim rows = Product(Part(input.sizes, 0, -1));
  call.Multiply({1, rows, weight.size(0), weight.size(1), input.dtype}, wanted[0]);
  call.Multiply({1, weight.size(0), rows, weight.size(1), input.dtype}, wanted[1]);
}

Value Bilinear(ShapeContext& call) {
  const Shape first = call.Tensor(0);
  const Shape second = call.Tensor(1);
  const Shape weight = call.Tensor("weight");
  if (Conflict({first.size(-1), second.size(-1)}, Part(weight.sizes, 1))) {
    Mismatch(first, " and ", second, " do not fit the weight ", weight);
  }
  return first.With(Join(Part(first.sizes, 0, -1), {weight.size(0)}));
}

void BilinearWork(WorkContext& call) {
  const Shape weight = call.Tensor("weight");
  const Dim rows = Product(Part(call.Tensor(0).sizes, 0, -1));
  call.Multiply({1, rows, weight.size(1), weight.size(0) * weight.size(2), weight.dtype});
  call.Multiply({rows, weight.size(0), weight.size(2), 1, weight.dtype});
}

// ---- Contractions.

// Of the vectors at `first` and after it. Nothing is summed, so these are no MACs.
std::vector<Shape> ColumnAndRow(const Arguments& call) {
  const int first = call.Takes("vec1") ? 1 : 0;
  return {call.Tensor(first).Unsqueezed(1), call.Tensor(first + 1)};
}

Value Outer(ShapeContext& call) {
  std::vector<Shape> operands = ColumnAndRow(call);
  if (call.Takes("vec1")) operands.insert(operands.begin(), call.Tensor(0));
  const std::vector<Value> values(operands.begin(), operands.end());
  return call.Elementwise(operands, ResultType(values));
}

// The sizes that a sum over paired dimensions leaves of each operand, and its length.
struct Contraction {
  Sizes left, right;
  Dim depth = 1;
};

Contraction Contract(const Shape& a, const Shape& b, const Ints& a_dims, const Ints& b_dims) {
  if (a_dims.size() != b_dims.size())
    Mismatch("it pairs the dimensions ", a_dims, " with ", b_dims);
  const auto rest = [](const Shape& operand, const Ints& dims) {
    Sizes sizes;
    for (size_t axis = 0; axis < operand.rank(); ++axis) {
      if (std::ranges::none_of(dims, [&](Int dim) { return operand.Axis(dim) == axis; })) {
        sizes.push_back(operand.sizes[axis]);
      }
    }
    return sizes;
  };
  Contraction contraction{rest(a, a_dims), rest(b, b_dims)};
  for (size_t i = 0; i < a_dims.size(); ++i) {
    contraction.depth *= Broadcast({a.size(a_dims[i])}, {b.size(b_dims[i])})[0];
  }
  return contraction;
}

// Of `inner`, which has no `dims`, and of `tensordot`.
std::array<Ints, 2> PairedDims(const Arguments& call) {
  const Shape a = call.Tensor(0);
  if (call.Takes("dims_other")) return {call.Numbers(2), call.Numbers(3)};
  if (!call.Has(2)) {
    const Ints last = a.rank() == 0 || call.Tensor(1).rank() == 0 ? Ints() : Ints{-1};
    return {last, last};
  }
  std::array<Ints, 2> dims;
  if (IsSequence(call.Get(2))) {
    const std::vector<Value> lists = ItemsOf(call.Get(2));
    if (lists.size() != 2) throw Undetermined{"its dims are no pair"};
    for (const size_t i : {0, 1}) {
      for (const Dim& dim : SizesOf(lists[i])) dims[i].push_back(Concrete(dim));
    }
  } else {
    for (Int i = 0; i < call.Number(2); i += 1) {
      dims[0].push_back(a.Axis(i - call.Number(2)));
      dims[1].push_back(i);
    }
  }
  return dims;
}

Contraction ContractionOf(const Arguments& call) {
  const auto [left, right] = PairedDims(call);
  return Contract(call.Tensor(0), call.Tensor(1), left, right);
}

Arg LowerContraction(lowering::Context& call) {
  const auto [left, right] = PairedDims(call);
  return lowering::ContractPairs(call, left, right);
}

Value Contracted(ShapeContext& call) {
  const Contraction contraction = ContractionOf(call);
  const std::vector<Value> operands = {call.Get(0), call.Get(1)};
  const Shape result =
      call.Tensor().With(Join(contraction.left, contraction.right), ResultType(operands));
  return call.Tensor(0).rank() == 0 || call.Tensor(1).rank() == 0 ? result.WithUnknownStrides()
                                                                  : result;
}

void ContractionWork(WorkContext& call) {
  if (call.Tensor(0).rank() == 0 || call.Tensor(1).rank() == 0) return MapsAll()(call);
  const auto [left, right, depth] = ContractionOf(call);
  call.Multiply({1, Product(left), depth, Product(right), call.Output().dtype});
}

Shape BothVectors(const Arguments& call) {
  return call.Tensor().With(Broadcast(call.Tensor(0).sizes, call.Tensor(1).sizes));
}

Value VectorDot(ShapeContext& call) {
  const Shape both = BothVectors(call);
  return both.rank() == 0 ? both : both.With(both.Without(both.Axis(call.Number("dim", -1))).sizes);
}

void VectorDotWork(WorkContext& call) {
  call.Multiply({call.Output().numel(), 1, BothVectors(call).size(call.Number("dim", -1)), 1,
                 call.Output().dtype});
}

Value Cross(ShapeContext& call) { return BothVectors(call); }

Value Kronecker(ShapeContext& call) {
  Sizes sizes(std::max(call.Tensor(0).rank(), call.Tensor(1).rank()), 1);
  for (const size_t i : {0, 1}) {
    const Sizes factors = call.Tensor(i).sizes;
    for (size_t k = 0; k < factors.size(); ++k)
      sizes[sizes.size() - factors.size() + k] *= factors[k];
  }
  const DType dtype = Promote(call.Tensor(0).dtype, call.Tensor(1).dtype);
  return ContiguousIfInputsAre(call, call.Tensor().With(sizes, dtype));
}

// The product of three tensors, each with new dimensions of size 1, summed over some dimensions.
Value Trilinear(ShapeContext& call) {
  Sizes all;
  for (const size_t i : {0, 1, 2}) {
    Shape operand = call.Tensor(i);
    Ints added = call.Numbers(3 + i);
    std::ranges::sort(added);
    for (const Int dim : added) operand = operand.Unsqueezed(WrapAxis(dim, kMaxRank));
    all = call.Broadcast(all, operand.sizes);
  }
  const Shape product = call.Tensor().With(all);
  const Ints summed = call.Numbers("sumdim");
  return product.With(Contract(product, product, summed, summed).left);
}

// ---- Chains.

Value MatrixPower(ShapeContext& call) {
  const Shape result = call.Tensor().With(call.Tensor().sizes);
  return call.Number("n") < 0 ? result.WithUnknownStrides() : result;
}

// By repeated squaring.
void MatrixPowerWork(WorkContext& call) {
  const int64_t exponent = call.Number("n").get();
  if (exponent < 0) throw Undetermined{"it inverts its matrix"};
  const auto bits = static_cast<uint64_t>(exponent);
  const int products = exponent == 0 ? 0 : std::bit_width(bits) + std::popcount(bits) - 2;
  for (int i = 0; i < products; ++i) Multiply(call, call.Tensor(), call.Tensor());
}

Value MatrixChain(ShapeContext& call) {
  const std::vector<Shape> chain = call.Tensors(0);
  Shape result = chain[0].Fresh();
  for (size_t i = 1; i < chain.size(); ++i) result = Multiplied(call, result, chain[i]);
  return result;
}

// The rows of each matrix, and the columns of the last.
Ints SidesOf(const std::vector<Shape>& chain) {
  Ints sides = {chain.front().rank() == 1 ? 1 : Concrete(chain.front().size(0))};
  for (size_t i = 0; i < chain.size(); ++i) {
    sides.push_back(i > 0 && chain[i].rank() == 1 ? 1 : Concrete(chain[i].size(-1)));
  }
  return sides;
}

void MatrixChainWork(WorkContext& call) {
  const std::vector<Shape> chain = call.Tensors(0);
  if (chain.size() > kMaxRank) throw Undetermined{"it has too many matrices"};
  const Ints sides = SidesOf(chain);
  const ChainSplits splits = CheapestSplits(chain);
  if (splits.empty() && chain.size() > 1) throw Undetermined{"its matrices' sizes are unknown"};
  for (std::vector<std::pair<size_t, size_t>> pending = {{0, chain.size()}}; !pending.empty();) {
    const auto [i, j] = pending.back();
    pending.pop_back();
    if (j - i < 2) continue;
    const size_t k = splits.at({i, j});
    call.Multiply({1, sides[i], sides[k], sides[j], call.Output().dtype});
    pending.insert(pending.end(), {{i, k}, {k, j}});
  }
}

}  // namespace

ChainSplits CheapestSplits(const std::vector<Shape>& chain) {
  const auto is_symbolic = [](const Shape& matrix) {
    return !std::ranges::all_of(matrix.sizes, &Dim::is_int);
  };
  if (chain.size() > kMaxRank || std::ranges::any_of(chain, is_symbolic)) return {};
  const Ints sides = SidesOf(chain);
  ChainSplits splits;
  std::map<std::pair<size_t, size_t>, Int> least_macs;
  for (size_t length = 2; length <= chain.size(); ++length) {
    for (size_t i = 0, j = length; j <= chain.size(); ++i, ++j) {
      for (size_t k = i + 1; k < j; ++k) {
        const Int macs = least_macs[{i, k}] + least_macs[{k, j}] + sides[i] * sides[k] * sides[j];
        if (k > i + 1 && macs >= least_macs[{i, j}]) continue;
        least_macs[{i, j}] = macs;
        splits[{i, j}] = k;
      }
    }
  }
  return splits;
}

void DefineMatmul(Definitions& def) {
  def("matmul")
      .Synonyms("linalg_matmul")
      .PythonArithmetic("matmul")
      .Is(Trait::kDenseResult)
      .Shape(Matmul)
      .Work(MatmulWork)
      .Evaluate(evaluation::Matmul)
      .Decompose(lowering::Matmul);
  def("mm bmm").Is(Trait::kDenseResult).Shape(Matmul).Work(MatmulWork).Evaluate(evaluation::Matmul);
  def("mv")
      .Shape(Matmul)
      .Work(MatmulWork)
      .Evaluate(evaluation::Matmul)
      .Decompose(lowering::MatrixTimesVector);
  def("dot")
      .Shape(Matmul)
      .Work(MatmulWork)
      .Evaluate(evaluation::Matmul)
      .Decompose(lowering::Dot(false));
  def("vdot").Shape(Matmul).Work(MatmulWork).Decompose(lowering::Dot(true));
  def("_scaled_mm _scaled_mm_v2").Shape(Matmul).Work(MatmulWork);
  def("_int_mm").Shape(IntegerMatmul).Work(MatmulWork);
  def("addmm baddbmm")
      .Is(Trait::kDenseResult)
      .Shape(AddMatmul(false))
      .Work(AddMatmulWork)
      .Evaluate(evaluation::AddMatmul)
      .Decompose(lowering::AddProductOfMatrices);
  def("addmv")
      .Shape(AddMatmul(false))
      .Work(AddMatmulWork)
      .Decompose(lowering::AddProductOfMatrices);
  def("_addmm_activation")
      .Shape(AddMatmul(false))
      .Work(AddMatmulWork)
      .Decompose(lowering::AddmmAndActivation);
  def("addbmm")
      .Shape(AddMatmul(true))
      .Work(AddMatmulWork)
      .Decompose(lowering::AddProductOfMatrices);
  def("_grouped_mm")
      .Functional("grouped_mm", "mat_a->self, mat_b->mat2, *, offs=None, bias=None, out_dtype=None")
      .Shape(GroupedMatmul)
      .Work(GroupedMatmulWork);
  def("_scaled_grouped_mm _scaled_grouped_mm_v2 transformers::grouped_mm_fallback")
      .Shape(GroupedMatmul)
      .Work(GroupedMatmulWork);

  constexpr std::string_view kLinear = "input; weight=None, bias=None";
  def("linear")
      .Layer("Linear", kLinear)
      .Layer("modules.linear.NonDynamicallyQuantizableLinear", kLinear)
      .Is(Trait::kDenseResult)
      .Shape(Linear)
      .Work(LinearWork)
      .Evaluate(evaluation::Linear)
      .Decompose(lowering::Linear);
  def("linear_backward")
      .Shape(LinearBackward)
      .Work(LinearBackwardWork)
      .Decompose(lowering::LinearBackward);
  def("bilinear")
      .Layer("Bilinear", "input1, input2; weight=None, bias=None")
      .Shape(Bilinear)
      .Work(BilinearWork)
      .Decompose(lowering::Bilinear);

  const auto outer_work = [](WorkContext& call) {
    call.Write(call.Output(), ColumnAndRow(call), 1);
  };
  def("outer")
      .Synonyms("ger")
      .Shape(Outer)
      .Work(outer_work)
      .Evaluate(evaluation::Outer)
      .Decompose(lowering::Outer);
  def("addr").Shape(Outer).Work(outer_work).Decompose(lowering::AddProductOfMatrices);
  def("kron")
      .Shape(Kronecker)
      .Work([](WorkContext& call) { call.Gather(call.Output(), 0, 1); })
      .Decompose(lowering::Kronecker);
  def("cross linalg_cross").Shape(Cross).Work(MapsAll(3)).Decompose(lowering::Cross);
  def("_trilinear")
      .Autocasts(Autocast::kUnknown, Autocast::kUnknown)
      .Shape(Trilinear)
      .Decompose(lowering::Trilinear);
  // Whether autocast reaches the product inside these depends on their operands.
  def("inner")
      .Autocasts(Autocast::kUnknown, Autocast::kUnknown)
      .Shape(Contracted)
      .Work(ContractionWork)
      .Decompose(LowerContraction);
  def("tensordot")
      .Signature("(Tensor self, Tensor other, dims) -> Tensor")
      .FunctionIn("torch.", "a->self, b->other, dims=2, out=None")
      .Autocasts(Autocast::kUnknown, Autocast::kUnknown)
      .Shape(Contracted)
      .Work(ContractionWork)
      .Decompose(LowerContraction);
  def("matrix_power linalg_matrix_power")
      .Autocasts(Autocast::kUnknown, Autocast::kUnknown)
      .Shape(MatrixPower)
      .Work(MatrixPowerWork)
      .Decompose(lowering::MatrixPower);
  def("linalg_vecdot").Shape(VectorDot).Work(VectorDotWork).Decompose(lowering::Dot(true));
  def("chain_matmul linalg_multi_dot")
      .Autocasts(Autocast::kLower, Autocast::kLower)
      .Shape(MatrixChain)
      .Work(MatrixChainWork)
      .Decompose(lowering::MatrixChain);
}

}  // namespace fxir::internal::inference
