// One walk. A call that changes a tensor's sizes changes them for all that hold that very tensor,
// so from there on each use of any such holder is given the new one.

#include "fxir/passes/transforms/internal/functionalize/assignments.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/uses.h"
#include "fxir/passes/analysis/internal/shapes/autocast.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/internal/edit/returned_marks.h"
#include "fxir/passes/operators/internal/decompositions/emitter.h"
#include "fxir/passes/transforms/internal/functionalize/readers.h"

namespace fxir::internal::functionalize {
namespace {

using lowering::Context;
using lowering::Fit;
using lowering::FunctionalForm;
using lowering::GiveUp;
using lowering::Term;

bool AreProvedUnlike(const Value& a, const Value& b) {
  const auto may_be_equal = [](const Expr& x, const Expr& y) {
    return !x.is_int() || !y.is_int() || x == y;
  };
  return a.is_tensor() && b.is_tensor() &&
         !std::ranges::equal(a.tensor().sizes, b.tensor().sizes, may_be_equal);
}

class Separator {
 public:
  Separator(Graph& graph, const AssumedValues& values, Assignments& assignments)
      : graph_(graph),
        values_(values),
        assignments_(assignments),
        resolver_(graph),
        chains_(graph, [&](const Node* node) { return values.StepOf(node); }),
        readers_(resolver_, chains_, Readers::Of::kElementsOrSizes),
        emitter_(graph, [&](const Node* node) { return values.Of(node); }) {}

  size_t Run() {
    const std::vector<Node*> nodes(graph_.nodes().begin(), graph_.nodes().end());
    std::vector<Node*> replaced;
    for (Node* node : nodes) {
      readers_.Enter(node);
      for (size_t i = 0; i < node->num_operands(); ++i) {
        Node* now = successors_[ObjectOf(node->operand(i))];
        if (now != nullptr) SetOperand({node, i}, now);
      }
      if (!IsWriter(resolver_.BindingOf(node))) {
        if (MayReturnItsOperand(node)) unsure_views_[chains_[node].base] = node;
        continue;
      }
      try {
        Separate(node);
      } catch (const inference::Undetermined& failure) {
        Refuse(node->name(), failure.reason.empty()
                                 ? "it takes the sizes of its inputs to tell what it "
                                   "writes; specialize the module first"
                                 : failure.reason);
      }
      replaced.push_back(node);
    }
    for (Node* node : taken_) graph_.EraseNode(node);
    for (Node* node : replaced) graph_.EraseNode(node);
    return replaced.size();
  }

 private:
  // The old node that stands for `node` in the chains.
  const Node* OldOf(const Node* node) const {
    return old_nodes_[node] != nullptr ? old_nodes_[node] : node;
  }

  // The first node to hold the tensor, however often that was reshaped since.
  const Node* ObjectOf(const Node* node) const {
    const Node* holder = chains_[OldOf(node)].holder;
    if (holder == nullptr) return node;
    return objects_[holder] != nullptr ? objects_[holder] : holder;
  }

  void Separate(Node* node) {
    Context call(emitter_, node);
    const Binding& binding = resolver_.BindingOf(node);
    FunctionalForm form =
        OnlyRebinds(call, binding) ? RebindingFormOf(call) : FunctionalFormOf(call);
    RequireApart(node, form);
    if (binding.has(Trait::kInPlaceView)) Reshape(node, form.result.arg().as_node());
    std::vector<std::pair<Node*, Node*>> resized;
    for (auto& [target, value, fit] : form.assignments) {
      Node* place = AsNode(call, target);
      RequireFullPrecision(node, AsNode(call, value));
      if (fit == Fit::kResizes && !KeepsSizes(call, place, value)) {
        Node* cast = CastLike(value, target).arg().as_node();
        Succeed(place, cast);
        resized.emplace_back(place, cast);
        continue;
      }
      const Term assignment = call.EmitFunction(kAssign, {call.Of(place), value});
      assignments_[assignment.arg().as_node()] = {fit == Fit::kResizes ? Fit::kSizes : fit,
                                                  node->name()};
    }
    const Arg result = call.Materialize(form.result).MapNodes([&](Node* item) {
      const auto found = std::ranges::find(resized, item, &std::pair<Node*, Node*>::first);
      return found != resized.end() ? found->second : item;
    });
    call.Commit();
    if (form.opaque_value.is_known()) form.opaque_call->SetValue(form.opaque_value);
    HandOverReturnedMarks(node, result);
    Replace(node, result);
  }

  static Node* AsNode(Context& call, const Term& term) {
    const Arg arg = call.Materialize(term);
    if (!arg.is_node()) GiveUp("it writes to or from a constant that is no weight");
    return arg.as_node();
  }

  // ---- What stands in the way.

  // Python's `+=` and `[]=` also work on lists, and the first on numbers.
  bool OnlyRebinds(Context& call, const Binding& binding) const {
    if (!binding.callee->is_python_operator || !call[0].arg().is_node()) return false;
    const Node* target = call[0].arg().as_node();
    const Link& link = chains_[OldOf(target)];
    const Value value = emitter_.ValueOf(target);
    if (link.is_tensor || value.is_tensor()) return false;
    if (binding.is_in_place && (link.is_immutable || inference::AsNumber(value))) return true;
    GiveUp("it writes to '", target->name(), "', which ",
           link.is_sequence || target->value().is_known()
               ? "is no tensor"
               : "may be no tensor; record example inputs first");
  }

  // A call that writes to several tensors may see one write while it computes the next. Lists are
  // worked through in step, so one tensor may stand at the same place in several.
  void RequireApart(Node* node, const FunctionalForm& form) {
    const Binding& binding = resolver_.BindingOf(node);
    if (form.assignments.size() < 2 && binding.name().find("::") == std::string_view::npos) return;
    struct Use {
      const Node* tensor;
      size_t place;
      bool is_written;
    };
    absl::flat_hash_map<const Node*, std::vector<Use>> by_group;
    const auto note = [&](size_t operand, size_t place) {
      const Node* tensor = OldOf(node->operand(operand));
      if (chains_[tensor].base == nullptr) return;
      by_group[readers_.GroupOf(tensor)].push_back(
          {tensor, place, binding.uses[operand].is_written});
    };
    for (const Slot& slot : binding.args) {
      for (size_t i = 0; i < slot.value.node_count(); ++i) note(slot.first_operand + i, i);
    }
    for (const uint32_t operand : binding.out_operands) note(operand, operand);
    for (size_t i = 0; i < node->num_operands(); ++i) {
      const Node* written = OldOf(node->operand(i));
      if (!binding.uses[i].is_written || chains_[written].base == nullptr) continue;
      const std::vector<Use>& uses = by_group[readers_.GroupOf(written)];
      const bool is_one_tensor = std::ranges::all_of(uses, [&](const Use& use) {
        return chains_[use.tensor].holder == chains_[written].holder && use.place == uses[0].place;
      });
      if (!is_one_tensor || std::ranges::count_if(uses, &Use::is_written) > 1) {
        GiveUp("it writes to '", written->name(),
               "', which may share memory with another of its arguments");
      }
    }
  }

  // Autocast leaves a call that writes alone, but not the one that computes in its place.
  void RequireFullPrecision(const Node* node, const Node* value) {
    const bool is_new = chains_[value].base == nullptr && old_nodes_[value] == nullptr;
    if (!is_new || !inference::IsAutocastOn(values_.ModesOf(node).get())) return;
    if (resolver_.BindingOf(value).autocast.on_gpu == Autocast::kLower) {
      GiveUp("autocast would lower the precision of the call that replaces it");
    }
  }

  // ---- Changes of sizes.

  // `flatten` and `real`, unlike ATen's plain views, give no new tensor where they have no work.
  bool MayReturnItsOperand(const Node* node) {
    const Link& link = chains_[node];
    const Binding& binding = resolver_.BindingOf(node);
    return link.kind == Link::Kind::kView && !binding.has(Trait::kView) &&
           !binding.FindArg("index") && !AreProvedUnlike(values_.Of(node), values_.Of(link.parent));
  }

  // Whether no view, and no caller, would see the tensor move to other memory.
  bool IsAlone(const Node* tensor) const {
    const Node* old = OldOf(tensor);
    const Link& link = chains_[old];
    return link.holder == link.base && link.owner == Link::Owner::kGraph &&
           !readers_.HasViewsInUse(old);
  }

  // `out=` keeps the sizes that it has if they are the result's. Where that is not proved, and the
  // tensor cannot simply be replaced, it is asserted.
  bool KeepsSizes(Context& call, Node* out, const Term& value) {
    if (HaveSameSizes(emitter_.ValueOf(out), value.value())) return true;
    const Node* node = call.call().node();
    if (IsAlone(out)) {
      readers_.RequireNoDoubt(OldOf(out), node->name());
      return false;
    }
    const Value before = RecordedValue(out->meta());
    const Value after = RecordedValue(node->meta());
    if (AreProvedUnlike(emitter_.ValueOf(out), value.value()) ||
        (before.is_tensor() && after.is_tensor() && !HaveSameSizes(before, after))) {
      GiveUp("it resizes '", out->name(), "', which is an input or a weight, or has views");
    }
    const auto sizes_of = [&](const Term& x) {
      return call.EmitFunction("builtins.getattr", {x, "shape"});
    };
    const Term is_same =
        call.EmitFunction("operator.eq", {sizes_of(call.Of(out)), sizes_of(value)});
    call.EmitFunction("torch._assert", {is_same, Cat("after functionalize, '", node->name(),
                                                     "' cannot resize its `out`")});
    return true;
  }

  void Reshape(Node* node, Node* reshaped) {
    Node* tensor = node->operand(0);
    const Link& object = chains_[ObjectOf(tensor)];
    if (chains_[node].kind != Link::Kind::kView) GiveUp("it gives a tensor other memory");
    if (object.kind == Link::Kind::kBase && object.owner != Link::Owner::kGraph) {
      GiveUp("it reshapes '", tensor->name(), "' in place, which is an input or a weight");
    }
    if (object.kind == Link::Kind::kItem &&
        std::ranges::any_of(object.parent->users(),
                            [&](Node* user) { return !chains_[user].item; })) {
      GiveUp("it reshapes an item of '", object.parent->name(), "', which is also used whole");
    }
    readers_.RequireNoDoubt(OldOf(tensor), node->name());
    const Node* unsure = unsure_views_[object.base];
    if (unsure != nullptr &&
        (readers_.IsChainReadAround(OldOf(tensor)) || readers_.HasViewsInUse(OldOf(tensor)))) {
      GiveUp("it reshapes '", tensor->name(), "' in place, and it is not known whether '",
             unsure->name(), "' returns its operand itself");
    }
    if (!emitter_.CallOf(reshaped).has(Trait::kView) && !IsAlone(tensor)) {
      GiveUp("it resizes '", tensor->name(), "', which is a view or has views");
    }
    objects_[node] = ObjectOf(tensor);
    successors_[ObjectOf(tensor)] = reshaped;
    old_nodes_[reshaped] = node;
  }

  void Succeed(const Node* tensor, Node* successor) {
    successors_[ObjectOf(tensor)] = successor;
    old_nodes_[successor] = OldOf(tensor);
  }

  // ---- The call's own result.

  void Replace(Node* node, const Arg& result) {
    if (result.is_node()) {
      Node* successor = result.as_node();
      if (chains_[successor].base == nullptr && old_nodes_[successor] == nullptr)
        old_nodes_[successor] = node;
      // A call without a rule, or without a contract, can go on resting on the record.
      if (successor->id() > node->id() && !HasRecord(successor->meta()) &&
          node->value().is_known()) {
        successor->SetMeta(node->meta());
      }
      node->ReplaceAllUsesWith(successor);
      return;
    }
    for (Node* user : node->users()) {
      const std::optional<size_t> item = chains_[user].item;
      if (item && *item < result.size()) {
        Replace(user, result[*item]);
        taken_.push_back(user);
        continue;
      }
      ReplaceInputs(user, [&](Node* input) { return input == node ? result : Arg(input); });
    }
  }

  Graph& graph_;
  const AssumedValues& values_;
  Assignments& assignments_;
  Resolver resolver_;
  const ViewChains chains_;
  Readers readers_;
  lowering::Emitter emitter_;
  NodeMap<Node*> successors_;          // By object: the node that holds it now.
  NodeMap<const Node*> objects_;       // For a call that reshapes in place.
  NodeMap<const Node*> old_nodes_;     // For a new node that takes an old one's place.
  NodeMap<const Node*> unsure_views_;  // By base: a view that may be its very operand.
  std::vector<Node*> taken_;           // They took an item of a result that is written out now.
};

}  // namespace

Term CastLike(const Term& value, const Term& like) {
  const bool is_same = value.value().is_tensor() && like.value().is_tensor() &&
                       value.dtype() == like.dtype() && value.shape().device == like.shape().device;
  return is_same ? value : value.Emit("type_as.default", {like});
}

bool HaveSameSizes(const Value& a, const Value& b) {
  return a.is_tensor() && b.is_tensor() &&
         std::ranges::equal(inference::Shape::Of(a).sizes, inference::Shape::Of(b).sizes,
                            [](const Dim& x, const Dim& y) { return Identical(x, y); });
}

bool IsWriter(const Binding& binding) {
  if (binding.callee == nullptr || binding.effects.unknown) return false;
  const bool runs_graph =
      !binding.callee->definition->graph_arguments.empty() ||
      (binding.module != nullptr && binding.module->as_graph_module() != nullptr);
  return !runs_graph && (binding.effects.writes || binding.is_in_place);
}

size_t SeparateAssignments(Graph& graph, const AssumedValues& values, Assignments& assignments) {
  return Separator(graph, values, assignments).Run();
}

}  // namespace fxir::internal::functionalize
