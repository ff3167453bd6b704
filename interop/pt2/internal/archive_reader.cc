// Reads an archive's entries, and what its JSON says around the graph: the signature, the module
// call graph, ranges and guards.

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "fxir/interop/pt2/internal/archive.h"
#include "fxir/interop/pt2/internal/graph_reader.h"
#include "fxir/interop/pt2/internal/guard_text.h"
#include "fxir/interop/pt2/internal/input_paths.h"
#include "fxir/interop/pt2/internal/tree_specs.h"
#include "fxir/interop/pt2/internal/weights.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/tree_specs.h"

namespace fxir::internal::pt2 {
namespace {

[[noreturn]] void Malformed(const std::string& cause) { throw Error(ErrorCode::kMalformed, cause); }
[[noreturn]] void Unsupported(const std::string& cause) {
  throw Error(ErrorCode::kUnsupported, cause);
}

// ---- The entries.

[[noreturn]] void RefusePickled() {
  Unsupported(
      "it is from torch 2.8 or older, which pickled the weights. If you trust it, convert it with "
      "torch 2.9 or newer: torch.export.save(torch.export.load(OLD), NEW)");
}

void CheckFormat(ZipReader& zip) {
  if (zip.Contains("serialized_exported_program.json")) RefusePickled();
  if (!zip.Contains("archive_format")) {
    Malformed(!zip.Contains("data.pkl") ? "it is a zip archive, but not a .pt2 file"
              : zip.Contains("constants.pkl")
                  ? "it is not a .pt2 file but a TorchScript one; convert it with `python -m fxir "
                    "capture`"
                  : "it is not a .pt2 file but a checkpoint, which holds no graph");
  }
  const auto expect = [&](std::string_view name, std::string_view wanted) {
    const std::string found = zip.TakeText(name);
    if (found == wanted) return;
    Unsupported(
        Cat("its '", name, "' is '", found.substr(0, 20), "', and fxir reads '", wanted, "'"));
  };
  expect("archive_format", "pt2");
  expect("archive_version", "0");
  if (zip.Contains("byteorder")) expect("byteorder", "little");
  for (const std::string_view name : {".data/version", ".data/serialization_id"}) {
    if (zip.Contains(name)) zip.TakeText(name);  // These are about the zip, not the program.
  }
}

std::string ModelName(const ZipReader& zip) {
  if (!zip.NamesIn("data/aotinductor/").empty()) {
    Unsupported(
        "it holds AOTInductor's compiled code, in 'data/aotinductor/'; open the program "
        "that this was compiled from");
  }
  const std::vector<std::string> models = zip.NamesIn("models/");
  if (models.size() > 1) {
    Unsupported(Cat("it holds several programs (", absl::StrJoin(models, ", "),
                    "); save the one to read with torch.export.save"));
  }
  std::string_view name = models.empty() ? "" : std::string_view(models[0]);
  if (!Consume(name, "models/") || !name.ends_with(".json"))
    Malformed("it lacks 'models/model.json'");
  name.remove_suffix(std::string_view(".json").size());
  if (zip.Contains(Cat("data/weights/", name, ".pt"))) RefusePickled();
  return std::string(name);
}

void ReadExtraFiles(ZipReader& zip, Program& program) {
  constexpr std::string_view kFolder = "extra/";
  std::vector<Dict::Entry> files;
  for (const std::string& name : zip.NamesIn(kFolder)) {
    files.emplace_back(name.substr(kFolder.size()), Arg::Bytes(zip.TakeText(name)));
  }
  if (!files.empty()) program.extras.Set(kExtraFiles, Dict(files));
}

// ---- The signature.

Argument ReadSpecArgument(const Json& json) {
  using Kind = Argument::Kind;
  const Json choice = json.Choice();
  if (choice.key() == "as_tensor") return {Kind::kTensor, std::string(choice.Field("name").Text())};
  for (const auto& [key, kind] :
       {std::pair("as_sym_int", Kind::kSymInt), std::pair("as_sym_float", Kind::kSymFloat),
        std::pair("as_sym_bool", Kind::kSymBool)}) {
    if (choice.key() == key) return {kind, std::string(choice.Field("as_name").Text())};
  }
  return {Kind::kConstant, "", ReadScalar(choice)};
}

template <typename Kind>
struct Spec {
  Kind kind;
  std::string target;
  std::string name;  // Empty for a constant result.
  std::optional<bool> is_persistent{};
};

template <typename Kind>
Spec<Kind> ReadSpec(const Json& choice, std::span<const SpecForm<Kind>> forms) {
  const auto form = std::ranges::find(forms, choice.key(), &SpecForm<Kind>::key);
  if (form == forms.end()) choice.RefuseKey();
  if (form->kind == Kind::kUser)
    return {form->kind, "", ReadSpecArgument(choice.Field("arg")).name};
  const auto name_of = [](const Json& arg) { return std::string(arg.Field("name").Text()); };
  if (form->target_key.empty()) return {form->kind, "", name_of(choice.Field("arg"))};
  const auto [arg, target, persistent] = choice.Fields("arg", form->target_key, "persistent");
  if (form->key != "buffer" && !persistent.is_null()) persistent.RefuseKey();
  return {form->kind, std::string(target.Text()), name_of(arg),
          form->key == "buffer" ? std::optional(persistent.Bool()) : std::nullopt};
}

std::vector<Spec<InputKind>> ReadInputSpecs(const Json& list) {
  std::vector<Spec<InputKind>> specs;
  for (const Json& item : list.Items()) {
    const Json choice = item.Choice();
    if (choice.key() == "custom_obj") {
      Unsupported(Cat("the object '", choice.Fields("custom_obj_name", "arg")[0].Text(),
                      "' is held as a pickle, and fxir unpickles nothing"));
    }
    if (choice.key() == "constant_input") {  // The graph repeats its value.
      specs.push_back(
          {InputKind::kUser, "", std::string(choice.Fields("name", "value")[0].Text())});
    } else {
      specs.push_back(ReadSpec<InputKind>(choice, kInputForms));
    }
  }
  return specs;
}

void ApplyInputSpecs(const std::vector<Spec<InputKind>>& specs, GraphModule& module) {
  const std::vector<Node*> inputs = module.graph().FindNodes(Op::kPlaceholder);
  if (inputs.size() != specs.size()) {
    Malformed(Cat("the graph has ", inputs.size(), " inputs, and its signature ", specs.size()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]->name() != specs[i].name && !specs[i].name.empty()) {
      Malformed(Cat("input ", i, " is '", inputs[i]->name(), "' in the graph, and '", specs[i].name,
                    "' in its signature"));
    }
    inputs[i]->SetInputSpec({specs[i].kind, specs[i].target});
  }
}

void CheckPersistence(const std::vector<Spec<InputKind>>& specs, const GraphModule& module) {
  for (const Spec<InputKind>& spec : specs) {
    if (spec.is_persistent && *spec.is_persistent != IsPersistent(module, spec.target)) {
      Malformed(Cat("the signature and the weights differ on whether the buffer '", spec.target,
                    "' is persistent"));
    }
  }
}

void ReadOutputSpecs(const Json& list, GraphModule& module) {
  std::vector<OutputSpec> specs;
  for (const Json& item : list.Items()) {
    Spec<OutputKind> spec = ReadSpec<OutputKind>(item.Choice(), kOutputForms);
    specs.push_back({spec.kind, std::move(spec.target)});
  }
  const size_t count = module.graph().output_node()->arg(0).size();
  if (count != specs.size()) {
    Malformed(Cat("the graph has ", count, " results, and its signature ", specs.size()));
  }
  module.set_output_specs(std::move(specs));
}

// ---- The module call graph.

std::vector<std::string> ReadStrings(const Json& list) {
  std::vector<std::string> strings;
  for (const Json& item : list.OptionalItems()) strings.emplace_back(item.Text());
  return strings;
}

Arg StringList(const std::vector<std::string>& strings) {
  return List(strings.begin(), strings.end());
}

CallSignature ReadCallSignature(const Json& json) {
  const auto [inputs, outputs, in_spec, out_spec, names] =
      json.Fields("inputs", "outputs", "in_spec", "out_spec", "forward_arg_names");
  CallSignature signature{.in_spec = ReadTreeSpec(in_spec), .out_spec = ReadTreeSpec(out_spec)};
  for (const Json& input : inputs.Items()) signature.inputs.push_back(ReadSpecArgument(input));
  for (const Json& output : outputs.Items()) signature.outputs.push_back(ReadSpecArgument(output));
  if (!names.is_null()) signature.arg_names = ReadStrings(names);
  return signature;
}

void ReadCalls(const Json& list, Program& program) {
  for (const Json& entry : list.Items()) {
    const auto [path, signature] = entry.Fields("fqn", "signature");
    ModuleCall& call = program.calls.emplace_back(ModuleCall{std::string(path.Text())});
    if (!signature.is_null()) call.signature = ReadCallSignature(signature);
  }
  if (program.calls.empty() || !program.calls[0].path.empty() || !program.calls[0].signature) {
    Malformed("'module_call_graph' does not say how the program is called");
  }
  const CallSignature root = *std::move(program.calls[0].signature);
  program.calls.erase(program.calls.begin());

  if (!IsArgsAndKwargs(root.in_spec) ||
      !std::ranges::all_of(root.in_spec.children[1].context, &Arg::is_string)) {
    Malformed("'in_spec' is not a tuple of arguments and a dict of keyword arguments");
  }
  const GraphSignature signature = program.module->signature();
  const auto is_users = [](const auto& input) { return input.spec.kind == InputKind::kUser; };
  if (std::cmp_not_equal(CountLeaves(root.in_spec),
                         std::ranges::count_if(signature.inputs, is_users))) {
    Malformed("'in_spec' does not have a leaf for each of the user's inputs");
  }
  program.module->set_convention({.kind = CallingConvention::Kind::kPytree,
                                  .arg_names = root.arg_names.value_or(std::vector<std::string>()),
                                  .in_spec = root.in_spec,
                                  .out_spec = root.out_spec});
}

// ---- The rest.

// As torch does, this keeps them among the module's metadata.
TupleFields ReadTupleFields(const Json& table, GraphModule& module) {
  TupleFields fields;
  std::vector<Dict::Entry> entries;
  for (const Json& entry : table.OptionalEntries()) {
    const auto& names = fields[std::string(entry.key())] = ReadStrings(entry.Field("field_names"));
    entries.emplace_back(entry.key(), StringList(names));
  }
  if (!entries.empty()) module.meta().Set(table.key(), Dict(entries));
  return fields;
}

void KeepExtras(const Json& opsets, const ArgumentNames& argument_names, Program& program) {
  std::vector<Dict::Entry> entries;
  for (const Json& entry : opsets.Entries()) entries.emplace_back(entry.key(), entry.Int());
  if (Dict(entries) != Dict{{"aten", kAtenOpset}}) program.extras.Set(kOpsets, Dict(entries));
  entries.clear();
  for (const auto& [target, names] : argument_names)
    entries.emplace_back(target, StringList(names));
  if (!entries.empty()) program.extras.Set(kArgumentNames, Dict(entries));
}

// Before any other field, since another schema will have others.
void CheckVersion(const Json& root) {
  for (const Json& entry : root.Entries()) {
    if (entry.key() != "schema_version") continue;
    const auto [major, minor] = entry.Fields("major", "minor");
    if (major.Int() == kSchemaMajor) return;
    Unsupported(Cat("its schema is ", major.Int(), ".", minor.Int(), ", and fxir reads ",
                    kSchemaMajor, ".x"));
  }
  Malformed("'schema_version' is missing");
}

Program ReadModel(const Json& root, ZipReader& zip, std::string_view model) {
  CheckVersion(root);
  const auto [graph_module, opsets, ranges, version, verifiers, torch_version, guards] =
      root.Fields("graph_module", "opset_version", "range_constraints", "schema_version",
                  "verifiers", "torch_version", "guards_code");
  const auto [graph, signature, calls, metadata, tuple_fields] = graph_module.Fields(
      "graph", "signature", "module_call_graph", "metadata", "treespec_namedtuple_fields");
  const auto [inputs, outputs] = signature.Fields("input_specs", "output_specs");

  Program program{.module = GraphModule::Create(), .dialects = ReadStrings(verifiers)};
  if (program.dialects.empty()) program.dialects = {"ATEN"};  // torch's default.
  GraphModule& module = *program.module;
  const std::vector<Spec<InputKind>> specs = ReadInputSpecs(inputs);
  std::vector<std::string_view> names;
  for (const Spec<InputKind>& spec : specs) names.push_back(spec.name);
  ReadContext context{SymbolTable(ranges, InputSizes(graph))};
  ReadGraph(graph, names, context, module);
  ApplyInputSpecs(specs, module);
  ReadOutputSpecs(outputs, module);
  ReadCalls(calls, program);
  ReadWeights(zip, model, module);
  CheckPersistence(specs, module);

  program.ranges = context.symbols.Ranges();
  program.input_paths = InputPaths(module.convention(), ReadTupleFields(tuple_fields, module));
  for (const Json& guard : guards.OptionalItems()) {
    program.guards.push_back(ParseGuard(guard.Text(), program.input_paths));
  }
  if (!metadata.is_null() && !metadata.Field("custom").is_null()) {
    module.meta().Set("custom", ReadCustom(metadata.Field("custom")));
  }
  KeepExtras(opsets, context.argument_names, program);
  return program;
}

}  // namespace

Program ReadProgram(ZipReader& zip) {
  CheckFormat(zip);
  const std::string model = ModelName(zip);
  const std::string name = Cat("models/", model, ".json");
  const JsonDocument document(zip.TakeText(name), name);
  Program program = ReadModel(document.root(), zip, model);
  program.has_sample_inputs = zip.TakeStorage(Cat("data/sample_inputs/", model, ".pt"))->size() > 0;
  ReadExtraFiles(zip, program);
  if (const std::string_view left = zip.FirstUntaken(); !left.empty()) {
    Unsupported(Cat("fxir does not know what the entry '", left, "' is for"));
  }
  program.module->Lint();
  AcceptRecords(*program.module);
  return program;
}

}  // namespace fxir::internal::pt2
