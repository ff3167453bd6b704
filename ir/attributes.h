// Named constants: a layer's settings and weights, or a node's open metadata.

#ifndef FXIR_IR_ATTRIBUTES_H_
#define FXIR_IR_ATTRIBUTES_H_

#include <initializer_list>
#include <string_view>

#include "fxir/ir/arg.h"
#include "fxir/ir/ordered_map.h"

namespace fxir {

// An OrderedMap<Arg> that holds no nodes, so it can be copied from one graph to another.
class Attributes : private OrderedMap<Arg> {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Kwarg> entries);

  using OrderedMap::begin;
  using OrderedMap::const_iterator;
  using OrderedMap::Contains;
  using OrderedMap::empty;
  using OrderedMap::end;
  using OrderedMap::Erase;
  using OrderedMap::Find;
  using OrderedMap::size;

  // None if there is no such entry.
  Arg Get(std::string_view name) const;

  // Throws if `value` holds a node.
  void Set(std::string_view name, Arg value);

  friend bool operator==(const Attributes&, const Attributes&) = default;
};

}  // namespace fxir

#endif  // FXIR_IR_ATTRIBUTES_H_
