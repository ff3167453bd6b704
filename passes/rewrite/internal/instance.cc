// Specializer copies a replacement for one match. Instantiator avoids that where the match captured
// only nodes, and checks that the replacement's calls can take what was captured.

#include "fxir/passes/rewrite/internal/instance.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/passes/analysis/internal/state/weights.h"

namespace fxir::internal {
namespace {

bool NamesState(const Node* node) {
  return node->op() == Op::kGetAttr || node->op() == Op::kCallModule;
}

// ATen writes `[1]` and `[2, 2]` where the model had `1` and `2`.
Arg Unwrapped(const Arg& arg) {
  const bool is_uniform = arg.kind() == Arg::Kind::kList && arg.size() > 0 && arg[0].is_int() &&
                          std::ranges::count(arg, arg[0]) == std::ssize(arg);
  return is_uniform ? arg[0] : arg;
}

// Copies a replacement into a new module, with what one match captured.
class Specializer {
 public:
  Specializer(const Pattern& replacement, const Candidate& candidate, SweepState& sweep,
              LayerCalls& layers, Reason& reason)
      : replacement_(replacement),
        candidate_(candidate),
        plan_(candidate.plan),
        sweep_(sweep),
        layers_(layers),
        reason_(reason) {}

  std::optional<Instance> Run(std::span<const Node* const> pattern_inputs) {
    size_t next_input = 0;
    for (Node* node : replacement_.module()->graph().nodes()) {
      std::optional<Arg> value;
      if (node->op() == Op::kPlaceholder) {
        const Node* input = pattern_inputs[next_input++];
        value = node->has_users() ? Import(candidate_.ValueOf(input)) : Arg();
      } else {
        value = node->op() == Op::kGetAttr ? Fetch(node) : Translate(node);
      }
      if (!value) return std::nullopt;
      values_[node] = *value;
    }
    auto body = std::make_shared<const Body>(std::move(module_), std::move(sources_));
    return Instance{replacement_, std::move(body), std::move(inputs_)};
  }

 private:
  const GraphModule& owner() const { return *sweep_.graph().owner(); }

  // What stands in the body for an argument of the graph.
  Arg Import(const Arg& arg) {
    if (arg.kind() == Arg::Kind::kTensor) return ImportWeight(arg);
    return arg.MapNodes([this](Node* node) {
      Node*& placeholder = placeholders_[node];
      if (placeholder == nullptr) {
        placeholder = graph_.Placeholder("input");
        inputs_[placeholder] = node;
      }
      return placeholder;
    });
  }

  // A layer that matched a function hands its weights over as tensors.
  Arg ImportWeight(const Arg& tensor) {
    for (const Node* node : candidate_.nodes) {
      const Module* layer = SubmoduleOf(node);
      const std::string_view name = layer ? NameOfWeight(*layer, tensor.as_tensor()) : "";
      if (!name.empty()) return Refer(Op::kGetAttr, owner(), JoinPath(node->target(), name));
    }
    return tensor;
  }

  // A node that names what `from` has at `path`. The body's table shares it.
  Node* Refer(Op op, const GraphModule& from, const std::string& path, ArgSpan args = {},
              KwargSpan kwargs = {}) {
    const std::string name = Cat("entry_", graph_.id_bound());
    const auto [parent, last] = SplitLastName(path);
    if (const Arg* attribute = from.FindAttribute(path)) {
      module_->AddSetting(name, *attribute);
    } else if (!path.empty() && from.FindSubmodule(path) != nullptr) {
      module_->AddSubmodule(name, *from.FindSubmodule(parent)->children().Find(last));
    } else if (&from == replacement_.module().get()) {
      plan_.Refuse(Cat("the replacement names '", path, "', which neither it nor the pattern has"));
    }
    Node* node = graph_.CreateNode(op, name, args, kwargs);
    sources_[node] = {.path = path, .is_in_graph = &from != replacement_.module().get()};
    return node;
  }

  std::optional<Arg> Fetch(const Node* node) {
    if (const Node* shared = plan_.FindSharedParameter(replacement_, node->target());
        shared != nullptr && candidate_.bound[shared].value) {
      return Import(candidate_.ValueOf(shared));
    }
    const auto [parent, name] = SplitLastName(node->target());
    const Node* layer = SharedLayer(parent);
    if (layer == nullptr) return Refer(Op::kGetAttr, *replacement_.module(), node->target());

    const Bound& bound = candidate_.bound[layer];
    Node* matched = bound.value->as_node();
    if (bound.layer == nullptr && matched->op() == Op::kCallModule) {
      const std::string path = JoinPath(matched->target(), name);
      if (const Arg* value = owner().FindAttribute(path)) {
        return TensorOf(*value) != nullptr ? Refer(Op::kGetAttr, owner(), path) : *value;
      }
    }
    for (const Node* part : bound.layer != nullptr ? bound.layer->nodes : std::vector{matched}) {
      const Call call = sweep_.Resolve(part);
      if (call.FindArg(name)) return Import(call.arg(name));
    }
    reason_.Fail("the ", name, " of the layer at ", matched, " cannot be found");
    return std::nullopt;
  }

  const Node* SharedLayer(std::string_view path) const {
    const Node* layer = plan_.FindSharedLayer(replacement_, path);
    return layer != nullptr && candidate_.bound[layer].value ? layer : nullptr;
  }

  std::optional<Arg> Translate(const Node* node) {
    const auto map = [this](Node* input) { return values_[input]; };
    const Arg args = node->args().MapNodes(map);
    std::vector<Kwarg> kwargs = node->kwargs();
    for (Kwarg& kwarg : kwargs) kwarg.value = kwarg.value.MapNodes(map);

    if (node->op() == Op::kOutput) {
      for (const Node* output : node->inputs()) {
        if (values_[output].is_node()) continue;
        reason_.Fail("the replacement would return ", values_[output], ", which is no node");
        return std::nullopt;
      }
    }
    if (node->op() != Op::kCallModule) return CopyCall(node);
    const Node* layer = SharedLayer(node->target());
    if (layer == nullptr) {
      return Refer(Op::kCallModule, *replacement_.module(), node->target(), args, kwargs);
    }
    const Bound& bound = candidate_.bound[layer];
    Node* matched = bound.value->as_node();
    if (bound.layer == nullptr && matched->op() == Op::kCallModule) {
      Node* call = Refer(Op::kCallModule, owner(), matched->target(), args, kwargs);
      sources_[call].copy_of = matched;
      return call;
    }
    return Repeat(bound.layer != nullptr ? *bound.layer : LayerCall{"", {matched}, matched}, args);
  }

  // A call that fitted a signature must still fit one with the constants filled in.
  std::optional<Arg> CopyCall(const Node* node) {
    Node* copy = graph_.NodeCopy(node, [this](Node* input) { return values_[input]; });
    const auto fits = [&] {
      return !copies_.BindingOf(copy).has_wrong_kind && copies_.CallOf(copy).is_known();
    };
    if (fits() || !originals_.CallOf(node).is_known() || originals_.BindingOf(node).has_wrong_kind)
      return copy;
    graph_.EraseNode(copy);
    copy = graph_.NodeCopy(node, [this](Node* input) { return Unwrapped(values_[input]); });
    if (fits()) return copy;
    reason_.Fail("the replacement's ", node->target(), " cannot take what was captured");
    return std::nullopt;
  }

  // Calling a layer that is only left as operators means copying those.
  std::optional<Arg> Repeat(const LayerCall& layer, const Arg& args) {
    const std::vector<Node*> inputs = layers_.InputsOf(layer);
    if (inputs.size() != args.size()) {
      reason_.Fail("the replacement gives ", args.size(), " inputs to the layer at ", layer.result,
                   ", which has ", inputs.size());
      return std::nullopt;
    }
    absl::flat_hash_map<const Node*, Arg> copies;
    for (size_t i = 0; i < inputs.size(); ++i) copies[inputs[i]] = args[i];
    const auto map = [&](Node* input) {
      const auto copy = copies.find(input);
      return copy != copies.end() ? copy->second : Import(input);
    };
    for (const Node* part : layer.nodes) {
      Node* copy = graph_.NodeCopy(part, map);
      if (part->op() == Op::kCallModule) {
        Node* call = Refer(Op::kCallModule, owner(), part->target(), copy->args(), copy->kwargs());
        graph_.EraseNode(std::exchange(copy, call));
      }
      sources_[copy].copy_of = part;
      copies[part] = copy;
    }
    return copies[layer.result];
  }

  const Pattern& replacement_;
  const Candidate& candidate_;
  const Plan& plan_;
  SweepState& sweep_;
  LayerCalls& layers_;
  Reason& reason_;

  std::shared_ptr<GraphModule> module_ = GraphModule::Create();
  Graph& graph_ = module_->graph();
  Resolver originals_{replacement_.module()->graph()};
  Resolver copies_{graph_};
  NodeMap<Arg> values_;  // By the replacement's nodes.
  NodeMap<Body::Source> sources_;
  NodeMap<Node*> inputs_;
  absl::flat_hash_map<const Node*, Node*> placeholders_;  // By the graph's nodes.
};

// What the replacement itself spells out is the rule's own business, so only captures are checked.
bool MeetsDemands(const Instance& instance, const Candidate& candidate, SweepState& sweep,
                  Reason& reason) {
  const auto was_captured = [&](const Arg& constant) {
    return std::ranges::any_of(candidate.plan.inputs(), [&](const Node* input) {
      return candidate.bound[input].value == constant;
    });
  };
  const auto is_number = [&](const Node* node) {
    return instance.inputs[node] != nullptr && sweep.KindOf(instance.inputs[node]).is_number;
  };
  for (const Demand& demand : instance.body->demands) {
    Arg value = demand.argument;
    if (value.is_node()) {
      Node* input = instance.inputs[value.as_node()];
      if (input == nullptr) continue;
      value = input;
    } else if (value.node_count() == 0 && !was_captured(value)) {
      continue;
    }
    Demand actual = demand;
    if (demand.needs_some_tensor && std::ranges::all_of(demand.call->inputs(), is_number)) {
      actual.takes_number = false;
    }
    if (!Meets(value, actual, sweep)) {
      return reason.Fail("the replacement's ", demand.call->target(), " cannot take ", value);
    }
  }
  return true;
}

}  // namespace

Body::Body(std::shared_ptr<const GraphModule> graph_module, NodeMap<Source> node_sources)
    : module(std::move(graph_module)), sources(std::move(node_sources)) {
  const Graph& graph = module->graph();
  for (Node* node : graph.nodes()) {
    if (node->op() != Op::kPlaceholder && node->op() != Op::kOutput) nodes.push_back(node);
  }
  outputs = OutputsOf(graph, "the replacement");
  SweepState sweep(graph);
  footprint = FootprintOfBody(sweep, outputs);
  demands = DemandsOf(sweep);
}

std::optional<Instance> Instantiator::Make(const Pattern& replacement, const Candidate& candidate,
                                           Reason& reason) {
  if (replacement.module() != latest_.module()) {
    const Graph& graph = replacement.module()->graph();
    pattern_inputs_ = plan_.InputsFor(replacement);
    placeholders_ = graph.FindNodes(Op::kPlaceholder);
    plain_body_ = std::ranges::any_of(graph.nodes(), NamesState)
                      ? nullptr
                      : std::make_shared<const Body>(replacement.module(), NodeMap<Body::Source>());
    latest_ = replacement;
  }

  std::optional<Instance> instance = Instance{replacement, plain_body_, {}};
  for (size_t i = 0; i < placeholders_.size() && instance->body != nullptr; ++i) {
    if (!placeholders_[i]->has_users()) continue;
    const Arg& captured = candidate.ValueOf(pattern_inputs_[i]);
    if (captured.is_node()) {
      instance->inputs[placeholders_[i]] = captured.as_node();
    } else {
      instance->body = nullptr;
    }
  }
  if (instance->body == nullptr) {
    instance = Specializer(replacement, candidate, sweep_, layers_, reason).Run(pattern_inputs_);
  }
  return instance && MeetsDemands(*instance, candidate, sweep_, reason) ? instance : std::nullopt;
}

}  // namespace fxir::internal
