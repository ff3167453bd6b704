// Where a graph can read the symbols that its recorded sizes are made of.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_SIZE_SOURCES_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_SIZE_SOURCES_H_

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "fxir/ir/graph.h"

namespace fxir::internal {

// The symbol that is all of a number's value. Empty if there is none.
std::string_view LoneSymbolOf(const Value& value);

class SizeSources {
 public:
  struct Source {
    Node* node;
    std::optional<size_t> axis;  // Absent if the node is the number itself.
  };

  // The first number that is a symbol counts, or else the first tensor that has it for a size.
  void Add(Node* node);
  const Source* Find(std::string_view symbol) const;

  // The node that is `symbol`, which must have a source. If it has to be read from a tensor, a new
  // node does that, at the insertion point.
  Node* Read(std::string_view symbol);

  // Those in the sizes, strides and numbers of `inputs` that none of them gives on its own.
  std::set<std::string> OpenSymbolsOf(std::span<Node* const> inputs);

 private:
  std::map<std::string, Source, std::less<>> sources_;
  // Many partitions may take one long tuple, which is searched only once.
  std::map<const Node*, std::set<std::string>> symbols_of_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_SIZE_SOURCES_H_
