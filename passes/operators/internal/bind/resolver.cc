#include "fxir/passes/operators/internal/bind/resolver.h"

#include <algorithm>

#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/limits.h"

namespace fxir::internal {
namespace {

// Export's guards are a `forward` of the instance's own, and known all the same.
bool MayDoAnything(const Module& module) {
  return module.has_custom_call() &&
         !(module.type().str() == kExportGuardType && module.hooks().empty());
}

// The class whose definition says what a call of `module` does.
std::string_view TypeThatRuns(const Module& module) {
  if (module.as_graph_module() != nullptr) return "torch.fx.GraphModule";
  const std::string_view type = module.type().str();
  // A ReLU6 is a Hardtanh, whose bounds can be assigned.
  const Attributes& settings = module.settings();
  const bool has_other_bounds =
      type == "torch.nn.ReLU6" && settings.Contains("min_val") && settings.Contains("max_val") &&
      (settings.Get("min_val") != Arg(0.0) || settings.Get("max_val") != Arg(6.0));
  return has_other_bounds ? "torch.nn.Hardtanh" : type;
}

void Apply(const Summary& summary, Binding& binding) {
  if (summary.effects.unknown) return binding.MakeEffectsUnknown();
  binding.effects.random |= summary.effects.random;
  binding.effects.checks |= summary.effects.checks;
  binding.effects.changes_modes |= summary.effects.changes_modes;
  binding.effects.writes |= summary.writes_state;
  binding.writes_state |= summary.writes_state;
  if (summary.writes_inputs) {
    binding.WriteOperands();
    binding.writes_state |= !binding.constants.empty();
  }
  if (summary.aliases) {
    binding.AliasOperands();
    binding.aliases_state = binding.has_state;
  }
}

}  // namespace

bool IsExportGuard(const Node* node) {
  if (node->op() != Op::kCallModule) return false;
  const std::string_view target = node->target();
  return target.substr(target.rfind('.') + 1) == kGuardsModule;
}

void Summary::Add(const Summary& other) {
  effects.random |= other.effects.random;
  effects.checks |= other.effects.checks;
  effects.changes_modes |= other.effects.changes_modes;
  effects.unknown |= other.effects.unknown;
  writes_inputs |= other.writes_inputs;
  writes_state |= other.writes_state;
  aliases |= other.aliases;
}

Summary Summary::Unknown() { return {.effects = {.unknown = true}}; }

Resolver::Resolver(const Graph& graph, std::shared_ptr<ResolverContext> context)
    : graph_(graph), context_(context ? std::move(context) : std::make_shared<ResolverContext>()) {}

const Binding& Resolver::Find(const Node* node, uint64_t key) {
  if (const auto entry = by_key_.find(key); entry != by_key_.end()) return *entry->second;
  const Skeleton& skeleton = SkeletonOf(node);
  bindings_.push_back(node->op() == Op::kCallModule ? BindModule(FindModule(node), skeleton)
                                                    : Bind(CalleesOf(node), skeleton, nullptr));
  // A user can tell FX that any function has side effects.
  bindings_.back().effects.checks |= HasNote(node->target().details().schema, "checks");
  by_key_.emplace(key, &bindings_.back());
  return bindings_.back();
}

const Callees& Resolver::CalleesOf(const Node* node) {
  const Target target = node->target();
  const auto [entry, is_new] = by_target_.try_emplace({node->op(), target.id()});
  if (!is_new) return entry->second;
  const Table& table = *context_->table;
  const TargetDetails& details = target.details();
  if (node->op() == Op::kCallMethod) {
    entry->second = table.Find(Spelling::Kind::kMethod, target);
  } else if (details.callable.is_none()) {
    entry->second = table.Find(Spelling::Kind::kFunction, target, details.schema);
  } else if (details.callable.kind() == Arg::Kind::kFunction) {
    entry->second =
        table.Find(Spelling::Kind::kFunction, details.callable.reference().str(), details.schema);
  }
  return entry->second;
}

const Module* Resolver::FindModule(const Node* node) const {
  const GraphModule* owner = graph_.owner();
  return owner == nullptr || node->target().str().empty() ? nullptr
                                                          : owner->FindSubmodule(node->target());
}

Binding Resolver::BindModule(const Module* module, const Skeleton& skeleton) {
  if (module == nullptr || MayDoAnything(*module)) return Bind({}, skeleton, module);
  const std::string_view type = TypeThatRuns(*module);
  Binding binding = Bind(context_->table->Find(Spelling::Kind::kModule, type), skeleton, module);
  if (module->as_graph_module() != nullptr) {
    Apply(Summarize(*module), binding);
  } else if (binding.name() == "call_graph") {
    binding.MakeEffectsUnknown();  // It has the class of one, but no graph.
  } else if (binding.has(Trait::kRunsChildren)) {
    Apply(SummarizeChildren(*module), binding);
  }
  return binding;
}

const Binding& Resolver::WithGraphs(const Node* node, const Binding& plain) {
  std::vector<const Module*> graphs;
  for (const size_t position : plain.callee->definition->graph_arguments) {
    const Node* last = nullptr;
    if (position < std::min(node->num_args(), plain.args.size())) {
      const Slot& slot = plain.args[position];
      const Arg& tail = slot.value.size() > 0 ? slot.value.end()[-1] : slot.value;
      if (tail.is_node()) last = node->operand(slot.first_operand + slot.value.node_count() - 1);
    }
    graphs.push_back(last != nullptr && last->op() == Op::kGetAttr ? FindModule(last) : nullptr);
  }
  const Binding*& found = by_graphs_[{&plain, graphs}];
  if (found != nullptr) return *found;

  Summary summary;
  for (const Module* graph : graphs) {
    summary.Add(graph != nullptr && graph->as_graph_module() ? Summarize(*graph)
                                                             : Summary::Unknown());
  }
  // The state of these graphs is reached through the get_attr operands.
  summary.writes_inputs |= std::exchange(summary.writes_state, false);
  Binding& binding = bindings_.emplace_back(plain);
  binding.calls_operands = false;
  Apply(summary, binding);
  return *(found = &binding);
}

Summary Resolver::Summarize(const Module& module) {
  if (const auto entry = context_->summaries.find(&module); entry != context_->summaries.end()) {
    return entry->second;
  }
  if (context_->depth >= kMaxModuleDepth || MayDoAnything(module)) return Summary::Unknown();
  ++context_->depth;
  Summary summary;
  if (const GraphModule* nested = module.as_graph_module()) {
    using Kind = CallingConvention::Kind;
    const Kind convention = nested->convention().kind;
    const bool runs_foreign_code = convention == Kind::kBoxed || convention == Kind::kCustom;
    summary = runs_foreign_code ? Summary::Unknown() : SummaryOfGraph(nested->graph(), context_);
  } else if (module.type().str() == "torch.nn.ModuleList") {
    summary = SummarizeChildren(module);
  } else {
    summary = SummarizeLayer(module);
  }
  --context_->depth;
  return context_->summaries[&module] = summary;
}

// What a child returns stays inside the layer, so the layer's own definition says what it aliases.
Summary Resolver::SummarizeChildren(const Module& layer) {
  Summary summary;
  for (const auto& [name, child] : layer.children()) {
    if (child != nullptr) summary.Add(Summarize(*child));
  }
  summary.aliases &= summary.writes_inputs || layer.type().str() == "torch.nn.Sequential";
  return summary;
}

// Calls the layer with as few tensors as it takes.
Summary Resolver::SummarizeLayer(const Module& layer) {
  constexpr uint32_t kMostInputs = 3;  // Attention's query, key and value.
  Skeleton skeleton{};
  while (skeleton.num_holes++ < kMostInputs) {
    skeleton.items.emplace_back(static_cast<Node*>(nullptr));
    const Binding binding = BindModule(&layer, skeleton);
    if (binding.callee == nullptr) continue;
    const auto any_use = [&](auto holds) { return std::ranges::any_of(binding.uses, holds); };
    return {
        .effects = binding.effects,
        .writes_inputs = any_use([](OperandUse use) { return use.is_written; }),
        .writes_state = binding.writes_state,
        .aliases = binding.aliases_state || any_use([](OperandUse use) { return use.is_aliased; })};
  }
  return Summary::Unknown();
}

}  // namespace fxir::internal
