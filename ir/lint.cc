// The invariants that edits may break for a while. Those that no edit can break (unique names,
// inputs that are live nodes of the same graph) need no check.

#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {
namespace {

using internal::Cat;

[[noreturn]] void Reject(const Node* node, std::string_view fault) {
  throw Error(ErrorCode::kInvalidGraph, Cat("'", node->name(), "' ", fault), node->name());
}

// Whether the module may have attributes in Python that the table does not list: the properties
// of a class that is not torch's own, or the weights that a constructor is yet to make.
bool MayHaveMore(const Module& module) {
  if (module.as_graph_module() != nullptr || module.type() == "torch.nn.Module") return false;
  return !module.is_snapshot() || module.has_custom_call() ||
         !module.type().str().starts_with("torch.nn.");
}

bool CanFetch(const Module& root, std::string_view path) {
  const Module* module = &root;
  while (true) {
    const std::string_view part = path.substr(0, path.find('.'));
    const auto* child = module->children().Find(part);
    if (child == nullptr) return module->FindAttribute(part) != nullptr || MayHaveMore(*module);
    if (part.size() == path.size()) return true;
    module = child->get();
    path.remove_prefix(part.size() + 1);
  }
}

void CheckPath(const GraphModule& owner, const Node* node) {
  const std::string& path = node->target().str();
  if (node->op() == Op::kGetAttr && !CanFetch(owner, path)) {
    Reject(node, Cat("reads '", path, "', which the module does not have; add it first"));
  }
  if (node->op() == Op::kCallModule && (path.empty() || owner.FindSubmodule(path) == nullptr)) {
    Reject(node, Cat("calls '", path, "', which is not a submodule; add it first"));
  }
}

}  // namespace

void Graph::Lint() const {
  const bool has_table = owner_ != nullptr && !owner_->is_bare();
  std::vector<Op> checked_as(has_table ? state_->targets.size() : 0, Op::kOutput);
  for (const Node* node : nodes()) {
    for (size_t i = 0; i < node->num_operands(); ++i) {
      if (node->order_ < node->operand(i)->order_) {
        Reject(node, Cat("uses '", node->operand(i)->name(),
                         "' before it is defined; move one of them, or sort the graph"));
      }
    }
    switch (node->op()) {
      case Op::kPlaceholder:
        if (node->num_operands() > 0) Reject(node, "is a placeholder, whose default is a node");
        break;
      case Op::kCallFunction:
        if (node->target().str().empty()) Reject(node, "calls a function without a name");
        break;
      case Op::kCallMethod:
        if (node->num_args() == 0) Reject(node, "calls a method, but has no object to call it on");
        break;
      case Op::kGetAttr:
      case Op::kCallModule:
        if (has_table && std::exchange(checked_as[node->target().id()], node->op()) != node->op()) {
          CheckPath(*owner_, node);
        }
        break;
      case Op::kOutput:
        if (node->num_args() != 1) Reject(node, "is an output, which takes exactly one argument");
        if (node->next() != nullptr)
          Reject(node->next(), "follows the output, and would never run");
        break;
    }
  }
}

void GraphModule::Lint() const {
  ForEachGraph([](const std::string& path, const GraphModule& nested) {
    try {
      nested.graph().Lint();
    } catch (const Error& error) {
      if (path.empty()) throw;
      throw Error(error.code(), Cat("in the graph '", path, "': ", error.what()), error.node());
    }
  });
}

}  // namespace fxir
