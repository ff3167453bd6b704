// Printing with the help of a host that holds the live objects. An argument stores an enum member's
// name but not its value, and a function's name but not its address, yet FX prints those.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_HOST_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_HOST_H_

#include <optional>
#include <string>

#include "fxir/ir/graph.h"
#include "fxir/serialization/internal/text/printed_names.h"

namespace fxir::internal::text {

class Host {
 public:
  virtual ~Host() = default;

  // Python's `repr` or `str` of a function, class, enum member, tensor or other object.
  // Nothing if the host does not have it.
  virtual std::optional<std::string> Describe(const Arg& constant, bool repr) const = 0;

  // The name and `_fields` of a named tuple's class, if the host has it.
  virtual std::optional<TupleTypeName> DescribeTupleType(const Arg& type) const = 0;
};

std::string ToString(const Graph& graph, const Host* host);
std::string ToString(const Node& node, const Host* host);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_HOST_H_
