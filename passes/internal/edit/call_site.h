// Recognises a node that runs a nested graph exactly once, and binds that graph's parameters.

#ifndef FXIR_PASSES_INTERNAL_EDIT_CALL_SITE_H_
#define FXIR_PASSES_INTERNAL_EDIT_CALL_SITE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// A region is an operator that runs a graph under a grad mode, autocast or checkpointing.
enum class Regions : uint8_t { kKeep, kInline };

struct CallSite {
  enum class Kind : uint8_t { kModule, kPlainRegion, kGradRegion, kAutocastRegion };

  Kind kind;
  const GraphModule* callee;
  std::string path;           // Of the callee, from the owner of the node.
  std::vector<Arg> settings;  // What a region takes before its graph.
  std::vector<Arg> operands;  // One for each placeholder of the callee.
};

// The graph that `node` runs, or null, without looking at whether the arguments fit. O(path).
const GraphModule* FindCallee(const Node* node, Regions regions);

// Nothing unless the callee's nodes can stand in for `node`. O(size of the callee).
std::optional<CallSite> FindCallSite(const Node* node, Regions regions);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_EDIT_CALL_SITE_H_
