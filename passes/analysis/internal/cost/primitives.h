// The few kinds of work that every operator is made of. A work rule breaks a call into these, the
// cost report counts them, and the latency model picks kernels for them. All sizes are numbers.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_COST_PRIMITIVES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_COST_PRIMITIVES_H_

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/shape.h"
#include "fxir/passes/analysis/work.h"

namespace fxir::internal::inference {
namespace primitive {

// Writes each element of `result` from `operands`, which broadcast to it.
struct Elementwise {
  Shape result;
  std::vector<Shape> operands{};
  Dim flops = 0;  // For each element.
};

// Fills `result` with elements that lie elsewhere.
struct Copy {
  enum class Kind : uint8_t {
    kGather,  // Picked one by one.
    kRows,    // Picked a whole row at a time.
    kJoin,    // All of `sources`, side by side.
    kPad,     // All of the one source, within a constant border.
  };

  Kind kind;
  Shape result;
  std::vector<Shape> sources{};  // For kJoin and kPad.
  Dim index_bytes = 0;
  Dim flops = 0;   // For each element.
  Int passes = 1;  // It takes one for each dimension that it moves along.
};

// `batch` products of an [m, k] and a [k, n] matrix.
struct MatrixProduct {
  // A tensor that is multiplied, and the sizes of the matrices that it is read as.
  struct Operand {
    Shape tensor;
    Sizes as_matrices;
  };

  Dim batch = 1;
  Dim m, k, n;
  DType dtype = DType::kFloat32;
  std::vector<Operand> operands{};
  Dim addend_bytes = 0;  // Of what is added to the result, if anything is.
};

// One pass over three tensors, forward or backward. Each has a batch dimension.
struct Convolution {
  Shape input;
  Shape weight;
  Shape output;
  Dim groups = 1;
  bool is_transposed = false;
  bool is_backward = false;
  Dim bias_bytes = 0;
};

// Combines many elements of `input` into each of `result`, or normalises by such a combination.
struct Reduction {
  enum class Kind : uint8_t {
    kWhole,    // Along whole dimensions.
    kWindows,  // Over sliding windows.
    kPairs,    // Over pairs of elements, as a sort does.
    kSoftmax,
    kLayerNorm,
    kBatchNorm,
  };

  Kind kind;
  Shape input;
  Shape result;
  Dim flops = 1;               // For each read.
  std::optional<Dim> reads{};  // If that is not each element of the input once.
  Dim groups = 0;              // For kLayerNorm: how many rows there are.
  Dim other_bytes = 0;         // Further inputs and results.
  Dim weight_bytes = 0;
  bool sums_products = false;  // Each read is then one MAC.
};

// Scores of each query against `keys` keys, their softmax, and the values that they weigh.
struct Attention {
  DType dtype;
  Dim scores;
  Dim keys;
  Dim macs_per_score;
  Dim flops_per_score;
  Dim bytes;
  bool is_causal = false;
  std::optional<Shape> mask{};
};

// What a user's cost rule reported.
struct Counted {
  Work work;
  DType dtype;
};

}  // namespace primitive

struct Primitive {
  std::variant<primitive::Elementwise, primitive::Copy, primitive::MatrixProduct,
               primitive::Convolution, primitive::Reduction, primitive::Attention,
               primitive::Counted>
      what;
  Int times = 1;  // One after another.
  Int batch = 1;  // At once, under vmap.
};

// What it computes and moves once, whatever `times` and `batch` are. Throws Undetermined if a size
// is symbolic.
Work WorkOfOne(const Primitive& primitive);

Work Scaled(Work work, Int factor);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_COST_PRIMITIVES_H_
