// Builds a module from a file: the frame is checked, then the sizes, and only then is anything
// made.

#include <google/protobuf/arena.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/lint.h"
#include "fxir/ir/internal/records.h"
#include "fxir/serialization/internal/codec.h"
#include "fxir/serialization/internal/expansion.h"
#include "fxir/serialization/internal/table_reader.h"
#include "fxir/serialization/internal/wire.h"

namespace fxir::internal {
namespace {

// What an entry of a file's table became in the graph that last used it.
template <typename T>
struct Interned {
  const Graph* graph = nullptr;
  std::optional<T> handle;
};

// Parses the names of one target's nodes, which mostly differ only in their suffix.
class NameReader {
 public:
  Name Read(Graph& graph, std::string_view text) {
    if (const std::optional<uint32_t> suffix = SuffixAfterPrefix(text)) return {base_, *suffix};
    const Name name = ParseName(graph, text);
    if (name.suffix != Name::kNoSuffix) {
      prefix_ = text.substr(0, text.rfind('_') + 1);
      base_ = name.base;
    }
    return name;
  }

 private:
  // Only a plain one: it has no leading zero, and too few digits to overflow.
  std::optional<uint32_t> SuffixAfterPrefix(std::string_view text) const {
    constexpr size_t kMostDigits = 9;
    if (prefix_.empty() || !Consume(text, prefix_)) return std::nullopt;
    if (text.empty() || text.size() > kMostDigits || text[0] == '0') return std::nullopt;
    uint32_t suffix = 0;
    for (const char digit : text) {
      if (digit < '0' || digit > '9') return std::nullopt;
      suffix = 10 * suffix + (digit - '0');
    }
    return suffix;
  }

  std::string_view prefix_;  // `relu_`, of the last name that had a suffix.
  uint32_t base_ = 0;
};

struct TargetInGraph {
  Target target;
  NameReader names{};
};

CallingConvention::Kind ReadConventionKind(v1::CallingConvention::Kind kind) {
  switch (kind) {
    case v1::CallingConvention::PYTREE:
      return CallingConvention::Kind::kPytree;
    case v1::CallingConvention::BOXED:
      return CallingConvention::Kind::kBoxed;
    case v1::CallingConvention::CUSTOM:
      return CallingConvention::Kind::kCustom;
    case v1::CallingConvention::PLAIN:
      break;
  }
  return CallingConvention::Kind::kPlain;
}

// Adding to a module takes a path, and replaces what is there; a file gives new, plain names.
const std::string& NewName(const Module& module, const std::string& name) {
  if (name.empty() || name.find('.') != name.npos) {
    ThrowMalformed(Cat("the name '", name, "' is empty or holds a dot"));
  }
  if (module.Contains(name)) ThrowMalformed(Cat("'", name, "' is given twice"));
  return name;
}

class ModuleReader {
 public:
  // MinimumFileSize must have accepted the tables and graphs.
  ModuleReader(const v1::File& file, std::span<const std::string_view> graphs,
               const OpenWeights& open)
      : file_(file),
        graphs_(graphs),
        tables_(file, open),
        modules_(file.modules_size()),
        targets_(file.targets_size()),
        skeletons_(file.arguments_size()) {}

  std::shared_ptr<GraphModule> ReadRoot() {
    // Parents first, so that adding a child has no subtree to search for a cycle.
    const std::shared_ptr<Module> root = ModuleAt(0);
    while (!unread_.empty()) {
      const uint32_t index = unread_.back();
      unread_.pop_back();
      ReadEntry("modules", index, file_.modules(static_cast<int>(index)),
                [&](const v1::Module& message) { ReadModule(message, *modules_[index]); });
    }
    // The input checks lie in a submodule, so contracts come last.
    for (int index = 0; index < file_.modules_size(); ++index) {
      if (modules_[index] == nullptr || modules_[index]->as_graph_module() == nullptr) continue;
      ReadEntry("modules", index, file_.modules(index), [&](const v1::Module& message) {
        GraphModule& gm = *modules_[index]->as_graph_module();
        ReadSignature(message.graph_module(), /*is_root=*/index == 0, gm);
        ReadContracts(message.graph_module(), gm);
      });
    }
    return std::static_pointer_cast<GraphModule>(root);
  }

 private:
  // Empty at first, until its turn comes in `unread_`.
  const std::shared_ptr<Module>& ModuleAt(uint32_t index) {
    if (modules_[index] == nullptr) {
      const bool has_graph = file_.modules(static_cast<int>(index)).has_graph_module();
      modules_[index] = has_graph ? GraphModule::Create() : Module::Create();
      unread_.push_back(index);
    }
    return modules_[index];
  }

  void ReadModule(const v1::Module& message, Module& module) {
    module.set_type(ReadReference(message.type()));
    module.set_training(message.training());
    module.set_is_snapshot(message.is_snapshot());
    ReadWeights(message, module);
    for (const v1::Module::Child& child : message.children()) {
      module.AddSubmodule(NewName(module, Known(child).name()), ModuleAt(child.module()));
    }
    module.settings() = tables_.ReadAttributes(message.settings());
    module.hooks() = tables_.ReadAttributes(message.hooks());
    module.meta() = tables_.ReadAttributes(message.meta());
    if (GraphModule* gm = module.as_graph_module()) ReadGraphModule(message.graph_module(), *gm);
  }

  void ReadWeights(const v1::Module& message, Module& module) const {
    for (const v1::Attribute& entry : message.parameters()) {
      module.AddParameter(NewName(module, Known(entry).name()), tables_.constant(entry.value()));
    }
    const absl::flat_hash_set<std::string> transient(message.non_persistent().begin(),
                                                     message.non_persistent().end());
    for (const v1::Attribute& entry : message.buffers()) {
      module.AddBuffer(NewName(module, Known(entry).name()), tables_.constant(entry.value()),
                       /*persistent=*/!transient.contains(entry.name()));
    }
    for (const std::string& name : message.non_persistent()) {
      if (!module.buffers().Contains(name)) {
        ThrowMalformed(Cat("'", name, "' is listed as non-persistent, but is no buffer"));
      }
    }
  }

  void ReadGraphModule(const v1::GraphModule& message, GraphModule& gm) {
    gm.set_name(Known(message).name());
    gm.set_is_bare(message.is_bare());
    gm.set_convention(ReadConvention(message.convention()));
    ReadGraph(graphs_[message.graph()], gm.graph());
  }

  void ReadContracts(const v1::GraphModule& message, GraphModule& gm) const {
    for (const auto& [node, contract] : ContractsFromChecks(gm)) node->SetContract(contract);
    ForEachEntry(message.contracts(), gm, "contracts", [&](const auto& entry, Node* node) {
      node->SetContract(tables_.ReadContract(entry));
    });
  }

  // The schema's kinds have the numbers of ours.
  static void ReadSignature(const v1::GraphModule& message, bool is_root, GraphModule& gm) {
    if (is_root) {
      for (const auto& [node, kind] : InputKindsFromNames(gm)) node->SetInputSpec({kind});
    }
    ForEachEntry(message.input_specs(), gm, "specs", [](const auto& entry, Node* node) {
      node->SetInputSpec({static_cast<InputKind>(Known(entry).kind()), entry.path()});
    });
    std::vector<OutputSpec> outputs;
    for (const v1::OutputSpec& entry : message.output_specs()) {
      outputs.push_back({static_cast<OutputKind>(Known(entry).kind()), entry.target()});
    }
    gm.set_output_specs(std::move(outputs));
  }

  // Calls `read` with each entry and the placeholder that it names.
  template <typename Entries, typename Read>
  static void ForEachEntry(const Entries& entries, GraphModule& gm, std::string_view what,
                           const Read& read) {
    if (entries.empty()) return;
    absl::flat_hash_map<std::string, Node*> placeholders;
    for (Node* node : gm.graph().FindNodes(Op::kPlaceholder)) placeholders[node->name()] = node;
    for (const auto& entry : entries) {
      const auto found = placeholders.extract(entry.placeholder());
      if (!found) {
        ThrowMalformed(Cat("'", entry.placeholder(), "' has two ", what, ", or is no placeholder"));
      }
      read(entry, found.mapped());
    }
  }

  CallingConvention ReadConvention(const v1::CallingConvention& message) const {
    CallingConvention convention{.kind = ReadConventionKind(Known(message).kind()),
                                 .in_spec = ReadTreeSpec(message.in_spec())};
    convention.arg_names.assign(message.arg_names().begin(), message.arg_names().end());
    if (message.has_out_spec()) convention.out_spec = ReadTreeSpec(message.out_spec());
    if (message.has_custom()) convention.custom = tables_.constant(message.custom());
    return convention;
  }

  TreeSpec ReadTreeSpec(const v1::TreeSpec& message) const {
    TreeSpec spec;
    if (Known(message).has_type()) spec.type = tables_.constant(message.type());
    if (message.has_context()) spec.context = tables_.constant(message.context());
    for (const v1::TreeSpec& child : message.children()) {
      spec.children.push_back(ReadTreeSpec(child));
    }
    return spec;
  }

  void ReadGraph(std::string_view bytes, Graph& graph) {
    std::vector<Node*> nodes;
    std::vector<Node*> operands;
    for (NodeRecord record; !bytes.empty();) {
      TakeNode(bytes, record);
      operands.clear();
      for (uint32_t input : record.inputs) operands.push_back(nodes[input]);
      try {
        auto& [target, names] = TargetIn(graph, record.target);
        const Skeleton* skeleton = SkeletonIn(graph, record.arguments);
        nodes.push_back(AppendNode(graph, record.op, target, skeleton, operands,
                                   names.Read(graph, record.name)));
      } catch (const Error& error) {
        throw Error(error.code(), Cat("node '", record.name, "': ", error.what()),
                    std::string(record.name));
      }
      if (record.meta) ShareMeta(nodes.back(), tables_.meta(*record.meta));
    }
  }

  TargetInGraph& TargetIn(Graph& graph, uint32_t index) {
    if (targets_[index].graph != &graph) {
      const NamedTarget& target = tables_.target(index);
      targets_[index] = {&graph, TargetInGraph{graph.Intern(target.name, target.details)}};
    }
    return *targets_[index].handle;
  }

  const Skeleton* SkeletonIn(Graph& graph, uint32_t index) {
    if (skeletons_[index].graph != &graph) {
      const Arguments& arguments = tables_.arguments(index);
      skeletons_[index] = {&graph, InternSkeleton(graph, arguments.args, arguments.kwargs)};
    }
    return *skeletons_[index].handle;
  }

  const v1::File& file_;
  const std::span<const std::string_view> graphs_;
  const TableReader tables_;
  std::vector<std::shared_ptr<Module>> modules_;
  std::vector<uint32_t> unread_;
  std::vector<Interned<TargetInGraph>> targets_;
  std::vector<Interned<const Skeleton*>> skeletons_;
};

}  // namespace

std::shared_ptr<GraphModule> Decode(std::string_view bytes, const OpenWeights& open) {
  MakeStringDefaults();
  google::protobuf::ArenaOptions options;
  options.max_block_size = size_t{64} << 10;
  google::protobuf::Arena arena(options);
  v1::File& file = *google::protobuf::Arena::Create<v1::File>(&arena);
  const std::vector<std::string_view> graphs = SplitFile(bytes, file);
  if (file.modules().empty() || !file.modules(0).has_graph_module()) {
    ThrowMalformed("it has no root: the first of its modules must have a graph");
  }
  if (bytes.size() < MinimumFileSize(file, graphs)) {
    throw Error(ErrorCode::kLimitExceeded,
                Cat("its ", bytes.size(), " bytes expand past the limit of 32 MiB plus 256 times ",
                    "a file's size; a program that means this must fill File.padding"));
  }

  std::shared_ptr<GraphModule> gm = ModuleReader(file, graphs, open).ReadRoot();
  LintAllButConventions(*gm);
  AcceptRecords(*gm);
  return gm;
}

}  // namespace fxir::internal
