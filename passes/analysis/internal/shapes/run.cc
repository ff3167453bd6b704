// The walk over a graph, which decides when a recorded value may stand in for an inferred one.

#include "fxir/passes/analysis/internal/shapes/run.h"

#include <algorithm>
#include <map>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/limits.h"
#include "fxir/passes/analysis/internal/shapes/inputs.h"
#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {
namespace {

// Graphs that call each other twice over would otherwise take exponential time.
constexpr size_t kMaxRepeatedSteps = 1'000'000;

// What all the graphs of one inference share.
struct Session {
  Bindings bindings{};
  Modes modes{};
  std::map<std::string, SymbolValue> symbols{};
  absl::flat_hash_set<const Graph*> entered{};
  size_t repeated_steps = 0;
  size_t depth = 0;

  void NoteSymbols(const Value& value) {
    ForEachSymbol(value, [&](const Symbol& symbol) {
      if (const auto bound = bindings.find(symbol.name); bound != bindings.end()) {
        symbols[symbol.name] = {symbol.name, bound->second, false};
      } else if (symbol.hint && std::holds_alternative<int64_t>(*symbol.hint)) {
        symbols[symbol.name] = {symbol.name, std::get<int64_t>(*symbol.hint), true};
      }
    });
  }
};

Run Walk(const GraphModule& module, std::string path, const std::vector<Value>& inputs,
         Session& session);

Run WalkNested(const Graph& caller, std::string_view caller_path, std::string_view path,
               std::vector<Value> inputs, Session& session) {
  const Module* module = caller.owner() != nullptr ? caller.owner()->FindSubmodule(path) : nullptr;
  const GraphModule* nested = module != nullptr ? module->as_graph_module() : nullptr;
  if (nested == nullptr || nested->has_custom_call())
    throw Undetermined{Cat("'", path, "' is no plain graph")};
  if (nested->convention().kind != CallingConvention::Kind::kPlain) {
    throw Undetermined{Cat("'", path, "' has a calling convention of its own")};
  }
  const Graph& graph = nested->graph();
  if (!session.entered.insert(&graph).second) session.repeated_steps += graph.size() + 1;
  if (session.repeated_steps > kMaxRepeatedSteps || session.depth >= kMaxGraphDepth) {
    throw Error(ErrorCode::kLimitExceeded, "nested graphs are called too often or too deep");
  }
  const std::vector<Node*> placeholders = graph.FindNodes(Op::kPlaceholder);
  // Before torch 2.11, the graph of an autograd function also takes its context.
  if (placeholders.size() == inputs.size() + 1 && placeholders[0]->target() == "ctx") {
    inputs.insert(inputs.begin(), None());
  }
  ++session.depth;
  Run run = Walk(*nested, JoinPath(caller_path, path), inputs, session);
  --session.depth;
  return run;
}

// How far a node's value is still the one that is recorded on it.
enum class Agreement : uint8_t { kNone, kShapes, kLayouts };

class Walker final : public Context {
 public:
  Walker(const Graph& graph, std::string path, Session& session)
      : run_{.graph = &graph, .path = std::move(path)},
        session_(session),
        resolver_(graph),
        values_(graph),
        agreements_(graph) {}

  Run Walk(const std::vector<Value>& inputs) && {
    run_.steps.reserve(run_.graph->size());
    auto input = inputs.begin();
    for (const Node* node : run_.graph->nodes()) {
      const Value recorded = Evaluated(RecordedValue(node), session_.bindings);
      Step step(node);
      if (node->is_call()) {
        step = StepOf(node, recorded);
      } else if (node->op() == Op::kPlaceholder) {
        if (input != inputs.end()) step.value = *input++;
        if (!step.value.is_known() && session_.depth == 0) {
          step.reason = "no shape is recorded for this input; give example inputs or its sizes";
        }
        session_.NoteSymbols(node->value());
      } else if (node->op() == Op::kGetAttr) {
        step.value = AttributeValue(node);
        if (!step.value.is_known()) step.value = recorded;
      } else if (node->num_args() > 0) {
        run_.result = step.value = ValueOf(node->arg(0), [&](const Node* n) { return values_[n]; });
      }
      agreements_[node] = AgreementOf(step, recorded);
      values_[node] = step.value;
      run_.steps.push_back(std::move(step));
    }
    return std::move(run_);
  }

  Value ValueOfInput(const Node* node) const override { return values_[node]; }
  Modes& modes() override { return session_.modes; }
  Run RunNested(std::string_view path, const std::vector<Value>& inputs) override {
    return WalkNested(*run_.graph, run_.path, path, inputs, session_);
  }

 private:
  Agreement AgreementOfInputs(const Node* node) const {
    Agreement least = Agreement::kLayouts;
    for (size_t i = 0; i < node->num_operands(); ++i) {
      least = std::min(least, agreements_[node->operand(i)]);
    }
    return least;
  }

  Agreement AgreementOf(const Step& step, const Value& recorded) const {
    const Node* node = step.node;
    if (!recorded.is_known()) {
      // Front ends record nothing for some weights and numbers, but always for a computed tensor.
      const bool is_new = node->op() != Op::kGetAttr && HasTensor(step.value);
      return is_new ? Agreement::kNone : AgreementOfInputs(node);
    }
    if (step.value.is_scalar() && IsSymbolic(step.value)) return AgreementOfInputs(node);
    if (SameLayouts(step.value, recorded)) return Agreement::kLayouts;
    return SameShapes(step.value, recorded) ? Agreement::kShapes : Agreement::kNone;
  }

  Step StepOf(const Node* node, const Value& recorded) {
    const Call call = resolver_.Resolve(node);
    Step step = StepOfCall(call, *this);
    Agreement inputs = AgreementOfInputs(node);
    if (!step.is_priced && step.nested.empty() && ReplayTrace(step, *this)) {
      inputs = std::max(inputs, Agreement::kShapes);
    }
    if (recorded.is_known() && inputs != Agreement::kNone && Prefers(recorded, step, inputs)) {
      step.value = recorded;
      session_.NoteSymbols(node->value());
    }
    PriceByUserRule(call, *this, step);
    if (!step.value.is_known() && step.is_priced && step.nested.empty() && !HasUnknownInput(node)) {
      step.reason = "its result depends on data";
    }
    // After `x.unsqueeze_(0)`, later users of `x` see the new sizes too.
    if (call.is_in_place() && step.view_of != nullptr && step.value.is_tensor()) {
      values_[step.view_of] = step.value;
    }
    return step;
  }

  bool HasUnknownInput(const Node* node) const {
    return std::ranges::any_of(node->inputs(),
                               [&](const Node* n) { return !IsComplete(values_[n]); });
  }

  // Whether what is recorded knows more than the rule, given that the inputs are as they were.
  static bool Prefers(const Value& recorded, const Step& step, Agreement inputs) {
    if (!IsComplete(step.value) || IsSymbolic(step.value)) return Covers(recorded, step.value);
    if (step.view_of != nullptr || inputs != Agreement::kLayouts) return false;
    if (IsOnMetaDevice(recorded) && SameShapes(recorded, step.value)) return false;
    // It has the strides that the device's kernel chose, and the dtype that an autocast region
    // around the whole graph gave to a product.
    if (step.work.macs() > 0 && recorded.is_tensor() && step.value.is_tensor() &&
        Accumulator(recorded.tensor().dtype) == Accumulator(step.value.tensor().dtype) &&
        ItemSize(recorded.tensor().dtype) < ItemSize(step.value.tensor().dtype)) {
      return recorded.tensor().sizes == step.value.tensor().sizes;
    }
    return step.work.macs() > 0 && SameShapes(recorded, step.value);
  }

  // Whether `recorded` agrees with as much as is known of `inferred`.
  static bool Covers(const Value& recorded, const Value& inferred) {
    if (!inferred.is_sequence()) {
      return !inferred.is_known() || IsSymbolic(inferred) || SameShapes(recorded, inferred);
    }
    return std::ranges::equal(recorded.items(), inferred.items(), Covers);
  }

  Run run_;
  Session& session_;
  CallResolver resolver_;
  NodeMap<Value> values_;
  NodeMap<Agreement> agreements_;
};

Run Walk(const GraphModule& module, std::string path, const std::vector<Value>& inputs,
         Session& session) {
  return Walker(module.graph(), std::move(path), session).Walk(inputs);
}

// Sees the values that are recorded on a node's inputs.
class Recorded final : public Context {
 public:
  Recorded(const Graph& graph, const Bindings& bindings) : graph_(graph), session_{bindings} {}

  Value ValueOfInput(const Node* node) const override {
    Value value = node->op() == Op::kGetAttr ? AttributeValue(node) : Value();
    return value.is_known() ? value : Evaluated(node->value(), session_.bindings);
  }
  Modes& modes() override { return session_.modes; }
  Run RunNested(std::string_view path, const std::vector<Value>& inputs) override {
    return WalkNested(graph_, "", path, inputs, session_);
  }

 private:
  const Graph& graph_;
  Session session_;
};

}  // namespace

Inference Infer(const GraphModule& module, const ShapeOptions& options) {
  Inputs inputs = ResolveInputs(module, options);
  Session session{.bindings = std::move(inputs.bindings)};
  Inference inference{Walk(module, "", inputs.values, session), {}};
  for (auto& [name, symbol] : session.symbols) inference.symbols.push_back(std::move(symbol));
  return inference;
}

Step InferStep(const Node* node, const Bindings& bindings) {
  Recorded context(node->graph(), bindings);
  if (!node->is_call()) {
    Step step(node);
    step.value = context.ValueOfInput(node);
    return step;
  }
  CallResolver resolver(node->graph());
  return StepOfCall(resolver.Resolve(node), context);
}

}  // namespace fxir::internal::inference
