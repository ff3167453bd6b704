// Making nodes, and inferring their values one at a time.

#include "fxir/passes/operators/internal/decompositions/emitter.h"

#include <ranges>
#include <utility>

#include "fxir/passes/analysis/internal/scopes/scope_path.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"
#include "fxir/passes/operators/internal/decompositions/emitter_state.h"

namespace fxir::internal::lowering {

Emitter::Emitter(Graph& graph, std::function<Value(const Node*)> known)
    : state_(std::make_unique<State>(graph, std::move(known))) {}
Emitter::~Emitter() = default;

Value Emitter::ValueOf(const Node* node) const { return state_->ValueOf(node); }
void Emitter::SetValue(Node* node, Value value) { state_->SetValue(node, std::move(value)); }
Call Emitter::CallOf(const Node* node) { return state_->resolver().CallOf(node); }

Emitter::State::State(Graph& graph, std::function<Value(const Node*)> known)
    : graph_(graph),
      known_(std::move(known)),
      resolver_(graph),
      overloads_(graph),
      sizes_(*this),
      no_modes_(std::make_shared<const inference::Modes>()),
      modes_(no_modes_),
      values_(graph) {}

Value Emitter::State::ValueOf(const Node* node) const {
  const std::optional<Value>& value = values_[node];
  return value ? *value : known_(node);
}

void Emitter::State::SetValue(Node* node, Value value) {
  sizes_.Offer(node, value);
  values_[node] = std::move(value);
}

const inference::Shape& Emitter::State::ShapeOf(const Value& value) {
  if (const auto found = shapes_.find(value); found != shapes_.end()) return found->second;
  return shapes_.emplace(value, inference::Shape::Of(value)).first->second;
}

inference::Outcome Emitter::State::Infer(const Node* node) {
  made_symbol_ = changed_modes_ = false;
  if (node->op() == Op::kGetAttr) return {.value = inference::AttributeValue(node)};
  inference::Step step(resolver_.CallOf(node));
  for (size_t i = 0; i < node->num_operands(); ++i) {
    step.operands.push_back(ValueOf(node->operand(i)));
  }
  step.modes = modes_;
  inference::CallKey key{&Resolver::BindingOf(step.call), modes_, step.operands};
  if (const auto found = outcomes_.find(key); found != outcomes_.end()) return found->second;
  ApplyShapeRule(step, *this);
  if (!made_symbol_ && !changed_modes_) outcomes_.emplace(std::move(key), step.outcome);
  return std::move(step.outcome);
}

void Emitter::State::set_modes(std::shared_ptr<const inference::Modes> modes) {
  modes_ = std::move(modes);
  if (modes_ == nullptr) modes_ = no_modes_;
}

// It is never recorded, and only has to differ from all others.
Expr Emitter::State::NewSymbol(Symbol symbol) {
  made_symbol_ = true;
  symbol.name = Cat("emitted_u", num_symbols_++);
  return Expr(std::move(symbol));
}

inference::Run Emitter::State::RunNested(std::string_view, const std::vector<Value>&) {
  throw inference::Undetermined{"it runs a nested graph"};
}

void Emitter::State::Open(Node* anchor) {
  if (anchor_ != nullptr) {
    throw Error(ErrorCode::kInvalidArgument, "an emitter has one context at a time");
  }
  sizes_.OfferAllBefore(anchor);
  anchor_ = anchor;
  copies_without_proof = false;
  weights.clear();
}

Node* Emitter::State::Add(Op op, const TargetRef& target, ArgSpan args, KwargSpan kwargs) {
  const InsertionScope scope = graph_.InsertingBefore(anchor_);
  Node* node = made_.emplace_back(graph_.CreateNode(op, target, args, kwargs));
  SetValue(node, Infer(node).value);
  return node;
}

Node* Emitter::State::Fetch(const std::string& path) {
  Node* earlier = fetched_[path];
  if (earlier != nullptr && !earlier->is_erased() && earlier->IsBefore(anchor_)) return earlier;
  return fetched_[path] = Add(Op::kGetAttr, path, {});
}

std::vector<Node*> Emitter::State::Commit() {
  if (const std::shared_ptr<const Meta>& shared = SharedMetaOf(anchor_); shared && !made_.empty()) {
    Meta meta = WithValue(*shared, Value());
    meta.type = {};
    meta.extra.Erase("is_wrapped");  // FX would register each new function for its later traces.
    meta.extra.Erase(kReturnedKey);  // At most one of the new nodes is what a layer returned.
    const auto inherited = std::make_shared<const Meta>(std::move(meta));
    for (Node* node : made_) ShareMeta(node, inherited);
  }
  return std::exchange(made_, {});
}

void Emitter::State::Close() {
  for (Node* node : std::views::reverse(made_)) graph_.EraseNode(node);
  made_.clear();
  anchor_ = nullptr;
}

}  // namespace fxir::internal::lowering
