// The invariants that edits may break for a while. Those that no edit can break (unique names,
// inputs that are live nodes of the same graph) need no check.

#include "fxir/ir/internal/lint.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/id_map.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/internal/tree_specs.h"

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

void CheckNodes(const Graph& graph) {
  const GraphModule* owner = graph.owner();
  const bool has_table = owner != nullptr && !owner->is_bare();
  // A placeholder's opcode stands for a path that has not been checked.
  internal::IdMap<Op> checked_as(has_table ? internal::Access::State(graph).targets.size() : 0,
                                 graph.size());
  for (const Node* node : graph.nodes()) {
    for (size_t i = 0; i < node->num_operands(); ++i) {
      if (node->IsBefore(node->operand(i))) {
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
          CheckPath(*owner, node);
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

bool HoldsAs(const Module& module, const InputSpec& spec) {
  if (spec.kind == InputKind::kParameter) return module.FindParameter(spec.path) != nullptr;
  if (spec.kind == InputKind::kBuffer) return module.FindBuffer(spec.path) != nullptr;
  return module.FindAttribute(spec.path) != nullptr;
}

void CheckSignature(const GraphModule& module) {
  const std::vector<OutputSpec>& outputs = module.output_specs();
  if (outputs.empty() && internal::Access::State(module.graph()).input_specs.empty()) return;
  absl::flat_hash_set<std::string> users;
  absl::flat_hash_set<std::string> paths;
  for (const auto& [node, spec] : module.signature().inputs) {
    if (spec.kind == InputKind::kUser) users.insert(node->target().str());
    if (spec.path.empty()) continue;
    if (!paths.insert(spec.path).second)
      Reject(node, Cat("is a second input for '", spec.path, "'"));
    if (!module.is_bare() && !HoldsAs(module, spec)) {
      Reject(node, Cat("stands for the ", KindName(spec.kind), " '", spec.path,
                       "', which the module does not have; add it first"));
    }
  }
  const Node* output = module.graph().output_node();
  if (output == nullptr || outputs.empty()) return;
  if (!output->arg(0).is_sequence() || output->arg(0).size() != outputs.size()) {
    Reject(output, Cat("must return a tuple of the signature's ", outputs.size(),
                       " results; change them with add_output and remove_output"));
  }
  for (const OutputSpec& spec : outputs) {
    if (spec.is_returned() || spec.kind == OutputKind::kToken) continue;
    const bool is_users =
        spec.kind == OutputKind::kInputMutation || spec.kind == OutputKind::kInputGradient;
    // A gradient stays a result when its parameter is unlifted.
    const bool is_held =
        spec.kind == OutputKind::kParameterGradient && module.FindParameter(spec.target) != nullptr;
    if (!is_held && !(is_users ? users : paths).contains(spec.target)) {
      Reject(output,
             Cat("returns a ", KindName(spec.kind), " of '", spec.target, "', which is no input"));
    }
  }
}

// A pytree convention has a leaf for each of the user's inputs and results.
void CheckConvention(const GraphModule& module) {
  const CallingConvention& convention = module.convention();
  const Node* output = module.graph().output_node();
  if (convention.kind != CallingConvention::Kind::kPytree || output == nullptr) return;
  const GraphSignature signature = module.signature();
  const auto inputs =
      std::ranges::count(signature.inputs, InputSpec(), &GraphSignature::Input::spec);
  if (const size_t leaves = internal::CountLeaves(convention.in_spec);
      std::cmp_not_equal(inputs, leaves)) {
    throw Error(ErrorCode::kInvalidGraph,
                Cat("the graph has ", inputs, " inputs, but its callers pass ", leaves,
                    "; change them with add_input and remove_input"));
  }
  // A lone node may yield a tuple of any length.
  if (!convention.out_spec || !output->arg(0).is_sequence()) return;
  const auto results = std::ranges::count_if(signature.outputs, &OutputSpec::is_returned);
  if (const size_t leaves = internal::CountLeaves(*convention.out_spec);
      std::cmp_not_equal(results, leaves)) {
    Reject(output, Cat("returns ", results, " results, but its callers expect ", leaves,
                       "; change them with add_output and remove_output"));
  }
}

void CheckEachGraph(const GraphModule& root, void (*check)(const GraphModule&)) {
  root.ForEachGraph([check](const std::string& path, const GraphModule& nested) {
    try {
      check(nested);
    } catch (const Error& error) {
      if (path.empty()) throw;
      throw Error(error.code(), Cat("in the graph '", path, "': ", error.what()), error.node());
    }
  });
}

}  // namespace

void Graph::Lint() const {
  CheckNodes(*this);
  if (owner_ == nullptr) return;
  CheckSignature(*owner_);
  CheckConvention(*owner_);
}

void GraphModule::Lint() const {
  CheckEachGraph(*this, [](const GraphModule& module) { module.graph().Lint(); });
}

void internal::LintAllButConventions(const GraphModule& module) {
  CheckEachGraph(module, [](const GraphModule& each) {
    CheckNodes(each.graph());
    CheckSignature(each);
  });
}

}  // namespace fxir
