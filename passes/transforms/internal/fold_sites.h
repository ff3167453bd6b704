// Finding the batch norms that can be folded, and into what.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_FOLD_SITES_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_FOLD_SITES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/analysis/internal/shapes/proved.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/transforms/internal/folded_weights.h"

namespace fxir::internal {

// A convolution or linear layer, and the batch norms that follow it one after the other.
struct FoldSite {
  enum class Kind : uint8_t { kLayer, kFunction, kAddmm, kMm };

  Kind kind;
  Node* node;
  LinearMap map;

  // Unless `node` calls a layer:
  Node* weight = nullptr;     // A get_attr, or a lifted input.
  Node* bias = nullptr;       // Likewise, if there is one.
  Node* transpose = nullptr;  // Between `weight` and a matrix product, if there is one.
  std::string weight_path{};
  std::string bias_path{};

  std::vector<Norm> norms{};
  std::vector<Node*> removed{};  // The batch norms and their getitem nodes, inputs first.
  Node* result = nullptr;        // Of the last batch norm.

  // Where only the examples show that the input has the rank of the weight, it is to be checked.
  // One check serves the later sites with the same `rank_source`.
  Node* input_to_check = nullptr;
  const Node* rank_source = nullptr;
};

// In graph order. O(size).
std::vector<FoldSite> FindFoldSites(const GraphModule& module, const WrittenWeights& written,
                                    ProvedValues& proved, ProvedValues& examples);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_FOLD_SITES_H_
