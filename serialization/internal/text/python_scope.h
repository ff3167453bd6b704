// The names of generated Python, and expressions for its constants. Locals are claimed first, and
// what the code needs from outside then takes a name that none of them hides.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_PYTHON_SCOPE_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_PYTHON_SCOPE_H_

#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/arg.h"

namespace fxir::internal::text {

// Whether Python allows this as a variable, a keyword argument or an attribute.
bool IsPlainName(std::string_view name);

class PythonScope {
 public:
  // A bound scope imports nothing, and collects globals() instead.
  explicit PythonScope(bool bound) : bound_(bound) {}

  // `candidate` if it is plain and free, or else a name like it.
  std::string Claim(std::string_view candidate);
  // The same, but it keeps letters outside ASCII, since a caller may pass it by keyword.
  std::string ClaimParameter(std::string_view candidate);

  // An expression for an argument that is neither a node nor a container of Python's.
  std::string Constant(const Arg& arg);
  std::string Builtin(std::string_view name);

  // `receiver.a.b`, through `getattr` where a part is no plain name.
  std::string Attribute(std::string receiver, std::string_view path);
  std::string Member(const std::string& receiver, std::string_view name);

  // Imports `module` for its effects, if it has a plain name and the scope is not bound.
  void Require(std::string_view module);

  // For a preamble that several functions share.
  void AddImportsOf(const PythonScope& other);

  // The imports and helpers that the expressions so far need.
  std::string Preamble() const;
  std::vector<std::pair<std::string, Arg>> TakeGlobals() { return std::move(globals_); }

 private:
  std::string Float(double value);
  std::string Bind(const Arg& arg);
  std::string Spell(const Arg& arg);
  std::string Import(const Reference& reference);
  std::string ImportModule(std::string_view module);
  std::string Unspellable(const Arg& arg);

  const bool bound_;
  absl::flat_hash_set<std::string> taken_;
  absl::flat_hash_map<std::string, size_t> last_suffixes_;
  absl::flat_hash_map<Arg, std::string, std::hash<Arg>> expressions_;
  std::vector<std::pair<std::string, Arg>> globals_;
  absl::flat_hash_map<std::string, std::string> modules_;  // An expression for each.
  absl::flat_hash_set<std::string> packages_;              // Imported under their own names.
  absl::flat_hash_set<std::string> builtins_;              // Used under their own names.
  std::set<std::string> imports_;
  std::string unspellable_;  // The helper's name, once it is needed.
};

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_PYTHON_SCOPE_H_
