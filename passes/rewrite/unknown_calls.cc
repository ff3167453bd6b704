// A pattern may call a function that the operator table lacks: it matches that very function. So a
// misspelled name is no error, and only shows in that the graph never calls it.

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/internal/strings.h"
#include "fxir/passes/operators/internal/bind/resolver.h"
#include "fxir/passes/rewrite/rewrite.h"

namespace fxir {
namespace {

using internal::Cat;

bool IsCalledIn(const GraphModule& module, const Node* call, bool counts_arguments) {
  bool is_called = false;
  module.ForEachGraph([&](const std::string&, const GraphModule& each) {
    is_called = is_called || std::ranges::any_of(each.graph().nodes(), [&](const Node* node) {
                  return node->op() == call->op() && node->target() == call->target() &&
                         (!counts_arguments || node->num_args() == call->num_args());
                });
  });
  return is_called;
}

// The operator's name is the last part of a target, or the one before an overload.
std::string Suggestion(const Node* call) {
  const std::string& target = call->target();
  const std::vector<std::string> names = internal::Table::Current()->Names();
  const std::optional<internal::OpsName> ops = internal::ParseOpsName(target);
  const std::string name = ops ? ops->name : target.substr(target.rfind('.') + 1);
  return std::ranges::binary_search(names, name) ? "" : internal::DidYouMean(name, names);
}

}  // namespace

std::vector<std::string> ExplainUnknownCalls(const GraphModule& module,
                                             std::span<const Rule> rules) {
  std::vector<std::string> problems;
  for (const Rule& rule : rules) {
    if (!rule.pattern) continue;
    const Graph& pattern = rule.pattern.module()->graph();
    internal::Resolver resolver(pattern);
    for (const Node* node : pattern.nodes()) {
      if (node->op() != Op::kCallFunction && node->op() != Op::kCallMethod) continue;
      const internal::Binding& binding = resolver.BindingOf(node);
      if (binding.callee != nullptr || IsCalledIn(module, node, binding.misfit != nullptr))
        continue;
      const std::string start = Cat("rule '", rule.name, "' cannot match: ");
      std::string problem =
          binding.misfit != nullptr
              ? Cat(start, "its arguments to '", node->target(), "' fit no signature of it")
              : Cat(start, "'", node->target(), "' is no known operator, and the graph does not ",
                    "call it", Suggestion(node));
      if (std::ranges::count(problems, problem) == 0) problems.push_back(std::move(problem));
    }
  }
  return problems;
}

}  // namespace fxir
