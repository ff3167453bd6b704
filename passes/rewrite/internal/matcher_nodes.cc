// Comparing one node of the pattern with one of the graph.
//
// Two calls that are written alike are compared as written, which also serves operators that have
// no definition. All others are compared by operator and by the names of their arguments.

#include <algorithm>

#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/skeleton.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/rewrite/internal/matcher.h"

namespace fxir::internal {
namespace {

bool SameContainer(const Arg& a, const Arg& b) {
  const bool has_class = a.kind() == Arg::Kind::kNamedTuple || a.kind() == Arg::Kind::kObject;
  return a.kind() == b.kind() && a.size() == b.size() &&
         (!has_class || a.reference() == b.reference());
}

// Whether `given` has the constants of `wanted`, and anything where that has a node.
bool Fits(const Arg& wanted, const Arg& given) {
  if (wanted.is_node()) return true;
  if (wanted.node_count() == 0) return wanted == given;
  return SameContainer(wanted, given) && std::ranges::equal(wanted, given, Fits);
}

bool IsWrittenAlike(const Node* wanted, const Node* node) {
  const Skeleton& ours = SkeletonOf(wanted);
  const Skeleton& theirs = SkeletonOf(node);
  return ours.keys == theirs.keys && std::ranges::equal(ours.items, theirs.items, Fits);
}

// Whether to compare the first two operands the other way round. torch records `2 * x` as
// `mul(x, 2)`, so a number may stand on either side of an operator that commutes.
bool NeedsCommutedOperands(const Call& pattern_call, const Call& graph_call, const Plan& plan,
                           SweepState& sweep) {
  if ((pattern_call.name() == "rsub") != (graph_call.name() == "rsub")) return true;
  const bool commutes = pattern_call.has(Trait::kCommutative) &&
                        (!graph_call.FindArg("alpha") || graph_call.arg("alpha") == Arg(1));
  if (!commutes || pattern_call.is_in_place()) return false;
  const auto is_query = [&](const Arg& arg) {
    return arg.is_node() && plan.IsQuery(arg.as_node());
  };
  const bool has_query = is_query(pattern_call.arg("self")) || is_query(pattern_call.arg("other"));
  const auto is_constant = [](const Arg& arg) { return arg.is_int() || arg.is_float(); };
  const auto is_number = [&](const Arg& given) {
    return given.is_node() ? has_query && sweep.KindOf(given.as_node()).is_number
                           : is_constant(given);
  };
  const auto clashes = [&](std::string_view name) {
    const Arg wanted = pattern_call.arg(name);
    const Arg given = graph_call.arg(name);
    if (is_constant(wanted) || is_query(wanted)) return given.is_node() && !is_number(given);
    return wanted.is_node() && wanted.as_node()->is_call() && is_number(given);
  };
  const bool has_number = is_number(graph_call.arg("self")) || is_number(graph_call.arg("other"));
  return has_number && (clashes("self") || clashes("other"));
}

std::string_view CommutedName(std::string_view name) {
  return name == "self" ? "other" : name == "other" ? "self" : name;
}

// One value for the several ways in which spellings say the same, mostly of a default.
Arg NormalizedArg(const Call& call, std::string_view name) {
  const Arg value = call.arg(name);
  if (name == "stride" && value.is_sequence() && value.size() == 0) return call.arg("kernel_size");
  const bool says_nothing = name.starts_with("cudnn_enable") ||
                            (name == "pin_memory" && value == Arg(false)) ||
                            (call.name() == "pad" && name == "value" && value == Arg(0.0));
  if (says_nothing) return {};
  const bool is_real = name == "scale_factor" || (call.has(Trait::kRealScalars) && name != "self");
  return is_real && value.is_int() ? Arg(1.0 * value.as_int()) : value;
}

// A constructor takes `3` for `(3, 3)`, and `1` for `1.0`.
bool IsSameSetting(const Arg& wanted, const Arg& given) {
  if (wanted.is_sequence() && given.is_sequence()) {
    return std::ranges::equal(wanted, given, IsSameSetting);
  }
  if (wanted.is_sequence() != given.is_sequence()) {
    const Arg& items = wanted.is_sequence() ? wanted : given;
    const Arg& one = wanted.is_sequence() ? given : wanted;
    return items.size() > 0 && std::ranges::all_of(items, [&](const Arg& a) { return a == one; });
  }
  const auto widen = [](const Arg& a) { return a.is_int() ? Arg(1.0 * a.as_int()) : a; };
  return wanted.kind() == given.kind() ? wanted == given : widen(wanted) == widen(given);
}

// The settings that a layer in a pattern insists on. A live layer with weights had to be given
// some sizes to be built at all, and what it was given cannot be told from the defaults.
std::vector<Kwarg> StatedSettings(const Module& layer, const Rule& rule) {
  const bool has_weights =
      !layer.parameters().empty() || !layer.buffers().empty() || !layer.children().empty();
  std::vector<Kwarg> stated;
  if (rule.ignore_constants || (layer.is_snapshot() && has_weights)) return stated;
  for (const auto& [name, value] : layer.settings()) {
    if (!name.starts_with('_') && name != "inplace") stated.push_back({name, value});
  }
  return stated;
}

// Whether `call` is the operator of the pattern's `layer`, and has `inputs` for the parameters that
// the layer's arguments go to. A layer such as `GRUCell` has no overload of its own, and is known
// by the names of its parameters alone.
bool TakesAsLayerDoes(const Call& call, const Call& layer, const std::vector<Node*>& inputs) {
  if (!call.is_known() || (call.name() != layer.name() && !layer.overload().empty())) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    size_t slot = 0;
    while (slot < layer.num_args() && layer.arg(slot) != layer.node()->arg(i)) ++slot;
    if (slot == layer.num_args() || call.arg(layer.arg_name(slot)) != Arg(inputs[i])) return false;
  }
  return true;
}

}  // namespace

// Two get_attr nodes of one path are one value, and ATen writes `[1]` for `1`.
bool IsSameValue(const Arg& a, const Arg& b) {
  if (a == b || (a.is_int() && b == List{a}) || (b.is_int() && a == List{b})) return true;
  return a.is_node() && b.is_node() && a.as_node()->op() == Op::kGetAttr &&
         b.as_node()->op() == Op::kGetAttr && a.as_node()->target() == b.as_node()->target();
}

bool Matcher::Claim(Node* node) {
  if (!sweep_.IsAvailable(node)) return reason_->Fail(node, " belongs to an earlier match");
  if (!claimed_.insert(node).second) {
    return reason_->Fail(node, " would stand for two nodes of the pattern");
  }
  nodes_.push_back(node);
  return true;
}

// The replacement reads again what the node read, so that must not have changed meanwhile.
bool Matcher::Share(Node* node) {
  for (const Node* input : node->inputs()) {
    if (facts_.MayChange(input, anchor_)) return claimed_.contains(node) || Claim(node);
  }
  shared_.push_back(node);
  return true;
}

bool Matcher::Bind(const Node* wanted, const Arg& given, Node* user) {
  std::optional<Arg>& value = bound_[wanted].value;
  if (value) {
    // As an index, `[1]` is not `1`.
    const bool is_other_index =
        value->is_int() != given.is_int() && sweep_.Resolve(user).name() == "getitem";
    return (IsSameValue(*value, given) && !is_other_index) || AreSameButForCasts(*value, given) ||
           reason_->Fail(user, " uses ", given, " where the pattern has ", *value, " again");
  }
  if (plan_.IsQuery(wanted)) {
    deferred_.push_back({wanted, user});
  } else if (wanted->is_call()) {
    if (!given.is_node()) {
      return reason_->Fail(user, " uses ", given, " where the pattern calls ", wanted->target());
    }
    pending_.push_back({wanted, user});
  } else if (wanted->op() == Op::kGetAttr && !MatchWeight(wanted, given)) {
    return false;
  }
  value = given;
  bindings_.push_back(wanted);
  return true;
}

bool Matcher::MatchWeight(const Node* wanted, const Arg& given) {
  const Tensor* tensor = TensorOf(given);
  const bool takes_any =
      plan_.TestOf(wanted) == Plan::Test::kAnyWeight || plan_.rule().ignore_constants;
  const bool is_lifted = given.is_node() && given.as_node()->input_spec().is_weight();
  if (takes_any && (tensor != nullptr || is_lifted)) return true;
  if (tensor == nullptr) return reason_->Fail(given, " is not a tensor of the module table");

  const Arg constant = const_cast<Node*>(wanted);
  const Tensor& expected = *TensorOf(constant);
  if (!SameValues(expected, *tensor)) {
    return reason_->Fail(given, " differs from the pattern's tensor ", wanted->target());
  }
  if (tensor->layout().requires_grad && !expected.layout().requires_grad) {
    return reason_->Fail(given, " is trained, and the pattern's ", wanted->target(), " is not");
  }
  return !is_written_(*tensor) || reason_->Fail(given, " is no constant: it may be written");
}

bool Matcher::MatchArg(const Arg& wanted, const Arg& given, Node* user, std::string_view name) {
  if (wanted.is_node()) return Bind(wanted.as_node(), given, user);
  if (wanted.node_count() > 0 && SameContainer(wanted, given)) {
    return std::ranges::equal(
        wanted, given, [&](const Arg& a, const Arg& b) { return MatchArg(a, b, user, name); });
  }
  if (wanted.node_count() == 0 && given.node_count() == 0) {
    if (wanted == given || plan_.rule().ignore_constants) return true;
    if (TensorOf(wanted) && TensorOf(given) && SameValues(wanted.as_tensor(), given.as_tensor())) {
      return true;
    }
  }
  return reason_->Fail("argument ", name, " of ", user, " is ", given, ", and the pattern's is ",
                       wanted);
}

// Either side may have a cast that does nothing where the other has none.
bool Matcher::MatchNode(const Node* wanted, Node* node, Node* user) {
  if (const auto& cast = plan_.CastOf(wanted); cast && !cast->input->is_call()) {
    if (skips_input_casts_) return MatchAbsentCast(wanted, node, user);
    has_met_input_cast_ |= Resembles(wanted, node);
  }
  while (!Resembles(wanted, node)) {
    if (plan_.CastOf(wanted)) return MatchAbsentCast(wanted, node, user);
    Node* input = PassIdleCast(node);
    if (input == nullptr) {
      const Module* layer = SubmoduleOf(wanted);
      return reason_->Fail(node, " is not a call of ",
                           layer != nullptr ? layer->type().str() : wanted->target().str());
    }
    bound_[wanted].value = node = input;
  }
  if (!CouldBeInside(wanted, node)) return false;
  return plan_.TestOf(wanted) == Plan::Test::kLayerClass ? MatchLayer(wanted, node)
                                                         : MatchCall(wanted, node);
}

bool Matcher::MatchCall(const Node* wanted, Node* node) {
  if (plan_.CastOf(wanted)) {
    if (const std::optional<Cast> cast = ReadCast(sweep_, node)) {
      return MatchCast(wanted, node, *cast);
    }
  }
  if (!(plan_.IsQuery(wanted) ? Share(node) : Claim(node))) return false;
  if (const std::optional<Query>& query = plan_.QueryOf(wanted)) {
    if (const std::optional<Query> given = ReadQuery(sweep_, node)) {
      return MatchSameQuery(*query, *given, node);
    }
  }
  const Call pattern_call = plan_.Resolve(wanted);
  const Call graph_call = sweep_.Resolve(node);
  if (!plan_.IndexOf(wanted).empty() && graph_call.name() != "getitem") {
    return MatchIndex(wanted, node);
  }
  if (JoinsSequences(wanted, node))
    return reason_->Fail(node, " works on sequences, not on tensors");
  // As an index, a list is not a tuple, so its arguments must not be normalised.
  const bool is_index =
      graph_call.name() == "getitem" && wanted->num_args() == 2 && node->num_args() == 2;
  const bool as_written = is_index || !pattern_call.is_known() || !graph_call.is_known() ||
                          (SameSpelling(wanted, node) && IsWrittenAlike(wanted, node) &&
                           !NeedsCommutedOperands(pattern_call, graph_call, plan_, sweep_));
  return as_written ? MatchAsWritten(wanted, node) : MatchByName(wanted, node);
}

bool Matcher::IsFullSlice(const Node* node) {
  const Call call = sweep_.Resolve(node);
  return call.name() == "slice" && BoundsOf(call) == Slice();
}

// The graph has a call for each item of the index, and may have one for each `:` too. `node` is the
// last of them, and is claimed already.
bool Matcher::MatchIndex(const Node* wanted, Node* node) {
  const std::vector<IndexStep>& steps = plan_.IndexOf(wanted);
  Node* user = node;
  Node* value = node;
  const auto take = [&] {
    const Arg input = sweep_.Resolve(value).arg("self");
    if (!input.is_node() || (value != node && !Claim(value))) return false;
    user = std::exchange(value, input.as_node());
    return true;
  };
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    while (IsFullSlice(value)) {
      if (!take()) return false;
    }
    const Call call = sweep_.Resolve(value);
    if (call.name() != step->op || call.is_in_place()) {
      return reason_->Fail(value, " is not the ", step->op, " that the pattern's index needs");
    }
    if (!take()) return false;
    const auto rank = [&] { return facts_.RankOf(step->item.is_none() ? user : value, user); };
    const Arg item = step->op == "slice" ? BoundsOf(call) : call.arg("index");
    if (!(IsSameAxis(step->dim, call.arg("dim"), rank) ||
          MatchArg(step->dim, call.arg("dim"), user, "dim")) ||
        !MatchArg(step->item, item, user, "index")) {
      return false;
    }
  }
  while (IsFullSlice(value) && value->only_user() != nullptr) {
    if (!take()) return false;
  }
  return Bind(wanted->operand(0), value, user);
}

// A rule about `a + b` is about numbers and tensors, unless it shows where a sequence comes from.
bool Matcher::JoinsSequences(const Node* wanted, const Node* node) {
  const auto may_be_sequence = [&](const Arg& arg) {
    return arg.is_node() ? plan_.IsSequence(arg.as_node()) : arg.is_sequence();
  };
  return sweep_.BindingOf(node).overloading == Overloading::kJoin &&
         sweep_.KindOf(node).is_sequence && std::ranges::none_of(wanted->args(), may_be_sequence);
}

bool Matcher::MatchAsWritten(const Node* wanted, Node* node) {
  if (wanted->num_args() != node->num_args() ||
      SkeletonOf(wanted).keys.size() != SkeletonOf(node).keys.size()) {
    return reason_->Fail(node, " is given other arguments than the pattern's ", wanted->target());
  }
  for (size_t i = 0; i < wanted->num_args(); ++i) {
    if (!MatchArg(wanted->arg(i), node->arg(i), node, Cat(i))) return false;
  }
  for (const auto& [key, value] : wanted->kwargs()) {
    const std::optional<Arg> given = node->kwarg(key);
    if (!given) return reason_->Fail(node, " is not given ", key);
    if (!MatchArg(value, *given, node, key)) return false;
  }
  return true;
}

bool Matcher::MatchInPlace(const Node* wanted, Node* node) {
  // Dropout in eval mode writes nothing, whatever its flag says.
  const auto overwrites = [](const Call& call) {
    return call.is_in_place() && call.effects().writes;
  };
  const bool is_in_place = overwrites(sweep_.Resolve(node));
  if (is_in_place == overwrites(plan_.Resolve(wanted))) return true;
  if (!is_in_place) return reason_->Fail(node, " does not work in place, and the pattern does");
  in_place_.push_back(node);
  return plan_.rule().in_place ||
         reason_->Fail(node, " works in place; give the rule `in_place` to match that too");
}

// Overloads of one operator differ in their parameters. One that a side lacks counts as None.
bool Matcher::MatchByName(const Node* wanted, Node* node) {
  const Call pattern_call = plan_.Resolve(wanted);
  const Call graph_call = sweep_.Resolve(node);
  if (pattern_call.is_out() || graph_call.is_out()) {
    return reason_->Fail(node, " or the pattern has `out=`, which only matches as it is written");
  }
  if (node->op() == Op::kCallModule && graph_call.effects().writes && !graph_call.is_in_place()) {
    return reason_->Fail(node, " updates its layer's state");
  }
  if (!MatchInPlace(wanted, node)) return false;

  const bool skips_others =
      plan_.rule().ignore_other_arguments && !pattern_call.has(Trait::kPointwise);
  const bool is_commuted = NeedsCommutedOperands(pattern_call, graph_call, plan_, sweep_);
  for (size_t i = 0; i < pattern_call.num_args(); ++i) {
    const std::string_view name =
        is_commuted ? CommutedName(pattern_call.arg_name(i)) : pattern_call.arg_name(i);
    const bool is_constant = pattern_call.arg(i).node_count() == 0;
    if (is_constant && skips_others) continue;
    const Arg value =
        is_constant ? NormalizedArg(pattern_call, pattern_call.arg_name(i)) : pattern_call.arg(i);
    const std::optional<size_t> place = graph_call.FindArg(name);
    if (!place && !value.is_none()) return reason_->Fail(node, " has no ", name);
    Arg given = is_constant ? NormalizedArg(graph_call, name) : graph_call.arg(name);
    // An input captures what was written.
    if (value.is_node() && place && sweep_.BindingOf(node).args[*place].was_int)
      given = Arg(given[0]);
    const bool is_weight = wanted->op() == Op::kCallModule && TensorOf(value) && !value.is_node();
    if (is_weight && !given.is_none()) continue;
    if (is_constant && !plan_.rule().ignore_constants && NamesSameAxes(value, given, node, name))
      continue;
    if (!MatchArg(value, given, node, name)) return false;
  }
  for (size_t i = 0; i < graph_call.num_args() && !skips_others; ++i) {
    const std::string_view name = graph_call.arg_name(i);
    if (!pattern_call.FindArg(name) &&
        !MatchArg(nullptr, NormalizedArg(graph_call, name), node, name))
      return false;
  }
  return true;
}

bool Matcher::MatchLayer(const Node* wanted, Node* node) {
  const Module& pattern_layer = *SubmoduleOf(wanted);
  if (node->op() != Op::kCallModule || node->module_type() != pattern_layer.type().str()) {
    return MatchLayerByScope(wanted, node);
  }
  if (!Claim(node) || !MatchInPlace(wanted, node)) return false;
  const Module* graph_layer = SubmoduleOf(node);
  if (graph_layer != nullptr && graph_layer->has_custom_call() && plan_.replaces()) {
    return reason_->Fail("the layer of ", node, " has hooks");
  }
  for (const auto& [name, value] : StatedSettings(pattern_layer, plan_.rule())) {
    const Arg* given = graph_layer != nullptr ? graph_layer->settings().Find(name) : nullptr;
    const Arg actual = given != nullptr ? *given : sweep_.Resolve(node).arg(name);
    if (!IsSameSetting(value, actual)) {
      return reason_->Fail(name, " of ", node, " is ", actual, ", and the pattern's is ", value);
    }
  }
  if (const std::optional<Arg> input = node->kwarg("input");
      input && wanted->num_args() == 1 && node->kwargs().size() == 1) {
    return MatchArg(wanted->arg(0), *input, node, "input");
  }
  return MatchAsWritten(wanted, node);
}

// Its settings are gone, except for those that have become arguments of the same name.
bool Matcher::MatchLayerByScope(const Node* wanted, Node* node) {
  const Module& pattern_layer = *SubmoduleOf(wanted);
  const LayerCall& layer = *layers_.Around(node, pattern_layer.type().str());
  for (Node* part : layer.nodes) {
    // Export computes a size once for all layers, and hands an idle cast to all later users.
    const bool may_stay =
        part != node && sweep_.Resolve(part).effects().is_pure() &&
        (sweep_.KindOf(part).is_number || facts_.InputOfIdleCast(part) != nullptr);
    if (!(may_stay ? Share(part) : Claim(part))) return false;
    if (part->meta().extra.Contains(kRewrittenKey)) {
      return reason_->Fail("the layer ", layer.path, " has been rewritten");
    }
  }
  if (!layer.is_whole) {
    return reason_->Fail("only a part of the layer ", layer.path, " is left in this graph");
  }
  // Later nodes use such a cast in place of its input, so it outlives a layer that is dead code.
  const Node* uncast = node;
  while (plan_.replaces() && layers_.Around(uncast, pattern_layer.type().str()) == &layer) {
    uncast = facts_.InputOfIdleCast(uncast);
    if (uncast == nullptr) break;
  }
  if (uncast != nullptr && uncast != node) {
    return reason_->Fail("of the layer ", layer.path, ", only a cast of its input is used");
  }
  bound_[wanted].layer = &layer;

  const std::vector<Node*> inputs = layers_.InputsOf(layer);
  if (inputs.size() != wanted->num_args() || !wanted->kwargs().empty()) {
    return reason_->Fail("the layer ", layer.path, " has ", inputs.size(),
                         " inputs beside its weights, and the pattern's has ", wanted->num_args());
  }
  // The nodes need not read the inputs in the order in which the layer was given them.
  const auto shows_order = [&](const Node* part) {
    return TakesAsLayerDoes(sweep_.Resolve(part), plan_.Resolve(wanted), inputs);
  };
  if (inputs.size() > 1 && plan_.replaces() && std::ranges::none_of(layer.nodes, shows_order)) {
    return reason_->Fail("no node of the layer ", layer.path, " shows the order of its inputs");
  }
  for (Node* part : layer.nodes) {
    const Call call = sweep_.Resolve(part);
    const bool writes_input = call.is_in_place() && call.num_args() > 0 &&
                              std::ranges::count(inputs, FirstNodeIn(call.arg(0))) > 0;
    if (writes_input && !MatchInPlace(wanted, part)) return false;
  }
  for (const auto& [name, value] : StatedSettings(pattern_layer, plan_.rule())) {
    const auto states_it = [&, &name = name, &value = value](const Node* part) {
      const Call call = sweep_.Resolve(part);
      return call.FindArg(name) && IsSameSetting(value, call.arg(name));
    };
    if (std::ranges::none_of(layer.nodes, states_it)) {
      return reason_->Fail("no node of the layer ", layer.path, " shows that ", name, " is ",
                           value);
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!MatchArg(wanted->arg(i), inputs[i], node, Cat(i))) return false;
  }
  return true;
}

}  // namespace fxir::internal
