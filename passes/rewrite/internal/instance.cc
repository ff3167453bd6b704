// Specializer copies a replacement for one match. Instantiator avoids that where an earlier copy
// will do, and checks that the replacement's calls can take what was captured.

#include "fxir/passes/rewrite/internal/instance.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/rewrite/internal/saved_values.h"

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
  Specializer(const Pattern& replacement, CarriedWeights weights, const Candidate& candidate,
              SweepState& sweep, LayerCalls& layers, Reason& reason)
      : replacement_(replacement),
        weights_(std::move(weights)),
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
    return Instance{std::move(weights_), std::move(body), std::move(inputs_)};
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
    } else if (&from == weights_.table.get()) {
      plan_.Refuse(Cat("the replacement names '", path, "', which neither it nor the pattern has"));
    }
    Node* node = graph_.CreateNode(op, name, args, kwargs);
    sources_[node] = {.path = path, .is_in_graph = &from != weights_.table.get()};
    return node;
  }

  std::optional<Arg> Fetch(const Node* node) {
    if (const Node* shared = plan_.FindSharedParameter(replacement_, node->target());
        shared != nullptr && candidate_.bound[shared].value) {
      return Import(candidate_.ValueOf(shared));
    }
    if (const auto found = weights_.by_path.find(node->target()); found != weights_.by_path.end()) {
      const MatchedWeight& weight = found->second;
      return weight.node != nullptr ? Import(weight.node)
                                    : Refer(Op::kGetAttr, owner(), weight.path);
    }
    const auto [parent, name] = SplitLastName(node->target());
    const Node* layer = SharedLayer(parent);
    if (layer == nullptr) return Refer(Op::kGetAttr, *weights_.table, node->target());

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
      return Refer(Op::kCallModule, *weights_.table, node->target(), args, kwargs);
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
  CarriedWeights weights_;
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
  NodeMap<bool> is_computed_number;
  const auto is_number = [&](const Node* node) {
    const Node* input = instance.inputs[node];
    return input != nullptr ? sweep.KindOf(input).is_number : is_computed_number[node];
  };
  const auto is_numeric = [&](const Arg& arg) {
    return arg.is_node() ? is_number(arg.as_node()) : arg.is_int() || arg.is_float();
  };
  for (const Node* node : instance.body->arithmetic) {
    if (std::ranges::all_of(node->args(), is_numeric)) is_computed_number[node] = true;
  }
  for (const Demand& demand : instance.body->demands) {
    Arg value = demand.argument;
    if (value.is_node()) {
      Node* input = instance.inputs[value.as_node()];
      if (input != nullptr) {
        value = input;
      } else if (!is_number(value.as_node())) {
        continue;
      }
    } else if (value.node_count() == 0 && !was_captured(value)) {
      continue;
    }
    Demand actual = demand;
    if (demand.needs_some_tensor && std::ranges::all_of(demand.call->inputs(), is_number)) {
      actual.takes_number = false;
    }
    const bool is_computed = value.is_node() && value == demand.argument;
    if (is_computed ? !actual.takes_number : !Meets(value, actual, sweep)) {
      return reason.Fail("the replacement's ", demand.call->target(), " cannot take ", value);
    }
  }
  return true;
}

}  // namespace

bool BelongsInProgram(const Node* node, SweepState& sweep) {
  if (node->op() != Op::kCallFunction) return !node->is_call();
  const Binding& binding = sweep.BindingOf(node);
  if (node->target().str().starts_with("torch.ops.")) {
    const std::optional<OpsName> ops = ParseOpsName(node->target());
    if (ops && ops->overload.empty() && !node->target().details().schema.empty()) return false;
    return binding.callee == nullptr || binding.callee->is_exact || binding.calls_operands;
  }
  if (binding.name() == "getitem" && node->num_operands() == 1) {
    return sweep.KindOf(node->operand(0)).structure == Structure::kTensors;
  }
  return false;
}

Body::Body(std::shared_ptr<const GraphModule> graph_module, NodeMap<Source> node_sources)
    : module(std::move(graph_module)), sources(std::move(node_sources)) {
  const Graph& graph = module->graph();
  for (Node* node : graph.nodes()) {
    if (node->op() != Op::kOutput)
      (node->op() == Op::kPlaceholder ? placeholders : nodes).push_back(node);
  }
  outputs = OutputsOf(graph, "the replacement");
  SweepState sweep(graph);
  footprint = FootprintOfBody(sweep, outputs);
  demands = DemandsOf(sweep);
  arithmetic = ArithmeticOf(sweep);
  saved = FindSavedValues(sweep);
  is_aten =
      std::ranges::all_of(nodes, [&](const Node* node) { return BelongsInProgram(node, sweep); });
}

Node* Instance::GraphNodeFor(const Node* node) const {
  if (node->op() != Op::kGetAttr || body->sources[node].is_in_graph) return inputs[node];
  const auto carried = weights.by_path.find(body->sources[node].path);
  return carried != weights.by_path.end() ? carried->second.node : nullptr;
}

// A layer that stays whole holds tensors, and cannot read an input of the graph.
std::vector<DroppedWeight> Instance::FindDroppedWeights() const {
  std::vector<DroppedWeight> dropped = weights.dropped;
  for (const Node* node : body->nodes) {
    if (node->op() != Op::kCallModule || body->sources[node].is_in_graph) continue;
    const std::string prefix = Cat(body->sources[node].path, ".");
    for (const auto& [path, weight] : weights.by_path) {
      if (path.starts_with(prefix) && weight.node && weight.node->op() != Op::kGetAttr) {
        dropped.push_back(
            {weight, "it is an input of the graph, and the replacement a whole layer"});
      }
    }
  }
  return dropped;
}

std::optional<Instance> Instantiator::Make(const Pattern& replacement, const Candidate& candidate,
                                           Reason& reason) {
  if (replacement.module() != latest_.module()) {
    const Graph& graph = replacement.module()->graph();
    pattern_inputs_ = plan_.InputsFor(replacement);
    placeholders_ = graph.FindNodes(Op::kPlaceholder);
    names_state_ = std::ranges::any_of(graph.nodes(), NamesState);
    bodies_.clear();
    latest_ = replacement;
  }

  // The body has a placeholder for each node that is captured, in this order.
  std::vector<Node*> nodes;
  absl::flat_hash_map<const Node*, size_t> numbers;
  std::vector<Arg> captures;
  for (size_t i = 0; i < placeholders_.size(); ++i) {
    if (!placeholders_[i]->has_users()) continue;
    captures.push_back(candidate.ValueOf(pattern_inputs_[i]).MapNodes([&](Node* node) {
      const auto [entry, is_new] = numbers.try_emplace(node, nodes.size());
      if (is_new) nodes.push_back(node);
      return Arg::Object("fxir.node", std::vector<Arg>{entry->second});
    }));
  }
  const Arg key = Tuple(captures);
  const bool can_share = !names_state_ && !HoldsTensor(key);

  std::optional<Instance> instance =
      Instance{carrier_.Carry(replacement, candidate, sweep_), nullptr, {}};
  if (const auto known = bodies_.find(key); can_share && known != bodies_.end()) {
    instance->body = known->second;
    for (size_t i = 0; i < nodes.size(); ++i) {
      instance->inputs[instance->body->placeholders[i]] = nodes[i];
    }
  } else {
    instance =
        Specializer(replacement, std::move(instance->weights), candidate, sweep_, layers_, reason)
            .Run(pattern_inputs_);
    if (instance && can_share) bodies_[key] = instance->body;
  }
  return instance && MeetsDemands(*instance, candidate, sweep_, reason) ? instance : std::nullopt;
}

}  // namespace fxir::internal
