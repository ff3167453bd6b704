// From the name in a node to the operator that it spells.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_TABLE_TABLE_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_TABLE_TABLE_H_

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/operators/internal/schema/generated.h"
#include "fxir/passes/operators/internal/schema/signature.h"
#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal {

struct Overload {
  Signature signature;
  std::string name{};  // As torch.ops has it: "Tensor", "default". Empty for a definition's own.
  Traits traits{};
  AutocastPolicy autocast{};
  bool is_random = false;  // Unless the definition says when.
  bool checks = false;
};

// One way to read a target, with all that binding its arguments takes.
struct Callee {
  std::string name;                              // The operator's.
  std::shared_ptr<const Definition> definition;  // Never null.
  std::optional<Signature> spelling;             // Its own parameters, if it has any.
  std::vector<Overload> overloads;
  bool is_in_place = false;
  bool is_method = false;
  bool is_python_operator = false;
  bool is_exact = false;  // The target names the overload, so kinds need not tell it.
  bool has_unknown_effects = false;
};

// In the order in which to try them. Empty for an unknown target.
using Callees = std::vector<std::shared_ptr<const Callee>>;

// An immutable snapshot: registering a definition makes a new one.
class Table {
 public:
  static std::shared_ptr<const Table> Current();
  static void Register(const Definition& definition);

  // `schema` is what the graph stores for a function of torch.ops.
  Callees Find(Spelling::Kind kind, std::string_view name, std::string_view schema = {}) const;

  // The operator that ATen's `name` is another word for: "clamp" for "clip". Otherwise `name`.
  std::string_view PreferredName(std::string_view name) const;
  // A blank one for an operator that has only torch's schemas.
  std::shared_ptr<const Definition> DefinitionOf(std::string_view name) const;
  // Of all operators that have a definition or a schema, sorted.
  std::vector<std::string> Names() const;

 private:
  using Key = std::pair<Spelling::Kind, std::string>;
  struct Meaning {
    std::string operator_name;
    std::string parameters;
  };

  void Add(Definition definition);
  void Check(const Definition& definition) const;

  Callees Look(const Key& key) const;
  Callees LookInTorch(std::string_view function) const;
  Callees FromSchemas(std::string_view name, std::optional<GeneratedSchema::Flag> needed,
                      std::string_view overload = {}) const;
  std::shared_ptr<const Callee> FromDefinition(const Key& key, const Meaning& meaning) const;
  std::shared_ptr<const Callee> FromStoredSchema(std::string_view function,
                                                 std::string_view schema) const;
  Callee NewCallee(std::string_view spelled) const;

  absl::flat_hash_map<std::string, std::shared_ptr<const Definition>> definitions_;
  absl::flat_hash_map<Key, Meaning> spellings_;
  absl::flat_hash_map<std::string, std::string> synonyms_;

  mutable std::mutex mutex_;
  mutable absl::flat_hash_map<Key, Callees> found_;  // Of known names only, so it is bounded.
};

// A name under torch.ops, taken apart.
struct OpsName {
  std::string_view space;
  std::string name;           // "add", "prims::sum"
  std::string_view overload;  // Empty for a packet.
};
std::optional<OpsName> ParseOpsName(std::string_view function);

// The second adds what torch's tags say.
Overload ParseOverload(std::string_view schema);
Overload ReadOverload(const GeneratedSchema& schema);

// What torch keeps beside a schema follows it as a note: "... # random checks".
bool HasNote(std::string_view schema, std::string_view word);

// Those of any of the operator's overloads and spellings, with repeats.
std::vector<std::string> ParameterNames(const Definition& definition);

// The name of the operator that a layer's class or a function spells. Empty if there is none.
std::string OperatorSpelledBy(bool is_layer, std::string_view spelling, std::string_view schema);

// One name for the several that lead to a function: `_operator.add` is `operator.add`.
std::string NormalFunctionName(std::string_view name);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_TABLE_TABLE_H_
