#include "fxir/passes/operators/internal/table/results.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <string>

#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node.h"
#include "fxir/passes/operators/internal/table/table.h"

namespace fxir::internal {
namespace {

std::optional<size_t> PositionIn(const GeneratedSchema& schema, std::string_view field) {
  if (schema.signature.find(field) == std::string_view::npos) return std::nullopt;
  const std::vector<std::string_view> results = ResultsOf(schema.signature);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].ends_with(Cat(" ", field))) return i;
  }
  return std::nullopt;
}

bool IsOfTorchOps(const Node* call) { return call->target().str().starts_with("torch.ops."); }

// Of each operator that its function or method may be.
std::vector<GeneratedSchema> SchemasOf(const Node* call) {
  if (call->op() != Op::kCallFunction && call->op() != Op::kCallMethod) return {};
  const Spelling::Kind kind =
      call->op() == Op::kCallMethod ? Spelling::Kind::kMethod : Spelling::Kind::kFunction;
  std::vector<GeneratedSchema> schemas;
  for (const std::shared_ptr<const Callee>& callee : Table::Current()->Find(kind, call->target())) {
    std::ranges::copy(FindGeneratedSchemas(callee->name), std::back_inserter(schemas));
  }
  return schemas;
}

std::optional<size_t> PositionInCall(const Node* call, std::string_view field) {
  for (const GeneratedSchema& schema : SchemasOf(call)) {
    if (const std::optional<size_t> position = PositionIn(schema, field)) return position;
  }
  return std::nullopt;
}

// A plain tuple has no fields, so one that is asked for a field stands in for a call that has just
// been decomposed. Which call that was does not matter, as long as all that could be agree.
std::optional<size_t> PositionInDecomposed(size_t count, std::string_view field) {
  const std::shared_ptr<const Table> table = Table::Current();
  std::optional<size_t> agreed;
  for (const GeneratedSchema& schema : AllGeneratedSchemas()) {
    const std::optional<size_t> position = PositionIn(schema, field);
    if (!position || ResultsOf(schema.signature).size() != count) continue;
    const std::shared_ptr<const Definition> definition = table->DefinitionOf(schema.name);
    if (!definition->decomposition && !definition->user_decomposition) continue;
    if (agreed && agreed != position) return std::nullopt;
    agreed = position;
  }
  return agreed;
}

}  // namespace

std::vector<std::string_view> ResultsOf(std::string_view schema) {
  std::string_view results = SplitList(schema, '#')[0];
  for (size_t depth = 0; !results.empty() && (depth > 0 || !Consume(results, "-> "));) {
    depth += (results[0] == '(' ? 1 : 0) - (results[0] == ')' ? 1 : 0);
    results.remove_prefix(1);
  }
  if (!Consume(results, "(")) return {results};
  results.remove_suffix(1);
  return results.empty() ? std::vector<std::string_view>() : SplitList(results);
}

bool ReturnsNamedTuple(const Node* call, size_t count) {
  if (count < 2 || IsOfTorchOps(call)) return false;
  return std::ranges::any_of(SchemasOf(call), [&](const GeneratedSchema& schema) {
    const std::vector<std::string_view> results = ResultsOf(schema.signature);
    return results.size() == count && results[0].find(' ') != std::string_view::npos;
  });
}

bool ReturnsTupleForList(const Node* call) {
  return !IsOfTorchOps(call) &&
         std::ranges::any_of(SchemasOf(call), [](const GeneratedSchema& schema) {
           const std::vector<std::string_view> results = ResultsOf(schema.signature);
           return results.size() == 1 && results[0].starts_with("Tensor") &&
                  results[0].find("[]") != std::string_view::npos;
         });
}

std::optional<size_t> PositionOfField(const Arg& tuple, std::string_view field) {
  if (tuple.is_node()) return PositionInCall(tuple.as_node(), field);
  const bool is_plain = tuple.kind() == Arg::Kind::kTuple || tuple.kind() == Arg::Kind::kList;
  return is_plain ? PositionInDecomposed(tuple.size(), field) : std::nullopt;
}

}  // namespace fxir::internal
