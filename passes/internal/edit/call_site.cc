// Arguments are bound to a callee's placeholders as in Python: positions, then keywords, then
// defaults, with `*args` and `**kwargs`.

#include "fxir/passes/internal/edit/call_site.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "fxir/ir/ordered_map.h"
#include "fxir/passes/analysis/internal/state/nested_graphs.h"
#include "fxir/passes/analysis/internal/state/weights.h"

namespace fxir::internal {
namespace {

struct Region {
  CallSite::Kind kind;
  size_t graph_index;  // Among the arguments. The operands follow.
};

bool FetchesSubmodule(const Node* node) {
  return node->op() == Op::kGetAttr && SubmoduleOf(node) != nullptr;
}

// What comes before the graph sets a mode, which the inliner must know how to enter and leave.
std::optional<Region> FindRegion(const Node* node) {
  bool has_graph = false;
  for (size_t i = 0; i < node->num_operands(); ++i) has_graph |= FetchesSubmodule(node->operand(i));
  const std::optional<HigherOrder> op = has_graph ? FindHigherOrder(node) : std::nullopt;
  if (!op || !op->is_region || node->num_args() <= op->first_graph) return std::nullopt;
  const Arg graph = node->arg(op->first_graph);
  if (!graph.is_node() || !FetchesSubmodule(graph.as_node())) return std::nullopt;

  if (op->first_graph == 0) return Region{CallSite::Kind::kPlainRegion, 0};
  if (op->name == "higher_order::wrap_with_set_grad_enabled") {
    return Region{CallSite::Kind::kGradRegion, op->first_graph};
  }
  if (op->name == "higher_order::wrap_with_autocast") {
    return Region{CallSite::Kind::kAutocastRegion, op->first_graph};
  }
  return std::nullopt;
}

// The node whose target is the callee's path.
const Node* NamingNode(const Node* node, Regions regions) {
  if (node->op() == Op::kCallModule) return node;
  const std::optional<Region> region =
      regions == Regions::kInline ? FindRegion(node) : std::nullopt;
  return region ? node->arg(region->graph_index).as_node() : nullptr;
}

std::optional<std::vector<Arg>> Bind(const Graph& callee, std::span<const Arg> args,
                                     const std::vector<Kwarg>& kwargs) {
  OrderedMap<Arg> keywords;
  for (const Kwarg& kwarg : kwargs) keywords.Set(kwarg.key, kwarg.value);
  std::vector<Arg> operands;
  for (const Node* parameter : callee.FindNodes(Op::kPlaceholder)) {
    const std::string& name = parameter->target();
    if (name.starts_with("**")) {
      std::vector<Dict::Entry> entries(keywords.begin(), keywords.end());
      operands.push_back(Dict(std::span<const Dict::Entry>(entries)));
      keywords = {};
    } else if (name.starts_with('*')) {
      operands.push_back(Tuple(std::exchange(args, {})));
    } else if (!args.empty()) {
      if (keywords.Contains(name)) return std::nullopt;
      operands.push_back(args.front());
      args = args.subspan(1);
    } else if (const Arg* keyword = keywords.Find(name)) {
      operands.push_back(*keyword);
      keywords.Erase(name);
    } else if (parameter->num_args() == 1 && parameter->num_operands() == 0) {
      operands.push_back(parameter->arg(0));
    } else {
      return std::nullopt;
    }
  }
  if (!args.empty() || !keywords.empty()) return std::nullopt;
  return operands;
}

}  // namespace

const GraphModule* FindCallee(const Node* node, Regions regions) {
  const Node* naming = NamingNode(node, regions);
  const GraphModule* owner = node->graph().owner();
  const Module* found = naming && owner ? owner->FindSubmodule(naming->target()) : nullptr;
  const GraphModule* callee = found == nullptr ? nullptr : found->as_graph_module();
  const bool is_plain = callee != nullptr && callee != owner && !callee->has_custom_call() &&
                        callee->convention().kind == CallingConvention::Kind::kPlain &&
                        callee->graph().output_node() != nullptr &&
                        (owner->is_bare() || !callee->is_bare());
  return is_plain ? callee : nullptr;
}

std::optional<CallSite> FindCallSite(const Node* node, Regions regions) {
  const GraphModule* callee = FindCallee(node, regions);
  if (callee == nullptr) return std::nullopt;
  CallSite site{CallSite::Kind::kModule, callee, NamingNode(node, regions)->target(), {}, {}};
  const Arg all_args = node->args();
  std::span<const Arg> args(all_args.begin(), all_args.end());
  std::vector<Kwarg> kwargs;
  if (const std::optional<Region> region = FindRegion(node)) {  // Its keywords are its own.
    site.kind = region->kind;
    site.settings.assign(args.begin(), args.begin() + region->graph_index);
    args = args.subspan(region->graph_index + 1);
  } else {
    kwargs = node->kwargs();
  }
  std::optional<std::vector<Arg>> operands = Bind(callee->graph(), args, kwargs);
  if (!operands) return std::nullopt;
  site.operands = *std::move(operands);
  return site;
}

}  // namespace fxir::internal
