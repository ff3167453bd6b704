// Writes a module as a file: the module table first, so that weights are named by their paths, and
// then the graphs.

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/id_map.h"
#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/node_map.h"
#include "fxir/serialization/internal/codec.h"
#include "fxir/serialization/internal/expansion.h"
#include "fxir/serialization/internal/table_writer.h"
#include "fxir/serialization/internal/wire.h"

namespace fxir::internal {
namespace {

// A file's index for each of a graph's targets or skeletons, by id.
class IndexCache {
 public:
  IndexCache(size_t id_bound, const Graph& graph) : indices_(id_bound, graph.size()) {}

  template <typename Add>
  uint32_t Get(uint32_t id, const Add& add) {
    std::optional<uint32_t>& index = indices_[id];
    if (!index) index = add();
    return *index;
  }

 private:
  IdMap<std::optional<uint32_t>> indices_;
};

bool IsWithin(std::string_view path, std::string_view parent) {
  return path.starts_with(parent) && (path.size() == parent.size() || path[parent.size()] == '.');
}

// A node that reaches what is at `path`: by naming it, or else a module around it. Null if none.
const Node* FindNodeReaching(const GraphModule& root, const std::string& path) {
  const Node* nearest = nullptr;
  size_t nearest_size = 0;
  root.ForEachGraph([&](const std::string& graph_path, const GraphModule& gm) {
    for (const Node* node : gm.graph().nodes()) {
      if (node->op() != Op::kCallModule && node->op() != Op::kGetAttr) continue;
      const std::string named = JoinPath(graph_path, node->target());
      if (named.size() > nearest_size && IsWithin(path, named)) {
        nearest = node;
        nearest_size = named.size();
      }
    }
  });
  return nearest;
}

v1::CallingConvention::Kind WriteConventionKind(CallingConvention::Kind kind) {
  switch (kind) {
    case CallingConvention::Kind::kPytree:
      return v1::CallingConvention::PYTREE;
    case CallingConvention::Kind::kBoxed:
      return v1::CallingConvention::BOXED;
    case CallingConvention::Kind::kCustom:
      return v1::CallingConvention::CUSTOM;
    case CallingConvention::Kind::kPlain:
      break;
  }
  return v1::CallingConvention::PLAIN;
}

class ModuleWriter {
 public:
  ModuleWriter(const GraphModule& root, v1::File& file, TableWriter& tables)
      : root_(root), file_(file), tables_(tables), stale_(root) {}

  // Fills File.modules, and returns the bytes of each graph.
  std::vector<std::string> Write() {
    std::vector<std::pair<std::string, const Module*>> modules;
    root_.ForEachModule([&](const std::string& path, const Module& module) {
      module_indices_.emplace(&module, modules.size());
      modules.emplace_back(path, &module);
    });
    for (const auto& [path, module] : modules) WriteModule(path, *module, *file_.add_modules());

    std::vector<std::string> graphs;
    for (const auto& [path, module] : modules) {
      if (const GraphModule* gm = module->as_graph_module()) {
        graphs.push_back(WriteGraph(path, gm->graph()));
      }
    }
    return graphs;
  }

 private:
  void WriteModule(const std::string& path, const Module& module, v1::Module& out) {
    WriteReference(module.type(), *out.mutable_type());
    if (!module.training()) out.set_training(false);
    if (module.is_snapshot()) out.set_is_snapshot(true);
    WriteState(path, "parameter", module.parameters(), *out.mutable_parameters());
    WriteState(path, "buffer", module.buffers(), *out.mutable_buffers());
    WriteState(path, "attribute", module.settings(), *out.mutable_settings());
    WriteState(path, "hooks", module.hooks(), *out.mutable_hooks());
    for (const auto& [name, buffer] : module.buffers()) {
      if (!module.IsPersistent(name)) out.add_non_persistent(name);
    }
    tables_.set_owner(JoinPath(path, "meta"));
    tables_.WriteMeta(module.meta(), *out.mutable_meta());
    for (const auto& [name, child] : module.children()) {
      v1::Module::Child& entry = *out.add_children();
      entry.set_name(name);
      entry.set_module(module_indices_.at(child.get()));
    }
    if (const GraphModule* gm = module.as_graph_module()) {
      WriteGraphModule(path, *gm, *out.mutable_graph_module());
    }
  }

  void WriteState(const std::string& path, std::string_view what, const Attributes& attributes,
                  TableWriter::AttributeList& out) {
    for (const auto& [name, value] : attributes) {
      tables_.set_owner(JoinPath(path, name));
      try {
        const uint32_t index = tables_.AddConstant(value);
        if (what == "parameter" || what == "buffer") CheckIsWeight(index);
        WriteAttribute(name, index, *out.Add());
      } catch (const Error& error) {
        RefuseModule(path, Cat(what, " '", name, "'"), JoinPath(path, name), error);
      }
    }
  }

  // A module takes any opaque handle for a weight, but only these kinds of portable form.
  void CheckIsWeight(uint32_t index) const {
    const v1::Constant& constant = file_.constants(static_cast<int>(index));
    if (!constant.has_tensor() && !constant.has_none() && !constant.has_object()) {
      throw Error(ErrorCode::kUnsupported,
                  "its portable form is not a tensor; make it an attribute");
    }
  }

  void WriteGraphModule(const std::string& path, const GraphModule& gm, v1::GraphModule& out) {
    out.set_graph(num_graphs_++);
    if (gm.name() != out.name()) out.set_name(gm.name());
    if (gm.is_bare()) out.set_is_bare(true);
    for (const Node* placeholder : PlaceholdersWithOwnContract(gm)) {
      tables_.WriteContract(*placeholder, *out.add_contracts());
    }
    WriteSignature(gm, /*is_root=*/path.empty(), out);
    if (gm.convention() == CallingConvention()) return;
    try {
      WriteConvention(gm.convention(), *out.mutable_convention());
    } catch (const Error& error) {
      RefuseModule(path, "calling convention", path, error);
    }
  }

  // The schema's kinds have the numbers of ours.
  static void WriteSignature(const GraphModule& gm, bool is_root, v1::GraphModule& out) {
    absl::flat_hash_map<const Node*, InputKind> implied;
    if (is_root) {
      for (const auto& [node, kind] : InputKindsFromNames(gm)) implied[node] = kind;
    }
    for (const auto& [node, spec] : gm.signature().inputs) {
      if (spec == InputSpec{implied[node]}) continue;
      v1::InputSpec& entry = *out.add_input_specs();
      entry.set_placeholder(node->name());
      entry.set_kind(static_cast<v1::InputSpec::Kind>(spec.kind));
      if (!spec.path.empty()) entry.set_path(spec.path);
    }
    for (const OutputSpec& spec : gm.output_specs()) {
      v1::OutputSpec& entry = *out.add_output_specs();
      entry.set_kind(static_cast<v1::OutputSpec::Kind>(spec.kind));
      if (!spec.target.empty()) entry.set_target(spec.target);
    }
  }

  void WriteConvention(const CallingConvention& convention, v1::CallingConvention& out) {
    out.set_kind(WriteConventionKind(convention.kind));
    for (const std::string& name : convention.arg_names) out.add_arg_names(name);
    WriteTreeSpec(convention.in_spec, *out.mutable_in_spec());
    if (convention.out_spec) WriteTreeSpec(*convention.out_spec, *out.mutable_out_spec());
    if (!convention.custom.is_none()) out.set_custom(tables_.AddConstant(convention.custom));
  }

  void WriteTreeSpec(const TreeSpec& spec, v1::TreeSpec& out) {
    if (!spec.type.is_none()) out.set_type(tables_.AddConstant(spec.type));
    if (!spec.context.is_none()) out.set_context(tables_.AddConstant(spec.context));
    for (const TreeSpec& child : spec.children) WriteTreeSpec(child, *out.add_children());
  }

  // The graph has passed Lint, so each node follows its inputs.
  std::string WriteGraph(const std::string& path, const Graph& graph) {
    constexpr size_t kUsualNodeSize = 32;
    std::string bytes;
    bytes.reserve(graph.size() * kUsualNodeSize);
    NodeMap<uint32_t> positions(graph);
    uint32_t position = 0;
    IndexCache targets(Access::State(graph).targets.size(), graph);
    IndexCache arguments(Access::State(graph).skeletons.size(), graph);
    NodeRecord record;
    std::string name;
    for (const Node* node : graph.nodes()) {
      SpellName(node, name);
      const auto add_part = [&](std::string_view part, const auto& add) {
        tables_.set_owner(JoinPath(path, name));
        try {
          return add();
        } catch (const Error& error) {
          RefuseNode(path, name, part, error);
        }
      };
      const Skeleton& skeleton = SkeletonOf(node);
      record.name = name;
      record.op = node->op();
      record.target = targets.Get(node->target().id(), [&] {
        return add_part("target", [&] { return tables_.AddTarget(node->target()); });
      });
      record.arguments = arguments.Get(skeleton.id, [&] {
        return add_part("arguments", [&] { return tables_.AddArguments(skeleton); });
      });
      record.inputs.clear();
      for (size_t i = 0; i < node->num_operands(); ++i) {
        record.inputs.push_back(positions[node->operand(i)]);
      }
      record.meta = AddMetaOf(node);
      PutNode(record, bytes);
      positions[node] = position++;
    }
    return bytes;
  }

  std::optional<uint32_t> AddMetaOf(const Node* node) {
    const std::shared_ptr<const Meta> meta = stale_.MetaOf(node);
    if (meta == nullptr) return std::nullopt;
    const auto [slot, is_new] = meta_indices_.try_emplace(meta);
    if (is_new) {
      tables_.set_owner("meta");
      slot->second = tables_.AddMeta(*meta);
    }
    return slot->second;
  }

  [[noreturn]] static void RefuseNode(const std::string& graph_path, const std::string& name,
                                      std::string_view part, const Error& cause) {
    const std::string where = graph_path.empty() ? "" : Cat(" in '", graph_path, "'");
    throw Error(cause.code(), Cat("the ", part, " of node '", name, "'", where, ": ", cause.what()),
                name);
  }

  [[noreturn]] void RefuseModule(const std::string& path, std::string_view part,
                                 const std::string& part_path, const Error& cause) const {
    std::string what =
        Cat("the ", part, " of ", path.empty() ? "the root module" : Cat("module '", path, "'"));
    const Node* node = FindNodeReaching(root_, part_path);
    if (node != nullptr) {
      Append(what, ", which node '", node->name(), node->is_call() ? "' calls" : "' reads");
    }
    throw Error(cause.code(), Cat(what, ": ", cause.what()), node != nullptr ? node->name() : "");
  }

  const GraphModule& root_;
  v1::File& file_;
  TableWriter& tables_;
  const StaleRecords stale_;
  uint32_t num_graphs_ = 0;
  absl::flat_hash_map<const Module*, uint32_t> module_indices_;
  absl::flat_hash_map<std::shared_ptr<const Meta>, std::optional<uint32_t>> meta_indices_;
};

void WriteStorages(std::span<const NamedTensor> storages, const PlaceWeights& place,
                   v1::File& file) {
  const std::vector<std::optional<WeightsLocation>> locations = place(storages);
  std::map<std::pair<std::string, std::string>, uint32_t> file_indices;
  for (size_t i = 0; i < storages.size(); ++i) {
    v1::Storage& out = *file.add_storages();
    out.set_size(storages[i].tensor.storage()->size());
    const std::optional<WeightsLocation>& location = locations[i];
    if (!location) continue;
    const auto [slot, is_new] =
        file_indices.try_emplace({location->file, location->fingerprint}, file_indices.size());
    if (is_new) {
      v1::WeightsFile& weights = *file.add_weights_files();
      weights.set_name(location->file);
      if (!location->fingerprint.empty()) weights.set_fingerprint(location->fingerprint);
    }
    out.set_weights_file(slot->second);
    out.set_key(location->key);
  }
}

}  // namespace

void MakeStringDefaults() {
  [[maybe_unused]] static const size_t kDone = v1::GraphModule().name().size() +
                                               v1::Tensor().device().size() +
                                               v1::TensorType().device().size();
}

std::string Encode(const GraphModule& gm, const PlaceWeights& place,
                   std::vector<std::string>& dropped_meta) {
  gm.Lint();
  MakeStringDefaults();
  v1::File file;
  TableWriter tables(file);
  const std::vector<std::string> graph_bytes = ModuleWriter(gm, file, tables).Write();
  const std::vector<std::string_view> graphs(graph_bytes.begin(), graph_bytes.end());
  const uint64_t minimum_size = MinimumFileSize(file, graphs);
  WriteStorages(tables.storages(), place, file);
  dropped_meta = tables.DroppedKeys();
  return JoinFile(file, graphs, minimum_size);
}

}  // namespace fxir::internal
