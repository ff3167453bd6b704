// Comparing modules by structure, whatever their nodes are named.

#ifndef FXIR_SERIALIZATION_COMPARE_H_
#define FXIR_SERIALIZATION_COMPARE_H_

#include <cstdint>
#include <string>

#include "fxir/ir/graph_module.h"

namespace fxir {

// Always compared: the order of the nodes, and their opcodes, targets, constants and inputs.
// Never compared: the names of nodes, placeholders and the module, the order of keyword arguments
// and of the table's entries, scopes, traces and other metadata.
struct CompareOptions {
  // The module table and the calling convention: classes, settings, modes, nested graphs, and the
  // weights' dtypes, shapes and ties.
  bool table = true;
  bool values = false;   // The recorded shapes, and the contract.
  bool weights = false;  // The tensors' elements, which must then be present.
};

// Equal for modules that are StructurallyEqual, in every process and on every machine. O(size).
uint64_t StructuralHash(const GraphModule& module, const CompareOptions& options = {});

// O(size).
bool StructurallyEqual(const GraphModule& a, const GraphModule& b,
                       const CompareOptions& options = {});

// What differs, as lines of the exact form marked `-` (in `a`) or `+` (in `b`) with a little
// context. Empty exactly if the modules are StructurallyEqual. O(size log size).
std::string Diff(const GraphModule& a, const GraphModule& b, const CompareOptions& options = {});

}  // namespace fxir

#endif  // FXIR_SERIALIZATION_COMPARE_H_
