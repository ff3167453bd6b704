#include "fxir/passes/operators/operator_info.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/operators/internal/table/table.h"

namespace fxir {
namespace {

using internal::Cat;
using internal::Definition;
using internal::Overload;
using internal::Spelling;

OperatorInfo InfoOf(const Definition& definition) {
  OperatorInfo info{.name = definition.name, .spellings = definition.synonyms};
  for (const Spelling& spelling : definition.spellings) {
    info.spellings.push_back(
        Cat(spelling.kind == Spelling::Kind::kMethod ? "Tensor." : "", spelling.name));
  }

  std::vector<Overload> overloads;
  for (const std::string& signature : definition.signatures) {
    info.overloads.push_back(Cat(info.name, signature.substr(signature.find('('))));
    overloads.push_back(internal::ParseOverload(signature));
  }
  for (const std::string& name : {info.name, info.name + "_"}) {
    for (const internal::GeneratedSchema& schema : internal::FindGeneratedSchemas(name)) {
      overloads.push_back(internal::ReadOverload(schema));
      info.overloads.push_back(Cat(name, ".", overloads.back().name, schema.signature));
    }
  }

  internal::Traits traits = definition.traits;
  bool writes = !definition.writes.empty() || !definition.in_place_flag.empty();
  bool random = definition.random_condition.has_value();
  bool checks = definition.checks;
  bool returns_nothing = !overloads.empty();
  bool makes_tensors = false;
  for (const Overload& overload : overloads) {
    const bool is_written =
        std::ranges::any_of(overload.signature.parameters, &internal::Parameter::is_written);
    traits |= overload.traits;
    writes |= is_written;
    random |= overload.is_random;
    checks |= overload.signature.returns_nothing && !is_written && !definition.changes_modes;
    const internal::Structure result = overload.signature.result;
    makes_tensors |=
        (result == internal::Structure::kTensor || result == internal::Structure::kTensors) &&
        std::ranges::none_of(overload.signature.parameters, &internal::Parameter::is_aliased);
    returns_nothing &= overload.signature.returns_nothing && !is_written;
  }
  for (const auto& [name, holds] : {std::pair{"writes", writes},
                                    {"random", random},
                                    {"checks", checks},
                                    {"changes_modes", definition.changes_modes},
                                    {"unknown", definition.has_unknown_effects}}) {
    if (holds) info.effects.emplace_back(name);
  }
  for (int i = 0; i < kNumTraits; ++i) {
    if (traits[i]) info.traits.push_back(static_cast<Trait>(i));
  }

  const auto has = [&](Trait trait) { return traits[static_cast<size_t>(trait)]; };
  info.has_shape_rule = definition.shape || definition.user_shape || returns_nothing;
  // With a built-in shape rule alone, a call is free unless it makes a new tensor.
  const bool is_free = definition.shape && (!makes_tensors || !definition.aliases.empty() ||
                                            !definition.graph_arguments.empty());
  info.has_work_rule = definition.work || definition.user_cost || is_free || returns_nothing ||
                       has(Trait::kPointwise) || has(Trait::kReduction) || has(Trait::kView);
  info.has_evaluation_rule = definition.evaluation != nullptr;
  info.has_decomposition = definition.decomposition || definition.user_decomposition;
  return info;
}

}  // namespace

std::vector<OperatorInfo> ListOperators() {
  const std::shared_ptr<const internal::Table> table = internal::Table::Current();
  std::vector<OperatorInfo> all;
  for (const std::string& name : table->Names()) all.push_back(InfoOf(*table->DefinitionOf(name)));
  return all;
}

OperatorInfo DescribeOperator(std::string_view name) {
  const std::shared_ptr<const internal::Table> table = internal::Table::Current();
  internal::Consume(name, "aten::");
  const std::vector<std::string> names = table->Names();
  if (std::ranges::binary_search(names, table->PreferredName(name)))
    return InfoOf(*table->DefinitionOf(name));
  throw Error(ErrorCode::kNotFound,
              Cat("there is no operator '", name, "'", internal::DidYouMean(name, names)));
}

}  // namespace fxir
