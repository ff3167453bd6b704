// Lists of parameters, read from torch's schemas and from the definitions of the table.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_SCHEMA_SIGNATURE_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_SCHEMA_SIGNATURE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/arg.h"

namespace fxir::internal {

enum class Type : uint8_t {
  kAny,
  kTensor,
  kScalar,
  kInt,
  kFloat,
  kBool,
  kString,
  kDType,
  kDevice,
  kLayout,
  kMemoryFormat,
  kGenerator,
  kObject,  // A script object or any other type whose state a schema does not describe.
};

struct Parameter {
  std::string name;
  std::string passed_as;   // The operator's name for it: `name`, unless a spelling renames it.
  Type type = Type::kAny;  // Of the items, for a list.
  bool is_list = false;
  uint8_t list_size = 0;  // The 2 of `int[2]`.
  bool is_optional = false;
  bool is_keyword_only = false;
  bool is_variadic = false;  // `*tensors`
  bool is_fixed = false;     // After `;`: a call cannot give it.
  bool is_written = false;
  bool is_aliased = false;  // The result may share its memory.
  std::optional<Arg> default_value;
};

// What a value is made of, as far as aliasing cares.
enum class Structure : uint8_t {
  kAnything,
  kImmutable,  // Holds no memory: a number, a size, a dtype.
  kTensor,
  kTensors,      // A flat sequence.
  kCallerOwned,  // Of unknown type. It may alias the graph's inputs, but no intermediate.
};

struct Signature {
  std::vector<Parameter> parameters;
  bool takes_anything = false;  // It ends in `...`.
  bool returns_nothing = false;
  Structure result = Structure::kAnything;

  // Null if there is none.
  const Parameter* Find(std::string_view name) const;
};

// Reads "ns::name(Tensor(a) self, int dim=0) -> Tensor(a)". The name, the types and the result may
// be left out. Throws kInvalidArgument.
Signature ParseSchema(std::string_view schema);

// Reads a spelling's "input, p=0.5, training->train=True; fixed=1". A `!` after the first name
// marks an in-place form. Throws kInvalidArgument.
Signature ParseParameters(std::string_view parameters);

// For messages: "(self, other, *, alpha=...)".
std::string Describe(const Signature& signature);

// The trimmed parts of `text` between separators that are outside brackets and quotes.
std::vector<std::string_view> SplitList(std::string_view text, char separator = ',');

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_SCHEMA_SIGNATURE_H_
