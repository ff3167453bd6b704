#include "fxir/passes/operators/call.h"

#include <algorithm>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/work.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir {
namespace {

using internal::Binding;
using internal::Cat;
using internal::Slot;

const Slot& SlotAt(const Node* node, const Binding& binding, size_t index) {
  if (index < binding.args.size()) return binding.args[index];
  throw Error(ErrorCode::kInvalidArgument,
              Cat("the call '", node->name(), "' has ", binding.args.size(),
                  " arguments, so none at ", index),
              node->name());
}

}  // namespace

std::string_view Call::name() const { return binding_->name(); }
bool Call::has(Trait trait) const { return binding_->has(trait); }

std::string_view Call::overload() const {
  return is_known() ? std::string_view(binding_->overload->name) : "";
}

std::span<const size_t> Call::graph_arguments() const {
  return is_known() ? binding_->callee->definition->graph_arguments : std::span<const size_t>();
}

bool Call::is_in_place() const { return binding_->is_in_place; }
bool Call::is_out() const { return binding_->is_out; }
bool Call::is_python_operator() const { return is_known() && binding_->callee->is_python_operator; }
size_t Call::num_args() const { return binding_->args.size(); }
std::string_view Call::arg_name(size_t index) const { return SlotAt(node_, *binding_, index).name; }
std::optional<size_t> Call::FindArg(std::string_view name) const { return binding_->FindArg(name); }
const Effects& Call::effects() const { return binding_->effects; }
const Module* Call::module() const { return binding_->module; }

Arg Call::arg(size_t index) const {
  const Slot& slot = SlotAt(node_, *binding_, index);
  if (slot.value.node_count() == 0) return slot.value;
  if (node_->num_operands() != binding_->uses.size()) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("'", node_->name(), "' was edited after it was resolved; resolve it again"),
                node_->name());
  }
  size_t next = slot.first_operand;
  if (slot.value.is_node()) return node_->operand(next);
  return slot.value.MapNodes([&](Node*) { return node_->operand(next++); });
}

Arg Call::arg(std::string_view name) const {
  const std::optional<size_t> index = FindArg(name);
  return index ? arg(*index) : Arg();
}

Arg Call::checked_arg(std::string_view name) const {
  if (const std::optional<size_t> index = FindArg(name)) return arg(*index);
  if (!is_known()) {
    throw Error(ErrorCode::kNotFound,
                Cat("'", node_->name(), "' is no known call, so it has no parameter '", name, "'"),
                node_->name());
  }
  std::vector<std::string> names = internal::ParameterNames(*binding_->callee->definition);
  for (const Slot& slot : binding_->args) names.push_back(slot.name);
  if (std::ranges::count(names, name) > 0) return {};
  throw Error(
      ErrorCode::kNotFound,
      Cat("'", this->name(), "' has no parameter '", name, "'", internal::DidYouMean(name, names)),
      node_->name());
}

const ShapeRule* Call::shape_rule() const {
  return is_known() && binding_->callee->definition->user_shape
             ? &binding_->callee->definition->user_shape
             : nullptr;
}

const CostRule* Call::cost_rule() const {
  return is_known() && binding_->callee->definition->user_cost
             ? &binding_->callee->definition->user_cost
             : nullptr;
}

std::string internal::OperatorName(const Call& call) {
  if (call.is_known()) return std::string(call.name());
  return call.module() != nullptr ? call.module()->type().str() : call.node()->target().str();
}

CallResolver::CallResolver(const Graph& graph)
    : resolver_(std::make_shared<internal::Resolver>(graph)) {}
CallResolver::CallResolver(CallResolver&&) noexcept = default;
CallResolver& CallResolver::operator=(CallResolver&&) noexcept = default;
CallResolver::~CallResolver() = default;

Call CallResolver::Resolve(const Node* node) {
  if (node == nullptr || &node->graph() != &resolver_->graph()) {
    throw Error(ErrorCode::kInvalidArgument,
                "cannot resolve a node that is not of the resolver's graph");
  }
  Call call = resolver_->CallOf(node);
  call.owner_ = resolver_;
  return call;
}

}  // namespace fxir
