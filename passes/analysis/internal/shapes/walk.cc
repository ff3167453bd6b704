// Each node's value comes from its operator's rule and its operands' values. A model repeats its
// blocks, so most calls have the binding and the operands of an earlier one and take its outcome.

#include "fxir/passes/analysis/internal/shapes/walk.h"

#include <algorithm>
#include <map>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/hash.h"
#include "fxir/ir/limits.h"
#include "fxir/passes/analysis/internal/shapes/current_values.h"
#include "fxir/passes/analysis/internal/shapes/opaque_calls.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"
#include "fxir/passes/analysis/internal/shapes/shape_rule.h"

namespace fxir::internal::inference {
namespace {

// Graphs that call each other twice over would otherwise take exponential time.
constexpr size_t kMaxRepeatedSteps = 1'000'000;

Value WithoutDevice(const Value& value) {
  return MapTensors(value, [](const Value& tensor) -> Value {
    TensorType type = tensor.tensor();
    type.device.clear();
    return type;
  });
}

struct ValueHash {
  size_t operator()(const Value& value) const { return value.Hash(); }
};

// What all the graphs of one inference share.
class Session {
 public:
  Session(const Graph& outermost, const Inputs& inputs) : outermost_(outermost), inputs_(inputs) {}

  const Inputs& inputs() const { return inputs_; }
  const std::map<std::string, SymbolValue>& symbols() const { return symbols_; }
  size_t new_symbols() const { return new_symbols_; }

  // What is recorded on `node`, in the terms of this inference.
  Value Recorded(const Node* node) {
    const Value value = RecordedValue(node);
    if (!value.is_known()) return value;
    const auto [entry, is_new] = substituted_.try_emplace(value);
    if (is_new) {
      NoteSymbols(value);
      entry->second = Substituted(value, inputs_.substitution);
    }
    return entry->second;
  }

  // Named as torch names them: u0, u1 and so on.
  Expr NewSymbol(Symbol symbol) {
    if (!taken_names_) taken_names_ = SymbolsOf(outermost_);
    do {
      symbol.name = Cat(symbol.type == NumberType::kFloat ? "zuf" : "u", new_symbols_++);
    } while (taken_names_->contains(symbol.name));
    const Value number = NumberValue(symbol.type, Expr(symbol));
    NoteSymbols(number);
    return NumberOf(Substituted(number, inputs_.substitution)).expr;
  }

  void Enter(const Graph& graph) {
    if (!entered_.insert(&graph).second) repeated_steps_ += graph.size() + 1;
    if (repeated_steps_ > kMaxRepeatedSteps) {
      throw Error(ErrorCode::kLimitExceeded, "nested graphs are called too often or too deep");
    }
  }

  std::shared_ptr<const Modes> modes = std::make_shared<const Modes>();
  const std::shared_ptr<ResolverContext> resolver_context = std::make_shared<ResolverContext>();

 private:
  void NoteSymbols(const Value& value) {
    const Substitution& substitution = inputs_.substitution;
    ForEachSymbol(value, [&](const Symbol& symbol) {
      if (const auto bound = substitution.numbers.find(symbol.name);
          bound != substitution.numbers.end()) {
        symbols_[symbol.name] = {symbol.name, bound->second, false};
      } else if (substitution.uses_hints && symbol.hint &&
                 std::holds_alternative<int64_t>(*symbol.hint)) {
        symbols_[symbol.name] = {symbol.name, std::get<int64_t>(*symbol.hint), true};
      }
    });
  }

  const Graph& outermost_;
  const Inputs& inputs_;
  absl::flat_hash_map<Value, Value, ValueHash> substituted_;
  std::map<std::string, SymbolValue> symbols_;
  std::optional<std::map<std::string, Symbol>> taken_names_;
  size_t new_symbols_ = 0;
  absl::flat_hash_set<const Graph*> entered_;
  size_t repeated_steps_ = 0;
};

// All that a built-in rule can see of a call.
struct CallKey {
  const Binding* binding;
  std::shared_ptr<const Modes> modes;
  absl::InlinedVector<Value, 2> operands;

  friend bool operator==(const CallKey&, const CallKey&) = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const CallKey& key) {
    size_t mixed = 0;
    for (const Value& operand : key.operands) mixed = Mix(mixed, operand.Hash());
    return Hash::combine(std::move(hash), key.binding, mixed);
  }
};

class Walker final : public Environment {
 public:
  Walker(const Graph& graph, std::string path, Session& session, const Walker* caller = nullptr)
      : run_{.graph = &graph,
             .path = std::move(path),
             .resolver = std::make_shared<Resolver>(graph, session.resolver_context)},
        session_(session),
        depth_(caller != nullptr ? caller->depth_ + 1 : 0),
        assumptions_(caller != nullptr ? &caller->assumptions_ : nullptr) {}

  Run Walk(const std::vector<Value>& inputs) && {
    const Graph& graph = *run_.graph;
    run_.steps.reserve(graph.size());
    run_.places = NodeMap<size_t>(graph);
    CurrentValues values(graph, session_.inputs().trusts_records);
    NodeMap<RecordedMatch> matches(graph);
    auto input = inputs.begin();
    for (const Node* node : graph.nodes()) {
      run_.places[node] = run_.steps.size();
      Step& step = run_.steps.emplace_back(run_.resolver->CallOf(node));
      RecordedMatch match = RecordedMatch::kSameStrides;
      for (size_t i = 0; i < node->num_operands(); ++i) {
        step.operands.push_back(values.Of(node->operand(i)));
        match = std::min(match, matches[node->operand(i)]);
      }
      const Value recorded = session_.Recorded(node);
      if (node->is_call()) {
        InferCall(step);
        step.value = Settle(step, recorded, match);
      } else if (node->op() == Op::kPlaceholder) {
        if (input != inputs.end()) step.value = *input++;
        if (!step.value.is_known() && depth_ == 0) {
          step.outcome.failure =
              "no shape is recorded for this input; give example inputs or its sizes";
        }
      } else if (node->op() == Op::kGetAttr) {
        step.value = session_.inputs().trusts_records ? AttributeValue(node) : PromisedWeight(node);
        if (!step.value.is_known() && session_.inputs().trusts_records) step.value = recorded;
      } else if (node->num_args() > 0) {
        size_t next = 0;
        run_.result = step.value =
            ValueOf(node->arg(0), [&](const Node*) { return step.operands[next++]; });
      }
      // Front ends record nothing for some weights and numbers, but always for a computed tensor.
      const bool is_new_tensor = node->op() != Op::kGetAttr && HasTensor(step.value);
      matches[node] = recorded.is_known() ? Compare(step.value, recorded)
                      : is_new_tensor     ? RecordedMatch::kStale
                                          : match;
      if (assumes_usual_kernels()) step.value = WithUsualStrides(step.value);
      step.view_of = BaseOf(step);
      Update(step, values);
    }
    run_.reshapes_inputs = values.changes_inputs();
    return std::move(run_);
  }

  Run WalkOne(const Node* node) && {
    Step& step = run_.steps.emplace_back(run_.resolver->CallOf(node));
    const auto value_of = [&](const Node* input) {
      const Value weight = input->op() == Op::kGetAttr ? AttributeValue(input) : Value();
      return weight.is_known() ? weight : session_.Recorded(input);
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

  // `.to()` on the module may give the weights another device and memory format.
  Value PromisedWeight(const Node* node) const {
    const WrittenWeights* unknown = session_.inputs().unknown_weights;
    const Value value = AttributeValue(node);
    const Tensor* tensor = TensorOf(const_cast<Node*>(node));
    if (unknown != nullptr && (tensor == nullptr || unknown->Contains(*tensor))) return {};
    return WithoutDevice(WithoutStrides(value));
  }

  Value Settle(const Step& step, const Value& recorded, RecordedMatch inputs) const {
    const Value& inferred = step.outcome.value;
    if (!session_.inputs().trusts_records) {
      if (!Resolver::BindingOf(step.call).has_state || !step.nested.empty()) return inferred;
      return WithoutDevice(step.call.has(Trait::kConvolution) ? WithoutStrides(inferred)
                                                              : inferred);
    }
    if (!recorded.is_known()) return inferred;
    if (inputs == RecordedMatch::kStale && FindRecordedCalls(step) != nullptr) {
      inputs = RecordedMatch::kSameSizes;
    }
    return inputs == RecordedMatch::kStale ? inferred : Reconcile(step, recorded, inputs);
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
  absl::flat_hash_map<CallKey, Outcome> outcomes_;
};

}  // namespace

Inference Infer(const GraphModule& module, const Inputs& inputs) {
  Session session(module.graph(), inputs);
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

Value AttributeValue(const Node* node) {
  const GraphModule* owner = node->graph().owner();
  const Arg* attribute = owner != nullptr ? owner->FindAttribute(node->target()) : nullptr;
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
