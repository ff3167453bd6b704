#include "fxir/passes/operators/internal/table/table.h"

#include <algorithm>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

using Flag = GeneratedSchema::Flag;

struct Registry {
  std::mutex mutex;
  std::shared_ptr<const Table> table;
};

// Never destroyed: a definition's rules may belong to a plugin or an interpreter that is gone by
// then.
Registry& TheRegistry() {
  static Registry& registry = *new Registry;
  return registry;
}

// The name of the functional form, if `name` is one of ATen's in-place forms.
std::optional<std::string> FunctionalName(std::string_view name) {
  if (name.find("::") != name.npos || !name.ends_with('_')) return std::nullopt;
  if (!name.ends_with("__")) return std::string(name.substr(0, name.size() - 1));
  if (name.starts_with("__i") && !FindGeneratedSchemas(name).empty())
    return Cat("__", name.substr(3));
  return std::nullopt;
}

// Operators that talk to other processes, the profiler or the runtime, which no schema says.
bool HasHiddenEffects(std::string_view space) {
  static constexpr std::string_view kSpaces[] = {"_c10d_functional",
                                                 "_c10d_functional_autograd",
                                                 "_dtensor",
                                                 "c10d",
                                                 "c10d_functional",
                                                 "cuda",
                                                 "debug_mode_ops",
                                                 "debugprims",
                                                 "fsdp",
                                                 "inductor",
                                                 "inductor_prims",
                                                 "prim",
                                                 "profiler",
                                                 "rngprims",
                                                 "streams",
                                                 "symm_mem"};
  return std::ranges::find(kSpaces, space) != std::end(kSpaces);
}

bool HasParameterOfType(const Signature& signature, Type type) {
  return std::ranges::any_of(signature.parameters,
                             [&](const Parameter& parameter) { return parameter.type == type; });
}

bool WritesAnything(const Signature& signature) {
  return std::ranges::any_of(signature.parameters, &Parameter::is_written);
}

AutocastPolicy AutocastOf(const GeneratedSchema& schema) {
  const Autocast on_gpu = schema.Has(Flag::kAutocastsLower)       ? Autocast::kLower
                          : schema.Has(Flag::kAutocastsToFloat32) ? Autocast::kFloat32
                          : schema.Has(Flag::kAutocastsToWidest)  ? Autocast::kWidest
                                                                  : Autocast::kNone;
  if (!schema.Has(Flag::kAutocastsOnCpu)) return {Autocast::kNone, on_gpu};
  return {on_gpu == Autocast::kLower ? on_gpu : Autocast::kFloat32, on_gpu};
}

void AddOwnOverloads(Callee& callee) {
  for (const std::string& schema : callee.definition->signatures) {
    callee.overloads.push_back(ParseOverload(schema));
  }
}

// Makes `flag` the last positional parameter, unless there is one of that name.
void AddFlag(const std::string& flag, Signature& signature) {
  if (flag.empty() || signature.Find(flag) != nullptr) return;
  Parameter parameter;
  parameter.name = parameter.passed_as = flag;
  parameter.default_value = false;
  const auto place = std::ranges::find_if(signature.parameters, [](const Parameter& other) {
    return other.is_keyword_only || other.is_variadic;
  });
  parameter.is_keyword_only = place != signature.parameters.end() && place->is_variadic;
  signature.parameters.insert(place, std::move(parameter));
}

}  // namespace

std::optional<OpsName> ParseOpsName(std::string_view function) {
  if (!Consume(function, "torch.ops.")) return std::nullopt;
  const std::vector<std::string_view> parts = SplitList(function, '.');
  if (parts.size() != 2 && parts.size() != 3) return std::nullopt;
  return OpsName{parts[0],
                 parts[0] == "aten" ? std::string(parts[1]) : Cat(parts[0], "::", parts[1]),
                 parts.size() == 3 ? parts[2] : ""};
}

Overload ParseOverload(std::string_view schema) {
  const std::vector<std::string_view> parts = SplitList(schema, '#');
  Overload overload{ParseSchema(parts.empty() ? schema : parts[0])};
  overload.is_random =
      HasNote(schema, "random") || HasParameterOfType(overload.signature, Type::kGenerator);
  overload.checks = HasNote(schema, "checks");
  return overload;
}

Overload ReadOverload(const GeneratedSchema& schema) {
  static constexpr std::pair<Flag, Trait> kTags[] = {{Flag::kCore, Trait::kCore},
                                                     {Flag::kPointwise, Trait::kPointwise},
                                                     {Flag::kReduction, Trait::kReduction},
                                                     {Flag::kViewCopy, Trait::kViewCopy},
                                                     {Flag::kInPlaceView, Trait::kInPlaceView},
                                                     {Flag::kDynamicShape, Trait::kDynamicShape}};
  Overload overload = ParseOverload(schema.signature);
  overload.autocast = AutocastOf(schema);
  overload.name = schema.overload.empty() ? "default" : schema.overload;
  for (const auto& [flag, trait] : kTags) {
    overload.traits[static_cast<size_t>(trait)] = schema.Has(flag);
  }
  overload.is_random |= schema.Has(Flag::kRandom);
  if (schema.Has(Flag::kMayAlias)) {
    for (Parameter& parameter : overload.signature.parameters) {
      parameter.is_aliased |= parameter.type == Type::kTensor;
    }
  }
  return overload;
}

bool HasNote(std::string_view schema, std::string_view word) {
  if (schema.find('#') == schema.npos) return false;
  const std::vector<std::string_view> parts = SplitList(schema, '#');
  return parts.size() > 1 && parts[1].find(word) != std::string_view::npos;
}

std::vector<std::string> ParameterNames(const Definition& definition) {
  std::vector<std::string> names;
  const auto collect = [&](const Signature& signature) {
    for (const Parameter& parameter : signature.parameters) names.push_back(parameter.passed_as);
  };
  for (const std::string& schema : definition.signatures) collect(ParseOverload(schema).signature);
  for (const std::string& name : {definition.name, definition.name + "_"}) {
    for (const GeneratedSchema& schema : FindGeneratedSchemas(name))
      collect(ParseSchema(schema.signature));
  }
  for (const Spelling& spelling : definition.spellings)
    collect(ParseParameters(spelling.parameters));
  return names;
}

std::string NormalFunctionName(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> kPrefixes[] = {
      {"torch._C.TensorBase.", "torch.Tensor."},
      {"torch._tensor.Tensor.", "torch.Tensor."},
      {"torch._C._VariableFunctions.", "torch._VF."},
      {"torch._C._VariableFunctionsClass.", "torch._VF."},
      {"torch._VariableFunctionsClass.", "torch._VF."},
      {"torch.functional.", "torch."},
      {"executorch.exir.dialects.edge._ops.", "torch.ops."},
      {"torch._C._fft.fft_", "torch.fft."},
      {"torch._C._linalg.linalg_", "torch.linalg."},
      {"torch._C._special.special_", "torch.special."},
  };
  for (const auto& [prefix, normal] : kPrefixes) {
    if (Consume(name, prefix)) return Cat(normal, name);
  }
  return name.find('.') == name.npos ? Cat("builtins.", name) : WithModernPrefix(name);
}

std::string OperatorSpelledBy(bool is_layer, std::string_view spelling, std::string_view schema) {
  const Callees callees =
      Table::Current()->Find(is_layer ? Spelling::Kind::kModule : Spelling::Kind::kFunction,
                             is_layer ? PublicClassName(spelling) : spelling, schema);
  return callees.empty() ? "" : callees.front()->name;
}

std::shared_ptr<const Table> Table::Current() {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  if (registry.table == nullptr) {
    auto table = std::make_shared<Table>();
    for (const Operator& builtin : BuiltinOperators())
      table->Add(std::move(Definition::Of(builtin)));
    registry.table = std::move(table);
  }
  return registry.table;
}

void Table::Register(const Definition& definition) {
  // Keeps the old table, and a rule that only it holds, from being destroyed under the lock.
  const std::shared_ptr<const Table> earlier = Current();
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  auto table = std::make_shared<Table>();
  table->definitions_ = registry.table->definitions_;
  table->spellings_ = registry.table->spellings_;
  table->synonyms_ = registry.table->synonyms_;
  table->Add(definition);
  try {
    table->Check(definition);
  } catch (const Error& error) {
    throw Error(error.code(),
                Cat("cannot register the operator '", definition.name, "': ", error.what()));
  }
  registry.table = std::move(table);
}

void Table::Add(Definition definition) {
  definition.name = std::string(PreferredName(definition.name));
  for (const std::string& synonym : definition.synonyms) synonyms_[synonym] = definition.name;
  for (const Spelling& spelling : definition.spellings) {
    spellings_[Key(spelling.kind, spelling.name)] = {definition.name, spelling.parameters};
  }
  std::shared_ptr<const Definition>& entry = definitions_[definition.name];
  if (entry != nullptr) {
    const Definition later = std::exchange(definition, *entry);
    definition.Extend(later);
  }
  entry = std::make_shared<const Definition>(std::move(definition));
}

std::string_view Table::PreferredName(std::string_view name) const {
  const auto found = synonyms_.find(Piece(name));
  return found == synonyms_.end() ? name : std::string_view(found->second);
}

std::shared_ptr<const Definition> Table::DefinitionOf(std::string_view name) const {
  name = PreferredName(name);
  if (const auto entry = definitions_.find(Piece(name)); entry != definitions_.end())
    return entry->second;
  auto blank = std::make_shared<Definition>();
  blank->name = name;
  return blank;
}

std::vector<std::string> Table::Names() const {
  std::vector<std::string> names;
  for (const auto& [name, definition] : definitions_) names.push_back(name);
  for (const GeneratedSchema& schema : AllGeneratedSchemas()) {
    names.emplace_back(
        PreferredName(FunctionalName(schema.name).value_or(std::string(schema.name))));
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

void Table::Check(const Definition& definition) const {
  if (definition.name.empty()) throw Error(ErrorCode::kInvalidArgument, "it needs a name");
  const std::shared_ptr<const Definition> merged = DefinitionOf(definition.name);
  std::vector<std::string> names = ParameterNames(*merged);
  names.emplace_back("*");
  // A stored schema may yet have any name.
  if (merged->signatures.empty() && FindGeneratedSchemas(merged->name).empty()) return;

  std::vector<std::string> lists = definition.aliases;
  lists.push_back(definition.random_condition.value_or(""));
  for (const Definition::Write& write : definition.writes)
    lists.insert(lists.end(), {write.parameters, write.condition});
  for (const std::string& list : lists) {
    for (std::string_view name : SplitList(list)) {
      if (name.ends_with('?')) name.remove_suffix(1);
      if (name == "input" || std::ranges::find(names, name) != names.end()) continue;
      throw Error(ErrorCode::kInvalidArgument,
                  Cat("it has no parameter '", name, "'", DidYouMean(name, names)));
    }
  }
}

Callees Table::Find(Spelling::Kind kind, std::string_view name, std::string_view schema) const {
  Key key(kind, kind == Spelling::Kind::kFunction ? NormalFunctionName(name) : std::string(name));
  Callees callees;
  {
    const std::lock_guard lock(mutex_);
    if (const auto entry = found_.find(key); entry != found_.end()) {
      callees = entry->second;
    } else {
      callees = Look(key);
      if (!callees.empty()) found_.emplace(key, callees);
    }
  }
  // The stored schema comes after the table's, but before a definition that only brings rules.
  if (auto stored = FromStoredSchema(key.second, schema)) {
    const auto place = std::ranges::find_if(callees, &Callee::has_unknown_effects);
    callees.insert(place, std::move(stored));
  }
  return callees;
}

Callees Table::Look(const Key& key) const {
  if (const auto entry = spellings_.find(key); entry != spellings_.end()) {
    return {FromDefinition(key, entry->second)};
  }
  if (key.first == Spelling::Kind::kFunction) return LookInTorch(key.second);
  if (key.first == Spelling::Kind::kMethod) return FromSchemas(key.second, Flag::kMethod);
  return {};
}

Callees Table::LookInTorch(std::string_view function) const {
  if (const std::optional<OpsName> ops = ParseOpsName(function)) {
    if (Callees found = FromSchemas(ops->name, std::nullopt, ops->overload); !found.empty()) {
      return found;
    }
    if (ops->space == "aten" || ops->space == "prims" || !definitions_.contains(ops->name))
      return {};
    return {FromDefinition({Spelling::Kind::kFunction, std::string(function)}, {ops->name, ""})};
  }
  if (!Consume(function, "torch.")) return {};
  if (Consume(function, "Tensor.")) return Look({Spelling::Kind::kMethod, std::string(function)});
  if (Consume(function, "nn.functional.")) return FromSchemas(function, Flag::kInFunctional);
  if (Consume(function, "_C._nn.") || Consume(function, "_VF.")) {
    return FromSchemas(function, std::nullopt);
  }
  for (std::string_view family : {"fft", "linalg", "special"}) {
    if (Consume(function, Cat(family, ".")))
      return FromSchemas(Cat(family, "_", function), std::nullopt);
  }
  return FromSchemas(function, Flag::kInTorch);
}

Callee Table::NewCallee(std::string_view spelled) const {
  const std::optional<std::string> functional = FunctionalName(spelled);
  Callee callee;
  callee.definition = DefinitionOf(functional ? *functional : spelled);
  callee.name = callee.definition->name;
  callee.is_in_place = functional.has_value();
  return callee;
}

Callees Table::FromSchemas(std::string_view name, std::optional<Flag> needed,
                           std::string_view overload) const {
  const std::span<const GeneratedSchema> schemas = FindGeneratedSchemas(name);
  if (schemas.empty() || (needed && !schemas.front().Has(*needed))) return {};
  Callee callee = NewCallee(name);
  callee.is_method = needed == Flag::kMethod;

  // A synonym takes the parameters' names of the preferred operator, if its arguments fit them.
  Callees callees;
  const std::string preferred = Cat(callee.name, callee.is_in_place ? "_" : "");
  if (preferred != name) {
    Callee synonym = callee;
    for (const GeneratedSchema& schema : FindGeneratedSchemas(preferred)) {
      synonym.overloads.push_back(ReadOverload(schema));
    }
    callees.push_back(std::make_shared<const Callee>(std::move(synonym)));
  }

  // `.out` is any overload with `out=`.
  callee.is_exact = !overload.empty() && overload != "out" && !overload.ends_with("_out");
  if (!callee.is_exact && !callee.is_in_place) AddOwnOverloads(callee);
  for (const GeneratedSchema& schema : schemas) {
    if (!callee.is_exact || schema.overload == (overload == "default" ? "" : overload)) {
      callee.overloads.push_back(ReadOverload(schema));
    }
  }
  if (callee.overloads.empty()) return {};
  callees.push_back(std::make_shared<const Callee>(std::move(callee)));
  return callees;
}

std::shared_ptr<const Callee> Table::FromDefinition(const Key& key, const Meaning& meaning) const {
  const auto& [kind, name] = key;
  auto callee = std::make_shared<Callee>();
  callee->name = meaning.operator_name;
  callee->definition = definitions_.at(callee->name);
  callee->is_method = kind == Spelling::Kind::kMethod;
  callee->is_python_operator = name.starts_with(callee->is_method ? "__" : "operator.");
  AddOwnOverloads(*callee);
  for (const GeneratedSchema& schema : FindGeneratedSchemas(callee->name)) {
    callee->overloads.push_back(ReadOverload(schema));
  }
  if (callee->overloads.empty()) {
    callee->overloads.push_back(ParseOverload("(...)"));
    callee->has_unknown_effects = true;
  }

  if (meaning.parameters.empty()) {
    for (Overload& overload : callee->overloads)
      AddFlag(callee->definition->in_place_flag, overload.signature);
  } else {
    callee->spelling = ParseParameters(meaning.parameters);
    callee->is_in_place = WritesAnything(*callee->spelling);
    AddFlag(callee->definition->in_place_flag, *callee->spelling);
  }
  return callee;
}

std::shared_ptr<const Callee> Table::FromStoredSchema(std::string_view function,
                                                      std::string_view schema) const {
  const std::optional<OpsName> ops = schema.empty() ? std::nullopt : ParseOpsName(function);
  if (!ops) return nullptr;
  auto callee = std::make_shared<Callee>(NewCallee(ops->name));
  callee->is_exact = true;
  try {
    callee->overloads.push_back(ParseOverload(schema));
  } catch (const Error&) {
    return nullptr;  // The operator is then unknown, which is always safe.
  }
  Overload& overload = callee->overloads.front();
  overload.name = ops->overload;
  for (const GeneratedSchema& sibling : FindGeneratedSchemas(ops->name)) {
    overload.is_random |= sibling.Has(Flag::kRandom);
  }

  // A call that neither returns nor writes is there for something that its schema does not tell.
  const Signature& signature = overload.signature;
  const bool has_no_purpose = signature.returns_nothing && !WritesAnything(signature) &&
                              !callee->definition->checks && !callee->definition->changes_modes;
  const bool has_state = HasParameterOfType(signature, Type::kObject) && ops->space != "quantized";
  callee->has_unknown_effects = has_no_purpose || has_state || HasHiddenEffects(ops->space);
  return callee;
}

}  // namespace fxir::internal
