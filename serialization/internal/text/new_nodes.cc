#include "fxir/serialization/internal/text/new_nodes.h"

#include <algorithm>
#include <string>

#include "fxir/ir/internal/strings.h"

namespace fxir::internal::text {
namespace {

void AddOperands(const Arg& arg, std::vector<Node*>& operands) {
  if (arg.is_node()) operands.push_back(arg.as_node());
  if (arg.node_count() == 0) return;
  for (const Arg& item : arg) AddOperands(item, operands);
}

}  // namespace

Node* AppendWithArguments(Graph& graph, Op op, Target target, ArgSpan args, KwargSpan kwargs,
                          std::optional<Name> name) {
  std::vector<Node*> operands;
  for (const Arg& arg : args) AddOperands(arg, operands);
  for (const Kwarg& kwarg : kwargs) AddOperands(kwarg.value, operands);
  return AppendNode(graph, op, target, InternSkeleton(graph, args, kwargs), operands, name);
}

Node* MissingInputs::Add(Graph& graph, std::string_view target, std::string_view name) {
  Node* node = AppendWithArguments(graph, Op::kPlaceholder, graph.Intern(target), {}, {},
                                   ParseName(graph, name));
  Node* first_other = last_ != nullptr ? last_->next() : *graph.nodes().begin();
  while (first_other != node && first_other->op() == Op::kPlaceholder) {
    first_other = first_other->next();
  }
  if (first_other != node) first_other->Prepend(node);
  names_.push_back(name);
  return last_ = node;
}

bool MissingInputs::Contains(std::string_view name) const {
  return std::ranges::find(names_, name) != names_.end();
}

void WarnOfCuts(const Graph& graph, std::string_view start, std::string_view gap,
                const MissingInputs& missing, Warnings& warnings) {
  constexpr size_t kMostNamed = 5;
  if (!gap.empty()) warnings.push_back({gap.data(), "lines of the graph were left out here"});
  if (const std::vector<std::string_view>& names = missing.names(); !names.empty()) {
    std::string list;
    for (size_t i = 0; i < std::min(names.size(), kMostNamed); ++i) {
      Append(list, i == 0 ? "'" : ", '", names[i], "'");
    }
    if (names.size() > kMostNamed) Append(list, " and ", names.size() - kMostNamed, " more");
    warnings.push_back(
        {names[0].data(), Cat(list, names.size() == 1 ? " is never defined, and becomes an input"
                                                      : " are never defined, and become inputs")});
  }
  if (graph.output_node() == nullptr) {
    warnings.push_back({start.data(), "the graph that starts here ends before its `return`"});
  }
}

}  // namespace fxir::internal::text
