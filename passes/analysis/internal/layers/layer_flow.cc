// The rules here are what makes the layer graph the same from every front end: one records
// `x.size(0)` where another has a constant, and one passes on the result of `relu_` where another
// goes on using its argument.

#include "fxir/passes/analysis/internal/layers/layer_flow.h"

#include <algorithm>
#include <string_view>

#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/alias/alias_sets.h"
#include "fxir/passes/analysis/internal/scopes/scope_path.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/internal/edit/inliner.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir::internal {
namespace {

// The classes that symbolic_trace does not look into.
bool IsTorchLayer(std::string_view type) {
  constexpr std::string_view kWrappers[] = {"torch.nn.Module", "torch.nn.Sequential",
                                            "torch.nn.DataParallel"};
  return (type.starts_with("torch.nn.") || type.starts_with("torch.ao.nn.")) &&
         !type.starts_with("torch.nn.parallel.") && std::ranges::count(kWrappers, type) == 0;
}

// A traced constant is no weight: it lies at the top of the table, and export computes it instead.
bool UsesWeights(const Node* node) {
  if (const Module* layer = SubmoduleOf(node)) {
    return !layer->parameters().empty() || !layer->buffers().empty() || !layer->children().empty();
  }
  return std::ranges::any_of(node->inputs(), [](const Node* input) {
    const InputKind kind = input->input_spec().kind;
    if (input->op() != Op::kGetAttr) {
      return kind == InputKind::kParameter || kind == InputKind::kBuffer;
    }
    const GraphModule* owner = input->graph().owner();
    const std::string& path = input->target();
    return owner != nullptr && path.find('.') != path.npos &&
           (owner->FindParameter(path) != nullptr || owner->FindBuffer(path) != nullptr);
  });
}

// Whether `call` reads no element of `input`, as `x.type_as(input)` does not.
bool OnlyBorrowsMetadata(const Call& call, Node* input) {
  const size_t position = call.has(Trait::kLikeOther) ? 1 : 0;
  if (position == 0 && !call.has(Trait::kReadsMetadata)) return false;
  if (position >= call.num_args() || call.arg(position) != Arg(input)) return false;
  size_t uses = 0;
  for (size_t i = 0; i < call.node()->num_operands(); ++i) uses += call.node()->operand(i) == input;
  return uses == 1;
}

// The one input that the result of `node` may share memory with. Null if there is none or several.
Node* OnlyAliasedInput(const Node* node, const AliasSets& sets) {
  Node* aliased = nullptr;
  for (const auto& [value, role] : sets.OperandsOf(node)) {
    if (!role.is_aliased) continue;
    if (aliased != nullptr && aliased != value) return nullptr;
    aliased = value;
  }
  return aliased;
}

}  // namespace

FlatModule::FlatModule(const GraphModule& module) : original_(module) {
  module.Lint();
  std::vector<Node*> by_id;
  bool is_nested = false;
  for (Node* node : module.graph().nodes()) {
    by_id.push_back(node);
    is_nested = is_nested || FindCallee(node, Regions::kInline) != nullptr;
  }
  if (!is_nested && StaleRecords(module).is_up_to_date()) return;

  copy_ = module.Clone();
  UpdateValues(*copy_);
  const Inlined inlined = InlineCalls(*copy_, Regions::kInline);
  for (const Node* node : copy_->graph().nodes()) {
    const Node* outer = inlined.made_for[node] != nullptr ? inlined.made_for[node] : node;
    originals_[node] = by_id[outer->id()];
  }
}

EnclosingLayers::EnclosingLayers(const Graph& graph, const ModuleCalls& calls)
    : calls_(calls), contents_(calls.all().size()) {
  for (const Node* node : graph.nodes()) {
    const ModuleCall* call = calls.Of(node);
    if (call == nullptr) continue;
    Contents& contents = contents_[call->index];
    contents.computes = true;
    contents.uses_weights |= UsesWeights(node);
  }
  for (const ModuleCall& call : calls.all()) {
    if (call.parent == nullptr) continue;
    Contents& parent = contents_[call.parent->index];
    parent.has_real_child |= call.type != "torch.nn.Identity";
    parent.has_heavy_child |= call.has_children || contents_[call.index].uses_weights;
  }
}

const ModuleCall* EnclosingLayers::Of(const Node* node, int depth, bool expand) const {
  const ModuleCall* innermost = calls_.Of(node);
  if (innermost == nullptr) return nullptr;
  const bool is_whole = node->op() == Op::kCallModule;
  const ModuleCall* layer = is_whole ? innermost : nullptr;
  for (const ModuleCall* call = innermost; call != nullptr; call = call->parent) {
    const Contents& contents = contents_[call->index];
    const bool is_leaf = contents.computes && !contents.has_real_child;
    // A norm that calls its own activation and dropout, as timm's do, is a composite layer too.
    const bool is_composite = (!is_whole && IsTorchLayer(call->type)) ||
                              (contents.uses_weights && !contents.has_heavy_child);
    if (call->depth == depth || is_leaf || (!expand && is_composite)) layer = call;
  }
  return layer;
}

bool IsWithin(const ModuleCall* inner, const ModuleCall* outer) {
  while (inner != nullptr && inner != outer) inner = inner->parent;
  return inner != nullptr;
}

bool OnlyShapesAreLost(const Error& error, const ShapeOptions& options) {
  return options.dims.empty() && options.inputs.empty() &&
         (error.code() == ErrorCode::kInvalidGraph || error.code() == ErrorCode::kLimitExceeded);
}

DataFlow::DataFlow(const Graph& graph, const ModuleCalls& calls)
    : categories_(graph), sources_(graph) {
  AliasSets sets(graph);
  NodeMap<Node*> base(graph);        // What a view is a view of; any other value is its own.
  NodeMap<Node*> last_write(graph);  // By base.
  for (Node* node : graph.nodes()) {
    const Call call = sets.CallOf(node);
    categories_[node] = Classify(call, sets.KindOf(node));
    base[node] = node;
    returns_extras_ |= node->op() == Op::kPlaceholder && node->meta().extra.Contains("desc");
    if (!IsData(node)) continue;
    for (Node* input : node->inputs()) {
      if (!IsData(input) || OnlyBorrowsMetadata(call, input)) continue;
      if (noop_cast_source_[input] != nullptr && !IsWithin(calls.Of(node), calls.Of(input))) {
        input = noop_cast_source_[input];
      }
      Node* write = last_write[base[input]];
      sources_[node].push_back(write != nullptr && input->IsBefore(write) ? write : input);
    }
    if (!call.is_known() || call.effects().unknown) continue;
    if (IsNoOpCastOfInput(call, calls)) noop_cast_source_[node] = sources_[node].front();
    // The items of a tuple are separate tensors, unless it is itself a tuple of views.
    if (Node* viewed = OnlyAliasedInput(node, sets)) {
      const bool unpacks = call.name() == "getitem" && sets.KindOf(viewed).is_sequence;
      if (IsData(viewed) && !(unpacks && base[viewed] == viewed)) base[node] = base[viewed];
    }
    // Only a write that is the call's very purpose counts, so not a batch norm's to its statistics.
    if (!call.is_in_place() && !call.is_out() && call.name() != "setitem") continue;
    for (const auto& [value, role] : sets.OperandsOf(node)) {
      if (role.is_written) last_write[base[value]] = node;
    }
  }
}

DataFlow::Category DataFlow::Classify(const Call& call, const ValueKind& kind) const {
  const Node* node = call.node();
  if (node->op() == Op::kOutput) return Category::kData;
  if (node->op() == Op::kGetAttr) return Category::kWeight;
  if (node->op() == Op::kPlaceholder) {
    if (kind.is_number || node->value().is_scalar()) return Category::kSize;
    return node->input_spec().is_weight() ? Category::kWeight : Category::kData;
  }
  const Effects& effects = call.effects();
  const bool is_control = (effects.checks || effects.changes_modes) && !effects.unknown &&
                          call.module() == nullptr && !node->value().is_tensor() &&
                          !node->value().is_sequence();
  if (IsExportGuard(node) || is_control) return Category::kControl;
  if (!kind.is_number && !node->value().is_scalar()) return Category::kData;
  // `x.item()` is a number too, but is made from elements.
  const auto is_size = [&](const Node* input) { return categories_[input] == Category::kSize; };
  const bool is_of_sizes =
      call.has(Trait::kReadsMetadata) || std::ranges::all_of(node->inputs(), is_size);
  return is_of_sizes ? Category::kSize : Category::kData;
}

bool DataFlow::IsNoOpCastOfInput(const Call& call, const ModuleCalls& calls) const {
  const Node* node = call.node();
  const ModuleCall* module = calls.Of(node);
  if (module == nullptr || !call.has(Trait::kCast)) return false;
  if (sources_[node].empty() || !IsData(node->operand(0))) return false;
  const Value& before = node->operand(0)->value();
  return before.is_tensor() && node->value().is_tensor() &&
         before.tensor().dtype == node->value().tensor().dtype &&
         before.tensor().device == node->value().tensor().device &&
         !IsWithin(calls.Of(sources_[node].front()), module) &&
         std::ranges::any_of(node->users(), [&](const Node* user) {
           return IsWithin(calls.Of(user), module) && !user->value().is_scalar();
         });
}

std::vector<Node*> DataFlow::ResultsOf(std::span<Node* const> nodes,
                                       const std::function<bool(const Node*)>& is_inside) const {
  std::vector<Node*> results;
  std::vector<Node*> read_by_calls;
  for (Node* node : nodes) {
    if (noop_cast_source_[node] != nullptr && !is_inside(noop_cast_source_[node])) continue;
    bool is_read = false;
    bool is_returned = false;
    for (const Node* user : node->users()) {
      if (IsData(user) && !is_inside(user)) (user->is_call() ? is_read : is_returned) = true;
    }
    if (is_read || is_returned) results.push_back(node);
    if (is_read) read_by_calls.push_back(node);
  }
  if (returns_extras_ && !read_by_calls.empty()) return read_by_calls;
  if (results.empty() && !nodes.empty()) results.push_back(nodes.back());
  return results;
}

}  // namespace fxir::internal
