// Binding follows Python: positions, then keywords, then defaults, with `*args` and `**kwargs`.

#include "fxir/passes/internal/edit/call_site.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "fxir/ir/ordered_map.h"
#include "fxir/passes/internal/edit/nodes.h"

namespace fxir::internal {
namespace {

struct Region {
  std::string_view function;
  CallSite::Kind kind;
  size_t graph_index;  // Among the arguments. The operands follow.
};

constexpr Region kRegions[] = {
    {"torch.ops.higher_order.wrap_with_set_grad_enabled", CallSite::Kind::kGradRegion, 1},
    {"torch.ops.higher_order.wrap_with_autocast", CallSite::Kind::kAutocastRegion, 4},
    {"torch.ops.higher_order.tag_activation_checkpoint", CallSite::Kind::kPlainRegion, 0},
    {"torch.ops.higher_order.wrap", CallSite::Kind::kPlainRegion, 0},
};

const Region* FindRegion(const Node* node) {
  for (const Region& region : kRegions) {
    if (!CallsFunction(node, region.function) || node->num_args() <= region.graph_index) continue;
    const Arg graph = node->arg(region.graph_index);
    if (graph.is_node() && graph.as_node()->op() == Op::kGetAttr) return &region;
  }
  return nullptr;
}

// The node whose target is the callee's path.
const Node* NamingNode(const Node* node, Regions regions) {
  if (node->op() == Op::kCallModule) return node;
  const Region* region = regions == Regions::kInline ? FindRegion(node) : nullptr;
  return region == nullptr ? nullptr : node->arg(region->graph_index).as_node();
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
  if (const Region* region = FindRegion(node)) {  // Its keywords are its own.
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
