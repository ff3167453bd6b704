// Each release of torch.export has printed these in its own way. All are read into rows first.

#include "fxir/serialization/internal/source/program.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/source/parser.h"
#include "fxir/serialization/internal/text/lines.h"
#include "fxir/serialization/internal/text/literals.h"

namespace fxir::internal::text {
namespace {

using Kind = Syntax::Kind;

// torch's names, in the order of InputKind and of OutputKind.
constexpr std::string_view kInputKinds[] = {"USER_INPUT",      "PARAMETER",  "BUFFER",
                                            "CONSTANT_TENSOR", "CUSTOM_OBJ", "TOKEN"};
constexpr std::string_view kOutputKinds[] = {
    "USER_OUTPUT",         "LOSS_OUTPUT",           "PARAMETER_MUTATION",     "BUFFER_MUTATION",
    "USER_INPUT_MUTATION", "GRADIENT_TO_PARAMETER", "GRADIENT_TO_USER_INPUT", "TOKEN"};

struct Row {
  std::string name;
  std::string_view kind;
  std::string target{};
};

struct Rows {
  std::vector<Row> inputs;
  std::vector<Row> outputs;
};

size_t IndexOfKind(std::string_view kind, std::span<const std::string_view> kinds) {
  for (size_t i = 0; i < kinds.size(); ++i) {
    if (kinds[i] == kind) return i;
  }
  FailExpecting(Cat("a kind such as ", kinds[0]), kind);
}

// Returns whether `read` succeeded, and otherwise says why `part` is left out.
template <typename Read>
bool ReadOrWarn(std::string_view part, std::string_view at, Warnings& warnings, const Read& read) {
  try {
    Located(at, read);
    return true;
  } catch (const SyntaxError& error) {
    if (error.code() == ErrorCode::kLimitExceeded) throw;
    warnings.push_back({error.position(), Cat(part, " left out: ", error.what())});
    return false;
  }
}

// ---- Ranges.

// Nothing for an infinite bound. Older releases print the largest integers for those.
std::optional<Number> BoundOf(const Syntax& syntax) {
  const std::string_view text = syntax.text;
  if (text.ends_with("oo")) return std::nullopt;
  const Arg number = ParseNumber(text).value_or(Arg());
  if (number.is_float()) return number.as_float();
  if (!number.is_int()) FailExpecting("a bound", text);
  const bool is_infinite = number.as_int() >= INT64_MAX - 1 || number.as_int() <= INT64_MIN + 1;
  return is_infinite ? std::nullopt : std::optional<Number>(number.as_int());
}

// `VR[2, 64]`, `ValueRanges(lower=2, upper=64)` or `RangeConstraint(min_val=2, max_val=64)`.
std::pair<const Syntax*, const Syntax*> BoundsOf(const Syntax& range) {
  if (range.kind == Kind::kIndex && range.parts[1].kind == Kind::kTuple &&
      range.parts[1].parts.size() == 2) {
    return {&range.parts[1].parts.front(), &range.parts[1].parts.back()};
  }
  for (const auto& [lower, upper] :
       {std::pair("lower", "upper"), std::pair("min_val", "max_val")}) {
    const std::pair bounds(range.FindKeyword(lower), range.FindKeyword(upper));
    if (bounds.first != nullptr && bounds.second != nullptr) return bounds;
  }
  FailExpecting("a range such as VR[2, 64]", range.text);
}

// ---- The signature.

Rows RowsOfLines(std::span<const std::string_view> lines) {
  Rows rows;
  std::vector<Row>* section = &rows.inputs;
  for (std::string_view rest : lines) {
    if (rest == "# outputs") section = &rows.outputs;
    if (rest.empty() || rest.starts_with('#')) continue;
    if (IsGap(rest)) Fail(rest, "rows were cut out here");
    Row& row = section->emplace_back(Row{std::string(ConsumeWord(rest)), ""});
    Expect(rest, ":");
    row.kind = ConsumeWord(rest);
    if (!Consume(rest, "target='")) continue;
    const size_t end = rest.rfind('\'');
    if (end == rest.npos) Fail(rest, "this string is never closed");
    row.target = rest.substr(0, end);
  }
  return rows;
}

std::string TextOf(const Syntax* syntax) {
  return syntax != nullptr && syntax->is_string() ? std::string(syntax->value.text()) : "";
}

// `[InputSpec(kind=<InputKind.BUFFER: 3>, arg=TensorArgument(name='b'), target='b'), ...]`
std::vector<Row> RowsOfSpecs(const Syntax& list) {
  std::vector<Row> rows;
  for (const Syntax& spec : list.parts) {
    const Syntax* kind = spec.FindKeyword("kind");
    const Syntax* argument = spec.FindKeyword("arg");
    if (kind == nullptr || argument == nullptr) FailExpecting("a spec", spec.text);
    std::string_view member = kind->text.substr(kind->text.find('.') + 1);
    rows.push_back({TextOf(argument->FindKeyword("name")), ConsumeWord(member),
                    TextOf(spec.FindKeyword("target"))});
  }
  return rows;
}

// torch 2.1 has a dict for each kind of node that is not the user's.
Rows RowsOfDicts(const Syntax& signature, const GraphModule& module) {
  absl::flat_hash_map<std::string, Row> inputs;
  absl::flat_hash_map<std::string, Row> outputs;
  const auto read = [&](std::string_view key, std::string_view kind, auto& rows) {
    const Syntax* dict = signature.FindKeyword(key);
    if (dict == nullptr || dict->kind != Kind::kDict) FailExpecting(key, signature.text);
    for (size_t i = 0; i < dict->parts.size(); i += 2) {
      rows[TextOf(&dict->parts[i])] = {TextOf(&dict->parts[i]), kind, TextOf(&dict->parts[i + 1])};
    }
  };
  read("inputs_to_parameters", "PARAMETER", inputs);
  read("inputs_to_buffers", "BUFFER", inputs);
  read("buffers_to_mutate", "BUFFER_MUTATION", outputs);
  Rows rows;
  for (const Node* node : module.graph().FindNodes(Op::kPlaceholder)) {
    rows.inputs.push_back(
        inputs.try_emplace(node->name(), Row{node->name(), "USER_INPUT"}).first->second);
  }
  const Node* output = module.graph().output_node();
  for (const Arg& result : output != nullptr ? output->arg(0) : Arg()) {
    auto mutation = outputs.extract(result.is_node() ? result.as_node()->name() : "");
    rows.outputs.push_back(mutation ? mutation.mapped() : Row{"", "USER_OUTPUT"});
  }
  return rows;
}

Rows RowsOfRepr(std::string_view text, const GraphModule& module) {
  const Syntax signature = ParseExpression(text);
  const Syntax* inputs = signature.FindKeyword("input_specs");
  const Syntax* outputs = signature.FindKeyword("output_specs");
  if (inputs == nullptr || outputs == nullptr) return RowsOfDicts(signature, module);
  return {RowsOfSpecs(*inputs), RowsOfSpecs(*outputs)};
}

void Apply(const Rows& rows, GraphModule& module) {
  absl::flat_hash_map<std::string, InputSpec> specs;
  for (const Row& row : rows.inputs) {
    const auto kind = static_cast<InputKind>(IndexOfKind(row.kind, kInputKinds));
    const bool has_path = kind != InputKind::kUser && kind != InputKind::kToken;
    specs[row.name] = {kind, has_path ? row.target : ""};
  }
  for (Node* node : module.graph().FindNodes(Op::kPlaceholder)) {
    const auto spec = specs.find(node->name());
    if (spec == specs.end()) {
      throw Error(ErrorCode::kMalformed, Cat("it does not list the input '", node->name(), "'"));
    }
    node->SetInputSpec(spec->second);
  }
  if (module.graph().output_node() == nullptr) return;
  if (const size_t results = module.signature().outputs.size(); results != rows.outputs.size()) {
    throw Error(ErrorCode::kMalformed,
                Cat("it lists ", rows.outputs.size(), " of the graph's ", results, " results"));
  }
  std::vector<OutputSpec> outputs;
  outputs.reserve(rows.outputs.size());
  for (const Row& row : rows.outputs) {
    outputs.push_back({static_cast<OutputKind>(IndexOfKind(row.kind, kOutputKinds)), row.target});
  }
  module.set_output_specs(std::move(outputs));
  module.graph().Lint();
}

}  // namespace

bool ReadRanges(std::string_view text, AnnotationReader& annotations, Warnings& warnings) {
  return ReadOrWarn("the ranges are", text, warnings, [&] {
    const Syntax dict = ParseExpression(text);
    if (dict.kind != Kind::kDict) FailExpecting("a dict", text);
    for (size_t i = 0; i < dict.parts.size(); i += 2) {
      // The range of a derived size, such as `s0 + 1`, follows from that of its symbol.
      if (dict.parts[i].kind != Kind::kName) continue;
      const auto [lower, upper] = BoundsOf(dict.parts[i + 1]);
      annotations.SetRange(dict.parts[i].word, BoundOf(*lower), BoundOf(*upper));
    }
  });
}

bool ReadSignature(std::span<const std::string_view> lines, GraphModule& module,
                   Warnings& warnings) {
  const bool is_read = ReadOrWarn("the signature is", lines[0], warnings, [&] {
    Apply(lines[0].empty() ? RowsOfLines(lines) : RowsOfRepr(lines[0], module), module);
  });
  if (!is_read) {
    for (Node* node : module.graph().FindNodes(Op::kPlaceholder)) node->SetInputSpec({});
    module.set_output_specs({});
  }
  return is_read;
}

}  // namespace fxir::internal::text
