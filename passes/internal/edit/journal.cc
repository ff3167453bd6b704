// Each edit pushes the closure that reverses it.

#include "fxir/passes/internal/edit/journal.h"

#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/bulk.h"

namespace fxir::internal {

void Journal::NoteCreated(Node* node) {
  undo_.emplace_back([node] { node->graph().EraseNode(node); });
}

void Journal::NoteAdded(Module& module, std::string path) {
  undo_.emplace_back([&module, path = std::move(path)] { module.Delete(path); });
}

void Journal::NoteMeta(Node* node) {
  undo_.emplace_back([node, meta = SharedMetaOf(node)] { ShareMeta(node, meta); });
}

void Journal::Redirect(const Operand& use, Node* value) {
  Node* before = use.user->operand(use.index);
  SetOperand(use, value);
  undo_.emplace_back([use, before] { SetOperand(use, before); });
}

void Journal::Hoist(Node* node, Node* next) {
  Node* prev = node->prev();
  next->Prepend(node);
  undo_.emplace_back([node, prev] { prev->Append(node); });
}

void Journal::Erase(Node* node) {
  auto undo = [node, next = node->next(), args = node->args(), kwargs = node->kwargs()] {
    Revive(node, next, args, kwargs);
  };
  node->graph().EraseNode(node);
  undo_.emplace_back(std::move(undo));
}

void Journal::Undo() {
  for (; !undo_.empty(); undo_.pop_back()) {
    try {
      undo_.back()();
    } catch (const Error&) {
      // A callback edited the graph, which is the error that is on its way to the caller.
    }
  }
}

}  // namespace fxir::internal
