// Factorisations of matrices, and the inverses and solutions that are made from them. Each takes a
// batch of matrices. As in LAPACK, a matrix in a result is mostly laid out column by column.

#include "fxir/passes/operators/internal/decompositions/linalg.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/arithmetic.h"
#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

Shape ColumnMajor(const Shape& shape) {
  Axes order = AllAxes(shape.rank());
  if (shape.rank() > 1) std::swap(order[shape.rank() - 2], order[shape.rank() - 1]);
  return LaidOut(shape, order);
}

// An operand, and the new tensors that have one entry for each of its matrices.
struct Batch {
  explicit Batch(Shape operand) : input(std::move(operand)) {
    if (input.rank() < 2) Mismatch(input, " is no matrix or batch of matrices");
    sizes = Part(input.sizes, 0, -2);
    rows = input.size(-2);
    columns = input.size(-1);
  }

  Dim shorter() const { return Min(rows, columns); }

  Shape Of(const Sizes& each, DType dtype) const { return input.With(Join(sizes, each), dtype); }
  Shape Numbers() const { return Of({}, input.dtype); }
  Shape RealNumbers() const { return Of({}, RealOf(input.dtype)); }
  Shape Spectrum() const { return Of({shorter()}, RealOf(input.dtype)); }
  Shape Pivots() const { return Of({shorter()}, DType::kInt32); }
  Shape ErrorCodes() const { return Of({}, DType::kInt32); }
  Shape ByRows(const Dim& m, const Dim& n) const { return Of({m, n}, input.dtype); }
  Shape ByColumns(const Dim& m, const Dim& n) const { return ColumnMajor(ByRows(m, n)); }
  Shape Factors() const { return ByColumns(rows, columns); }
  // What stands for a result that was not asked for.
  Shape Omitted() const { return input.With({0}); }

  Shape input;
  Sizes sizes;
  Dim rows, columns;
};

Batch Squares(const ShapeContext& call, Param param = 0) {
  Batch a(call.Tensor(param));
  a.rows = a.columns = call.RequireEqual(a.rows, a.columns, a.input, " is not square");
  return a;
}

// For the form of an operator that returns only the first `count` results of `rule`.
BuiltinShapeRule Leading(size_t count, BuiltinShapeRule rule) {
  return [=](ShapeContext& call) {
    std::vector<Value> results = ItemsOf(rule(call));
    results.resize(count);
    return count == 1 ? results[0] : Value::Tuple(std::move(results));
  };
}

// ---- Factorisations.

Value SquareAndErrors(ShapeContext& call) {
  const Batch a = Squares(call);
  return Value::Tuple({a.Factors(), a.ErrorCodes()});
}

Value PivotedFactors(ShapeContext& call) {
  const Batch a(call.Tensor());
  return Value::Tuple({a.Factors(), a.Pivots(), a.ErrorCodes()});
}

Value PermutationLowerUpper(ShapeContext& call) {
  const Batch a(call.Tensor());
  const bool has_pivots = call.Flag(call.Either({"pivot", "unpack_pivots"}));
  const bool has_factors = call.Number("unpack_data", 1) != 0;
  return Value::Tuple({has_pivots ? a.ByRows(a.rows, a.rows) : a.Omitted(),
                       has_factors ? a.ByRows(a.rows, a.shorter()) : a.Omitted(),
                       has_factors ? a.ByRows(a.shorter(), a.columns) : a.Omitted()});
}

Value OrthogonalAndTriangular(ShapeContext& call) {
  const Batch a(call.Tensor());
  const std::string mode = call.Text("mode");
  const Dim inner = mode == "complete" ? a.rows : a.shorter();
  return Value::Tuple(
      {mode == "r" ? a.Omitted() : a.ByColumns(a.rows, inner), a.ByColumns(inner, a.columns)});
}

Value Reflectors(ShapeContext& call) {
  const Batch a(call.Tensor());
  return Value::Tuple({a.Factors(), a.Spectrum().As(a.input.dtype)});
}

BuiltinShapeRule ColumnMajorLike(size_t position) {
  return [=](ShapeContext& call) -> Value { return Batch(call.Tensor(position)).Factors(); };
}

Value Polar(ShapeContext& call) {
  const Batch a(call.Tensor());
  return Value::Tuple(
      {call.Usually(a.ByRows(a.rows, a.columns)), call.Usually(a.ByRows(a.columns, a.columns))});
}

// ---- Spectra.

Value Eigen(ShapeContext& call) {
  const Batch a = Squares(call);
  const DType dtype = ComplexOf(a.input.dtype);
  return Value::Tuple({a.Spectrum().As(dtype), a.Factors().As(dtype)});
}

Value HermitianEigen(ShapeContext& call) {
  const Batch a = Squares(call);
  return Value::Tuple({a.Spectrum(), call.Number("compute_v", 1) != 0 ? a.Factors() : a.Omitted()});
}

// On a GPU, the layout of the last factor is up to the library.
Value SingularFactors(const ShapeContext& call, const Batch& a, bool is_full, bool transposes) {
  const Dim count = is_full ? a.columns : a.shorter();
  const Shape right = transposes ? a.ByRows(a.columns, count) : a.ByColumns(count, a.columns);
  return Value::Tuple({a.ByColumns(a.rows, is_full ? a.rows : a.shorter()), a.Spectrum(),
                       right.is_on_cpu() ? right : call.Usually(right)});
}

Value Svd(ShapeContext& call) {
  const Batch a(call.Tensor());
  if (call.Number("compute_uv", 1) == 0) {
    return Value::Tuple({a.Omitted(), a.Spectrum(), a.Omitted()});
  }
  return SingularFactors(call, a, call.Flag("full_matrices"), false);
}

// `torch.svd` returns V and not its transpose, and zeros for the factors that it leaves out.
Value OlderSvd(ShapeContext& call) {
  const Batch a(call.Tensor());
  if (call.Flag("compute_uv")) return SingularFactors(call, a, !call.Flag("some"), true);
  return Value::Tuple({a.ByRows(a.rows, a.rows), a.Spectrum(), a.ByRows(a.columns, a.columns)});
}

// ---- One number for each matrix.

Value Determinant(ShapeContext& call) {
  const Batch a = Squares(call);
  return Value::Tuple({a.Numbers(), a.Factors(), a.Pivots()});
}

Value SignAndLogDeterminant(ShapeContext& call) {
  const Batch a = Squares(call);
  return Value::Tuple({a.Numbers(), a.RealNumbers(), a.Factors(), a.Pivots()});
}

// ---- Solutions.

// The X of `A @ X = B`, or else of `X @ A = B`.
Shape Solution(const ShapeContext& call, const Batch& a, const Shape& right_side) {
  Batch b(right_side);
  const bool is_left = call.Number("left", 1) != 0;
  call.RequireEqual(a.rows, is_left ? b.rows : b.columns, a.input, " does not fit ", b.input);
  b.sizes = call.Broadcast(a.sizes, b.sizes);
  return is_left ? b.Factors() : b.ByRows(b.rows, b.columns);
}

// The arguments are the positions of the matrices and of the right side.
BuiltinShapeRule Solves(size_t matrices, size_t right_side) {
  return [=](ShapeContext& call) -> Value {
    return Solution(call, Squares(call, matrices), call.Tensor(right_side));
  };
}

// Whether the right side is taken for a batch of vectors, and not of matrices.
bool HoldsVectors(const ShapeContext& call, const Batch& a, const Shape& b) {
  if (b.rank() + 1 != a.input.rank() || b.rank() == 1) return b.rank() == 1;
  const Sizes vectors = Join(a.sizes, {a.rows});
  bool are_equal = true;
  for (size_t i = 0; i < b.rank(); ++i) {
    if (ProvedUnequal(b.sizes[i], vectors[i])) return false;
    are_equal = are_equal && call.known().ProveEqual(b.sizes[i], vectors[i]);
  }
  if (are_equal) return true;
  throw Undetermined{
      Cat("its rank depends on whether ", Describe(b.sizes), " is ", Describe(vectors))};
}

Value SolveGeneral(ShapeContext& call) {
  const Batch a = Squares(call);
  const Shape b = call.Tensor(1);
  const bool has_vectors = HoldsVectors(call, a, b);
  Shape x = Solution(call, a, has_vectors ? b.Unsqueezed(b.rank()) : b);
  if (has_vectors) x = x.Without(x.rank() - 1);
  if (call.Flag("left")) x = ColumnMajor(x);  // Even a batch of vectors.
  return Value::Tuple({x, a.Factors(), a.Pivots(), a.ErrorCodes()});
}

Value SolveWithErrors(ShapeContext& call) {
  const std::vector<Value> results = ItemsOf(SolveGeneral(call));
  return Value::Tuple({results.front(), results.back()});
}

// Its layout depends on whether the matrices are marked as conjugated.
Value SolveTriangular(ShapeContext& call) {
  const Shape x = ColumnMajor(Solution(call, Squares(call), call.Tensor(1)));
  return IsComplex(x.dtype) ? call.Usually(x) : x;
}

Value OlderSolveTriangular(ShapeContext& call) {
  Batch a = Squares(call, 1);
  const Shape x = Solution(call, a, call.Tensor(0));
  a.sizes = Part(x.sizes, 0, -2);
  return Value::Tuple({x, a.Factors()});
}

// There are residuals only if each matrix has full rank, and is taller than it is wide.
Value LeastSquares(ShapeContext& call) {
  const Batch a(call.Tensor());
  const Shape b = call.Tensor(1);
  const bool has_vectors = b.rank() < a.input.rank();
  Batch both(has_vectors ? b.Unsqueezed(b.rank()) : b);
  both.sizes = call.Broadcast(a.sizes, both.sizes);
  const Shape x = both.ByColumns(a.columns, both.columns).WithUnknownStrides();
  std::string driver = call.Text("driver");
  if (driver.empty()) driver = b.is_on_cpu() ? "gelsy" : "gels";
  const Shape none = a.Omitted().As(RealOf(b.dtype));
  const bool has_residuals = driver != "gelsy" && !ProvedAtMost(a.rows, a.columns);
  return Value::Tuple({has_vectors ? x.Without(x.rank() - 1) : x,
                       has_residuals ? Value() : Value(none),
                       (driver == "gels" ? none : a.Numbers()).As(DType::kInt64),
                       driver == "gelsd" || driver == "gelss" ? a.Spectrum() : none});
}

Value PseudoInverse(ShapeContext& call) {
  const Batch a(call.Tensor());
  return a.ByRows(a.columns, a.rows);
}

Value TensorInverse(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Int first = call.Number("ind");
  return call.Usually(input.With(Join(Part(input.sizes, first), Part(input.sizes, 0, first))));
}

// The dimensions that it names are first moved to the end.
Value TensorSolve(ShapeContext& call) {
  const Shape input = call.Tensor();
  Axes order = AllAxes(input.rank());
  for (const Int dim : call.Numbers("dims")) {
    const auto moved = std::ranges::find(order, input.Axis(dim));
    if (moved != order.end()) std::rotate(moved, moved + 1, order.end());
  }
  return input.With(Part(input.Permuted(order).sizes, call.Tensor(1).rank()));
}

}  // namespace

void DefineLinalg(Definitions& def) {
  def("linalg_cholesky_ex linalg_inv_ex").Shape(SquareAndErrors);
  def("cholesky_inverse").Shape(Leading(1, SquareAndErrors));
  def("linalg_cholesky")
      .Shape(Leading(1, SquareAndErrors))
      .Decompose(lowering::LeadingResults("linalg_cholesky_ex", 1, "check_errors"));
  def("linalg_inv inverse")
      .Shape(Leading(1, SquareAndErrors))
      .Decompose(lowering::LeadingResults("linalg_inv_ex", 1, "check_errors"));
  def("linalg_lu_factor_ex linalg_ldl_factor_ex _lu_with_info").Shape(PivotedFactors);
  def("linalg_lu_factor")
      .Shape(Leading(2, PivotedFactors))
      .Decompose(lowering::LeadingResults("linalg_lu_factor_ex", 2, "check_errors"));
  def("linalg_ldl_factor")
      .Shape(Leading(2, PivotedFactors))
      .Decompose(lowering::LeadingResults("linalg_ldl_factor_ex", 2, "check_errors"));
  def("linalg_lu lu_unpack").Shape(PermutationLowerUpper);
  def("linalg_qr").Shape(OrthogonalAndTriangular);
  def("geqrf").Shape(Reflectors);
  def("linalg_householder_product").Shape(ColumnMajorLike(0));
  def("orgqr").Shape(ColumnMajorLike(0)).Decompose(lowering::InOrder("linalg_householder_product"));
  def("ormqr").Shape(ColumnMajorLike(2));
  def("linalg_polar").Autocasts(Autocast::kUnknown, Autocast::kUnknown).Shape(Polar);

  def("linalg_eig").Shape(Eigen);
  def("linalg_eigvals _linalg_eigvals").Shape(Leading(1, Eigen));
  def("_linalg_eigh").Shape(HermitianEigen);
  def("linalg_eigh").Shape(HermitianEigen).Decompose(lowering::InOrder("_linalg_eigh"));
  def("linalg_eigvalsh")
      .Shape(Leading(1, HermitianEigen))
      .Decompose(lowering::LeadingResults("_linalg_eigh", 1, "compute_v", false));
  def("_linalg_svd").Shape(Svd);
  def("linalg_svd").Shape(Svd).Decompose(lowering::LeadingResults("_linalg_svd", 3));
  def("svd").Shape(OlderSvd);
  def("linalg_svdvals")
      .Shape([](ShapeContext& call) -> Value { return Batch(call.Tensor()).Spectrum(); })
      .Decompose(lowering::SingularValues);

  def("_linalg_det").Shape(Determinant);
  def("linalg_det det")
      .Shape(Leading(1, Determinant))
      .Decompose(lowering::LeadingResults("_linalg_det", 1));
  def("logdet").Shape(Leading(1, Determinant)).Decompose(lowering::LogDeterminant);
  def("_linalg_slogdet").Shape(SignAndLogDeterminant);
  def("linalg_slogdet slogdet")
      .Shape(Leading(2, SignAndLogDeterminant))
      .Decompose(lowering::LeadingResults("_linalg_slogdet", 2));
  def("linalg_cond").Shape([](ShapeContext& call) -> Value {
    return Batch(call.Tensor()).RealNumbers();
  });
  def("linalg_matrix_rank").Shape([](ShapeContext& call) -> Value {
    return Batch(call.Tensor()).Numbers().As(DType::kInt64);
  });

  def("_linalg_solve_ex").Shape(SolveGeneral);
  def("linalg_solve_ex").Shape(SolveWithErrors).Decompose(lowering::SolveWithErrors);
  def("linalg_solve")
      .Shape(Leading(1, SolveGeneral))
      .Decompose(lowering::LeadingResults("_linalg_solve_ex", 1, "check_errors"));
  def("linalg_lu_solve linalg_ldl_solve").Shape(Solves(0, 2));
  def("cholesky_solve lu_solve").Shape(Solves(1, 0));
  def("linalg_solve_triangular").Shape(SolveTriangular);
  def("triangular_solve").Shape(OlderSolveTriangular);
  def("linalg_lstsq").Shape(LeastSquares);
  // Autocast reaches the products inside these, unless it is told to keep out.
  def("linalg_pinv").Autocasts(Autocast::kUnknown, Autocast::kUnknown).Shape(PseudoInverse);
  def("pinverse").Autocasts(Autocast::kFloat32, Autocast::kUnknown).Shape(PseudoInverse);
  def("linalg_tensorinv").Shape(TensorInverse);
  def("linalg_tensorsolve").Shape(TensorSolve);
  def("linalg_matrix_exp").Shape(ContiguousLikeFirst);
  def("matrix_exp").Shape(ContiguousLikeFirst).Decompose(lowering::SameAs("linalg_matrix_exp"));
  def("linalg_matrix_sqrth")
      .Autocasts(Autocast::kFloat32, Autocast::kUnknown)
      .Shape(ContiguousLikeFirst);
}

}  // namespace fxir::internal::inference
