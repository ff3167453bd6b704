// First makes all the new nodes, which is the part that can fail, then turns the old ones to them.
// The recursion follows the nesting of graphs, which is bounded.

#include "fxir/passes/internal/edit/inliner.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/passes/internal/edit/inlined_scopes.h"
#include "fxir/passes/internal/edit/nodes.h"

namespace fxir::internal {
namespace {

// The item that `user` takes from `value`, if that is a literal tuple or list.
std::optional<Arg> ItemOf(const Arg& value, const Node* user) {
  if (!value.is_sequence() || !TakesItem(user)) return std::nullopt;
  const auto size = static_cast<int64_t>(value.size());
  const int64_t index = user->arg(1).as_int();
  if (index < -size || index >= size) return std::nullopt;
  return value[index < 0 ? index + size : index];
}

bool HoldsMutable(const Arg& value) {
  return value.kind() == Arg::Kind::kList || value.kind() == Arg::Kind::kDict ||
         std::ranges::any_of(value, HoldsMutable);
}

// Whether `value`, which is no node, can be written out wherever `node` is used. A list that
// several nodes see must be one object, also if it lies within a tuple.
bool CanStandFor(const Arg& value, const Node* node) {
  const NodeList users = node->users();
  const bool must_be_one = users.size() > 1 && HoldsMutable(value);
  const auto size = static_cast<int64_t>(value.size());
  absl::flat_hash_set<int64_t> taken;
  return std::ranges::all_of(users, [&](Node* user) {
    if (const std::optional<Arg> item = ItemOf(value, user)) {
      return !HoldsMutable(*item) || taken.insert((user->arg(1).as_int() + size) % size).second;
    }
    return !must_be_one && !(NeedsNodeFirst(user) && user->operand(0) == node);
  });
}

class Inliner {
 public:
  Inliner(GraphModule& module, Regions regions)
      : module_(module), graph_(module.graph()), regions_(regions) {}

  Inlined Run() {
    if (SizeWhenInlined(module_, 0) > kMaxNodes) {
      throw Error(ErrorCode::kLimitExceeded,
                  Cat("cannot inline: the graph would have more than ", kMaxNodes, " nodes"));
    }
    try {
      Plan();
    } catch (...) {
      for (Node* node : std::views::reverse(made_)) graph_.EraseNode(node);
      throw;
    }
    for (Rewiring& rewiring : rewirings_) {
      rewiring.node->SetArgs(rewiring.args);
      rewiring.node->SetKwargs(rewiring.kwargs);
      ProtectNegativeBase(rewiring.node);
    }
    for (Node* node : std::views::reverse(replaced_)) graph_.EraseNode(node);
    return std::move(result_);
  }

 private:
  // One run of one graph: where it is, and what stands for each of its nodes that is not kept.
  struct Frame {
    const GraphModule& module;
    std::string path;
    InlinedScopes::Context scopes;
    NodeMap<std::optional<Arg>> values{};

    Arg Map(const Arg& arg) const {
      return arg.MapNodes([&](Node* node) { return values[node].value_or(node); });
    }
  };

  struct Rewiring {
    Node* node;
    Arg args;
    std::vector<Kwarg> kwargs;
  };

  size_t SizeWhenInlined(const GraphModule& module, size_t depth) {
    if (const auto known = sizes_.find(&module); known != sizes_.end()) return known->second;
    size_t size = depth > kMaxGraphDepth ? kMaxNodes + 1 : module.graph().size();
    for (const Node* node : module.graph().nodes()) {
      if (size > kMaxNodes) break;
      if (const GraphModule* callee = FindCallee(node, regions_)) {
        size += SizeWhenInlined(*callee, depth + 1);
      }
    }
    return sizes_[&module] = size;
  }

  void Plan() {
    Frame frame{module_, "", {}};
    for (Node* node : graph_.nodes()) {
      const bool is_affected = std::ranges::any_of(
          node->inputs(), [&](Node* input) { return frame.values[input].has_value(); });
      if (!is_affected && FindCallee(node, regions_) == nullptr) continue;
      const InsertionScope scope = graph_.InsertingBefore(node);
      outer_call_ = node;
      if (Dissolve(node, frame)) {
        replaced_.push_back(node);
        continue;
      }
      std::vector<Kwarg> kwargs = node->kwargs();
      for (Kwarg& kwarg : kwargs) kwarg.value = frame.Map(kwarg.value);
      rewirings_.push_back({node, frame.Map(node->args()), std::move(kwargs)});
    }
  }

  // Gives `node` a value with no node of its own, if it is a call to inline or unpacks one.
  bool Dissolve(const Node* node, Frame& frame) {
    std::optional<Arg> value;
    if (const std::optional<CallSite> site = FindCallSite(node, regions_)) {
      value = InlineSite(node, *site, frame);
    } else if (node->num_operands() == 1 && frame.values[node->operand(0)]) {
      value = ItemOf(*frame.values[node->operand(0)], node);
    }
    if (value) Define(node, *value, frame);
    return value.has_value();
  }

  void Define(const Node* node, Arg value, Frame& frame) {
    if (!value.is_node() && !CanStandFor(value, node)) {
      value = Note(graph_.CallFunction("operator.getitem", {Tuple{value}, 0}));
    }
    frame.values[node] = std::move(value);
  }

  Arg InlineSite(const Node* node, const CallSite& site, Frame& caller) {
    result_.callees.push_back(site.callee);
    Frame callee{*site.callee, JoinPath(caller.path, site.path),
                 scopes_.Enter(node, *site.callee, caller.scopes)};
    const std::vector<Node*> parameters = site.callee->graph().FindNodes(Op::kPlaceholder);
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Arg operand = caller.Map(site.operands[i]);
      Define(parameters[i], operand, callee);
    }
    const Arg settings = caller.Map(Tuple(site.settings));
    if (site.kind == CallSite::Kind::kGradRegion) {
      Node* before = Note(graph_.CallFunction("torch.is_grad_enabled"));
      Note(graph_.CallFunction("torch._C._set_grad_enabled", settings));
      Arg result = CopyBody(callee);
      Note(graph_.CallFunction("torch._C._set_grad_enabled", {before}));
      return result;
    }
    if (site.kind == CallSite::Kind::kAutocastRegion) {
      Node* mode = Note(graph_.CallFunction("torch.amp.autocast_mode._enter_autocast", settings));
      Arg result = CopyBody(callee);
      Note(graph_.CallFunction("torch.amp.autocast_mode._exit_autocast", {mode}));
      return result;
    }
    return CopyBody(callee);
  }

  Arg CopyBody(Frame& frame) {
    for (const Node* node : frame.module.graph().nodes()) {
      if (node->op() == Op::kOutput) return node->num_args() == 0 ? Arg() : frame.Map(node->arg(0));
      if (node->op() != Op::kPlaceholder && !Dissolve(node, frame)) Copy(node, frame);
    }
    return {};
  }

  void Copy(const Node* node, Frame& frame) {
    Node* copy = Note(graph_.NodeCopy(node, [&](Node* input) { return frame.Map(input); }));
    frame.values[node] = copy;
    if (copy->num_operands() < node->num_operands()) ProtectNegativeBase(copy);
    if (node->op() == Op::kCallModule || node->op() == Op::kGetAttr) {
      if (!IsShared(frame.module, node->target())) {
        copy->SetTarget(JoinPath(frame.path, node->target()));
      }
    }
    Meta meta = node->meta();
    if (node->is_call()) meta.scope = scopes_.Of(node, frame.scopes);
    if (meta != node->meta()) copy->SetMeta(std::move(meta));
  }

  // Whether the outer module has the same thing at the same path, as it has after Split.
  bool IsShared(const GraphModule& inner, const std::string& path) const {
    if (const Module* layer = inner.FindSubmodule(path))
      return layer == module_.FindSubmodule(path);
    const Arg* weight = inner.FindAttribute(path);
    if (weight == nullptr) return true;  // Both are bare.
    const Arg* outer = module_.FindAttribute(path);
    return outer != nullptr && weight->kind() == Arg::Kind::kTensor && *outer == *weight;
  }

  Node* Note(Node* made) {
    made_.push_back(made);
    result_.made_for[made] = outer_call_;
    return made;
  }

  GraphModule& module_;
  Graph& graph_;
  const Regions regions_;
  InlinedScopes scopes_;
  absl::flat_hash_map<const GraphModule*, size_t> sizes_;
  const Node* outer_call_ = nullptr;
  std::vector<Node*> made_;
  std::vector<Node*> replaced_;
  std::vector<Rewiring> rewirings_;
  Inlined result_;
};

}  // namespace

Inlined InlineCalls(GraphModule& module, Regions regions) { return Inliner(module, regions).Run(); }

}  // namespace fxir::internal
