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

// Never destroyed: a row's rules may belong to a plugin or an interpreter that is gone by then.
Registry& TheRegistry() {
  static Registry& registry = *new Registry;
  return registry;
}

// A name under torch.ops, taken apart.
struct OpsName {
  std::string_view space;
  std::string name;           // "add", "prims::sum"
  std::string_view overload;  // Empty for a packet.
};

std::optional<OpsName> ParseOpsName(std::string_view function) {
  if (!Consume(function, "torch.ops.")) return std::nullopt;
  const std::vector<std::string_view> parts = SplitList(function, '.');
  if (parts.size() != 2 && parts.size() != 3) return std::nullopt;
  return OpsName{parts[0],
                 parts[0] == "aten" ? std::string(parts[1]) : Cat(parts[0], "::", parts[1]),
                 parts.size() == 3 ? parts[2] : ""};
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

// What torch keeps beside a custom operator's schema follows it as a note: "... # random checks".
Overload ReadOverload(std::string_view schema) {
  const std::vector<std::string_view> parts = SplitList(schema, '#');
  const std::string_view note = parts.size() > 1 ? parts[1] : "";
  Overload overload{ParseSchema(parts.empty() ? schema : parts[0])};
  overload.is_random =
      note.find("random") != note.npos || HasParameterOfType(overload.signature, Type::kGenerator);
  overload.checks = note.find("checks") != note.npos;
  return overload;
}

Overload ReadOverload(const GeneratedSchema& schema) {
  static constexpr std::pair<Flag, Trait> kTags[] = {{Flag::kCore, Trait::kCore},
                                                     {Flag::kPointwise, Trait::kPointwise},
                                                     {Flag::kReduction, Trait::kReduction},
                                                     {Flag::kViewCopy, Trait::kViewCopy},
                                                     {Flag::kInPlaceView, Trait::kInPlaceView},
                                                     {Flag::kDynamicShape, Trait::kDynamicShape}};
  Overload overload = ReadOverload(schema.signature);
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

void AddOwnOverloads(Callee& callee) {
  for (const std::string& schema : callee.row->signatures) {
    callee.overloads.push_back(ReadOverload(schema));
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

std::string NormalFunctionName(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> kPrefixes[] = {
      {"torch._C.TensorBase.", "torch.Tensor."},
      {"torch._tensor.Tensor.", "torch.Tensor."},
      {"torch._C._VariableFunctions.", "torch._VF."},
      {"torch._C._VariableFunctionsClass.", "torch._VF."},
      {"torch._VariableFunctionsClass.", "torch._VF."},
      {"torch.functional.", "torch."},
      {"torch._C._fft.fft_", "torch.fft."},
      {"torch._C._linalg.linalg_", "torch.linalg."},
      {"torch._C._special.special_", "torch.special."},
  };
  for (const auto& [prefix, normal] : kPrefixes) {
    if (Consume(name, prefix)) return Cat(normal, name);
  }
  return name.find('.') == name.npos ? Cat("builtins.", name) : WithModernPrefix(name);
}

std::shared_ptr<const Table> Table::Current() {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  if (registry.table == nullptr) {
    auto table = std::make_shared<Table>();
    for (const auto rows : {AtenRows, NnRows, PythonRows, TraitRows}) {
      for (const Operator& row : rows()) table->Add(Row::Of(row));
    }
    registry.table = std::move(table);
  }
  return registry.table;
}

void Table::Register(const Row& row) {
  // Keeps the old table, and a rule that only it holds, from being destroyed under the lock.
  const std::shared_ptr<const Table> earlier = Current();
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  auto table = std::make_shared<Table>();
  table->rows_ = registry.table->rows_;
  table->spellings_ = registry.table->spellings_;
  table->Add(row);
  try {
    table->Check(row);
  } catch (const Error& error) {
    throw Error(error.code(), Cat("cannot register the operator '", row.name, "': ", error.what()));
  }
  registry.table = std::move(table);
}

void Table::Add(const Row& row) {
  std::shared_ptr<const Row>& entry = rows_[row.name];
  auto merged = entry ? std::make_shared<Row>(*entry) : std::make_shared<Row>();
  merged->Extend(row);
  entry = std::move(merged);
  for (const Spelling& spelling : row.spellings) {
    spellings_[Key(spelling.kind, spelling.name)] = {row.name, spelling.parameters};
  }
}

void Table::Check(const Row& row) const {
  if (row.name.empty()) throw Error(ErrorCode::kInvalidArgument, "it needs a name");
  std::vector<std::string> names = {"*"};
  const auto collect = [&](const Signature& signature) {
    for (const Parameter& parameter : signature.parameters) names.push_back(parameter.passed_as);
  };
  for (const std::string& schema : rows_.at(row.name)->signatures) collect(ParseSchema(schema));
  for (const GeneratedSchema& schema : FindGeneratedSchemas(row.name)) {
    collect(ParseSchema(schema.signature));
  }
  const bool has_signature = names.size() > 1;
  for (const Spelling& spelling : row.spellings) collect(ParseParameters(spelling.parameters));
  if (!has_signature) return;  // A stored schema may yet have any name.

  std::vector<std::string> lists = row.aliases;
  lists.push_back(row.random_condition.value_or(""));
  for (const Row::Write& write : row.writes)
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
  // The stored schema comes after the table's, but before a row that only brings rules.
  if (auto stored = FromStoredSchema(key.second, schema)) {
    const auto place = std::ranges::find_if(callees, &Callee::has_unknown_effects);
    callees.insert(place, std::move(stored));
  }
  return callees;
}

Callees Table::Look(const Key& key) const {
  if (const auto entry = spellings_.find(key); entry != spellings_.end()) {
    return {FromRow(key, entry->second)};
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
    if (ops->space == "aten" || ops->space == "prims" || !rows_.contains(ops->name)) return {};
    return {FromRow({Spelling::Kind::kFunction, std::string(function)}, {ops->name, ""})};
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
  callee.name = PreferredName(functional ? *functional : spelled);
  callee.is_in_place = functional.has_value();
  const auto entry = rows_.find(callee.name);
  callee.row = entry == rows_.end() ? std::make_shared<const Row>() : entry->second;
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
  callee.is_exact = !overload.empty() && !overload.ends_with("out");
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

std::shared_ptr<const Callee> Table::FromRow(const Key& key, const Meaning& meaning) const {
  const auto& [kind, name] = key;
  auto callee = std::make_shared<Callee>();
  callee->name = meaning.operator_name;
  callee->row = rows_.at(callee->name);
  callee->is_method = kind == Spelling::Kind::kMethod;
  callee->is_python_operator = name.starts_with(callee->is_method ? "__" : "operator.");
  AddOwnOverloads(*callee);
  for (const GeneratedSchema& schema : FindGeneratedSchemas(callee->name)) {
    callee->overloads.push_back(ReadOverload(schema));
  }
  if (callee->overloads.empty()) {
    callee->overloads.push_back(ReadOverload("(...)"));
    callee->has_unknown_effects = true;
  }

  if (meaning.parameters.empty()) {
    for (Overload& overload : callee->overloads)
      AddFlag(callee->row->in_place_flag, overload.signature);
  } else {
    callee->spelling = ParseParameters(meaning.parameters);
    callee->is_in_place = WritesAnything(*callee->spelling);
    AddFlag(callee->row->in_place_flag, *callee->spelling);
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
    callee->overloads.push_back(ReadOverload(schema));
  } catch (const Error&) {
    return nullptr;  // The operator is then unknown, which is always safe.
  }
  Overload& overload = callee->overloads.front();
  for (const GeneratedSchema& sibling : FindGeneratedSchemas(ops->name)) {
    overload.is_random |= sibling.Has(Flag::kRandom);
  }

  // A call that neither returns nor writes is there for something that its schema does not tell.
  const Signature& signature = overload.signature;
  const bool has_no_purpose = signature.returns_nothing && !WritesAnything(signature) &&
                              !callee->row->checks && !callee->row->changes_modes;
  const bool has_state = HasParameterOfType(signature, Type::kObject) && ops->space != "quantized";
  callee->has_unknown_effects = has_no_purpose || has_state || HasHiddenEffects(ops->space);
  return callee;
}

}  // namespace fxir::internal
