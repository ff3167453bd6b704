// Each statement is parsed into a description of its node, which is then appended under exactly the
// name that the text gives. A line with a user count was printed by FX, and is read more leniently.

#include "fxir/serialization/internal/text/graph_reader.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/internal/interrupt.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/new_nodes.h"
#include "fxir/serialization/internal/text/printed_names.h"

namespace fxir::internal::text {
namespace {

constexpr size_t npos = std::string_view::npos;

// In the order of Op.
constexpr std::string_view kOpNames[] = {"placeholder", "get_attr",    "call_function",
                                         "call_method", "call_module", "output"};

std::string_view ConsumeNodeName(std::string_view& rest) {
  rest.remove_prefix(1);
  return ConsumeWord(rest);
}

std::string_view WithoutUserCount(std::string_view text) {
  const size_t open = text.rfind('[');
  const bool has_count = open != npos && text.ends_with(']') && HasUserCount(text.substr(open));
  return has_count ? Trim(text.substr(0, open)) : text;
}

// An unquoted target may hold anything, so it ends at the first `]` that a node could go on from.
size_t FindTargetEnd(std::string_view text) {
  for (size_t end = text.find(']'); end != npos; end = text.find(']', end + 1)) {
    std::string_view rest = text.substr(end + 1);
    if (Consume(rest, "(") || Consume(rest, "{") || rest.empty()) return end;
  }
  return text.find(']');
}

// Takes `[target=...]`. A function that is known only as `<function f at 0x...>` gets a stand-in.
std::string ConsumeTarget(std::string_view& rest, Op op, PieceReader& reader, Arg& callable) {
  for (const std::string_view token : {"[", "target", "="}) Expect(rest, token);
  rest = Trim(rest);
  const size_t quoted = rest.empty() ? 0 : QuotedLength(rest, 0);
  const std::string_view text = rest.substr(0, quoted > 0 ? quoted : FindTargetEnd(rest));
  if (text.size() == rest.size()) FailExpecting("a target and ']'", rest);
  rest.remove_prefix(text.size());
  Expect(rest, "]");
  if (quoted > 0) return reader.ReadString(text);
  if (text.empty()) Fail(text, "the target is missing");
  if (const size_t end = text.find('\n'); end != npos) FailExpecting("']'", text.substr(end));
  if (op != Op::kCallFunction) return std::string(text);

  std::string target = ModernTarget(text);
  if (target.starts_with('<') && target.ends_with('>')) callable = reader.Read(text);
  return target;
}

// Its equation is one string, even where it looks like several: `ij, jk`.
bool IsEinsum(std::string_view target) { return target.find("einsum") != npos; }

// Inductor lists what a kernel reads under this opcode, even where the kernel also computes it.
constexpr std::string_view kKernelInput = "PlaceHolder";

std::vector<Statement> WithoutRepeatedInputs(std::span<const Statement> statements) {
  const auto is_input = [](std::string_view text) {
    return text.find(Cat(kKernelInput, "[")) != npos;
  };
  absl::flat_hash_set<std::string_view> defined;
  for (auto [kind, text] : statements) {
    if (kind == Statement::Kind::kNode && !is_input(text)) defined.insert(ConsumeNodeName(text));
  }
  std::vector<Statement> kept;
  for (const Statement& statement : statements) {
    std::string_view text = statement.text;
    if (!is_input(text) || defined.insert(ConsumeNodeName(text)).second) kept.push_back(statement);
  }
  return kept;
}

// A text that FX printed may stop where its last line still reads well: before a call's arguments,
// or at `return add` where the result is `add_1`, which the user count gives away.
void RefuseCutEnd(std::span<const Statement> statements) {
  std::string_view last = statements.back().text;
  if (HasUserCount(last) && last.find("= call_") != npos && last.ends_with(']')) {
    Fail(last.substr(last.size()), "this line is cut short before its arguments");
  }
  if (statements.size() < 2 || !Consume(last, "return ")) return;
  std::string_view node = statements[statements.size() - 2].text;
  if (!HasUserCount(node) || node.find("users=0]") != npos) return;
  const std::string_view name = ConsumeNodeName(node);
  if (name.starts_with(last) && name != last) {
    Fail(last, Cat("this line may be cut short: FX counts a user of '", name, "', which has none"));
  }
}

// `(path, class)` or `(key, path, class)`.
ScopeFrame FrameOf(const Arg& frame, std::string_view at) {
  if (!frame.is_sequence() || frame.size() < 2 || frame.size() > 3) {
    Fail(at, "a scope is a list of (path, class) or (key, path, class)");
  }
  const Arg type = frame[frame.size() - 1];
  ScopeFrame read{.key = std::string(frame[0].text()),
                  .path = std::string(frame[frame.size() - 2].text()),
                  .type = "",
                  .type_is_text = type.is_string()};
  if (!type.is_none()) read.type = type.is_string() ? type.text() : type.reference().str();
  return read;
}

// Returns whether either was given.
bool TakeModuleAndSchema(Options& options, PieceReader& reader, TargetDetails& details) {
  const std::optional<std::string_view> module = options.Take("module");
  const std::optional<std::string_view> schema = options.Take("schema");
  if (module) details.module = reader.ReadString(*module);
  if (schema) details.schema = reader.ReadString(*schema);
  return module || schema;
}

}  // namespace

struct GraphReader::ParsedNode {
  std::string_view name{};  // Empty for a `return` that gives none.
  Op op = Op::kOutput;
  std::string target = "output";
  TargetDetails details{};
  bool has_own_details = false;
  std::vector<Arg> args{};
  std::vector<Kwarg> kwargs{};
  Meta meta{};
  std::optional<InputContract> contract{};
  std::optional<InputSpec> spec{};
};

void GraphReader::DeclareFunction(const std::string& name, std::string_view rest) {
  PieceReader reader(names_, rest);
  Options options(reader.scanner(), rest);
  ExpectEnd(rest);
  TakeModuleAndSchema(options, reader, functions_[name]);
  options.Finish();
}

void GraphReader::Read(std::span<const Statement> statements, Graph& graph) {
  std::vector<Statement> kernel;
  if (listing_.is_kernel) statements = kernel = WithoutRepeatedInputs(statements);
  names_.nodes.clear();
  names_.nodes.reserve(statements.size());
  for (auto [kind, text] : statements) {
    if (kind == Statement::Kind::kNode) names_.nodes.emplace(ConsumeNodeName(text), nullptr);
  }
  // In a fragment that FX printed, a name that no line defines was cut off. Elsewhere it is a slip.
  const bool is_cut = !listing_.has_header || listing_.is_kernel || !listing_.gap.empty();
  MissingInputs missing;
  const auto add_input = [&](std::string_view name) { return missing.Add(graph, name, name); };
  bool is_printed = false;
  InterruptCheck interrupt;
  for (const Statement& statement : statements) {
    interrupt.Tick();
    const bool is_node = statement.kind == Statement::Kind::kNode;
    is_printed |= is_node && HasUserCount(statement.text);
    if (is_printed && is_cut) names_.add_input = add_input;
    Located(statement.text, [&] {
      Append(is_node              ? ReadNode(statement.text)
             : listing_.is_kernel ? ReadKernelResults(statement.text)
                                  : ReadReturn(statement.text),
             graph);
    });
  }
  if (is_printed) {
    RefuseCutEnd(statements);
    const bool is_root = statements.data() == listing_.statements.data();
    WarnOfCuts(graph, statements[0].text, is_root ? listing_.gap : "", missing, warnings_);
  }
  names_.add_input = nullptr;
  names_.nodes.clear();
}

// `return %add,%buf1`. A buffer that no node of the kernel is known by is left out.
GraphReader::ParsedNode GraphReader::ReadKernelResults(std::string_view text) {
  Expect(text, "return");
  std::vector<Arg> results;
  while (Consume(text, "%")) {
    const std::string_view name = ConsumeWord(text);
    if (const auto found = names_.nodes.find(name); found != names_.nodes.end()) {
      results.emplace_back(found->second);
    } else {
      warnings_.push_back(
          {name.data(), Cat("the result '", name, "' is no node, and is left out")});
    }
    Consume(text, ",");
  }
  ExpectEnd(text);
  return {.args = {Tuple(results)}};
}

GraphReader::ParsedNode GraphReader::ReadNode(std::string_view text) {
  const bool printed = HasUserCount(text);
  PieceReader reader(names_, text, printed);
  std::string_view rest = text;
  ParsedNode parsed{.name = ConsumeNodeName(rest)};
  if (Consume(rest, ":")) {
    const size_t end = reader.scanner().Find(rest, "=");
    if (end == npos) FailExpecting("'= opcode[target=...]'", rest.substr(rest.size()));
    const std::string_view type = WithoutUserCount(Trim(rest.substr(0, end)));
    if (std::string_view value = type; Consume(value, "Tensor \"")) {
      annotations_.Read(type.substr(type.find('"')), parsed.meta);
    } else if (listing_.is_kernel && type == "Tensor") {
      // Inductor writes that where it knows no layout.
    } else if (!type.empty() && reader.IsValue(type)) {
      parsed.meta.value = reader.ReadValue(type);
    } else {
      parsed.meta.type.text = std::string(type);
    }
    rest.remove_prefix(end);
  }
  Expect(rest, "=");
  const std::string_view op = ConsumeWord(rest);
  parsed.op = op == kKernelInput ? Op::kPlaceholder
                                 : static_cast<Op>(PieceReader::ReadChoice(op, kOpNames));
  parsed.target = ConsumeTarget(rest, parsed.op, reader, parsed.details.callable);
  if (printed && ReadPrintedArguments(rest, parsed)) return parsed;

  ReadArguments(rest, reader, parsed);
  Options options(reader.scanner(), rest);
  ExpectEnd(rest);
  ReadOptions(options, reader, parsed);
  return parsed;
}

// FX's line is cut at its fixed words first, so that stray brackets in a string stay in it.
bool GraphReader::ReadPrintedArguments(std::string_view rest, ParsedNode& parsed) {
  if (std::string_view value = rest; Consume(value, "(default=") && value.ends_with(')')) {
    value.remove_suffix(1);
    parsed.args = {PieceReader(names_, value, /*printed=*/true).ReadStr(value)};
    return true;
  }
  constexpr std::string_view kMiddle = "), kwargs = {";
  if (!Consume(rest, "(args = (") || !rest.ends_with("})")) return false;
  const size_t middle = rest.rfind(kMiddle);
  if (middle == npos) return false;
  rest.remove_suffix(2);
  const std::string_view args = rest.substr(0, middle);
  const std::string_view kwargs = rest.substr(middle + kMiddle.size());
  parsed.args = PieceReader(names_, args, /*printed=*/true)
                    .ReadItems(args, Words::kStrings, IsEinsum(parsed.target));
  parsed.kwargs = PieceReader(names_, kwargs, /*printed=*/true).ReadKwargs(kwargs);
  return true;
}

void GraphReader::ReadArguments(std::string_view& rest, PieceReader& reader, ParsedNode& parsed) {
  const Scanner& scanner = reader.scanner();
  const std::string_view group = scanner.ConsumeGroup(rest, '(');
  if (group.empty()) return;
  std::string_view inside = Inside(group);
  if (parsed.op == Op::kPlaceholder && Consume(inside, "default")) {
    Expect(inside, "=");
    parsed.args = {reader.ReadStr(Trim(inside))};
    return;
  }
  if (Consume(inside, "args")) {
    Expect(inside, "=");
    parsed.args = reader.ReadItems(Inside(scanner.ExpectGroup(inside, '(')), Words::kStrings,
                                   IsEinsum(parsed.target));
    Consume(inside, ",");
  }
  if (Consume(inside, "kwargs")) {
    Expect(inside, "=");
    parsed.kwargs = reader.ReadKwargs(Inside(scanner.ExpectGroup(inside, '{')));
    Consume(inside, ",");
  }
  if (!Trim(inside).empty()) FailExpecting("'args = (...)' or 'kwargs = {...}'", inside);
}

GraphReader::ParsedNode GraphReader::ReadReturn(std::string_view text) {
  Expect(text, "return");
  text = Trim(text);
  PieceReader reader(names_, text);
  // The options are the first `{...}` outside brackets that the result comes before.
  size_t end = 0;
  do {
    end += std::max<size_t>(reader.scanner().Group(text.substr(end)).size(), 1);
  } while (end < text.size() && !(text[end] == '{' && text[end - 1] == ' '));
  end = std::min(end, text.size());

  ParsedNode parsed{.args = {reader.Read(Trim(text.substr(0, end)), Words::kNodes)}};
  std::string_view rest = text.substr(end);
  Options options(reader.scanner(), rest);
  ExpectEnd(rest);
  parsed.name = options.Take("name").value_or("");
  if (const auto value = options.Take("value")) parsed.meta.value = reader.ReadValue(*value);
  ReadOptions(options, reader, parsed);
  return parsed;
}

void GraphReader::ReadOptions(Options& options, PieceReader& reader, ParsedNode& parsed) {
  if (const auto text = options.Take("callable")) parsed.details.callable = reader.Read(*text);
  parsed.has_own_details = TakeModuleAndSchema(options, reader, parsed.details);
  if (const auto text = options.Take("contract")) parsed.contract = reader.ReadContract(*text);
  if (const auto text = options.Take("input")) {
    const std::optional<InputKind> kind = ParseInputKind(*text);
    if (!kind) FailExpecting("a kind of input, such as user, parameter or buffer", *text);
    const auto path = options.Take("path");
    parsed.spec = InputSpec{*kind, path ? reader.ReadString(*path) : ""};
  }
  Meta& meta = parsed.meta;
  if (options.TakeFlag("example_value")) meta.value_key = ValueKey::kExampleValue;
  if (const auto text = options.Take("type")) meta.type.text = reader.ReadString(*text);
  if (const auto text = options.Take("scope")) meta.scope = ReadScope(*text, reader);
  if (const auto text = options.Take("trace")) meta.stack_trace = ReadTrace(*text, reader);
  if (const auto text = options.Take("meta")) meta.extra = reader.ReadMetadata(*text);
  options.Finish();
}

Scope GraphReader::ReadScope(std::string_view text, PieceReader& reader) {
  Scope& scope = scopes_[text];
  if (!scope.empty()) return scope;
  const Arg list = reader.ReadShared(text);
  if (!list.is_sequence()) FailExpecting("a list of (path, class)", text);
  std::vector<ScopeFrame> frames;
  for (const Arg& frame : list)
    frames.push_back(Located(text, [&] { return FrameOf(frame, text); }));
  return scope = Scope(std::move(frames));
}

SharedText GraphReader::ReadTrace(std::string_view text, PieceReader& reader) {
  SharedText& trace = traces_[text];
  if (!trace.empty()) return trace;
  const Arg string = reader.ReadShared(text);
  if (!string.is_string()) FailExpecting("a string", text);
  return trace = std::string(string.text());
}

void GraphReader::Append(ParsedNode parsed, Graph& graph) {
  std::optional<Name> name;
  if (!parsed.name.empty()) {
    name = Located(parsed.name, [&] { return ParseName(graph, parsed.name); });
    if (IsNameTaken(graph, *name)) Fail(parsed.name, Cat("'%", parsed.name, "' is defined twice"));
  }
  if (parsed.op == Op::kCallFunction && parsed.details.callable.is_none() &&
      !parsed.has_own_details) {
    const auto declared = functions_.find(parsed.target);
    if (declared != functions_.end()) parsed.details = declared->second;
  }
  const Target target = graph.Intern(parsed.target, std::move(parsed.details));
  Node* node = AppendWithArguments(graph, parsed.op, target, parsed.args, parsed.kwargs, name);
  if (parsed.meta != Meta()) ShareMeta(node, std::make_shared<const Meta>(std::move(parsed.meta)));
  if (name) names_.nodes[parsed.name] = node;
  if (parsed.contract) {
    node->SetContract(*parsed.contract);
    stated_contracts_.insert(node);
  }
  if (parsed.spec) {
    node->SetInputSpec(*parsed.spec);
    stated_specs_.insert(node);
  }
}

void GraphReader::AddImpliedSpecs(GraphModule& root) const {
  for (const auto& [node, kind] : InputKindsFromNames(root)) {
    if (!stated_specs_.contains(node)) node->SetInputSpec({kind});
  }
}

void GraphReader::AddImpliedContracts(GraphModule& gm) const {
  for (const auto& [node, contract] : ContractsFromChecks(gm)) {
    if (!stated_contracts_.contains(node)) node->SetContract(contract);
  }
}

}  // namespace fxir::internal::text
