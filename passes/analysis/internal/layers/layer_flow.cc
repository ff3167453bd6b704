// The rules here are what makes the layer graph the same from every front end: one records
// `x.size(0)` where another has a constant, and one passes on the result of `relu_` where another
// goes on using its argument.

#include "fxir/passes/analysis/internal/layers/layer_flow.h"

#include <algorithm>
#include <string_view>

#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/analysis/internal/scopes/scope_path.h"
#include "fxir/passes/analysis/internal/state/input_roles.h"
#include "fxir/passes/internal/edit/inliner.h"

namespace fxir::internal {
namespace {

// The classes that symbolic_trace does not look into.
bool IsTorchLayer(std::string_view type) {
  constexpr std::string_view kWrappers[] = {"torch.nn.Module", "torch.nn.Sequential",
                                            "torch.nn.DataParallel"};
  return (type.starts_with("torch.nn.") || type.starts_with("torch.ao.nn.")) &&
         !type.starts_with("torch.nn.parallel.") && std::ranges::count(kWrappers, type) == 0;
}

bool ReadsNoElements(const Call& call) {
  constexpr std::string_view kQueries[] = {
      "size",  "sym_size",  "shape",  "stride",         "sym_stride",
      "numel", "sym_numel", "dim",    "ndim",           "len",
      "dtype", "device",    "layout", "storage_offset", "sym_storage_offset"};
  std::string_view name = call.name();
  const Arg attribute = name == "getattr" && call.num_args() > 1 ? call.arg(1) : Arg();
  if (attribute.is_string()) name = attribute.text();
  return std::ranges::count(kQueries, name) > 0;
}

// What a call overwrites as its very purpose. A batch norm's statistics are no such thing.
NodeList Overwritten(const Call& call, const EffectAnalysis& effects) {
  const bool writes = call.is_in_place() || call.is_out() || call.name() == "setitem";
  return writes ? effects.WrittenInputs(call.node()) : NodeList();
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
  if (!is_nested) return;
  copy_ = module.Clone();
  const Inlined inlined = InlineCalls(*copy_, Regions::kInline);
  for (const Node* node : copy_->graph().nodes()) {
    const Node* outer = inlined.made_for[node] != nullptr ? inlined.made_for[node] : node;
    originals_[node] = by_id[outer->id()];
  }
}

const ModuleCall* LayerOf(const Node* node, const ModuleCalls& calls, int depth, bool expand) {
  const ModuleCall* innermost = calls.Of(node);
  if (innermost == nullptr) return nullptr;
  const bool is_whole = node->op() == Op::kCallModule;
  const ModuleCall* layer = is_whole || !innermost->has_children ? innermost : nullptr;
  for (const ModuleCall* call = innermost; call != nullptr; call = call->parent) {
    if (call->depth == depth || (!expand && !is_whole && IsTorchLayer(call->type))) layer = call;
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

DataFlow::DataFlow(const Graph& graph, const ModuleCalls& calls) : roles_(graph), sources_(graph) {
  CallResolver resolver(graph);
  const EffectAnalysis effects(graph);
  NodeMap<Node*> base(graph);        // What a view is a view of; any other value is its own.
  NodeMap<Node*> last_write(graph);  // By base.
  for (Node* node : graph.nodes()) {
    const Call call = resolver.Resolve(node);
    roles_[node] = FindRole(call);
    base[node] = node;
    returns_extras_ |= node->op() == Op::kPlaceholder && node->meta().extra.Contains("desc");
    if (!IsData(node)) continue;
    for (Node* input : node->inputs()) {
      if (!IsData(input)) continue;
      if (echo_of_[input] != nullptr && !IsWithin(calls.Of(node), calls.Of(input))) {
        input = echo_of_[input];
      }
      Node* write = last_write[base[input]];
      sources_[node].push_back(write != nullptr && input->IsBefore(write) ? write : input);
    }
    if (!call.is_known() || call.effects().unknown) continue;
    if (IsEcho(call, calls)) echo_of_[node] = sources_[node].front();
    // The items of a tuple are separate tensors, unless it is itself a tuple of views.
    if (const NodeList aliased = effects.AliasedInputs(node); aliased.size() == 1) {
      Node* viewed = aliased.front();
      const bool unpacks = call.name() == "getitem" && viewed->value().is_sequence();
      if (IsData(viewed) && !(unpacks && base[viewed] == viewed)) base[node] = base[viewed];
    }
    for (const Node* written : Overwritten(call, effects)) last_write[base[written]] = node;
  }
}

DataFlow::Role DataFlow::FindRole(const Call& call) const {
  const Node* node = call.node();
  if (node->op() == Op::kOutput) return Role::kData;
  if (node->op() == Op::kGetAttr) return Role::kWeight;
  if (node->op() == Op::kPlaceholder) {
    if (node->value().is_scalar()) return Role::kSize;
    return IsLiftedWeight(node) ? Role::kWeight : Role::kData;
  }
  const Effects& effects = call.effects();
  const bool is_control = (effects.checks || effects.changes_modes) && !effects.unknown &&
                          call.module() == nullptr && !node->value().is_tensor() &&
                          !node->value().is_sequence();
  if (IsExportGuard(node) || is_control) return Role::kControl;
  if (ReadsNoElements(call)) return Role::kSize;
  const bool is_arithmetic = call.is_python_operator() || node->value().is_scalar();
  const bool only_of_sizes = std::ranges::all_of(
      node->inputs(), [&](const Node* input) { return roles_[input] == Role::kSize; });
  return is_arithmetic && only_of_sizes && !node->value().is_tensor() ? Role::kSize : Role::kData;
}

bool DataFlow::IsEcho(const Call& call, const ModuleCalls& calls) const {
  const Node* node = call.node();
  const ModuleCall* module = calls.Of(node);
  constexpr std::string_view kCasts[] = {"to", "_to_copy", "type_as"};
  if (module == nullptr || std::ranges::count(kCasts, call.name()) == 0) return false;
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
    if (echo_of_[node] != nullptr && !is_inside(echo_of_[node])) continue;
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
