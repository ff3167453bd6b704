// The expander replaces a call with no regard to the rest of the graph. Here each replacement is
// then held against what later calls can see of it, and is mended or taken back.

#include "fxir/passes/internal/lowering/driver.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "fxir/ir/internal/interrupt.h"
#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/shapes/autocast.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/internal/edit/returned_marks.h"
#include "fxir/passes/internal/lowering/expander.h"
#include "fxir/passes/internal/lowering/general_rules.h"
#include "fxir/passes/internal/lowering/observers.h"
#include "fxir/passes/operators/internal/table/results.h"

namespace fxir::internal::lowering {
namespace {

using Modes = Expander::Modes;

class Driver {
 public:
  // `assumed` is null for a graph that lies in no region.
  Driver(Graph& graph, const std::function<Value(const Node*)>& known, const AssumedValues* assumed,
         const Options& options, Report& report)
      : graph_(graph),
        assumed_(assumed),
        expander_(graph, known, options),
        emitter_(expander_.emitter()),
        observers_(emitter_.state().resolver(), known),
        report_(report) {}

  void Run() {
    const size_t changes_before = report_.changes;
    const NodeRange nodes = graph_.nodes();
    for (Node* node : std::vector<Node*>(nodes.begin(), nodes.end())) {
      Visit(node);
      if (node->is_call() && assumed_ != nullptr && assumed_->IsReshapedLater(node))
        ForgetValue(node);
    }
    if (report_.changes > changes_before) EraseDeadNodes();
    for (Node* node : graph_.nodes()) {
      Expander::NodeState& state = expander_.StateOf(node);
      if (state.needed_autocast) WrapInAutocast(node, *state.needed_autocast);
      if (!state.reason.empty()) report_.left.push_back({node, std::move(state.reason)});
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void Visit(Node* node) {
    const Modes modes = assumed_ != nullptr ? assumed_->ModesOf(node) : nullptr;
    expander_.Prepare(node, modes);
    if (!node->is_call()) return;
    if (TakesItem(node) && emitter_.ValueOf(node->operand(0)).is_sequence() &&
        inference::HasTensor(emitter_.ValueOf(node->operand(0)))) {
      return;
    }
    if (const std::optional<std::string> reason = ReasonToStay(node, modes)) {
      return expander_.Leave(node, *reason, modes);
    }
    Node* const before = node->prev();
    first_new_ = graph_.id_bound();
    try {
      interrupt_.Tick();
      std::optional<Arg> result = expander_.Expand(node, modes);
      if (!result) return WrapUnfollowedGraphs(node, modes);
      result = Reconciled(node, *result, expander_.TakeUnprovedCopy());
      if (observers_.IsReturned(node) && ReturnsTupleForList(node)) result = AsTuple(node, *result);
      HandOverReturnedMarks(node, *result);
      KeepNamesOfSizes(node, *result);
      expander_.StateOf(node).stand_in = std::move(result);
      ++report_.changes;
    } catch (inference::Undetermined& undetermined) {
      TakeBack(before, node, std::move(undetermined.reason), modes);
    } catch (...) {
      failure_ = std::current_exception();
      TakeBack(before, node, "", modes);
    }
  }

  // Later rules must not go by the sizes that a tensor had before it was reshaped in place.
  void ForgetValue(Node* node) {
    emitter_.SetValue(node, Value());
    ForEachNode(expander_.StateOf(node).stand_in.value_or(Arg()),
                [&](Node* part) { emitter_.SetValue(part, Value()); });
  }

  // Empty for a call that is meant to stay, and nothing for one that is to be expanded.
  std::optional<std::string> ReasonToStay(const Node* node, const Modes& modes) {
    const Call call = emitter_.CallOf(node);
    const Effects& effects = call.effects();
    if (effects.changes_modes && !effects.unknown) {
      const bool is_autocast = emitter_.state().changed_modes();
      if (!Resolver::BindingOf(call).callee->definition->decomposition) return std::nullopt;
      if (!is_autocast && observers_.has_writes()) return "a call that writes may depend on it";
      if (is_autocast && modes == nullptr) return "the modes around it are not known";
      return std::nullopt;
    }
    if (failure_) return "an earlier rule failed";
    if (observers_.IsFinalCopy(node)) return "";
    if (assumed_ != nullptr && assumed_->Covers(graph_) && modes == nullptr) {
      return "its graph runs both with and without autocast";
    }
    const auto is_quantized = [&](const Node* input) {
      const Value value = emitter_.ValueOf(input);
      return value.is_tensor() && value.tensor().dtype >= DType::kQInt8 &&
             value.tensor().dtype <= DType::kQUInt2x4;
    };
    if (std::ranges::any_of(node->inputs(), is_quantized))
      return "core ATen takes no quantized tensor";
    if (effects.unknown && !call.is_in_place() && !call.is_out()) return std::nullopt;
    if (!call.graph_arguments().empty()) return std::nullopt;
    const Value first = node->num_args() > 0 ? expander_.ValueOf(node->arg(0)) : Value();
    if (ReallyWrites(call, first)) return "it writes to a tensor; run functionalize first";
    return std::nullopt;
  }

  // A graph that inference follows makes its own casts.
  void WrapUnfollowedGraphs(const Node* node, const Modes& modes) {
    if (!IsAutocastOn(modes.get())) return;
    const std::vector<const GraphModule*> called = GraphsCalledBy(node);
    if (called.empty()) return;
    const bool are_followed = std::ranges::all_of(
        called, [&](const GraphModule* each) { return assumed_->Covers(each->graph()); });
    expander_.StateOf(node).needed_autocast = are_followed ? nullptr : modes;
  }

  void TakeBack(const Node* before, Node* node, std::string reason, const Modes& modes) {
    while (node->prev() != before) graph_.EraseNode(node->prev());
    expander_.Leave(node, reason.empty() ? "its rule failed" : std::move(reason), modes);
  }

  bool IsNew(const Node* node) const { return node->id() >= first_new_ && node->is_call(); }

  // The node that was there before, and whose memory `node` may share. Null if there is none.
  const Node* OldBaseOf(const Node* node) {
    if (!IsNew(node)) return node;
    const Binding& binding = emitter_.state().resolver().BindingOf(node);
    for (size_t i = 0; i < node->num_operands(); ++i) {
      if (!binding.uses[i].is_aliased) continue;
      if (const Node* base = OldBaseOf(node->operand(i))) return base;
    }
    return nullptr;
  }

  // `result`, with the copies that it takes for nothing to tell it from the call. Throws
  // Undetermined where none would do.
  Arg Reconciled(Node* node, const Arg& result, bool has_unproved_copy) {
    const Value expected = emitter_.ValueOf(node);
    if (const Node* user = observers_.UserOfObject(node); user && expected.is_sequence()) {
      if (user->op() == Op::kOutput)
        GiveUp("the graph returns its named tuple, which ATen lacks; return the fields instead");
      GiveUp("'", user->name(), "' needs its result as one object");
    }
    const Binding& binding = emitter_.state().resolver().BindingOf(node);
    const bool may_alias = binding.aliases_state || std::ranges::any_of(binding.uses, [](auto use) {
                             return use.is_aliased;
                           });
    const Expander::NodeState state = expander_.StateOf(node);
    const bool must_share = may_alias && observers_.SeesSharing(node);
    if (must_share && state.is_its_operand) return node->operand(0);
    return result.MapNodes([&](Node* part) -> Arg {
      if (assumed_ != nullptr && !IsNew(part) && !state.is_its_operand &&
          (assumed_->IsReshapedLater(node) || assumed_->IsReshapedLater(part))) {
        GiveUp("it or its operand is reshaped in place; run functionalize first");
      }
      if (!emitter_.ValueOf(part).is_tensor()) return part;
      const bool is_shared = OldBaseOf(part) != nullptr;
      if (must_share && !is_shared && (has_unproved_copy || state.is_proved_view)) {
        GiveUp("it may return a view of a tensor that is written; run functionalize first");
      }
      const bool needs_layout =
          observers_.SeesLayout(node) && IsNew(part) && expander_.StateOf(part).has_other_layout;
      if (needs_layout || (is_shared && !may_alias && observers_.SeesLayout(node))) {
        if (!CanBeLaidOutAgain(expected)) GiveUp("a later call depends on its strides");
        return Copied(node, part, &expected);
      }
      return is_shared && !may_alias ? Copied(node, part, nullptr) : Arg(part);
    });
  }

  Arg AsTuple(Node* anchor, const Arg& result) {
    if (expander_.ValueOf(result).kind() != Value::Kind::kList) return result;
    Context call(emitter_, anchor);
    Arg tuple = TupleOf(call.Of(result).items());
    call.Commit();
    return tuple;
  }

  // With the strides of `layout`, if there is one.
  Arg Copied(Node* anchor, Node* tensor, const Value* layout) {
    Context call(emitter_, anchor);
    Term copy = call.Of(tensor);
    if (layout == nullptr) {
      copy = copy.Emit("clone");
    } else {
      const Shape shape = Shape::Of(*layout);
      copy = call.Emit("empty_strided", {shape.sizes, shape.strides},
                       {{"dtype", shape.dtype}, {"device", Arg::Device(shape.device)}})
                 .Emit("copy", {copy});
    }
    call.Commit();
    expander_.StateOf(copy.arg().as_node()).has_other_layout = layout == nullptr;
    return copy;
  }

  // The checks that follow a size which depends on data, and the program's ranges, name its symbol.
  void KeepNamesOfSizes(const Node* node, const Arg& result) {
    if (!result.is_node() || !IsNew(result.as_node()) || !expander_.StateOf(node).makes_symbol)
      return;
    const bool is_same =
        inference::SameShapes(emitter_.ValueOf(result.as_node()), emitter_.ValueOf(node));
    if (is_same && expander_.StateOf(result.as_node()).makes_symbol &&
        !expander_.StateOf(node).has_other_sizes) {
      ShareMeta(result.as_node(), SharedMetaOf(node));
    }
  }

  void EraseDeadNodes() {
    for (Node* node : graph_.nodes().reversed()) {
      if (node->has_users() || (!node->is_call() && node->op() != Op::kGetAttr)) continue;
      if (expander_.StateOf(node).stand_in || emitter_.CallOf(node).effects().is_pure()) {
        graph_.EraseNode(node);
      }
    }
  }

  Graph& graph_;
  const AssumedValues* assumed_;
  Expander expander_;
  Emitter& emitter_;
  const Observers observers_;
  Report& report_;
  InterruptCheck interrupt_;
  uint32_t first_new_ = 0;  // The id of the first node that was made for the call at hand.
  std::exception_ptr failure_;
};

}  // namespace

void Lower(Graph& graph, const AssumedValues& values, const Options& options, Report& report) {
  const std::function<Value(const Node*)> known = [&](const Node* node) {
    return values.IsReshapedLater(node) ? Value() : values.Of(node);
  };
  Driver(graph, known, &values, options, report).Run();
}

void Lower(Graph& graph, const std::function<Value(const Node*)>& known, const Options& options,
           Report& report) {
  const std::function<Value(const Node*)> with_weights = [&](const Node* node) {
    const Value value = known(node);
    return value.is_known() || node->op() != Op::kGetAttr ? value : inference::AttributeValue(node);
  };
  Driver(graph, with_weights, nullptr, options, report).Run();
}

}  // namespace fxir::internal::lowering
