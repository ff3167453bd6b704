#include "fxir/passes/operators/operator.h"

#include <string>
#include <utility>

#include "fxir/ir/reference.h"
#include "fxir/passes/analysis/work.h"
#include "fxir/passes/operators/internal/table/definition.h"
#include "fxir/passes/operators/internal/table/table.h"

namespace fxir {

using internal::Spelling;

Operator::Operator(std::string_view name) : definition_(std::make_unique<internal::Definition>()) {
  if (name.starts_with("aten::")) name.remove_prefix(6);
  definition_->name = name;
}

Operator::Operator(const Operator& other)
    : definition_(std::make_unique<internal::Definition>(*other.definition_)) {}

Operator& Operator::operator=(const Operator& other) {
  *definition_ = *other.definition_;
  return *this;
}

Operator::~Operator() = default;

Operator& Operator::Signature(std::string_view schema) {
  definition_->signatures.emplace_back(schema);
  return *this;
}

Operator& Operator::Function(std::string_view name, std::string_view parameters) {
  definition_->spellings.push_back(
      {Spelling::Kind::kFunction, internal::NormalFunctionName(name), std::string(parameters)});
  return *this;
}

Operator& Operator::Method(std::string_view name, std::string_view parameters) {
  definition_->spellings.push_back({Spelling::Kind::kMethod,
                                    name.empty() ? definition_->name : std::string(name),
                                    std::string(parameters)});
  return *this;
}

Operator& Operator::Module(std::string_view type, std::string_view parameters) {
  definition_->spellings.push_back(
      {Spelling::Kind::kModule, PublicClassName(type), std::string(parameters)});
  return *this;
}

Operator& Operator::Is(Trait trait) {
  definition_->traits.set(static_cast<size_t>(trait));
  return *this;
}

Operator& Operator::RunsGraphs(std::vector<size_t> positions) {
  definition_->graph_arguments = std::move(positions);
  return *this;
}

Operator& Operator::Autocasts(Autocast on_cpu, Autocast on_gpu) {
  definition_->autocast = {on_cpu, on_gpu};
  return *this;
}

Operator& Operator::InPlaceFlag(std::string_view flag) {
  definition_->in_place_flag = flag;
  return *this;
}

Operator& Operator::Writes(std::string_view parameters, std::string_view condition) {
  definition_->writes.push_back({std::string(parameters), std::string(condition)});
  return *this;
}

Operator& Operator::Aliases(std::string_view parameters) {
  definition_->aliases.emplace_back(parameters);
  return *this;
}

Operator& Operator::Random(std::string_view condition) {
  definition_->random_condition = condition;
  return *this;
}

Operator& Operator::Checks() {
  definition_->checks = true;
  return *this;
}

Operator& Operator::ChangesModes() {
  definition_->changes_modes = true;
  return *this;
}

Operator& Operator::UnknownEffects() {
  definition_->has_unknown_effects = true;
  return *this;
}

Operator& Operator::Shape(ShapeRule rule) {
  definition_->user_shape = std::move(rule);
  definition_->user_shape_is_symbolic = false;
  return *this;
}

Operator& Operator::SymbolicShape(ShapeRule rule) {
  Shape(std::move(rule));
  definition_->user_shape_is_symbolic = true;
  return *this;
}

Operator& Operator::Cost(CostRule rule) {
  definition_->user_cost = std::move(rule);
  return *this;
}

Operator& Operator::Decompose(Decomposition rule) {
  definition_->user_decomposition = std::move(rule);
  return *this;
}

void RegisterOperator(const Operator& definition) {
  internal::Table::Register(internal::Definition::Of(definition));
}

void internal::Definition::Extend(const Definition& later) {
  spellings.insert(spellings.end(), later.spellings.begin(), later.spellings.end());
  signatures.insert(signatures.begin(), later.signatures.begin(), later.signatures.end());
  writes.insert(writes.end(), later.writes.begin(), later.writes.end());
  aliases.insert(aliases.end(), later.aliases.begin(), later.aliases.end());
  if (!later.in_place_flag.empty()) in_place_flag = later.in_place_flag;
  if (later.random_condition) random_condition = later.random_condition;
  if (!later.graph_arguments.empty()) graph_arguments = later.graph_arguments;
  traits |= later.traits;
  checks |= later.checks;
  changes_modes |= later.changes_modes;
  has_unknown_effects |= later.has_unknown_effects;
  if (later.autocast) autocast = later.autocast;
  if (later.user_shape) {
    user_shape = later.user_shape;
    user_shape_is_symbolic = later.user_shape_is_symbolic;
  }
  if (later.user_cost) user_cost = later.user_cost;
  if (later.user_decomposition) user_decomposition = later.user_decomposition;
}

}  // namespace fxir
