// The exact form of a whole module: its graph, its table, and then the definitions of what the
// lines above refer to by a short name.

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strides.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/exact_writer.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/printed_names.h"
#include "fxir/serialization/print.h"

namespace fxir {
namespace internal::text {
namespace {

// Longer metadata is defined once, below the graph.
constexpr size_t kLongestInlineText = 32;

class ModuleWriter final : private ExactWriter {
 public:
  ModuleWriter(const GraphModule& root, const TextOptions& options)
      : root_(root), options_(options), stale_(root) {}

  std::string Write() {
    root_.ForEachModule([this](const std::string& path, const Module& module) {
      first_paths_[&module] = path;
      NameWeights(path, module.parameters());
      NameWeights(path, module.buffers());
    });
    WriteGraph(root_);
    const size_t graph_size = out_.size();
    WriteModule("", root_);
    if (out_.size() > graph_size) out_.insert(graph_size, "\n");
    const std::string definitions = symbols_ + functions_ + constants_;
    if (!definitions.empty()) Append(out_, "\n", definitions);
    return std::move(out_);
  }

 private:
  // ---- Graphs.

  void WriteGraph(const GraphModule& gm) {
    if (options_.values) {
      for (const Node* node : PlaceholdersWithOwnContract(gm)) own_contracts_.insert(node);
    }
    out_ += "graph():\n";
    for (const Node* node : gm.graph().nodes()) {
      Append(out_, "    ", Line(*node, options_.values && !stale_.Contains(node)));
      Append(out_, NodeOptions(*node).ToString(), "\n");
    }
  }

  OptionList NodeOptions(const Node& node) {
    const std::shared_ptr<const Meta> current = stale_.MetaOf(&node);
    const Meta& meta = current != nullptr ? *current : node.meta();
    OptionList options;
    if (IsPlainReturn(node)) {
      if (node.name() != "output") options.Add("name", node.name());
      if (options_.values && meta.value.is_known()) options.Add("value", Text(meta.value));
    }
    const bool may_mislead = node.op() == Op::kPlaceholder && IsNamedLikeWeight(node.target());
    if (const InputSpec spec = node.input_spec(); spec != InputSpec() || may_mislead) {
      options.Add("input", std::string(KindName(spec.kind)));
      if (!spec.path.empty()) options.Add("path", Quote(spec.path));
    }
    if (own_contracts_.contains(&node)) options.Add("contract", Text(node.contract()));
    AddTargetDetails(node, options);
    options.AddFlag("example_value", options_.values && meta.value_key == ValueKey::kExampleValue);
    if (!options_.metadata) return options;

    if (!meta.type.text.empty()) options.Add("type", Quote(meta.type.text.view()));
    if (!meta.scope.empty()) options.Add("scope", ScopeName(meta.scope));
    if (!meta.stack_trace.empty()) options.Add("trace", TraceName(meta.stack_trace));
    if (!meta.extra.empty()) options.Add("meta", OpenMetadata(meta.extra));
    return options;
  }

  // The first call of a function declares its details. Only a node that differs repeats them.
  void AddTargetDetails(const Node& node, OptionList& options) {
    const TargetDetails& details = node.target().details();
    if (!details.callable.is_none()) options.Add("callable", Text(details.callable));
    if (!options_.metadata) return;
    if (node.op() == Op::kCallFunction && details.callable.is_none()) {
      const auto [first, is_new] = declared_.try_emplace(node.target().str(), &details);
      if (is_new && details != TargetDetails()) {
        OptionList declaration;
        AddModuleAndSchema(details, declaration);
        Append(functions_, "&", PathText(node.target()), " = function", declaration.ToString(),
               "\n");
      }
      if (*first->second == details) return;
      if (details.module.empty()) options.Add("module", "''");
    }
    AddModuleAndSchema(details, options);
  }

  static void AddModuleAndSchema(const TargetDetails& details, OptionList& options) {
    if (!details.module.empty()) options.Add("module", Quote(details.module));
    if (!details.schema.empty()) options.Add("schema", Quote(details.schema));
  }

  const std::string& ScopeName(const Scope& scope) {
    std::string& name = names_by_address_[scope.frames().data()];
    if (!name.empty()) return name;
    const auto frame_text = [](std::string* out, const ScopeFrame& frame) {
      std::string type = Quote(frame.type);
      if (!frame.type_is_text) type = frame.type.empty() ? "None" : Cat("Class(", type, ")");
      Append(*out, "(", frame.key == frame.path ? "" : Quote(frame.key) + ", ", Quote(frame.path),
             ", ", type, ")");
    };
    return name = Shorten(Cat("[", absl::StrJoin(scope.frames(), ", ", frame_text), "]"));
  }

  const std::string& TraceName(const SharedText& trace) {
    std::string& name = names_by_address_[trace.view().data()];
    if (name.empty()) name = Shorten(Quote(trace.view()));
    return name;
  }

  std::string OpenMetadata(const Attributes& entries) {
    const auto entry_text = [this](std::string* out, const auto& entry) {
      Append(*out, QuoteUnlessIdentifier(entry.first), ": ", Shorten(Text(entry.second)));
    };
    return Cat("{", absl::StrJoin(entries, ", ", entry_text), "}");
  }

  // ---- The table.

  // Recurses no deeper than ForEachModule did.
  void WriteModule(const std::string& path, const Module& module) {
    if (&module != &root_ && module.as_graph_module() != nullptr) {
      Append(out_, EntryName(path), " = ");
      WriteGraph(*module.as_graph_module());
    }
    const std::string text = ModuleText(module);
    if (&module == &root_ && SaysNothing(text)) return;
    Append(out_, EntryName(path), " = module ", text, "\n");
    for (const auto& [name, value] : module.parameters()) {
      WriteWeight(JoinPath(path, name), "parameter", value);
    }
    for (const auto& [name, value] : module.buffers()) {
      WriteWeight(JoinPath(path, name), module.IsPersistent(name) ? "buffer" : "transient_buffer",
                  value);
    }
    for (const auto& [name, child] : module.children()) {
      const std::string child_path = JoinPath(path, name);
      const std::string& first_path = first_paths_.at(child.get());
      if (first_path == child_path) {
        WriteModule(child_path, *child);
      } else {
        Append(out_, EntryName(child_path), " = module ", EntryName(first_path), "\n");
      }
    }
  }

  // Whether the root is as the reader makes it from text without a table.
  bool SaysNothing(std::string_view root_text) {
    const std::shared_ptr<GraphModule> blank = GraphModule::Create();
    blank->set_is_bare(true);
    return root_text == ModuleText(*blank) && root_.children().empty() &&
           root_.parameters().empty() && root_.buffers().empty();
  }

  std::string ModuleText(const Module& module) {
    const std::string constructor = Constructor(module, EntriesOf(module.settings()));
    OptionList options;
    options.AddFlag("eval", !module.training());
    options.AddFlag("snapshot", module.is_snapshot());
    if (const GraphModule* owner = module.as_graph_module()) {
      options.AddFlag("bare", owner->is_bare());
      if (owner->name() != "GraphModule") options.Add("name", Quote(owner->name()));
      AddConvention(owner->convention(), options);
      AddOutputSpecs(owner->output_specs(), options);
      const std::vector<std::string>& names = owner->convention().arg_names;
      if (!names.empty()) options.Add("arg_names", Text(List(names.begin(), names.end())));
    }
    if (!module.hooks().empty()) options.Add("hooks", Mapping(EntriesOf(module.hooks())));
    if (options_.metadata && !module.meta().empty()) {
      options.Add("meta", OpenMetadata(module.meta()));
    }
    return constructor + options.ToString();
  }

  // ---- Tensors. Each is spelled out once: at its first path in the table, or else as a constant.

  void NameWeights(const std::string& path, const Attributes& weights) {
    for (const auto& [name, value] : weights) {
      if (value.kind() != Arg::Kind::kTensor) continue;
      NameTensor(value.as_tensor(), EntryName(JoinPath(path, name)));
    }
  }

  void NameTensor(const Tensor& tensor, const std::string& name) {
    if (!tensor_names_.try_emplace(tensor.identity(), name).second) return;
    storage_owners_.try_emplace(tensor.storage().get(), name);
    named_tensors_.push_back(tensor);
  }

  void WriteWeight(const std::string& path, std::string_view role, const Arg& value) {
    const std::string name = EntryName(path);
    std::string text = Text(value);
    if (text == name) text = TensorText(value.as_tensor(), name);
    Append(out_, name, " = ", role, " ", text, "\n");
  }

  std::string TensorText(const Tensor& tensor, std::string_view name) {
    const Tensor::Layout& layout = tensor.layout();
    std::string out = ShapeText(tensor);
    if (layout.strides != ContiguousStrides(layout.sizes)) {
      Append(out, "[", absl::StrJoin(layout.strides, ", "), "]");
    }
    OptionList options;
    if (layout.offset != 0) options.Add("offset", Cat(layout.offset));
    if (layout.device != "cpu") options.Add("device", Quote(layout.device));
    options.AddFlag("requires_grad", layout.requires_grad);
    if (const std::string& owner = storage_owners_.at(tensor.storage().get()); owner != name) {
      options.Add("storage", owner);
    } else if (tensor.storage()->size() != Tensor(layout).storage()->size()) {
      options.Add("storage_bytes", Cat(tensor.storage()->size()));
    }
    return out + options.ToString();
  }

  std::string TensorName(const Tensor& tensor) override {
    if (!tensor_names_.contains(tensor.identity())) {
      const std::string name = Cat("!", num_constants_++);
      NameTensor(tensor, name);
      Append(constants_, name, " = ", TensorText(tensor, name), "\n");
    }
    return tensor_names_.at(tensor.identity());
  }

  // ---- Other definitions.

  std::string Shorten(std::string text) {
    if (text.size() <= kLongestInlineText || text.starts_with('@')) return text;
    const auto [entry, is_new] = constant_names_.try_emplace(std::move(text));
    if (is_new) {
      entry->second = Cat("!", num_constants_++);
      Append(constants_, entry->second, " = ", entry->first, "\n");
    }
    return entry->second;
  }

  std::string SymbolFacts(const Symbol& symbol, OptionList options = {}) {
    const auto add = [&](std::string_view key, const std::optional<Number>& number) {
      if (number) options.Add(key, std::visit([this](auto x) { return Text(Arg(x)); }, *number));
    };
    add("hint", symbol.hint);
    add("lower", symbol.lower);
    add("upper", symbol.upper);
    options.AddFlag("positive", symbol.positive);
    options.AddFlag("nonnegative", symbol.nonnegative);
    options.AddFlag("size_like", symbol.size_like);
    return Cat(kNumberTypeNames[static_cast<size_t>(symbol.type)], options.ToString());
  }

  // A symbol goes by its name, unless another one has that name or it is no identifier.
  std::string SymbolName(const Symbol& symbol) override {
    std::string& label = symbol_labels_[std::pair(symbol.name, SymbolFacts(symbol))];
    if (!label.empty()) return label;
    label = symbol.name;
    while (!IsIdentifier(label) || IsConstantWord(label) || !taken_labels_.insert(label).second) {
      label = Cat("symbol_", num_renamed_symbols_++);
    }
    OptionList options;
    if (label != symbol.name) options.Add("name", Quote(symbol.name));
    Append(symbols_, "$", label, " = symbol ", SymbolFacts(symbol, options), "\n");
    return label;
  }

  const GraphModule& root_;
  const TextOptions options_;
  const StaleRecords stale_;
  std::string out_;
  std::string symbols_;
  std::string functions_;
  std::string constants_;

  absl::flat_hash_set<const Node*> own_contracts_;
  absl::flat_hash_map<const Module*, std::string> first_paths_;
  absl::flat_hash_map<std::string, const TargetDetails*> declared_;
  absl::flat_hash_map<const void*, std::string> names_by_address_;
  absl::flat_hash_map<std::string, std::string> constant_names_;
  size_t num_constants_ = 0;
  absl::flat_hash_map<const void*, std::string> tensor_names_;
  absl::flat_hash_map<const Storage*, std::string> storage_owners_;
  std::vector<Tensor> named_tensors_;  // Keeps the addresses in the two maps above in use.
  absl::flat_hash_map<std::pair<std::string, std::string>, std::string> symbol_labels_;
  absl::flat_hash_set<std::string> taken_labels_;
  size_t num_renamed_symbols_ = 0;
};

}  // namespace
}  // namespace internal::text

namespace text = internal::text;

std::string ToText(const GraphModule& module, const TextOptions& options) {
  return text::ModuleWriter(module, options).Write();
}

}  // namespace fxir
