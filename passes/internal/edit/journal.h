// Edits that are written down as they are made, so that a rewrite that fails can take them back.

#ifndef FXIR_PASSES_INTERNAL_EDIT_JOURNAL_H_
#define FXIR_PASSES_INTERNAL_EDIT_JOURNAL_H_

#include <functional>
#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/uses.h"

namespace fxir::internal {

// The graphs and modules must outlive it.
class Journal {
 public:
  void NoteCreated(Node* node);
  void NoteAdded(Module& module, std::string path);
  void NoteMeta(Node* node);  // Before its metadata is replaced.

  void Redirect(const Operand& use, Node* value);
  void Hoist(Node* node, Node* next);  // Moves `node` up, to just before `next`.
  void Erase(Node* node);

  // Brings back the same nodes, in the same order and with the same arguments. Only the names of
  // the new nodes stay used up. A step that someone else's edit has made impossible is skipped.
  void Undo();

 private:
  std::vector<std::function<void()>> undo_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_EDIT_JOURNAL_H_
