// Definitions are declared first, so that any line may refer to them. Then the table and the graphs
// are read in order.

#include "fxir/serialization/internal/text/module_reader.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/serialization/internal/text/exact_writer.h"
#include "fxir/serialization/internal/text/graph_reader.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/piece_reader.h"

namespace fxir::internal::text {
namespace {

constexpr size_t npos = std::string_view::npos;

enum class Role : uint8_t { kGraph, kModule, kParameter, kBuffer, kTransientBuffer, kSetting };
constexpr std::string_view kRoleNames[] = {"graph",  "module",           "parameter",
                                           "buffer", "transient_buffer", "setting"};

// `@stem.0 = module torch.nn.ReLU()`
struct Definition {
  explicit Definition(std::string_view statement) : text(statement), body(statement.substr(1)) {
    std::optional<std::string> path = ConsumePath(body);
    if (!path) FailExpecting("a name", text.substr(1));
    name = *std::move(path);
    Expect(body, "=");
    if (sigil() == '@')
      role = static_cast<Role>(PieceReader::ReadChoice(ConsumeWord(body), kRoleNames));
    if (sigil() == '$') Expect(body, "symbol");
    if (sigil() == '&') Expect(body, "function");
    body = Trim(body);
  }

  char sigil() const { return text[0]; }
  std::string key() const { return Cat(text.substr(0, 1), name); }

  std::string_view text;
  std::string_view body;
  std::string name;
  Role role = Role::kSetting;  // Of an entry of the table.
};

class ModuleReader {
 public:
  ModuleReader(const Listing& listing, Warnings& warnings)
      : listing_(listing), graph_reader_(names_, listing, warnings) {}

  std::shared_ptr<GraphModule> Read() {
    std::span<const Statement> rest = listing_.statements;
    for (const Statement& statement : rest) {
      if (statement.is_definition())
        Located(statement.text, [&] { Declare(Definition(statement.text)); });
    }
    root_->set_is_bare(true);
    Graph* graph = &root_->graph();
    while (!rest.empty()) {
      const auto nodes =
          static_cast<size_t>(std::ranges::find_if(rest, &Statement::is_definition) - rest.begin());
      if (nodes > 0) {
        graph_reader_.Read(rest.first(nodes), *graph);
      } else if (rest[0].text.starts_with('@')) {
        Located(rest[0].text, [&] { ReadEntry(Definition(rest[0].text), graph); });
      }
      rest = rest.subspan(std::max<size_t>(nodes, 1));
    }
    for (const Delegate& delegate : listing_.delegates) {
      Located(delegate.path, [&] { ReadDelegate(delegate); });
    }
    // The walk also refuses a table that nests too deeply.
    Located(listing_.start, [&] {
      root_->ForEachGraph(
          [&](const std::string&, GraphModule& gm) { graph_reader_.AddImpliedContracts(gm); });
      graph_reader_.AddImpliedSpecs(*root_);
      AcceptRecords(*root_);
    });
    return root_;
  }

 private:
  void ReadDelegate(const Delegate& delegate) {
    if (root_->Contains(delegate.path)) return;  // It is shown again at each use.
    const std::shared_ptr<GraphModule> module = GraphModule::Create();
    module->set_is_bare(true);
    if (!delegate.backend.empty()) module->meta().Set("backend_id", delegate.backend);
    graph_reader_.Read(delegate.statements, module->graph());
    root_->AddSubmodule(delegate.path, module);
  }

  // Makes a name known to the lines above it as well as those below.
  void Declare(const Definition& definition) {
    if (definition.role == Role::kGraph) return;
    if (!declared_.insert(definition.key()).second) FailAsRepeated(definition);
    if (definition.sigil() == '$') {
      names_.symbols[definition.name] =
          Expr(PieceReader(names_, definition.body).ReadSymbol(definition.name, definition.body));
    } else if (definition.sigil() == '&') {
      graph_reader_.DeclareFunction(definition.name, definition.body);
    } else if (definition.role != Role::kModule) {
      names_.constants[definition.key()].text = definition.body;
    }
  }

  [[noreturn]] static void FailAsRepeated(const Definition& definition) {
    Fail(definition.text, Cat("'", definition.key(), "' is defined twice"));
  }

  // A nested graph becomes the one that the nodes below go to.
  void ReadEntry(const Definition& entry, Graph*& graph) {
    if (!std::exchange(has_table_, true)) root_->set_is_bare(false);
    const std::string& path = entry.name;
    if (std::cmp_greater(std::ranges::count(path, '.'), kMaxModuleDepth)) {
      Fail(entry.text, Cat("modules may nest ", kMaxModuleDepth, " deep"),
           ErrorCode::kLimitExceeded);
    }
    const bool is_tie = entry.body.starts_with('@');
    if (entry.role == Role::kModule && !is_tie) return ReadModule(entry);
    if (path.empty() || root_->Contains(path)) FailAsRepeated(entry);

    if (entry.role == Role::kGraph) {
      if (entry.body != "():") FailExpecting("'():'", entry.body);
      graph = &root_->AddSubmodule(path, GraphModule::Create()).as_graph_module()->graph();
    } else if (entry.role == Role::kModule) {
      root_->AddSubmodule(path, FindTiedModule(entry.body));
    } else if (entry.role == Role::kParameter) {
      root_->AddParameter(path, ReadAttribute(entry));
    } else if (entry.role == Role::kSetting) {
      root_->AddSetting(path, ReadAttribute(entry));
    } else {
      root_->AddBuffer(path, ReadAttribute(entry), entry.role == Role::kBuffer);
    }
  }

  // A tensor is read through its own name, so that it is the one that other lines refer to.
  Arg ReadAttribute(const Definition& entry) {
    PieceReader reader(names_, entry.text);
    if (PieceReader::StartsTensor(entry.body)) {
      return reader.Read(Trim(entry.text.substr(0, reader.scanner().Find(entry.text, "="))));
    }
    return PieceReader(names_, entry.body).Read(entry.body);
  }

  std::shared_ptr<Module> FindTiedModule(std::string_view name) const {
    std::string_view rest = name.substr(1);
    const std::string path = ConsumePath(rest).value_or("");
    ExpectEnd(rest);
    const size_t dot = path.rfind('.');
    const Module* parent = root_->FindSubmodule(dot == npos ? "" : path.substr(0, dot));
    const auto* child = parent == nullptr ? nullptr : parent->children().Find(path.substr(dot + 1));
    if (child == nullptr) Fail(name, Cat("'", name, "' is no module of the lines above"));
    return *child;
  }

  // The module may be there already, as a graph or as the parent of an earlier line.
  void ReadModule(const Definition& entry) {
    Module* module = root_->FindSubmodule(entry.name);
    if (module == nullptr) module = &root_->AddSubmodule(entry.name, Module::Create());

    std::string_view rest = entry.body;
    PieceReader reader(names_, rest);
    size_t type_end = 0;
    while (type_end < rest.size() && rest[type_end] != '(' && rest[type_end] != '{') {
      type_end += std::max<size_t>(QuotedLength(rest, type_end), 1);
    }
    if (type_end > 0) module->set_type(reader.ReadReference(Trim(rest.substr(0, type_end))));
    rest.remove_prefix(type_end);
    if (const std::string_view group = reader.scanner().ConsumeGroup(rest, '('); !group.empty()) {
      for (const auto& [key, value] : reader.ReadSettings(Inside(group))) {
        module->settings().Set(key, value);
      }
    }

    Options options(reader.scanner(), rest);
    ExpectEnd(rest);
    module->set_training(!options.TakeFlag("eval"));
    module->set_is_snapshot(options.TakeFlag("snapshot"));
    if (const auto hooks = options.Take("hooks")) module->hooks() = reader.ReadMetadata(*hooks);
    if (const auto meta = options.Take("meta")) module->meta() = reader.ReadMetadata(*meta);
    if (GraphModule* owner = module->as_graph_module()) ReadGraphOptions(options, reader, *owner);
    options.Finish();
  }

  static void ReadGraphOptions(Options& options, PieceReader& reader, GraphModule& module) {
    module.set_is_bare(options.TakeFlag("bare"));
    if (const auto name = options.Take("name")) module.set_name(reader.ReadString(*name));
    CallingConvention convention;
    if (const auto kind = options.Take("convention")) {
      convention.kind =
          static_cast<CallingConvention::Kind>(PieceReader::ReadChoice(*kind, kConventionNames));
    }
    if (const auto text = options.Take("arg_names")) {
      const Arg names = reader.Read(*text);
      for (const Arg& name : ArgSpan(names)) convention.arg_names.emplace_back(name.text());
    }
    if (const auto spec = options.Take("in_spec")) convention.in_spec = reader.ReadSpec(*spec);
    if (const auto spec = options.Take("out_spec")) convention.out_spec = reader.ReadSpec(*spec);
    if (const auto custom = options.Take("custom")) convention.custom = reader.Read(*custom);
    module.set_convention(std::move(convention));
    if (const auto text = options.Take("outputs")) {
      module.set_output_specs(ReadOutputSpecs(reader.Read(*text), *text));
    }
  }

  static std::vector<OutputSpec> ReadOutputSpecs(const Arg& list, std::string_view text) {
    std::vector<OutputSpec> specs;
    for (const Arg& item : ArgSpan(list)) {
      const bool has_target = item.is_sequence() && item.size() == 2;
      const std::optional<OutputKind> kind = ParseOutputKind((has_target ? item[0] : item).text());
      if (!kind) FailExpecting("kinds of result, such as 'user' or ('buffer_mutation', 'b')", text);
      specs.push_back({*kind, std::string(has_target ? item[1].text() : "")});
    }
    return specs;
  }

  const Listing& listing_;
  std::shared_ptr<GraphModule> root_ = GraphModule::Create();
  bool has_table_ = false;
  absl::flat_hash_set<std::string> declared_;
  Names names_;
  GraphReader graph_reader_;
};

}  // namespace

std::shared_ptr<GraphModule> ReadListing(const Listing& listing, Warnings& warnings) {
  if (listing.error) throw SyntaxError(*listing.error);
  return ModuleReader(listing, warnings).Read();
}

}  // namespace fxir::internal::text
