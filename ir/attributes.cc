// The check that keeps nodes out of a table of named constants.

#include "fxir/ir/attributes.h"

#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {

Attributes::Attributes(std::initializer_list<Kwarg> entries) {
  for (const Kwarg& entry : entries) Set(entry.key, entry.value);
}

Arg Attributes::Get(std::string_view name) const {
  const Arg* value = Find(name);
  return value == nullptr ? Arg() : *value;
}

void Attributes::Set(std::string_view name, Arg value) {
  if (value.node_count() > 0) {
    throw Error(ErrorCode::kInvalidArgument,
                internal::Cat("'", name, "' cannot hold a node: only arguments can"));
  }
  OrderedMap::Set(name, std::move(value));
}

}  // namespace fxir
