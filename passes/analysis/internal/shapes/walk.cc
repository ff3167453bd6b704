// Each node's value comes from its operator's rule and its operands' values. A model repeats its
// blocks, so most calls have the binding and the operands of an earlier one and take its outcome.

#include "fxir/passes/analysis/internal/shapes/walk.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/hash.h"
#include "fxir/ir/internal/interrupt.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/limits.h"
#include "fxir/passes/analysis/internal/shapes/autocast.h"
#include "fxir/passes/analysis/internal/shapes/call_key.h"
#include "fxir/passes/analysis/internal/shapes/current_values.h"
#include "fxir/passes/analysis/internal/shapes/fake_rule.h"
#include "fxir/passes/analysis/internal/shapes/opaque_calls.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"
#include "fxir/passes/analysis/internal/shapes/session.h"
#include "fxir/passes/analysis/internal/shapes/shape_rule.h"

namespace fxir::internal::inference {
namespace {

Value WithoutDevice(const Value& value) {
  return MapTensors(value, [](const Value& tensor) -> Value {
    TensorType type = tensor.tensor();
    type.device.clear();
    return type;
  });
}

class Walker final : public Environment {
 public:
  Walker(const Graph& graph, std::string path, Session& session, const Walker* caller = nullptr)
      : run_{.graph = &graph,
             .path = std::move(path),
             .resolver = std::make_shared<Resolver>(graph, session.resolver_context)},
        session_(session),
        depth_(caller != nullptr ? caller->depth_ + 1 : 0),
        assumptions_(caller != nullptr ? &caller->assumptions_ : nullptr),
        inputs_(caller != nullptr ? caller->nested_inputs_
                : session.keeps_valid_records() && session.review()->has_new_inputs
                    ? Given::kOthers
                    : Given::kTheRecorded) {}

  // Stops after `last`, if there is one.
  Run Walk(const std::vector<Value>& inputs, const Node* last = nullptr) && {
    const Graph& graph = *run_.graph;
    run_.steps.reserve(graph.size());
    run_.places = NodeMap<size_t>(graph);
    matches_ = NodeMap<RecordedMatch>(graph);
    for (const Switch& call : DisplacedSwitches(graph)) {
      if (call.is_reshape) {
        has_lost_reshape_ = true;
      } else {
        session_.has_new_autocast |= OpensAutocast(call);
      }
    }
    CurrentValues values(graph, session_.inputs().trusts_records);
    auto input = inputs.begin();
    InterruptCheck interrupt;
    for (const Node* node : graph.nodes()) {
      interrupt.Tick();
      run_.places[node] = run_.steps.size();
      Step& step = run_.steps.emplace_back(run_.resolver->CallOf(node));
      for (size_t i = 0; i < node->num_operands(); ++i) {
        step.operands.push_back(values.Of(node->operand(i)));
      }
      Record record = RecordOf(step);
      if (node->is_call()) {
        TakeCall(step, record);
      } else if (node->op() == Op::kPlaceholder) {
        TakeInput(step, input != inputs.end() ? *input++ : Value(), record);
      } else if (node->op() == Op::kGetAttr) {
        step.value = WeightValue(node);
        const bool stands_in = session_.inputs().trusts_records && record.holds();
        if (!step.value.is_known() && stands_in) step.value = record.value;
      } else if (node->num_args() > 0) {
        size_t next = 0;
        run_.result = step.value =
            ValueOf(node->arg(0), [&](const Node*) { return step.operands[next++]; });
      }
      Judge(step, record);
      if (assumes_usual_kernels()) step.value = WithUsualStrides(step.value);
      step.view_of = BaseOf(step);
      Update(step, values);
      if (node == last) break;
    }
    run_.reshapes_inputs = values.changes_inputs();
    return std::move(run_);
  }

  Run WalkOne(const Node* node) && {
    Step& step = run_.steps.emplace_back(run_.resolver->CallOf(node));
    const auto value_of = [&](const Node* input) {
      const Value weight = input->op() == Op::kGetAttr ? AttributeValue(input) : Value();
      return weight.is_known() ? weight : session_.Recorded(input->meta());
    };
    for (size_t i = 0; i < node->num_operands(); ++i) {
      step.operands.push_back(value_of(node->operand(i)));
    }
    if (node->is_call()) InferCall(step);
    step.value = node->is_call() ? step.outcome.value : value_of(node);
    if (step.outcome.base) step.view_of = node->operand(*step.outcome.base);
    return std::move(run_);
  }

  Assumptions& assumptions() override { return assumptions_; }
  bool assumes_usual_kernels() const override { return session_.inputs().assumes_usual_kernels; }
  void SetModes(Modes modes) override {
    session_.modes = std::make_shared<const Modes>(std::move(modes));
  }
  Expr NewSymbol(Symbol symbol) override { return session_.NewSymbol(std::move(symbol)); }

  Run RunNested(std::string_view path, const std::vector<Value>& given) override {
    const GraphModule* owner = run_.graph->owner();
    const Module* module = owner != nullptr ? owner->FindSubmodule(path) : nullptr;
    const GraphModule* nested = module != nullptr ? module->as_graph_module() : nullptr;
    if (nested == nullptr || nested->has_custom_call()) {
      throw Undetermined{Cat("'", path, "' is no plain graph")};
    }
    if (nested->convention().kind != CallingConvention::Kind::kPlain) {
      throw Undetermined{Cat("'", path, "' has a calling convention of its own")};
    }
    if (depth_ >= kMaxGraphDepth) {
      throw Error(ErrorCode::kLimitExceeded, "nested graphs are called too often or too deep");
    }
    session_.Enter(nested->graph());
    std::vector<Value> inputs = given;
    const std::vector<Node*> placeholders = nested->graph().FindNodes(Op::kPlaceholder);
    // Before torch 2.11, the graph of an autograd function also takes its context.
    if (placeholders.size() == inputs.size() + 1 && placeholders[0]->target() == "ctx") {
      inputs.insert(inputs.begin(), None());
    }
    return Walker(nested->graph(), JoinPath(run_.path, path), session_, this).Walk(inputs);
  }

 private:
  // What is recorded on a node, and how far it still applies.
  struct Record {
    Value value;
    RecordState state;
    RecordedMatch operands = RecordedMatch::kSameStrides;  // The worst.
    bool is_edited = false;

    RecordedMatch match() const { return is_edited ? RecordedMatch::kStale : operands; }
    bool holds() const {
      return match() == RecordedMatch::kSameStrides && state <= RecordState::kNew;
    }
  };

  // Which inputs a graph is run with.
  enum class Given : uint8_t { kTheRecorded, kByNewCall, kOthers };

  static bool OpensAutocast(const Switch& call) {
    Graph graph;
    const Inputs inputs{.trusts_records = false};
    Session session(graph, inputs);
    Walker(graph, "", session).WalkOne(graph.CallFunction(call.function, call.args, call.kwargs));
    return !session.modes->autocast.empty();
  }

  Record RecordOf(const Step& step) {
    const Node* node = step.node();
    Record record{session_.Recorded(node->meta()), RecordChecker::StateOf(node)};
    const AutocastPolicy policy = Resolver::BindingOf(step.call).autocast;

    record.is_edited = session_.IsSubject(node) || session_.records.IsEdited(node) ||
                       (session_.has_new_autocast && MayBeCast(policy)) ||
                       (has_lost_reshape_ && node->is_call());
    for (size_t i = 0; i < node->num_operands(); ++i) {
      const Node* operand = node->operand(i);
      RecordedMatch match = matches_[operand];
      if (const Meta* former = RecordChecker::FormerOperand(node, i)) {
        const Value was = session_.Recorded(*former);
        match = was.is_known() ? CompareAfterEdit(step.operands[i], was) : RecordedMatch::kStale;
      }
      if (has_new_reshape_ && operand->IsBefore(node) &&
          step.operands[i] != run_.StepOf(operand).value) {
        match = RecordedMatch::kStale;
      }
      record.operands = std::min(record.operands, match);
    }
    return record;
  }

  void TakeInput(Step& step, Value given, Record& record) const {
    step.value = std::move(given);
    if (!step.value.is_known() && !PathOf(step.node()).empty())
      step.value = WeightValue(step.node());
    if (session_.keeps_valid_records()) {
      record.is_edited =
          inputs_ == Given::kOthers || (inputs_ == Given::kByNewCall && step.value.is_known());
    } else if (!step.value.is_known() && depth_ == 0) {
      step.outcome.failure =
          "no shape is recorded for this input; give example inputs or its sizes";
    }
  }

  void TakeCall(Step& step, const Record& record) {
    const Call& call = step.call;
    const Node* node = step.node();
    const bool reshapes = call.is_out() || call.has(Trait::kInPlaceView);
    const bool is_reviewed = session_.review() != nullptr;
    const auto graphs = is_reviewed ? GraphsCalledBy(node) : std::vector<const GraphModule*>();
    step.modes = session_.modes;
    if (session_.keeps_valid_records() && record.holds() && record.value.is_known() &&
        graphs.empty() && !reshapes && !call.effects().changes_modes) {
      return;
    }

    nested_inputs_ = record.state == RecordState::kNew ? Given::kByNewCall
                     : HasNewArguments(step, record)   ? Given::kOthers
                                                       : Given::kTheRecorded;
    if (is_reviewed && nested_inputs_ == Given::kOthers) {
      session_.review()->with_new_inputs.insert(graphs.begin(), graphs.end());
    }
    try {
      InferCall(step);
    } catch (const Error&) {
      if (!session_.keeps_valid_records() || session_.IsSubject(node)) throw;
      session_.modes = step.modes;
      step.outcome = {};
      step.nested.clear();
      return;
    }
    step.value = Settle(step, record);
    if (record.is_edited || record.state != RecordState::kAccepted) {
      has_new_reshape_ |= reshapes;
      const auto casts = [](const Modes& modes) { return modes.autocast.size(); };
      session_.has_new_autocast |= casts(*session_.modes) != casts(*step.modes);
    }
  }

  // A graph among them does not count.
  bool HasNewArguments(const Step& step, const Record& record) const {
    const Node* node = step.node();
    if (RecordChecker::HasOtherCall(node)) return true;
    if (record.operands == RecordedMatch::kSameStrides) return false;
    for (size_t i = 0; i < node->num_operands(); ++i) {
      const Node* operand = node->operand(i);
      if (operand->op() == Op::kGetAttr && !step.operands[i].is_known()) continue;
      if (matches_[operand] != RecordedMatch::kSameStrides ||
          RecordChecker::FormerOperand(node, i) != nullptr) {
        return true;
      }
    }
    return false;
  }

  // Notes whether the records of the node's users can still rest on its value.
  void Judge(Step& step, const Record& record) {
    const Node* node = step.node();
    RecordedMatch& match = matches_[node] = record.match();
    if (!record.holds() && session_.review() != nullptr) session_.review()->doubted.insert(node);
    if (record.holds() && session_.keeps_valid_records()) {
      if (record.value.is_known()) step.value = record.value;
    } else if (record.state == RecordState::kOutdated) {
      return;  // What rests on it now was set for whatever it computes.
    } else if (record.value.is_known()) {
      match = (record.holds() ? Compare : CompareAfterEdit)(step.value, record.value);
    } else if (HasTensor(step.value) && (node->op() == Op::kPlaceholder ||
                                         (node->is_call() && record.state != RecordState::kNew))) {
      // Front ends record nothing for some weights and numbers, but always for a computed tensor.
      match = RecordedMatch::kStale;
    }
  }

  void InferCall(Step& step) {
    step.modes = session_.modes;
    CallKey key{&Resolver::BindingOf(step.call), step.modes, step.operands};
    if (const auto found = outcomes_.find(key); found != outcomes_.end()) {
      step.outcome = found->second;
      return;
    }
    const size_t symbols = session_.new_symbols();
    ApplyShapeRule(step, *this);
    const bool can_be_shared = step.nested.empty() && step.call.graph_arguments().empty() &&
                               step.call.shape_rule() == nullptr && step.modes == session_.modes &&
                               symbols == session_.new_symbols();
    if (can_be_shared) outcomes_.emplace(std::move(key), step.outcome);
  }

  // No device or memory format is promised, since `.to()` on the module may change them.
  Value WeightValue(const Node* node) const {
    if (session_.inputs().trusts_records) return AttributeValue(node);
    const WrittenWeights* unknown = session_.inputs().unknown_weights;
    const Value value = AttributeValue(node);
    const Tensor* tensor = TensorOf(const_cast<Node*>(node));
    if (unknown != nullptr && (tensor == nullptr || unknown->Contains(*tensor))) return {};
    return WithoutDevice(WithoutStrides(value));
  }

  // The rule's value, with the gaps filled by the record or by torch's fake implementation.
  Value Settle(Step& step, const Record& record) {
    const Value& inferred = step.outcome.value;
    const Value& recorded = record.value;
    if (!session_.inputs().trusts_records) {
      if (!Resolver::BindingOf(step.call).has_state || !step.nested.empty()) return inferred;
      return WithoutDevice(step.call.has(Trait::kConvolution) ? WithoutStrides(inferred)
                                                              : inferred);
    }
    const bool applies = recorded.is_known() && record.match() != RecordedMatch::kStale;
    // A provisional value was worked out with no regard to regions or fake implementations.
    const bool is_firm = record.state == RecordState::kProvisional
                             ? IsComplete(inferred) && step.modes->autocast.empty()
                             : record.state != RecordState::kOutdated;
    Value value = applies && is_firm ? Reconcile(step, recorded, record.match()) : inferred;
    if (!IsComplete(value)) {
      if (const Value faked = AskFakeRule(step); faked.is_known()) {
        step.outcome.failure.reset();
        return faked;
      }
      if (applies && record.state == RecordState::kProvisional) {
        return Reconcile(step, recorded, record.match());
      }
      if (recorded.is_known() && record.state == RecordState::kAccepted && !applies &&
          FindRecordedCalls(step) != nullptr) {
        return Reconcile(step, recorded, RecordedMatch::kSameSizes);
      }
    } else if (session_.keeps_valid_records() && !HasAllStrides(value)) {
      // A fake tensor must have some strides, and torch's own are the best to be had.
      if (const Value faked = AskFakeRule(step); SameShapes(faked, value)) return faked;
    }
    return value;
  }

  Value AskFakeRule(const Step& step) {
    if (!std::ranges::all_of(step.operands, IsComplete)) return {};
    CallKey key{&Resolver::BindingOf(step.call), step.modes, step.operands};
    return fake_results_.try_emplace(std::move(key), step).first->second.Instantiate(*this);
  }

  // An item of a tuple is a view of what the tuple's maker says that item is.
  const Node* BaseOf(const Step& step) const {
    if (!step.outcome.base) return nullptr;
    const Node* node = step.node();
    const Node* base = node->operand(*step.outcome.base);
    if (!base->IsBefore(node)) return nullptr;
    const auto& item_bases = run_.StepOf(base).outcome.item_bases;
    if (item_bases.empty() || node->num_args() != 2 || !node->arg(1).is_int()) return base;
    const std::optional<size_t> item =
        item_bases[(Int(node->arg(1).as_int()) % item_bases.size()).get()];
    return item ? base->operand(*item) : base;
  }

  // Enters the step's result, and what it does to the sizes of its operands.
  void Update(const Step& step, CurrentValues& values) const {
    const Node* node = step.node();
    const Call& call = step.call;
    const Binding& binding = Resolver::BindingOf(call);
    const Outcome& outcome = step.outcome;
    const bool may_reshape_any = (call.effects().unknown && !session_.inputs().trusts_records) ||
                                 std::ranges::any_of(step.nested, &Run::reshapes_inputs);
    if (may_reshape_any || call.is_out() || call.has(Trait::kInPlaceView)) {
      for (size_t i = 0; i < node->num_operands(); ++i) {
        if (!may_reshape_any && !binding.uses[i].is_written) continue;
        const auto item = std::ranges::find(outcome.item_bases, std::optional(i));
        const bool is_item = call.is_out() && item != outcome.item_bases.end() &&
                             step.value.items().size() == outcome.item_bases.size();
        values.Change(node->operand(i), outcome.is_base_itself && outcome.base == i ? step.value
                                        : is_item
                                            ? step.value.items()[item - outcome.item_bases.begin()]
                                            : Value());
      }
    }
    // A list, of sizes for example, that is written to no longer has the items that it had.
    for (size_t i = 0; node->is_call() && i < node->num_operands(); ++i) {
      if (step.operands[i].kind() == Value::Kind::kList && binding.uses[i].is_written &&
          (call.effects().unknown ? !session_.inputs().trusts_records
                                  : call.is_python_operator())) {
        values.Define(node->operand(i), Value());
      }
    }
    const Node* base =
        outcome.is_base_itself && outcome.base ? node->operand(*outcome.base) : nullptr;
    if (base != nullptr && values.Of(base) == step.value) {
      values.DefineAs(node, base);
    } else {
      values.Define(node, step.value);
    }
  }

  Run run_;
  Session& session_;
  const size_t depth_;
  Assumptions assumptions_;
  NodeMap<RecordedMatch> matches_;
  const Given inputs_;
  Given nested_inputs_ = Given::kTheRecorded;  // For the call that is being inferred.
  bool has_new_reshape_ = false;               // An edit has changed a tensor's sizes in place.
  bool has_lost_reshape_ = false;              // Or it has erased or moved a call that did.
  absl::flat_hash_map<CallKey, Outcome> outcomes_;
  absl::flat_hash_map<CallKey, FakeResult> fake_results_;
};

}  // namespace

Inference Infer(const GraphModule& module, const Inputs& inputs, Review* review) {
  Session session(module.graph(), inputs, review);
  Inference inference{Walker(module.graph(), "", session).Walk(inputs.values), {}};
  for (const auto& [name, symbol] : session.symbols()) inference.symbols.push_back(symbol);
  CheckNewSymbols(module, inputs, inference.symbols);
  return inference;
}

Run InferStep(const Node* node, bool uses_hints) {
  const Inputs inputs{.substitution = {.uses_hints = uses_hints}};
  Session session(node->graph(), inputs);
  return Walker(node->graph(), "", session).WalkOne(node);
}

Value InferUpTo(const Node* node) {
  const Inputs inputs;
  Review review{.keeps_valid_records = true, .subject = node};
  Session session(node->graph(), inputs, &review);
  return Walker(node->graph(), "", session).Walk({}, node).steps.back().value;
}

Value AttributeValue(const Node* node) {
  const GraphModule* owner = node->graph().owner();
  const Arg* attribute = owner != nullptr ? owner->FindAttribute(PathOf(node)) : nullptr;
  if (attribute == nullptr || attribute->has_opaque() || attribute->kind() == Arg::Kind::kObject) {
    return {};
  }
  return ValueOf(*attribute);
}

std::string WhyUnknown(const Step& step) {
  if (step.outcome.failure) return *step.outcome.failure;
  const bool has_all_inputs = std::ranges::all_of(step.operands, IsComplete);
  return step.node()->is_call() && step.nested.empty() && has_all_inputs
             ? "its result depends on data"
             : "";
}

Value Published(const Value& value) {
  return MapTensors(value, [](const Value& tensor) {
    return Dim(tensor.tensor().offset).is_known() ? tensor : WithoutStrides(tensor);
  });
}

}  // namespace fxir::internal::inference
