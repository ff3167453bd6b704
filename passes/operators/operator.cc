#include "fxir/passes/operators/operator.h"

#include <string>
#include <utility>

#include "fxir/ir/reference.h"
#include "fxir/passes/analysis/work.h"
#include "fxir/passes/operators/internal/table/row.h"
#include "fxir/passes/operators/internal/table/table.h"

namespace fxir {

using internal::Spelling;

Operator::Operator(std::string_view name) : row_(std::make_unique<internal::Row>()) {
  if (name.starts_with("aten::")) name.remove_prefix(6);
  row_->name = internal::PreferredName(name);
}

Operator::Operator(const Operator& other) : row_(std::make_unique<internal::Row>(*other.row_)) {}

Operator& Operator::operator=(const Operator& other) {
  *row_ = *other.row_;
  return *this;
}

Operator::~Operator() = default;

Operator& Operator::Signature(std::string_view schema) {
  row_->signatures.emplace_back(schema);
  return *this;
}

Operator& Operator::Function(std::string_view name, std::string_view parameters) {
  row_->spellings.push_back(
      {Spelling::Kind::kFunction, internal::NormalFunctionName(name), std::string(parameters)});
  return *this;
}

Operator& Operator::Method(std::string_view name, std::string_view parameters) {
  row_->spellings.push_back({Spelling::Kind::kMethod, name.empty() ? row_->name : std::string(name),
                             std::string(parameters)});
  return *this;
}

Operator& Operator::Module(std::string_view type, std::string_view parameters) {
  row_->spellings.push_back(
      {Spelling::Kind::kModule, PublicClassName(type), std::string(parameters)});
  return *this;
}

Operator& Operator::Is(Trait trait) {
  row_->traits.set(static_cast<size_t>(trait));
  return *this;
}

Operator& Operator::RunsGraphs(std::vector<size_t> positions) {
  row_->graph_arguments = std::move(positions);
  return *this;
}

Operator& Operator::InPlaceFlag(std::string_view flag) {
  row_->in_place_flag = flag;
  return *this;
}

Operator& Operator::Writes(std::string_view parameters, std::string_view condition) {
  row_->writes.push_back({std::string(parameters), std::string(condition)});
  return *this;
}

Operator& Operator::Aliases(std::string_view parameters) {
  row_->aliases.emplace_back(parameters);
  return *this;
}

Operator& Operator::Random(std::string_view condition) {
  row_->random_condition = condition;
  return *this;
}

Operator& Operator::Checks() {
  row_->checks = true;
  return *this;
}

Operator& Operator::ChangesModes() {
  row_->changes_modes = true;
  return *this;
}

Operator& Operator::UnknownEffects() {
  row_->has_unknown_effects = true;
  return *this;
}

Operator& Operator::Shape(ShapeRule rule) {
  row_->shape_rule = std::move(rule);
  return *this;
}

Operator& Operator::Cost(CostRule rule) {
  row_->cost_rule = std::move(rule);
  return *this;
}

void RegisterOperator(const Operator& row) { internal::Table::Register(internal::Row::Of(row)); }

void internal::Row::Extend(const Row& later) {
  name = later.name;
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
  if (later.shape_rule) shape_rule = later.shape_rule;
  if (later.cost_rule) cost_rule = later.cost_rule;
}

}  // namespace fxir
