// A worklist of values. An item that is taken out of a sequence joins it, as it may be one too.

#include "fxir/passes/transforms/internal/flat_crossings.h"

#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/fx_edits.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/shapes/values.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/internal/edit/spellings.h"
#include "fxir/passes/transforms/internal/mode_states.h"

namespace fxir::internal {
namespace {

class Flattener {
 public:
  Flattener(Graph& graph, NodeMap<std::string>& labels)
      : graph_(graph), labels_(labels), sweep_(graph), modes_(graph) {}

  void Run() {
    for (Node* node : sweep_.originals()) work_.emplace_back(node, sweep_.KindOf(node));
    for (size_t i = 0; i < work_.size(); ++i) {
      const auto [node, kind] = work_[i];
      if (node->is_erased() || modes_.IsSwitch(node) || FetchesGraph(node)) continue;
      const std::vector<Node*> users = UsersElsewhere(node);
      if (!users.empty() && !CanCross(node, kind)) Flatten(node, users);
    }
  }

 private:
  std::vector<Node*> UsersElsewhere(const Node* node) const {
    const NodeMap<std::string>& labels = labels_;
    std::vector<Node*> users;
    for (Node* user : node->users()) {
      if (labels[user] != labels[node]) users.push_back(user);
    }
    return users;
  }

  bool CanCross(const Node* node, const ValueKind& kind) {
    const Value& value = node->value();
    if (value.is_known()) return value.is_tensor() || inference::AsNumber(value).has_value();
    if (kind.is_sequence) return false;
    if (const std::optional<Query> query = ReadQuery(sweep_, node)) {
      return query->reads_only_sizes() || !query->dim.is_none();
    }
    return kind.is_tensor || kind.is_number || kind.structure == Structure::kTensor;
  }

  void Flatten(Node* node, const std::vector<Node*>& users) {
    std::optional<Arg> items;
    for (Node* user : users) {
      const Call call = sweep_.Resolve(user);
      const bool picks = TakesItem(user) || (call.name() == "getattr" && user->num_operands() == 1);
      if (picks && !ReadsType(node)) {
        MoveToMaker(user, node);
      } else if (inference::IsSequence(node->value())) {
        const bool edits_it = node->value().kind() == Value::Kind::kList &&
                              call.is_python_operator() && call.effects().writes;
        if (edits_it || (NeedsNodeFirst(user) && user->arg(0) == Arg(node))) {
          Refuse(node, user, "it needs that very object");
        }
        if (!items) items = TakeApart(node);
        ReplaceInputWithArg(user, node, *items);
      } else if (ReadsType(node)) {
        const InsertionScope scope = graph_.InsertingBefore(user);
        user->ReplaceInputWith(node, Add(graph_.NodeCopy(node), user));
      } else if (node->value().is_known()) {
        Refuse(node, user, Cat("it is ", node->value().ToString()));
      } else {
        Refuse(node, user, "it is not known to be either; give the module example inputs");
      }
    }
    if (!node->has_users() && ReadsType(node)) graph_.EraseNode(node);
  }

  // `x.dtype` or `x.device`. The tensor is sent instead.
  bool ReadsType(const Node* node) {
    const std::optional<Query> query = ReadQuery(sweep_, node);
    return query && query->property();
  }

  void MoveToMaker(Node* item, Node* whole) {
    After(whole)->Append(item);
    const std::string label = labels_[whole];
    labels_[item] = label;
    work_.emplace_back(item, sweep_.KindOf(item));
  }

  Arg TakeApart(Node* whole) {
    const Meta meta = whole->meta();
    const InsertionScope scope = graph_.InsertingBefore(After(whole)->next());
    std::vector<Arg> items;
    for (const Value& value : inference::ItemsOf(meta.value)) {
      if (inference::IsNone(value)) {
        items.emplace_back();
        continue;
      }
      Node* item = Add(graph_.CallFunction("operator.getitem", {whole, items.size()}), whole);
      item->SetMeta({.value = value, .value_key = meta.value_key});
      work_.emplace_back(item, ValueKind());
      items.emplace_back(item);
    }
    const bool is_list = meta.value.kind() == Value::Kind::kList;
    return Arg::Container(is_list ? Arg::Kind::kList : Arg::Kind::kTuple, items);
  }

  // The node itself, unless more placeholders follow it.
  static Node* After(Node* node) {
    while (node->next()->op() == Op::kPlaceholder) node = node->next();
    return node;
  }

  Node* Add(Node* node, const Node* beside) {
    const std::string label = labels_[beside];
    labels_[node] = label;
    return node;
  }

  [[noreturn]] static void Refuse(const Node* node, const Node* user, std::string_view cause) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot split so that only tensors and numbers cross: '", user->name(),
                    "' uses '", node->name(), "' from another partition, and ", cause),
                node->name());
  }

  Graph& graph_;
  NodeMap<std::string>& labels_;
  SweepState sweep_;
  const ModeStates modes_;
  std::vector<std::pair<Node*, ValueKind>> work_;
};

}  // namespace

bool FetchesGraph(const Node* node) {
  if (node->op() != Op::kGetAttr || node->num_operands() > 0) return false;
  const Module* found = SubmoduleOf(node);
  return found != nullptr && found->as_graph_module() != nullptr;
}

void FlattenCrossings(GraphModule& module, NodeMap<std::string>& labels) {
  Flattener(module.graph(), labels).Run();
}

}  // namespace fxir::internal
