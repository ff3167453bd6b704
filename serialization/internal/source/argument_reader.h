// From expressions to arguments: variables, literals, containers, and the constants that source
// spells as names or calls. Nothing is evaluated. Everything here throws SyntaxError.

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_ARGUMENT_READER_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_ARGUMENT_READER_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/arg.h"
#include "fxir/serialization/internal/source/annotations.h"
#include "fxir/serialization/internal/source/parser.h"

namespace fxir::internal::text {

// A function's local variables.
class Variables {
 public:
  virtual ~Variables() = default;

  virtual bool Contains(std::string_view name) const = 0;
  // `name` is a view of the text. It need not be defined: a fragment makes an input of it.
  virtual Arg Use(std::string_view name) = 0;
};

// What the functions of one module share.
struct SourceGlobals {
  explicit SourceGlobals(Warnings& warnings) : annotations(warnings) {}

  // `import a.b` or `import a.b as c`. Any other line is passed over.
  void AddImport(std::string_view line);

  AnnotationReader annotations;
  absl::flat_hash_map<std::string_view, std::string_view> modules;  // By the variable of each.
  absl::flat_hash_map<std::string, Arg> stand_ins;                  // By description.
};

// An expression and the attributes that are taken of it: `getattr(self.a, "0").b`.
struct AttributePath {
  const Syntax* root;
  std::vector<std::string> parts;

  std::string Joined() const;
};

class ArgumentReader {
 public:
  ArgumentReader(SourceGlobals& globals, Variables& variables)
      : globals_(globals), variables_(variables) {}

  Arg Read(const Syntax& syntax);
  // What stands in square brackets, where `...` is Python's and no sign of a cut.
  Arg ReadIndex(const Syntax& syntax);
  // Appends the arguments of a call.
  void ReadArguments(const Syntax& call, std::vector<Arg>& args, std::vector<Kwarg>& kwargs);

  AttributePath PathOf(const Syntax& syntax) const;
  // The full name, if the path starts at a module: `torch.ops.aten.add.Tensor`.
  std::optional<std::string> QualifiedName(const AttributePath& path) const;

 private:
  std::vector<Arg> ReadAll(std::span<const Syntax> items);
  Arg ReadName(const Syntax& name);
  Arg ReadAttribute(const Syntax& syntax);
  Arg ReadOperation(const Syntax& syntax);
  Arg ReadCall(const Syntax& call);
  std::optional<Arg> ReadConstructor(std::string_view function, const Syntax& call);
  Arg ReadObject(const std::string& type, const Syntax& call);
  Arg StandInFor(std::string_view description);

  bool IsBuiltin(const Syntax& syntax, std::string_view name) const;
  bool UsesVariables(const Syntax& syntax) const;
  bool IsOverSymbols(const Syntax& syntax) const;

  SourceGlobals& globals_;
  Variables& variables_;
};

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_ARGUMENT_READER_H_
