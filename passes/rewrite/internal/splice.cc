// Copies the replacement's nodes in, gives them metadata, redirects the uses, and erases the match.

#include "fxir/passes/rewrite/internal/splice.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/scopes/scope_path.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/internal/edit/nodes.h"

namespace fxir::internal {
namespace {

// For each node of the body, the matched output that it first goes into.
NodeMap<const Node*> FindMetaSources(const Body& body, const Match& match) {
  NodeMap<const Node*> meta_sources(body.module->graph());
  for (size_t i = body.outputs.size(); i-- > 0;) meta_sources[body.outputs[i]] = match.outputs[i];
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (meta_sources[*node] == nullptr) meta_sources[*node] = match.anchor;
    for (const Node* input : (*node)->inputs()) {
      if (meta_sources[input] == nullptr) meta_sources[input] = meta_sources[*node];
    }
  }
  return meta_sources;
}

// The scope and trace of `source`, or if it has none, of the last matched node that does.
Meta InheritedMeta(const Node* node, const Node* source, const Match& match) {
  const Meta& old = source->meta();
  Meta meta{.value_key = old.value_key, .scope = old.scope, .stack_trace = old.stack_trace};
  for (auto other = match.nodes.rbegin(); other != match.nodes.rend(); ++other) {
    if (meta.scope.empty()) meta.scope = (*other)->meta().scope;
    if (meta.stack_trace.empty()) meta.stack_trace = (*other)->meta().stack_trace;
  }
  if (!meta.scope.empty()) meta.extra.Set(kRewrittenKey, match.rule);
  if (const Arg* is_wrapped = node->meta().extra.Find("is_wrapped")) {
    meta.extra.Set("is_wrapped", *is_wrapped);
  }
  return meta;
}

// From the operands alone, for the matches to come. A mismatch does not stop a rewrite.
Value TryToInfer(const Node* node) {
  try {
    return inference::Published(inference::InferStep(node, /*uses_hints=*/false).steps[0].value);
  } catch (const Error&) {
    return {};
  }
}

// What was recorded says more than what is inferred, so it stays where the two agree.
Value ValueOfOutput(const Value& inferred, const Value& recorded, bool keeps_layout) {
  bool agree = !inferred.is_known();
  if (inferred.is_tensor() && recorded.is_tensor()) {
    const TensorType& a = inferred.tensor();
    const TensorType& b = recorded.tensor();
    agree = a.dtype == b.dtype && a.sizes == b.sizes && (!a.strides || a.strides == b.strides);
  }
  if (!agree) return inferred;
  return keeps_layout ? recorded : recorded.WithOrigin(nullptr);
}

}  // namespace

void Splicer::Apply(const Edit& edit, SweepState& sweep, Match& match) {
  const Body& body = *edit.instance.body;
  partial_.Note(match.nodes, match.anchor);
  for (Node* node : edit.hoists) {
    journal_.Hoist(node, edit.point);
    sweep.NoteMoved(node, edit.point);
  }

  const NodeMap<const Node*> meta_sources = FindMetaSources(body, match);
  const bool has_shapes =
      std::ranges::any_of(match.nodes, [](const Node* node) { return node->value().is_known(); });
  NodeMap<Node*> copies = edit.instance.inputs;
  const InsertionScope scope = module_.graph().InsertingBefore(edit.point);
  for (const Node* node : body.nodes) {
    if (Node* weight = edit.instance.GraphNodeFor(node)) {
      copies[node] = weight;
      continue;
    }
    Node* copy = Create(node, edit.instance, copies);
    copies[node] = copy;
    match.replacements.push_back(copy);
    sweep.NoteNew(copy, edit.point, body.footprint.is_fresh[node]);

    const Node* original = body.sources[node].copy_of;
    Meta meta = original ? original->meta() : InheritedMeta(node, meta_sources[node], match);
    meta.value = has_shapes ? InferCopy(copy, node, edit.instance) : Value();
    if (std::ranges::count(body.outputs, node) > 0) {
      if (const Arg* marks = meta_sources[node]->meta().extra.Find(kReturnedKey)) {
        meta.extra.Set(kReturnedKey, *marks);
      }
      meta.value = ValueOfOutput(meta.value, meta_sources[node]->value(), edit.memory.keeps_layout);
    }
    if (meta != Meta()) SetProvisionalRecord(copy, std::move(meta));
  }

  const absl::flat_hash_set<const Node*> matched(match.nodes.begin(), match.nodes.end());
  for (size_t i = 0; i < match.outputs.size(); ++i) {
    Node* successor = copies[body.outputs[i]];
    for (const Operand& use : UsesOf(match.outputs[i])) {
      if (!matched.contains(use.user)) journal_.Redirect(use, successor);
    }
    sweep.NoteReplaced(match.outputs[i], successor);
  }
  MoveChecks(edit, sweep);
  EraseMatch(match);
}

// A model repeats its blocks, so most copies have the operands' values of an earlier one.
Value Splicer::InferCopy(const Node* copy, const Node* node, const Instance& instance) {
  std::vector<Value> operands;
  for (size_t i = 0; i < copy->num_operands(); ++i) operands.push_back(copy->operand(i)->value());
  if (!std::ranges::all_of(operands, &Value::is_known)) return TryToInfer(copy);
  Results& results = inferred_[instance.body][node];
  const Value key = Value::Tuple(std::move(operands));
  if (const auto found = results.find(key); found != results.end()) return found->second;
  Value value = TryToInfer(copy);
  bool depends_on_data = false;
  inference::ForEachSymbol(value, [&](const Symbol& symbol) { depends_on_data |= !symbol.hint; });
  if (!depends_on_data) results.emplace(key, value);
  return value;
}

void Splicer::MoveChecks(const Edit& edit, SweepState& sweep) {
  for (const auto& [check, subject, conditions] : edit.moved_checks) {
    Node* current = sweep.Current(subject);
    Node* next = current->IsBefore(check) ? check : edit.point;
    const InsertionScope scope = module_.graph().InsertingBefore(next);
    Node* copy = module_.graph().CallFunction(check->target(), {current}, conditions);
    journal_.NoteCreated(copy);
    SetProvisionalRecord(copy, check->meta());
    sweep.NoteNew(copy, next, /*is_fresh=*/true);
  }
  for (Node* check : edit.checks) journal_.Erase(check);
}

Node* Splicer::Create(const Node* node, const Instance& instance, const NodeMap<Node*>& copies) {
  const auto map = [&](Node* input) { return copies[input]; };
  const Arg args = node->args().MapNodes(map);
  std::vector<Kwarg> kwargs = node->kwargs();
  for (Kwarg& kwarg : kwargs) kwarg.value = kwarg.value.MapNodes(map);

  const Body::Source& source = instance.body->sources[node];
  TargetRef target = node->target();
  if (!source.path.empty()) {
    target = source.is_in_graph ? source.path : Import(instance.weights.table, source.path);
  }
  // As export names its nodes: without the overload.
  const std::optional<OpsName> ops =
      instance.is_lowered ? ParseOpsName(node->target()) : std::nullopt;
  Node* copy = module_.graph().CreateNode(node->op(), target, args, kwargs, ops ? ops->name : "");
  journal_.NoteCreated(copy);
  ProtectNegativeBase(copy);
  return copy;
}

const std::string& Splicer::Import(const std::shared_ptr<const GraphModule>& table,
                                   const std::string& path) {
  std::string& imported = imported_[{table, path}];
  if (!imported.empty()) return imported;

  std::string flat = path;
  std::ranges::replace(flat, '.', '_');
  imported = module_.UniquePath(flat);
  journal_.NoteAdded(module_, imported);
  if (table->FindAttribute(path) != nullptr) {
    ShareEntry(*table, path, module_, imported);
  } else {
    module_.AddSubmodule(imported, table->FindSubmodule(path)->CloneModule());
  }
  return imported;
}

// A get_attr that only the match used goes with it. The table keeps what it has.
void Splicer::EraseMatch(const Match& match) {
  for (auto node = match.nodes.rbegin(); node != match.nodes.rend(); ++node) {
    if ((*node)->has_users()) continue;  // A size or a cast that the replacement uses too.
    const NodeList inputs = (*node)->inputs();
    journal_.Erase(*node);
    for (Node* input : inputs) {
      if (input->op() == Op::kGetAttr && !input->has_users()) journal_.Erase(input);
    }
  }
}

}  // namespace fxir::internal
