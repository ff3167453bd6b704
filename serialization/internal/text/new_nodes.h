// What the readers of both forms do to the graph that they are filling.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_NEW_NODES_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_NEW_NODES_H_

#include <optional>
#include <string_view>
#include <vector>

#include "fxir/ir/graph.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {

// AppendNode, for arguments that are spelled out.
Node* AppendWithArguments(Graph& graph, Op op, Target target, ArgSpan args, KwargSpan kwargs,
                          std::optional<Name> name);

// The inputs that stand for names which a cut text uses but never defines.
class MissingInputs {
 public:
  // A placeholder after the graph's leading ones. Both names are views of the text.
  Node* Add(Graph& graph, std::string_view target, std::string_view name);

  bool empty() const { return names_.empty(); }
  bool Contains(std::string_view name) const;  // O(size), for messages.
  const std::vector<std::string_view>& names() const { return names_; }

 private:
  std::vector<std::string_view> names_;
  Node* last_ = nullptr;
};

// Says what a graph lacks: its result, the lines at `gap`, and the definitions of `missing`.
void WarnOfCuts(const Graph& graph, std::string_view start, std::string_view gap,
                const MissingInputs& missing, Warnings& warnings);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_NEW_NODES_H_
