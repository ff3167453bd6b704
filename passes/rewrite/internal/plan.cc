// A layer is matched as loosely as its rule allows: by class where the replacement calls that very
// layer or its weights are beyond comparing, and argument by argument where the replacement spells
// out what the layer does.

#include "fxir/passes/rewrite/internal/plan.h"

#include <algorithm>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/rewrite/internal/reason.h"

namespace fxir::internal {
namespace {

constexpr size_t kMaxPatternSize = 1024;

const Graph& PatternGraph(const Rule& rule) {
  if (!rule.pattern) {
    throw Error(ErrorCode::kInvalidArgument, Cat("rule '", rule.name, "' has no pattern"));
  }
  return rule.pattern.module()->graph();
}

void CollectOutputs(const Arg& result, std::string_view what, std::vector<Node*>& outputs) {
  if (result.is_node()) {
    outputs.push_back(result.as_node());
  } else if (result.is_sequence()) {
    for (const Arg& item : result) CollectOutputs(item, what, outputs);
  } else {
    throw Error(ErrorCode::kInvalidArgument,
                Cat(what, " returns ", Describe(result), "; it must return a node or several"));
  }
}

bool SameWeight(const Arg& a, const Arg& b) {
  const Tensor* mine = TensorOf(a);
  const Tensor* theirs = TensorOf(b);
  if (mine == nullptr || theirs == nullptr) return a == b;
  return mine->has_data() ? SameValues(*mine, *theirs) : mine->layout() == theirs->layout();
}

bool HasWeightsOf(const Module& whole, const Module& part) {
  const auto is_in_whole = [&](const auto& entry) {
    const Arg* weight = whole.FindAttribute(entry.first);
    return weight != nullptr && SameWeight(*weight, entry.second);
  };
  return std::ranges::all_of(part.parameters(), is_in_whole) &&
         std::ranges::all_of(part.buffers(), is_in_whole);
}

bool IsSameObject(const Module& a, const Module& b) {
  return &a == &b || (a.origin() && b.origin() && a.origin()->identity() == b.origin()->identity());
}

// Of a layer whose weights it only reads, a trace keeps just those, in a plain module.
bool LooksTheSame(const Module& layer, const Module& other) {
  const bool is_plain = other.type() == Reference("torch.nn.Module");
  const bool is_twin = layer.type() == other.type() && layer.settings() == other.settings() &&
                       layer.children().empty() && HasWeightsOf(other, layer);
  return (is_plain || is_twin) && other.children().empty() && HasWeightsOf(layer, other);
}

}  // namespace

std::vector<Node*> OutputsOf(const Graph& graph, std::string_view what) {
  const Node* output = graph.output_node();
  std::vector<Node*> outputs;
  CollectOutputs(output->num_args() > 0 ? output->arg(0) : Arg(), what, outputs);
  return outputs;
}

Plan::Plan(Rule rule) : rule_(std::move(rule)), sweep_(PatternGraph(rule_)) {
  const Graph& graph = module().graph();
  if (graph.size() > kMaxPatternSize) {
    Refuse(Cat("the pattern has more than ", kMaxPatternSize, " nodes"));
  }
  if (rule_.replacement && rule_.make_replacement) {
    Refuse("it has both a replacement and a callback that makes one; leave one out");
  }
  inputs_ = graph.FindNodes(Op::kPlaceholder);
  outputs_ = OutputsOf(graph, Cat("rule '", rule_.name, "': the pattern"));
  if (outputs_.empty()) Refuse("the pattern returns nothing");
  for (const Node* output : outputs_) {
    if (!output->is_call()) Refuse(Cat("the pattern returns '", output->target(), "', no call"));
    if (std::ranges::count(outputs_, output) > 1) {
      Refuse(Cat("the pattern returns '", output->name(), "' twice"));
    }
  }
  ChooseTests();
  ReadMetadataCalls();
  ChooseSteps();
  if (rule_.replacement) InputsFor(rule_.replacement);
}

void Plan::Refuse(std::string_view problem) const {
  throw Error(ErrorCode::kInvalidArgument, Cat("rule '", rule_.name, "': ", problem));
}

// Unpacking a tuple leaves pure nodes that nothing uses, and they need not match.
void Plan::ChooseTests() {
  NodeMap<bool> is_needed;
  for (const Node* node : module().graph().nodes().reversed()) {
    const bool is_output = node->op() == Op::kOutput;
    if (!is_output && !is_needed[node] && Resolve(node).effects().is_pure()) continue;
    for (const Node* input : node->inputs()) is_needed[input] = true;
    if (is_output) continue;
    ++num_tested_;
    notes_[node].test = node->op() == Op::kPlaceholder  ? Test::kInput
                        : node->op() == Op::kGetAttr    ? TestOfAttribute(node)
                        : node->op() == Op::kCallModule ? TestOfLayer(node)
                                                        : Test::kCall;
  }
}

void Plan::ReadMetadataCalls() {
  for (const Node* node : module().graph().nodes()) {
    if (TestOf(node) != Test::kCall) continue;
    notes_[node].cast = ReadCast(sweep_, node);
    notes_[node].query = ReadQuery(sweep_, node);
    if (Resolve(node).name() == "getitem" && node->num_args() == 2 && node->arg(0).is_node() &&
        !QueryOf(node) && !IsSequence(node->operand(0))) {
      notes_[node].index = ReadIndex(node->arg(1));
    }
    const NodeList inputs = node->inputs();
    const bool computes_with_queries =
        !inputs.empty() && sweep_.KindOf(node).is_number && Resolve(node).effects().is_pure() &&
        std::ranges::all_of(inputs, [this](const Node* input) { return IsQuery(input); });
    if (IsOutput(node) || !(QueryOf(node) || computes_with_queries)) continue;

    std::vector<const Node*> parts = {node};
    for (const Node* input : inputs) {
      parts.insert(parts.end(), PartsOfQuery(input).begin(), PartsOfQuery(input).end());
    }
    std::ranges::sort(parts, [](const Node* a, const Node* b) { return a->IsBefore(b); });
    parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
    notes_[node].parts = std::move(parts);
  }
}

Plan::Test Plan::TestOfLayer(const Node* node) const {
  const Module* layer = SubmoduleOf(node);
  if (layer == nullptr) {
    Refuse(Cat("the class of the layer '", node->target(), "' is unknown; add a line such as `@",
               node->target(), " = module torch.nn.Conv2d()`"));
  }
  if (layer->as_graph_module() != nullptr) {
    Refuse(Cat("the pattern calls the nested graph '", node->target(), "'; inline it"));
  }
  bool is_called = false;
  bool is_taken_apart = false;
  if (const Pattern& replacement = rule_.replacement) {
    const auto is_this = [&](std::string_view path) {
      const Node* shared = FindSharedLayer(replacement, path);
      return shared != nullptr && SubmoduleOf(shared) == layer;
    };
    for (const Node* use : replacement.module()->graph().nodes()) {
      is_called |= use->op() == Op::kCallModule && is_this(use->target());
      is_taken_apart |= use->op() == Op::kGetAttr && is_this(SplitLastName(use->target()).first);
    }
  }
  const Call call = Resolve(node);
  if (!call.is_known()) return Test::kLayerClass;
  if (call.FindArg("weight") || !layer->parameters().empty() || !layer->buffers().empty()) {
    const bool has_weights = !layer->parameters().empty() || !layer->buffers().empty();
    return is_taken_apart && !is_called && has_weights ? Test::kCall : Test::kLayerClass;
  }
  const bool is_replaced = rule_.replacement && !is_called;
  return layer->is_snapshot() || is_replaced ? Test::kCall : Test::kLayerClass;
}

Plan::Test Plan::TestOfAttribute(const Node* node) const {
  if (module().FindParameter(node->target()) != nullptr) {
    if (!rule_.replacement || FindSharedParameter(rule_.replacement, node->target()) != nullptr) {
      return Test::kAnyWeight;
    }
  }
  const Tensor* tensor = TensorOf(const_cast<Node*>(node));
  if (tensor == nullptr || !tensor->has_data()) {
    Refuse(Cat("the pattern's '", node->target(),
               "' is not a tensor with data; to match anything there, make it an input"));
  }
  return Test::kConstant;
}

void Plan::ChooseSteps() {
  NodeMap<bool> is_reached;
  const auto take = [&](const Node* root, const Node* via) {
    steps_.push_back({root, via});
    is_reached[root] = true;
    for (const Node* node = root; node != nullptr; node = node->prev()) {
      if (!is_reached[node]) continue;
      for (const Node* input : node->inputs()) is_reached[input] = true;
    }
  };
  const auto is_open = [&](const Node* node) {
    return node->is_call() && TestOf(node) != Test::kIgnored && !is_reached[node];
  };
  const auto leads_on = [&](const Node* node) {
    return is_reached[node] && node->op() != Op::kGetAttr && !IsQuery(node);
  };

  take(std::ranges::max(outputs_, [](const Node* a, const Node* b) { return a->IsBefore(b); }),
       nullptr);
  while (true) {
    Step next{nullptr, nullptr};
    for (const Node* node : module().graph().nodes()) {
      if (!is_open(node)) continue;
      const NodeList inputs = node->inputs();
      const auto via = std::ranges::find_if(inputs, leads_on);
      next = {node, via != inputs.end() ? *via : nullptr};
      if (next.via != nullptr) break;
    }
    if (next.node == nullptr) return;
    take(next.node, next.via);
  }
}

std::vector<const Node*> Plan::InputsFor(const Pattern& replacement) const {
  const Graph& graph = replacement.module()->graph();
  const size_t returned = OutputsOf(graph, Cat("rule '", rule_.name, "': the replacement")).size();
  if (returned != outputs_.size()) {
    Refuse(Cat("the pattern returns ", outputs_.size(), " values, and the replacement ", returned));
  }
  const std::vector<Node*> placeholders = graph.FindNodes(Op::kPlaceholder);
  if (!replacement.is_term() && placeholders.size() != inputs_.size()) {
    Refuse(Cat("the pattern has ", inputs_.size(), " inputs, and the replacement ",
               placeholders.size(), "; give both the same ones"));
  }
  std::vector<const Node*> inputs;
  for (const Node* placeholder : placeholders) {
    const auto is_namesake = [&](const Node* input) {
      return input->target() == placeholder->target().str();
    };
    const auto input = replacement.is_term()
                           ? std::ranges::find_if(inputs_, is_namesake)
                           : inputs_.begin() + static_cast<ptrdiff_t>(inputs.size());
    if (input == inputs_.end() || (placeholder->has_users() && TestOf(*input) == Test::kIgnored)) {
      Refuse(Cat("the replacement uses '", placeholder->target(), "', but the pattern does not"));
    }
    inputs.push_back(*input);
  }
  return inputs;
}

const Node* Plan::FindSharedLayer(const Pattern& replacement, std::string_view path) const {
  const Module* layer = replacement.module()->FindSubmodule(path);
  if (path.empty()) return nullptr;
  const bool paths_count = !replacement.is_term() && !rule_.pattern.is_term();
  for (const Node* node : module().graph().nodes()) {
    const Module* mine = node->op() == Op::kCallModule ? SubmoduleOf(node) : nullptr;
    if (mine == nullptr) continue;
    if (layer != nullptr && IsSameObject(*mine, *layer)) return node;
    // A replacement in text need not declare the layer again.
    const bool is_same =
        paths_count && node->target() == path && (layer == nullptr || LooksTheSame(*mine, *layer));
    if (is_same) return node;
  }
  return nullptr;
}

const Node* Plan::FindSharedParameter(const Pattern& replacement, std::string_view path) const {
  const Arg* mine = module().FindParameter(path);
  const Arg* theirs = replacement.module()->FindParameter(path);
  const Graph& graph = replacement.module()->graph();
  if (mine == nullptr || graph.FindNodes(Op::kGetAttr, path).empty()) return nullptr;
  if (theirs != nullptr && !SameWeight(*mine, *theirs)) return nullptr;
  const std::vector<Node*> uses = module().graph().FindNodes(Op::kGetAttr, path);
  return uses.empty() ? nullptr : uses.front();
}

}  // namespace fxir::internal
