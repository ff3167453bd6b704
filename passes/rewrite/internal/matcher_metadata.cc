// The parts of a pattern that front ends write most differently: casts, sizes and axes.
//
// Export turns `x.dtype` and a fixed `x.shape[0]` into constants, reads an open size from whichever
// input has it, and drops or keeps a cast that does nothing. So these are compared by what is
// proved of their values, once the tensors that they speak of are bound.

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/uses.h"
#include "fxir/passes/analysis/internal/shapes/values.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/rewrite/internal/matcher.h"

namespace fxir::internal {
namespace {

constexpr size_t kMostIdleCasts = 8;   // In a row.
constexpr size_t kMostSizeNodes = 64;  // That compute one argument.
constexpr size_t kMostFollowed = 64;   // Nodes that hand a device on.

bool NamesAxis(std::string_view parameter) {
  return parameter.starts_with("dim") || parameter.ends_with("_dim") ||
         parameter.starts_with("axis") || parameter == "source" || parameter == "destination";
}

}  // namespace

// ---- Casts.

Node* Matcher::PassIdleCast(Node* node) {
  Node* input = facts_.InputOfIdleCast(node);
  if (input == nullptr || !Share(node)) return nullptr;
  passed_.push_back(node);
  return input;
}

bool Matcher::AreSameButForCasts(const Arg& bound, const Arg& given) {
  if (!bound.is_node() || !given.is_node()) return false;
  const auto strip = [this](Node* node) {
    for (size_t i = 0; i < kMostIdleCasts; ++i) {
      Node* input = PassIdleCast(node);
      if (input == nullptr) break;
      node = input;
    }
    return node;
  };
  return IsSameValue(strip(bound.as_node()), strip(given.as_node()));
}

bool Matcher::MayEndWithoutCast(const Node* wanted, const Node* node) {
  const std::optional<Cast>& cast = plan_.CastOf(wanted);
  if (!cast || !cast->input->is_call()) return false;
  return Resembles(cast->input, node) || MayEndWithoutCast(cast->input, node);
}

bool Matcher::MatchCast(const Node* wanted, Node* node, const Cast& cast) {
  // Export hands an idle cast to all later users of its input, so the match leaves it in place.
  const bool is_used_more = UsesOf(node, UsesOf(wanted).size() + 1).size() > UsesOf(wanted).size();
  const bool may_stay =
      is_used_more && !plan_.IsOutput(wanted) && facts_.InputOfIdleCast(node) != nullptr;
  if (!(may_stay ? Share(node) : Claim(node))) return false;
  deferred_.push_back({wanted, node, cast});
  return Bind(plan_.CastOf(wanted)->input, cast.input, node);
}

bool Matcher::MatchAbsentCast(const Node* wanted, Node* node, Node* user) {
  const Node* input = plan_.CastOf(wanted)->input;
  const auto is_cast = [this](const Node* each) { return sweep_.Resolve(each).has(Trait::kCast); };
  // Where the graph does have the cast at which the pattern ends, the match ends there too.
  const bool has_it =
      plan_.IsOutput(wanted) && node->only_user() != nullptr && is_cast(node->only_user());
  if (has_it || plan_.IsOutput(input)) return reason_->Fail(node, " is not a cast");
  deferred_.push_back({wanted, user, Cast{node}});
  return Bind(input, node, user);
}

// Whether `value` is on the device of `source`, whichever that is.
bool Matcher::IsOnDeviceOf(const Node* value, const Node* source, size_t& budget) {
  if (budget == 0 || facts_.MayChange(value, anchor_)) return false;
  if (value == source) return true;
  --budget;
  const ProvedFacts::Sources sources = facts_.SourcesOf(value, Property::kDevice);
  return sources.is_exact && std::ranges::all_of(sources.operands, [&](const Node* operand) {
           return IsOnDeviceOf(operand, source, budget);
         });
}

// `x.to(target)`, where the pattern's `target` may be a dtype, a device or a tensor.
bool Matcher::MatchAnyTarget(const Node* target, const Cast& given, Node* user) {
  const auto changes = [&](Property property) {
    return !given[property].is_none() &&
           given[property] != facts_.PropertyOf(given.input, property, user);
  };
  if (!given.device.is_none() && (given.dtype.is_none() || changes(Property::kDevice))) {
    return changes(Property::kDType) ? reason_->Fail(user, " changes both dtype and device")
                                     : Bind(target, given.device, user);
  }
  const Arg dtype =
      given.dtype.is_none() ? facts_.PropertyOf(given.input, Property::kDType, user) : given.dtype;
  return dtype.is_none() ? reason_->Fail("the dtype of ", given.input, " is not proved")
                         : Bind(target, dtype, user);
}

// What a side does not name, it takes from its other tensor, or else leaves as it is.
bool Matcher::MatchCastTarget(const Node* wanted, const Cast& given, Node* user) {
  const Cast& cast = *plan_.CastOf(wanted);
  if (cast.other != nullptr && given.other != nullptr) return Bind(cast.other, given.other, user);
  const Node* model = given.input;
  if (cast.other != nullptr) {
    const std::optional<Arg>& other = bound_[cast.other].value;
    if (other && other->is_node() && sweep_.KindOf(other->as_node()).is_tensor) {
      model = other->as_node();
    } else if (cast.other->op() == Op::kPlaceholder && plan_.Resolve(wanted).name() == "to") {
      return MatchAnyTarget(cast.other, given, user);
    } else {
      return reason_->Fail(user, " has no tensor to take the type of");
    }
  }
  for (const Property property : kProperties) {
    const std::string_view name = NameOf(property);
    const Arg& ours = cast[property];
    Arg theirs = given[property];
    if (theirs.is_none() && given.other == nullptr) {
      const bool captures_none = ours.is_node() && ours.as_node()->op() == Op::kPlaceholder &&
                                 !(given.dtype.is_none() && given.device.is_none());
      if (captures_none && !Bind(ours.as_node(), theirs, user)) return false;
      if (captures_none || (ours.is_none() && cast.other == nullptr)) continue;
    }
    if (theirs.is_none()) {
      const Node* source = given.other != nullptr ? given.other : given.input;
      size_t budget = kMostFollowed;
      if (ours.is_none() && property == Property::kDevice && IsOnDeviceOf(source, model, budget)) {
        continue;
      }
      theirs = facts_.PropertyOf(source, property, user);
      if (theirs.is_none()) {
        return reason_->Fail("the pattern has a cast, and the ", name, " of ", source,
                             " is not proved");
      }
    }
    if (!ours.is_none()) {
      if (!MatchArg(ours, theirs, user, name)) return false;
    } else if (theirs != facts_.PropertyOf(model, property, user)) {
      return reason_->Fail("the ", name, " at ", user, " is ", theirs, ", and that of ", model,
                           " is not proved to be the same");
    }
  }
  return true;
}

// ---- Sizes, dtypes and devices that the pattern reads.

// The pattern's queries come in graph order, so each operand has been evaluated.
Value Matcher::EvaluateQuery(const Node* wanted, const Node* user) {
  absl::flat_hash_map<const Node*, Value> values;
  for (const Node* node : plan_.PartsOfQuery(wanted)) {
    const auto graph_node = [&](const Node* input) {
      const std::optional<Arg>& value = bound_[input].value;
      return value && value->is_node() ? value->as_node() : nullptr;
    };
    const std::optional<Query>& query = plan_.QueryOf(node);
    if (query && !query->reads_only_sizes()) {
      const Node* tensor = graph_node(query->tensor);
      const std::optional<Property> property = query->property();
      if (tensor == nullptr || !property) return {};
      const Arg proved = facts_.PropertyOf(tensor, *property, user);
      if (proved.is_none()) return {};
      values[node] = Value::Scalar(proved);
      continue;
    }
    std::vector<Value> operands;
    for (size_t i = 0; i < node->num_operands(); ++i) {
      const Node* operand = node->operand(i);
      if (plan_.IsQuery(operand)) {
        operands.push_back(values[operand]);
      } else if (const std::optional<Arg>& value = bound_[operand].value) {
        operands.push_back(inference::ValueOf(
            *value, [&](const Node* each) { return facts_.SizesOf(each, user); }));
      } else {
        return {};
      }
    }
    values[node] = ApplyRule(plan_.Resolve(node), operands);
  }
  return values[wanted];
}

// The nodes that compute `given` from sizes alone. Nothing if it depends on anything else.
std::optional<std::vector<Node*>> Matcher::FindSizeArithmetic(const Arg& given) {
  std::vector<Node*> nodes;
  const auto add = [&nodes](Node* node) {
    if (node->is_call() && std::ranges::count(nodes, node) == 0) nodes.push_back(node);
  };
  ForEachNode(given, add);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node* node = nodes[i];
    const std::optional<Query> query = ReadQuery(sweep_, node);
    if (i == kMostSizeNodes || (query && !query->reads_only_sizes()) ||
        !sweep_.Resolve(node).effects().is_pure()) {
      return std::nullopt;
    }
    for (Node* input : node->inputs()) {
      if (query && input == query->tensor) continue;
      if (!sweep_.KindOf(input).is_number) return std::nullopt;
      add(input);
    }
  }
  return nodes;
}

bool Matcher::MatchQuery(const Node* wanted, Node* user) {
  const Arg given = *bound_[wanted].value;
  const Value expected = EvaluateQuery(wanted, user);
  if (inference::IsComplete(expected)) {
    const std::optional<std::vector<Node*>> parts = FindSizeArithmetic(given);
    const auto sizes_of = [&](const Node* node) { return facts_.SizesOf(node, user); };
    if (parts && inference::SameShapes(expected, inference::ValueOf(given, sizes_of))) {
      return std::ranges::all_of(*parts, [this](Node* part) { return Share(part); });
    }
  }
  if (given.is_node()) return MatchNode(wanted, given.as_node(), user);
  if (!inference::IsComplete(expected)) {
    return reason_->Fail(user, " has ", given, " where the pattern has ", wanted,
                         ", which is not proved to be the same; an input would match it");
  }
  return reason_->Fail(user, " has ", given, " where the pattern's ", wanted, " is ",
                       expected.ToString());
}

bool Matcher::MatchSameQuery(const Query& wanted, const Query& given, Node* node) {
  if (given.whole != nullptr && !Share(given.whole)) return false;
  return Bind(wanted.tensor, given.tensor, node) &&
         (IsSameAxis(wanted.dim, given.dim, [&] { return facts_.RankOf(given.tensor, node); }) ||
          MatchArg(wanted.dim, given.dim, node, "dim"));
}

// ---- Axes.

bool Matcher::IsSameAxis(const Arg& wanted, const Arg& given,
                         absl::FunctionRef<std::optional<size_t>()> rank) {
  if (wanted.is_sequence() && given.is_sequence()) {
    return std::ranges::equal(wanted, given,
                              [&](const Arg& a, const Arg& b) { return IsSameAxis(a, b, rank); });
  }
  if (!wanted.is_int() || !given.is_int()) return false;
  const auto [low, high] = std::minmax({wanted.as_int(), given.as_int()});
  if (low == high) return true;
  if (low >= 0 || high < 0) return false;
  const std::optional<size_t> count = rank();
  if (!count) {
    return reason_->Fail("the axes ", wanted, " and ", given, " may differ, since the rank is not ",
                         "proved; `specialize` promises those of the inputs");
  }
  return low + static_cast<int64_t>(*count) == high;
}

bool Matcher::NamesSameAxes(const Arg& wanted, const Arg& given, const Node* node,
                            std::string_view parameter) {
  const Call call = sweep_.Resolve(node);
  if (wanted == given || !NamesAxis(parameter) || node->num_operands() == 0 ||
      !Resolver::BindingOf(call).callee->definition->shape) {
    return false;
  }
  return IsSameAxis(wanted, given, [&]() -> std::optional<size_t> {
    const std::optional<size_t> rank = facts_.RankOf(node->operand(0), node);
    // Operands that are broadcast together count the axes of the one that has most.
    const auto may_have_more = [&](const Node* input) {
      return !sweep_.KindOf(input).is_number &&
             facts_.RankOf(input, node).value_or(SIZE_MAX) > rank;
    };
    if (!rank || std::ranges::any_of(node->inputs(), may_have_more)) return std::nullopt;
    // A call that is given only an axis and adds one, as `unsqueeze` does, names the new one.
    const std::optional<size_t> result = facts_.RankOf(node, node);
    if (!result && sweep_.KindOf(node).is_tensor) return std::nullopt;
    if (result <= rank) return rank;
    if (call.num_args() == 2) return result;
    return parameter == "dim" || parameter == "dimension" ? rank : std::nullopt;
  });
}

}  // namespace fxir::internal
