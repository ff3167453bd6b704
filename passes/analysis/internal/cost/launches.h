// The kernels that many rules are made of. Each launches at a site and returns what it makes.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_COST_LAUNCHES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_COST_LAUNCHES_H_

#include <span>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/site.h"

namespace fxir::internal::inference {

// Writes each element of `result` from `operands`, which broadcast to it, with `flops` for each.
Shape Write(Site& site, const Shape& result, const std::vector<Shape>& operands = {},
            Int flops = 0);

// The same into a new tensor, which takes its sizes and layout from the operands.
Shape Elementwise(Site& site, const std::vector<Shape>& operands, DType dtype, Int flops = 1);

// Writes `result` from elements that are picked out of another tensor by `index_bytes` of indices.
Shape Gather(Site& site, const Shape& result, Int index_bytes = 0);

// Reads all of `input` to write `result`, with `flops` for each element read.
Shape Reduce(Site& site, const Shape& input, const Shape& result, Int flops = 1);

// `input` itself if it is contiguous, or else the copy that a library makes of it.
Shape Contiguous(Site& site, const Shape& input);

// `batch` products of [m, k] and [k, n] matrices.
struct Gemm {
  Int batch = 1;
  Int m, k, n;
  DType dtype = DType::kFloat32;
  Int times = 1;
};
void Multiply(Site& site, const Gemm& gemm);

// input @ weight.T, for a weight of [out, in].
Shape Linear(Site& site, const Shape& input, const Shape& weight, bool has_bias);

// Normalises rows of `width` elements.
Shape Softmax(Site& site, const Shape& input, DType dtype);
Shape LayerNorm(Site& site, const Shape& input, Int width);

// Defined with the rules of their family.
Value PythonOperator(Site& site);
Value IndexTensor(Site& site, const Shape& tensor, const Value& index);

// A weight of a layer or of one within it: "linear1.weight".
Shape WeightOf(const Module& layer, std::string_view path);
bool HasWeight(const Module& layer, std::string_view path);
// An integer or boolean setting; without a `fallback` it must be there.
Int SettingOf(const Module& layer, std::string_view path, std::optional<Int> fallback = {});
// The layer that the site calls.
const Module& LayerOf(const Site& site);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_COST_LAUNCHES_H_
