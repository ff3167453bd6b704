// Telling which recorded values an edit has made stale.
//
// Edits know nothing of values, and pay nothing for them. Instead, setting a value notes its
// *basis*: the node's call, what it names in the module table, and its operands' values. Whoever
// reads values compares each basis with the graph as it is now.

#ifndef FXIR_IR_INTERNAL_RECORDS_H_
#define FXIR_IR_INTERNAL_RECORDS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/record_table.h"
#include "fxir/ir/node_map.h"

namespace fxir::internal {

// Whether a front end, a user or FX's ShapeProp has described the node's result.
bool HasRecord(const Meta& meta);
Value RecordedValue(const Meta& meta);
// `meta` with `value`, and without the other keys that described the result.
Meta WithValue(Meta meta, Value value);
// The node's metadata, less those keys if they were left behind when its value was set anew.
std::shared_ptr<const Meta> WithoutOldDuplicates(const Node* node);

// Node::SetMeta. A record that differs from the last is taken at its word, for the graph as it is
// now, and with `is_vouched_for` so is one that does not.
void SetRecord(Node* node, Meta meta, bool is_vouched_for);
// For a new node whose value is to be confirmed by UpdateValues.
void SetProvisionalRecord(Node* node, Meta meta);

// Gives `copy` the metadata of `original`. It holds if the operands have the same values.
void CopyRecord(const Node* original, Node* copy);
// For a clone. `copies` has the twin of each live node.
void CopyRecords(const Graph& source, Graph& clone, const NodeMap<Node*>& copies);

// Takes all values in and below `module` at their word. Readers call it once the table is whole.
void AcceptRecords(Module& module);

// Compares nodes with their bases. It hashes each layer once, so it must not outlive an edit.
class RecordChecker {
 public:
  static RecordState StateOf(const Node* node);

  // These are false for a node without a basis.
  static bool HasOtherCall(const Node* node);  // Another function, or other constants.
  bool NamesAnother(const Node* node);         // Its layer, nested graph or weight has changed.
  bool IsEdited(const Node* node) { return HasOtherCall(node) || NamesAnother(node); }

  // Null if the operand is still the one that the record rests on. Otherwise the metadata of the
  // one that was there.
  static const Meta* FormerOperand(const Node* node, size_t index);

  uint64_t HashOfNamed(const Node* node);

 private:
  uint64_t HashOf(const Module& module, size_t depth);
  uint64_t HashOfNamed(const Node* node, size_t depth);

  absl::flat_hash_map<const Module*, uint64_t> modules_;
};

// Those that no longer cover the nodes that they did, for all that can be told: they were erased,
// or some node has moved.
std::vector<Switch> DisplacedSwitches(const Graph& graph);

// The graphs that a call may run: its own, and those that it is handed.
std::vector<const GraphModule*> GraphsCalledBy(const Node* node);

// The nodes of a module whose values cannot be vouched for without inference: those that were
// edited, and all that follow from one. O(size), and O(modules) if there are no values.
class StaleRecords {
 public:
  explicit StaleRecords(const GraphModule& module);

  // Whether there are none, no new node lacks a value, and no old duplicate of one is left.
  bool is_up_to_date() const { return is_up_to_date_; }
  bool Contains(const Node* node) const;

  // Without what is stale. Null for a node without metadata.
  std::shared_ptr<const Meta> MetaOf(const Node* node) const;
  Value ValueOf(const Node* node) const { return Contains(node) ? Value() : node->value(); }

 private:
  bool is_up_to_date_ = true;
  absl::flat_hash_map<const Graph*, NodeMap<bool>> stale_;
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_RECORDS_H_
