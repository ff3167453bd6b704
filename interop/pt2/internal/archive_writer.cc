// Writes an archive's entries, and what its JSON says around the graph: the signature, the module
// call graph, ranges and guards.

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <variant>

#include "fxir/interop/pt2/internal/archive.h"
#include "fxir/interop/pt2/internal/graph_writer.h"
#include "fxir/interop/pt2/internal/guard_text.h"
#include "fxir/interop/pt2/internal/metadata.h"
#include "fxir/interop/pt2/internal/sample_inputs.h"
#include "fxir/interop/pt2/internal/sympy_text.h"
#include "fxir/interop/pt2/internal/tree_specs.h"
#include "fxir/interop/pt2/internal/weights.h"

namespace fxir::internal::pt2 {
namespace {

// Calls `visit(key, value)` for each entry of a dict whose keys are strings.
template <typename Visit>
void ForEachEntry(const Arg& dict, const Visit& visit) {
  for (size_t i = 0; i + 1 < dict.size(); i += 2) visit(dict[i].text(), dict[i + 1]);
}

// ---- The signature.

// `argument` is what the graph has at this position.
template <typename Kind>
std::string SpecJson(std::span<const SpecForm<Kind>> forms, Kind kind, std::string_view target,
                     std::string_view argument, std::string_view more = "") {
  const auto form = std::ranges::find(forms, kind, &SpecForm<Kind>::kind);
  if (kind != Kind::kUser) {  // The others are tensors, and give only the inside of that union.
    if (form == forms.end() || !Consume(argument, R"({"as_tensor":)")) {
      throw Error(ErrorCode::kUnsupported, Cat("the ", KindName(kind), " '", target,
                                               "' is no tensor, and would need a pickle"));
    }
    argument.remove_suffix(1);
  }
  return Cat(
      R"({")", form->key, R"(":{"arg":)", argument,
      form->target_key.empty() ? "" : Cat(R"(,")", form->target_key, R"(":)", Quoted(target)), more,
      "}}");
}

std::string SignatureJson(const GraphModule& module, const WrittenGraph& graph) {
  const GraphSignature signature = module.signature();
  size_t index = 0;
  const std::string inputs = ListJson(signature.inputs, [&](const GraphSignature::Input& input) {
    const std::string& argument = graph.inputs.at(index++);
    const Value& value = input.node->value();
    if (value.is_scalar() && value.scalar().kind() != Arg::Kind::kSymbolic) {
      return Cat(R"({"constant_input":{"name":")", input.node->name(), R"(","value":)", argument,
                 "}}");
    }
    const InputSpec& spec = input.spec;
    return SpecJson<InputKind>(
        kInputForms, spec.kind, spec.path, argument,
        spec.kind == InputKind::kBuffer
            ? Cat(R"(,"persistent":)", ArgJson(IsPersistent(module, spec.path)))
            : "");
  });
  index = 0;
  const std::string outputs = ListJson(signature.outputs, [&](const OutputSpec& spec) {
    return SpecJson<OutputKind>(kOutputForms, spec.kind, spec.target, graph.outputs.at(index++));
  });
  return Cat(R"({"input_specs":)", inputs, R"(,"output_specs":)", outputs, "}");
}

// ---- The module call graph.

std::string SpecArgumentJson(const Argument& argument, const WrittenGraph& graph) {
  using Kind = Argument::Kind;
  if (argument.kind == Kind::kConstant) return ScalarJson(argument.value);
  const auto renamed = graph.renamed.find(argument.name);
  const std::string name = Quoted(renamed == graph.renamed.end() ? argument.name : renamed->second);
  if (argument.kind == Kind::kSymInt) return Cat(R"({"as_sym_int":{"as_name":)", name, "}}");
  if (argument.kind == Kind::kSymFloat) return Cat(R"({"as_sym_float":{"as_name":)", name, "}}");
  if (argument.kind == Kind::kSymBool) return Cat(R"({"as_sym_bool":{"as_name":)", name, "}}");
  return Cat(R"({"as_tensor":{"name":)", name, "}}");
}

// torch makes these the parameters of a Python function.
std::string ParameterJson(std::string_view name) {
  const auto is_allowed = [](char c) {
    return IsIdentifier(std::string{'_', c}) || (c & 0x80) != 0;
  };
  if (!name.empty() && std::ranges::all_of(name, is_allowed)) return Quoted(name);
  throw Error(ErrorCode::kUnsupported, Cat(Quoted(name), " cannot name a parameter"));
}

std::string CallJson(const ModuleCall& call, const WrittenGraph& graph) {
  RequireSafeInQuotes(call.path, "the path");
  if (!call.signature) return Cat(R"({"fqn":)", Quoted(call.path), R"(,"signature":null})");
  const CallSignature& signature = *call.signature;
  const auto argument = [&](const Argument& each) { return SpecArgumentJson(each, graph); };
  if (signature.in_spec.children.size() == 2) {
    for (const Arg& keyword : signature.in_spec.children[1].context) ParameterJson(keyword.text());
  }
  const bool has_names = signature.arg_names && !signature.arg_names->empty();
  return Cat(R"({"fqn":)", Quoted(call.path), R"(,"signature":{"inputs":)",
             ListJson(signature.inputs, argument), R"(,"outputs":)",
             ListJson(signature.outputs, argument), R"(,"in_spec":)",
             TreeSpecJson(signature.in_spec), R"(,"out_spec":)", TreeSpecJson(signature.out_spec),
             R"(,"forward_arg_names":)",
             has_names ? ListJson(*signature.arg_names, ParameterJson) : "null", "}}");
}

std::string CallsJson(const Program& program, const WrittenGraph& graph) {
  const CallingConvention& convention = program.module->convention();
  std::vector<ModuleCall> calls = {
      {"", CallSignature{.in_spec = convention.in_spec,
                         .out_spec = convention.out_spec.value_or(TreeSpec()),
                         .arg_names = convention.arg_names}}};
  calls.insert(calls.end(), program.calls.begin(), program.calls.end());
  return ListJson(calls, [&](const ModuleCall& call) { return CallJson(call, graph); });
}

// ---- The rest.

// The schema's bounds are integers.
std::string BoundJson(const std::optional<Number>& bound, bool is_lower) {
  if (!bound) return "null";
  const double* real = std::get_if<double>(&*bound);
  if (real == nullptr)
    return std::visit([](auto n) { return Cat(static_cast<int64_t>(n)); }, *bound);
  if (!(std::abs(*real) < 0x1p62)) return "null";
  return Cat(static_cast<int64_t>(is_lower ? std::floor(*real) : std::ceil(*real)));
}

std::string RangesJson(const std::vector<Range>& ranges) {
  std::string entries;
  std::set<std::string> keys;
  for (const Range& range : ranges) {
    const std::string key = SympyStr(range.size);
    if (!keys.insert(key).second) continue;
    AppendEntry(entries, key,
                Cat(R"({"min_val":)", BoundJson(range.lower, /*is_lower=*/true), R"(,"max_val":)",
                    BoundJson(range.upper, /*is_lower=*/false), "}"));
  }
  return Cat("{", entries, "}");
}

std::string ModuleMetadataJson(const Attributes& meta, WriteContext& context) {
  std::string custom;
  if (meta.Contains("custom")) AppendCustom(custom, meta.Get("custom"), context.dropped_meta);
  std::string fields;
  ForEachEntry(meta.Get("treespec_namedtuple_fields"),
               [&](std::string_view type, const Arg& names) {
                 AppendEntry(fields, type, Cat(R"({"field_names":)", ArgJson(names), "}"));
               });
  return Cat(R"("metadata":{)", custom, R"(},"treespec_namedtuple_fields":{)", fields, "}");
}

std::string ModelJson(const Program& program, WriteContext& context) {
  const GraphModule& module = *program.module;
  ForEachEntry(program.extras.Get(kArgumentNames), [&](std::string_view target, const Arg& names) {
    std::vector<std::string>& kept = context.argument_names[std::string(target)];
    for (const Arg& name : names) kept.emplace_back(name.text());
  });
  const Arg* opsets = program.extras.Find(kOpsets);
  const std::vector<std::string> paths = SamplePaths(module.convention());
  const auto guard = [&](const Expr& each) { return Quoted(PrintGuard(each, paths)); };

  std::string out = R"({"graph_module":{"graph":)";
  const WrittenGraph graph = AppendGraph(out, module, context);
  Append(out, R"(,"signature":)", SignatureJson(module, graph), R"(,"module_call_graph":)",
         CallsJson(program, graph), ",", ModuleMetadataJson(module.meta(), context),
         R"(},"opset_version":)", ArgJson(opsets != nullptr ? *opsets : Dict{{"aten", kAtenOpset}}),
         R"(,"range_constraints":)", RangesJson(program.ranges), R"(,"schema_version":{"major":)",
         kSchemaMajor, R"(,"minor":)", kSchemaMinor, R"(},"verifiers":)",
         ListJson(program.dialects, Quoted), R"(,"torch_version":)", Quoted(kTorchVersion),
         R"(,"guards_code":)", ListJson(program.guards, guard), "}");
  return out;
}

}  // namespace

std::vector<std::string> WriteProgram(const Program& program, ZipWriter::Sink sink,
                                      bool with_data) {
  // What may be refused comes before the weights, which may take minutes.
  WriteContext context;
  const std::string model = ModelJson(program, context);
  const std::string samples = program.has_sample_inputs ? SampleInputs(*program.module) : "";

  ZipWriter zip("model", std::move(sink));
  zip.Add("archive_format", "pt2");
  zip.Add("archive_version", "0");
  zip.Add(".data/version", "6\n");
  zip.Add("byteorder", "little");
  zip.Add("models/model.json", model);
  zip.Add("data/sample_inputs/model.pt", samples);
  ForEachEntry(program.extras.Get(kExtraFiles), [&](std::string_view name, const Arg& contents) {
    zip.Add(Cat("extra/", name), contents.text());
  });
  WriteWeights(zip, *program.module, with_data);
  zip.Finish();
  return {context.dropped_meta.begin(), context.dropped_meta.end()};
}

}  // namespace fxir::internal::pt2
