// The passes treat a call that fits no signature as unknown, which is safe but silent. Here the
// same binding is asked why it failed.

#include "fxir/passes/analysis/verify.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"

namespace fxir {
namespace {

using namespace internal;  // NOLINT(google-build-using-namespace)

[[noreturn]] void Refuse(const std::string& path, const Node* node, std::string_view problem) {
  const std::string name = JoinPath(path, node->name());
  throw Error(ErrorCode::kInvalidGraph, Cat("'", name, "' ", problem), name);
}

// Empty unless the node calls one of ATen's or prims' operators that torch does not have. One with
// a stored schema did exist, if only in a later torch.
std::string WhyNoSuchOperator(const Node* node) {
  if (node->op() != Op::kCallFunction || !node->target().details().schema.empty()) return "";
  const std::string function = NormalFunctionName(node->target());
  const std::optional<OpsName> ops = ParseOpsName(function);
  if (!ops || (ops->space != "aten" && ops->space != "prims")) return "";
  std::vector<std::string> overloads;
  for (const GeneratedSchema& schema : FindGeneratedSchemas(ops->name)) {
    overloads.emplace_back(schema.overload.empty() ? "default" : schema.overload);
  }
  for (const std::string_view other : SplitList(FindOtherOverloads(ops->name), ' '))
    overloads.emplace_back(other);
  if (overloads.empty()) {
    const std::vector<std::string> names = Table::Current()->Names();
    if (std::ranges::binary_search(names, ops->name) && ops->space == "prims") return "";
    std::vector<std::string> others;
    for (const GeneratedSchema& schema : AllGeneratedSchemas()) {
      if (others.empty() || others.back() != schema.name) others.emplace_back(schema.name);
    }
    return Cat("calls ", function, ", but torch has no operator '", ops->name, "'",
               DidYouMean(ops->name, others));
  }
  if (ops->overload.empty() || std::ranges::count(overloads, ops->overload) > 0) return "";
  return Cat("calls ", function, ", but '", ops->name, "' has no overload '", ops->overload,
             "'; it has ", absl::StrJoin(overloads, ", "));
}

// `text.split(",")` is no call of a tensor's `split`, and the receiver may be such a thing.
bool MayBeMethodOfOtherObject(const Node* node, const StaleRecords& stale) {
  if (node->op() != Op::kCallMethod) return false;
  const Arg receiver = node->arg(0);
  if (!receiver.is_node()) return receiver.kind() != Arg::Kind::kTensor;
  const Value value = stale.ValueOf(receiver.as_node());
  if (value.is_known()) return !value.is_tensor();
  return std::ranges::any_of(node->args(), &Arg::is_string);
}

std::string WhyNoSignatureFits(const Node* node, const Callee& callee) {
  std::vector<std::string> names;
  const auto collect = [&](const Signature& signature) {
    for (const Parameter& parameter : signature.parameters) names.push_back(parameter.name);
  };
  if (callee.spelling) collect(*callee.spelling);
  for (size_t i = 0; !callee.spelling && i < callee.overloads.size(); ++i)
    collect(callee.overloads[i].signature);
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  for (const Kwarg& kwarg : node->kwargs()) {
    if (IsAcceptedKeyword(kwarg.key, names)) continue;
    return Cat("passes '", kwarg.key, "', which is no parameter of ", callee.name,
               DidYouMean(kwarg.key, names));
  }
  std::string text = Cat("has arguments that fit no signature of ", callee.name, ", which takes");
  if (callee.spelling) return Cat(text, " ", Describe(*callee.spelling));
  for (const Overload& overload : callee.overloads)
    Append(text, "\n  ", Describe(overload.signature));
  return text;
}

// Where the target names the overload, binding takes any kind of argument. torch converts among
// numbers, but makes none of a string.
std::string WhyKindIsWrong(const Binding& binding) {
  if (!binding.has_wrong_kind || !binding.callee->is_exact) return "";
  for (const Slot& slot : binding.args) {
    const Type type = slot.parameter != nullptr ? slot.parameter->type : Type::kAny;
    const bool takes_number = type >= Type::kTensor && type <= Type::kBool;
    if (takes_number &&
        (slot.value.is_string() || (slot.value.is_container() && !slot.parameter->is_list))) {
      return Cat("passes a ", KindName(slot.value.kind()), " as '", slot.name, "' of ",
                 binding.name());
    }
  }
  return "";
}

void VerifyCalls(const std::string& path, const Graph& graph, const StaleRecords& stale) {
  Resolver resolver(graph);
  for (const Node* node : graph.nodes()) {
    if (!node->is_call()) continue;
    const Binding& binding = resolver.BindingOf(node);
    std::string problem = binding.callee != nullptr ? WhyKindIsWrong(binding) : "";
    if (binding.callee == nullptr || binding.is_out) problem = WhyNoSuchOperator(node);
    if (problem.empty() && binding.misfit != nullptr && !MayBeMethodOfOtherObject(node, stale)) {
      problem = WhyNoSignatureFits(node, *binding.misfit);
    }
    if (!problem.empty()) Refuse(path, node, problem);
  }
}

}  // namespace

void Verify(const GraphModule& module) {
  module.Lint();
  const StaleRecords stale(module);
  module.ForEachGraph([&](const std::string& path, const GraphModule& each) {
    VerifyCalls(path, each.graph(), stale);
  });
  inference::Infer(module, ShapeOptions());
}

}  // namespace fxir
