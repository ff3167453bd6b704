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
#include "fxir/passes/operators/internal/table/row.h"

namespace fxir::internal {

struct Overload {
  Signature signature;
  std::string name{};  // As torch.ops has it: "Tensor", "default". Empty for a definition's own.
  Traits traits{};
  bool is_random = false;  // Unless the row says when.
  bool checks = false;
};

// One way to read a target, with all that binding its arguments takes.
struct Callee {
  std::string name;                   // The operator's.
  std::shared_ptr<const Row> row;     // Never null.
  std::optional<Signature> spelling;  // Its own parameters, if it has any.
  std::vector<Overload> overloads;
  bool is_in_place = false;
  bool is_method = false;
  bool is_python_operator = false;
  bool is_exact = false;  // The target names the overload, so kinds need not tell it.
  bool has_unknown_effects = false;
};

// In the order in which to try them. Empty for an unknown target.
using Callees = std::vector<std::shared_ptr<const Callee>>;

// An immutable snapshot: registering a row makes a new one.
class Table {
 public:
  static std::shared_ptr<const Table> Current();
  static void Register(const Row& row);

  // `schema` is what the graph stores for a function of torch.ops.
  Callees Find(Spelling::Kind kind, std::string_view name, std::string_view schema = {}) const;

 private:
  using Key = std::pair<Spelling::Kind, std::string>;
  struct Meaning {
    std::string operator_name;
    std::string parameters;
  };

  void Add(const Row& row);
  void Check(const Row& row) const;

  Callees Look(const Key& key) const;
  Callees LookInTorch(std::string_view function) const;
  Callees FromSchemas(std::string_view name, std::optional<GeneratedSchema::Flag> needed,
                      std::string_view overload = {}) const;
  std::shared_ptr<const Callee> FromRow(const Key& key, const Meaning& meaning) const;
  std::shared_ptr<const Callee> FromStoredSchema(std::string_view function,
                                                 std::string_view schema) const;
  Callee NewCallee(std::string_view spelled) const;

  absl::flat_hash_map<std::string, std::shared_ptr<const Row>> rows_;
  absl::flat_hash_map<Key, Meaning> spellings_;

  mutable std::mutex mutex_;
  mutable absl::flat_hash_map<Key, Callees> found_;  // Of known names only, so it is bounded.
};

// One name for the several that lead to a function: `_operator.add` is `operator.add`.
std::string NormalFunctionName(std::string_view name);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_TABLE_TABLE_H_
