// Making a module start in the middle: some of its values become inputs, and the work that led to
// them can then go.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_NEW_START_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_NEW_START_H_

#include <span>
#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/ir/node_map.h"

namespace fxir::internal {

struct Cut {
  std::string name;
  Node* value;
  std::span<Node* const> work;  // In order. The value is taken as it is after these nodes.
};

class NewStart {
 public:
  // Gives each cut an input, ahead of the user's others, and points the later uses at it. Sizes
  // that the new inputs have are read from them. The module then takes its inputs one by one, and
  // no longer checks them.
  NewStart(GraphModule& module, std::span<const Cut> cuts);

  // Whether `node` is a cut's value or work, or one of those is computed from it.
  bool IsBeforeCut(const Node* node) const { return is_before_[node]; }

  // Erases the old inputs of the user's that nothing uses any more.
  void Finish();

 private:
  Node* AddInput(const Cut& cut, Node* next);
  void ReadSizesFrom(const std::vector<Node*>& inputs);

  Graph& graph_;
  std::vector<Node*> old_inputs_;
  NodeMap<bool> is_before_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_NEW_START_H_
