#include "fxir/passes/operators/internal/decompositions/context.h"

#include <algorithm>
#include <utility>

#include "fxir/passes/operators/internal/decompositions/emitter_state.h"

namespace fxir::internal::lowering {
namespace {

ResolvedCall Resolve(Emitter& emitter, const Node* node) {
  ResolvedCall call{emitter.CallOf(node), {}};
  for (size_t i = 0; i < node->num_operands(); ++i) {
    call.operand_values.push_back(emitter.ValueOf(node->operand(i)));
  }
  return call;
}

bool NeedsNodes(const Arg& arg) {
  return arg.kind() == Arg::Kind::kSymbolic || arg.kind() == Arg::Kind::kTensor ||
         std::ranges::any_of(arg, NeedsNodes);
}

// Empty if it is none of the layer's own.
std::string NameOfWeight(const Module& layer, const Arg& weight) {
  for (const Attributes* table : {&layer.parameters(), &layer.buffers(), &layer.settings()}) {
    for (const auto& [name, value] : *table) {
      if (value == weight) return name;
    }
  }
  return "";
}

[[noreturn]] void RefuseArguments(std::string_view name, Terms args, Keywords keywords) {
  std::string given;
  bool is_known = true;
  const auto describe = [&](std::string_view keyword, const Term& term) {
    is_known &= inference::IsComplete(term.value());
    Append(given, given.empty() ? "" : ", ", keyword, keyword.empty() ? "" : "=",
           term.value().ToString());
  };
  for (const Term& arg : args) describe("", arg);
  for (const Keyword& keyword : keywords) describe(keyword.name, keyword.value);
  if (!is_known) GiveUp();
  GiveUp("no overload of '", name, "' takes (", given, ")");
}

}  // namespace

Context::Context(Emitter& emitter, Node* node)
    : ResolvedCall(Resolve(emitter, node)),
      Arguments(resolved, operand_values),
      emitter_(emitter),
      node_(node) {
  emitter.state().Open(node);
}

Context::~Context() { emitter_.state().Close(); }

Term Context::operator[](Param param) {
  if (!param.index) return Of(call().arg(param.name));
  return *param.index < call().num_args() ? Of(call().arg(*param.index)) : Term();
}

Term Context::Weight(std::string_view path) {
  const Arg* weight = layer().FindAttribute(path);
  if (weight == nullptr && !layer().is_snapshot()) GiveUp("its layer has no '", path, "' yet");
  if (weight == nullptr || weight->is_none() || *weight == Arg(false)) return Of(Arg());
  if (weight->kind() != Arg::Kind::kTensor) GiveUp("its layer's '", path, "' is no plain tensor");
  emitter_.state().weights.emplace_back(*weight, path);
  return Of(*weight);
}

Value Context::result_value() const { return emitter_.ValueOf(node_); }
const Shape& Context::result() const { return ShapeOf(result_value()); }

const Shape& Context::result(size_t item) const {
  const Value value = result_value();
  return ShapeOf(item < value.items().size() ? value.items()[item] : Value());
}

Term Context::AsResult(const Term& x) {
  const DType dtype = result().dtype;
  return x.dtype() == dtype ? x : Emit("_to_copy", {x}, {{"dtype", dtype}});
}

bool Context::ProveEqual(const Dim& a, const Dim& b) const {
  return Identical(a, b) || emitter_.state().assumptions().ProveEqual(a, b);
}

bool Context::ProveEqual(const Sizes& a, const Sizes& b) const {
  return std::ranges::equal(a, b, [&](const Dim& x, const Dim& y) { return ProveEqual(x, y); });
}

bool Context::ProveAtMost(const Dim& a, const Dim& b) const {
  return emitter_.state().assumptions().ProveAtMost(a, b);
}

bool Context::ProveUnequal(const Dim& a, const Dim& b) const {
  return ProvedUnequal(a, b) || ProveAtMost(a + 1, b) || ProveAtMost(b + 1, a);
}

bool Context::Decide(const Dim& a, const Dim& b) const {
  if (ProveEqual(a, b)) return true;
  if (ProveUnequal(a, b)) return false;
  GiveUp("it depends on whether ", inference::Describe(a), " is ", inference::Describe(b));
}

Term Context::Emit(std::string_view name, Terms args, Keywords keywords) {
  const std::optional<ExactCall> exact =
      emitter_.state().overloads().Choose(name, {args, keywords});
  if (!exact) RefuseArguments(name, args, keywords);
  return EmitFunction(exact->target, exact->args, exact->keywords);
}

Term Context::Forward(std::string_view name, Keywords changed) {
  std::vector<Keyword> own;
  for (size_t i = 0; i < call().num_args(); ++i) own.push_back({call().arg_name(i), (*this)[i]});
  const std::optional<ExactCall> exact =
      emitter_.state().overloads().Choose(name, {.keywords = changed, .offered = own});
  if (!exact) RefuseArguments(name, {}, own);
  return EmitFunction(exact->target, exact->args, exact->keywords);
}

std::optional<Term> Context::Respell() {
  std::vector<Keyword> given;
  for (const Slot& slot : Resolver::BindingOf(call()).args) {
    given.push_back({slot.name, (*this)[given.size()]});
  }
  const std::optional<ExactCall> exact =
      emitter_.state().overloads().Choose(name(), {.keywords = given});
  if (!exact) return std::nullopt;
  return EmitFunction(exact->target, exact->args, exact->keywords);
}

Term Context::EmitFunction(const TargetRef& function, Terms args, Keywords keywords) {
  return Add(Op::kCallFunction, function, args, keywords);
}

Term Context::EmitLayer(std::string_view path, Terms args, Keywords keywords) {
  if (layer().FindSubmodule(path) == nullptr) GiveUp("its layer has no part '", path, "'");
  return Add(Op::kCallModule, JoinPath(node_->target(), path), args, keywords);
}

Term Context::Add(Op op, const TargetRef& target, Terms args, Keywords keywords) {
  absl::InlinedVector<Arg, 8> positional;
  std::vector<Kwarg> named;
  for (const Term& arg : args) positional.push_back(Materialize(arg));
  for (const auto& [key, value] : keywords) named.push_back({std::string(key), Materialize(value)});
  return Of(emitter_.state().Add(op, target, std::span<const Arg>(positional), named));
}

Arg Context::Materialize(const Arg& arg) {
  if (!NeedsNodes(arg)) return arg;
  Emitter::State& state = emitter_.state();
  if (arg.kind() == Arg::Kind::kSymbolic) return state.sizes().Get(arg.as_symbolic().expr);
  if (arg.kind() == Arg::Kind::kTensor) {
    if (call().module() == nullptr) return arg;
    const auto asked = std::ranges::find(state.weights, arg, &std::pair<Arg, std::string>::first);
    const std::string path =
        asked != state.weights.end() ? asked->second : NameOfWeight(layer(), arg);
    return path.empty() ? arg : state.Fetch(JoinPath(node_->target(), path));
  }
  std::vector<Arg> items;
  for (const Arg& item : arg) items.push_back(Materialize(item));
  const bool has_class = arg.kind() == Arg::Kind::kNamedTuple || arg.kind() == Arg::Kind::kObject;
  return Arg::Container(arg.kind(), items, has_class ? arg.reference() : Reference());
}

std::vector<Node*> Context::Commit() { return emitter_.state().Commit(); }

Value Context::ValueOf(const Arg& arg) const {
  if (arg.is_node()) return emitter_.ValueOf(arg.as_node());
  return inference::ValueOf(arg, [&](const Node* node) { return emitter_.ValueOf(node); });
}

const Shape& Context::ShapeOf(const Value& value) const { return emitter_.state().ShapeOf(value); }

}  // namespace fxir::internal::lowering
