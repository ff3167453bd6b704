// The comparison goes by recorded values, which may rule a match out. Lowering builds sizes into
// the new nodes, so it goes by what follows from the contract.

#include "fxir/passes/rewrite/internal/fitting.h"

#include <algorithm>
#include <cstddef>

#include "fxir/ir/error.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/rewrite/internal/lowered_body.h"

namespace fxir::internal {
namespace {

// Whether two values cannot be the same. Sizes that depend on data may be anything.
bool Differ(const Value& a, const Value& b, bool compares_dtypes) {
  if (!a.is_known() || !b.is_known()) return false;
  if (a.is_sequence() && b.is_sequence()) {
    return !std::ranges::equal(a.items(), b.items(), [&](const Value& x, const Value& y) {
      return !Differ(x, y, compares_dtypes);
    });
  }
  if (!a.is_tensor() || !b.is_tensor()) return a.is_tensor() != b.is_tensor();
  if (compares_dtypes && a.tensor().dtype != b.tensor().dtype) return true;
  if (a.tensor().sizes == b.tensor().sizes) return false;
  const Value x = inference::Substituted(a, {.uses_hints = true});
  const Value y = inference::Substituted(b, {.uses_hints = true});
  return !std::ranges::equal(x.tensor().sizes, y.tensor().sizes, [](const Expr& p, const Expr& q) {
    return p == q || !p.is_int() || !q.is_int();
  });
}

}  // namespace

Value ModuleValues::Assumed(const Node* node) {
  if (!std::exchange(has_tried_, true)) {
    try {
      assumed_.emplace(root_);
    } catch (const Error&) {
      return {};
    }
  }
  return assumed_ ? assumed_->Of(node) : Value();
}

bool Fitter::GivesSameValues(const Instance& instance, const Candidate& candidate, Reason& reason) {
  const auto has_value = [](const Node* node) { return node->value().is_known(); };
  if (std::ranges::none_of(candidate.outputs, has_value)) return true;
  const Body& body = *instance.body;
  std::vector<Value> inputs;
  for (const Node* placeholder : body.placeholders) {
    const Node* input = instance.inputs[placeholder];
    const bool is_weight = input->op() == Op::kGetAttr && !has_value(input);
    inputs.push_back(is_weight ? inference::AttributeValue(input) : input->value());
  }
  const auto [entry, is_new] = inferred_.try_emplace(Key{instance.body, Value::Tuple(inputs)});
  Inferred& inferred = entry->second;
  if (is_new) {
    for (Value& input : inputs) input = inference::Substituted(input, {});
    try {
      const inference::Run run = inference::Infer(*body.module, {.values = inputs}, nullptr).run;
      for (const Node* output : body.outputs) inferred.outputs.push_back(run.StepOf(output).value);
    } catch (const Error& error) {
      inferred.error = error.what();
    }
  }
  if (!inferred.error.empty()) {
    return MayBeAutocast(candidate) ||
           reason.Fail("the replacement does not fit its inputs: ", inferred.error);
  }
  for (size_t i = 0; i < candidate.outputs.size(); ++i) {
    const Value& before = candidate.outputs[i]->value();
    const Value& after = inferred.outputs[i];
    if (Differ(before, after, true) &&
        (Differ(before, after, false) || !MayBeAutocast(candidate))) {
      return reason.Fail(candidate.outputs[i], " is ", before.ToString(),
                         ", and the replacement would give ", after.ToString());
    }
  }
  return true;
}

// The body is inferred outside of any region, and the graph may have been recorded within one.
bool Fitter::MayBeAutocast(const Candidate& candidate) {
  const auto is_in_region = [](const Evaluation& each) {
    return !each.step.modes->autocast.empty();
  };
  const auto was_cast = [this](const Node* node) {
    std::vector<Value> operands;
    for (size_t i = 0; i < node->num_operands(); ++i) {
      operands.push_back(inference::Substituted(node->operand(i)->value(), {}));
    }
    return Differ(ApplyRule(sweep_.Resolve(node), operands), node->value(), true);
  };
  return std::ranges::any_of(candidate.nodes, was_cast) ||
         values_.proved().Always(candidate.nodes.back(), is_in_region);
}

bool Fitter::IsAten(const Candidate& candidate) {
  const auto is_operator = [](const Node* node) {
    return node->target().str().starts_with("torch.ops.");
  };
  return std::ranges::any_of(candidate.nodes, is_operator) &&
         std::ranges::all_of(candidate.nodes, [this](const Node* node) {
           return BelongsInProgram(node, sweep_) || sweep_.KindOf(node).is_number;
         });
}

void Fitter::Lower(Instance& instance, const Candidate& candidate) {
  const auto is_input = [](const auto& entry) {
    return entry.second.node != nullptr && entry.second.node->op() != Op::kGetAttr;
  };
  const bool is_needed = IsAten(candidate)
                             ? !instance.body->is_aten
                             : std::ranges::any_of(instance.weights.by_path, is_input);
  if (!is_needed) return;
  std::vector<Value> inputs;
  for (const Node* placeholder : instance.body->placeholders) {
    const Node* input = instance.inputs[placeholder];
    Value value = values_.Assumed(input);
    // A node that is newer than the inference has the sizes of the one that it replaced.
    if (!value.is_known())
      value = inference::WithoutStrides(values_.Assumed(sweep_.AliasProxy(input)));
    if (!value.is_known() && input->op() == Op::kGetAttr) value = inference::AttributeValue(input);
    inputs.push_back(std::move(value));
  }
  // Where nothing is promised, the graph was written by hand, and is left in its own style.
  if (!inputs.empty() && std::ranges::none_of(inputs, &Value::is_known)) return;
  const auto [entry, is_new] = lowered_.try_emplace(Key{instance.body, Value::Tuple(inputs)});
  if (is_new) entry->second = LowerBody(*instance.body, inputs);
  if (entry->second == nullptr) return;

  NodeMap<Node*> graph_inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    graph_inputs[entry->second->placeholders[i]] = instance.inputs[instance.body->placeholders[i]];
  }
  instance.inputs = std::move(graph_inputs);
  instance.body = entry->second;
  instance.is_lowered = true;
}

}  // namespace fxir::internal
