// Modules are compared through a canonical text, in which a node is known by its position and a
// weight by its first path. The hash, the equality and the diff all read that one text.

#include "fxir/serialization/compare.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node_map.h"
#include "fxir/serialization/internal/text/align.h"
#include "fxir/serialization/internal/text/exact_writer.h"

namespace fxir {
namespace internal::text {
namespace {

// 64-bit FNV-1a. Abseil's hashes differ from one process to the next.
class Digest {
 public:
  void Add(std::string_view bytes) {
    for (const char byte : bytes) value_ = (value_ ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  }
  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0xcbf29ce484222325;
};

template <typename Map>
std::vector<const typename Map::const_iterator::value_type*> SortedEntries(const Map& map) {
  std::vector<const typename Map::const_iterator::value_type*> entries;
  for (const auto& entry : map) entries.push_back(&entry);
  std::ranges::sort(entries, [](const auto* a, const auto* b) { return a->first < b->first; });
  return entries;
}

std::vector<Kwarg> SortedByKey(std::vector<Kwarg> entries) {
  std::ranges::sort(entries, {}, &Kwarg::key);
  return entries;
}

// Empty for a node of which nothing is promised. A symbol's bounds are part of the promise.
std::string ContractOption(const Node& node) {
  struct Writer final : ExactWriter {
    std::string SymbolName(const Symbol& symbol) override {
      const auto bound = [](const std::optional<Number>& number) {
        return number ? Expr(*number).ToString() : "";
      };
      return Cat(ExactWriter::SymbolName(symbol), "<", bound(symbol.lower), "..",
                 bound(symbol.upper), ">");
    }
  };
  const InputContract contract = node.contract();
  return contract.promises_anything() ? Cat(" {contract=", Writer().Text(contract), "}") : "";
}

// The canonical text of a module: a line for each entry of its table, and a signature for each
// node.
class CanonicalForm final : private ExactWriter {
 public:
  CanonicalForm(const GraphModule& root, const CompareOptions& options)
      : options_(options), stale_(root) {
    graphs_[""] = &root.graph();
    if (!options.table) return;
    // The walk refuses a table that is too deep for AddModule to recurse through.
    root.ForEachModule([](const std::string&, const Module&) {});
    AddModule("", root);
  }

  // By path.
  const std::map<std::string, const Graph*>& graphs() const { return graphs_; }
  const std::map<std::string, std::string>& table() const { return table_; }

  // All that counts of a node, but for which nodes its inputs are.
  std::string Signature(const Node& node) {
    std::string_view target = node.target();
    if (node.op() == Op::kPlaceholder) target = target.substr(0, target.find_first_not_of('*'));
    if (node.op() == Op::kOutput) target = "";
    std::string text = Cat(OpName(node.op()), " ", PathText(target));
    text += Arguments(node.args(), SortedByKey(node.kwargs()));
    Append(text, " ", Text(node.target().details().callable));
    if (const std::string path = node.input_spec().path; options_.table && !path.empty()) {
      Append(text, " ", EntryName(path));
    }
    if (options_.values) Append(text, " : ", Text(stale_.ValueOf(&node)), ContractOption(node));
    return text;
  }

  // The whole canonical text, in pieces.
  template <typename Sink>
  void Write(const Sink& sink) {
    for (const auto& [path, entry] : table_) sink(Cat(EntryName(path), " = ", entry, "\n"));
    for (const auto& [path, graph] : graphs_) {
      sink(Cat(EntryName(path), ":\n"));
      NodeMap<size_t> positions(*graph);
      size_t count = 0;
      for (const Node* node : graph->nodes()) positions[node] = count++;
      for (const Node* node : graph->nodes()) {
        std::string line = Signature(*node);
        for (const Node* input : OrderedInputs(*node)) Append(line, " ", positions[input]);
        sink(line + "\n");
      }
    }
  }

  // The nodes among the arguments, with repeats, and with the keywords in the signature's order.
  static std::vector<const Node*> OrderedInputs(const Node& node) {
    std::vector<const Node*> inputs;
    const auto add = [&inputs](Node* input) {
      inputs.push_back(input);
      return Arg(input);
    };
    node.args().MapNodes(add);
    for (const Kwarg& kwarg : SortedByKey(node.kwargs())) kwarg.value.MapNodes(add);
    return inputs;
  }

 private:
  void AddModule(const std::string& path, const Module& module) {
    const auto [first, is_new] = first_paths_.try_emplace(&module, path);
    if (!is_new) {
      table_[path] = Cat("module ", EntryName(first->second));
      return;
    }
    OptionList options;
    options.AddFlag("eval", !module.training());
    options.AddFlag("snapshot", module.is_snapshot());
    if (const GraphModule* owner = module.as_graph_module()) {
      graphs_[path] = &owner->graph();
      AddConvention(owner->convention(), options);
      AddOutputSpecs(owner->output_specs(), options);
    }
    if (!module.hooks().empty()) {
      options.Add("hooks", Mapping(SortedByKey(EntriesOf(module.hooks()))));
    }
    table_[path] = Cat("module ", Constructor(module, SortedByKey(EntriesOf(module.settings()))),
                       options.ToString());
    for (const auto* entry : SortedEntries(module.parameters())) {
      AddWeight(JoinPath(path, entry->first), "parameter", entry->second);
    }
    for (const auto* entry : SortedEntries(module.buffers())) {
      AddWeight(JoinPath(path, entry->first),
                module.IsPersistent(entry->first) ? "buffer" : "transient_buffer", entry->second);
    }
    for (const auto* entry : SortedEntries(module.children())) {
      AddModule(JoinPath(path, entry->first), *entry->second);
    }
  }

  void AddWeight(const std::string& path, std::string_view role, const Arg& value) {
    std::string& entry = table_[path] = Cat(role, " ", Text(value));
    if (value.kind() != Arg::Kind::kTensor) return;
    const auto [first, is_new] = first_paths_.try_emplace(value.as_tensor().storage().get(), path);
    if (!is_new) Append(entry, " {storage=", EntryName(first->second), "}");
  }

  std::string NodeName(const Node*) override { return "%"; }
  std::string ReferenceName(const Reference& reference) override {
    return PathText(reference.str());
  }
  std::string TensorName(const Tensor& tensor) override {
    if (!options_.weights) return ShapeText(tensor);
    const std::vector<std::byte> bytes = tensor.ToBytes();
    Digest digest;
    digest.Add({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    return Cat(ShapeText(tensor), "{digest=", absl::Hex(digest.value(), absl::kZeroPad16), "}");
  }

  const CompareOptions options_;
  const StaleRecords stale_;
  std::map<std::string, const Graph*> graphs_;
  std::map<std::string, std::string> table_;
  absl::flat_hash_map<const void*, std::string> first_paths_;  // Of modules and storages.
};

// Two graphs side by side. Nodes are paired by their signatures; a pair is still a change if its
// inputs are not pairs too.
class GraphDiff {
 public:
  GraphDiff(CanonicalForm& form_a, const Graph& a, CanonicalForm& form_b, const Graph& b)
      : partners_(a) {
    const std::vector<uint32_t> signatures_a = Number(form_a, a, nodes_a_);
    const std::vector<uint32_t> signatures_b = Number(form_b, b, nodes_b_);
    const std::vector<Match> matches = Align(signatures_a, signatures_b);
    for (const auto& [i, j] : matches) partners_[nodes_a_[i]] = nodes_b_[j];
    Match next = {0, 0};
    for (const Match& match : matches) {
      AddGap(next, match);
      AddPair(nodes_a_[match.a], nodes_b_[match.b]);
      next = {match.a + 1, match.b + 1};
    }
    AddGap(next, {nodes_a_.size(), nodes_b_.size()});
  }

  // The changed lines with their context; empty if there are none.
  std::string ToString(bool with_values) const {
    constexpr size_t kContext = 2;
    std::vector<bool> shown(rows_.size());
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (rows_[i].mark == ' ') continue;
      const size_t end = std::min(i + kContext + 1, rows_.size());
      for (size_t near = i - std::min(i, kContext); near < end; ++near) shown[near] = true;
    }
    ExactWriter writer;
    std::string out;
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (!shown[i]) continue;
      if (i > 0 && !shown[i - 1]) out += "    ...\n";
      out += rows_[i].mark;
      Append(out, "   ", writer.Line(*rows_[i].node, with_values),
             with_values ? ContractOption(*rows_[i].node) : "", "\n");
    }
    if (!out.empty() && !shown.back()) out += "    ...\n";
    return out;
  }

 private:
  struct Row {
    char mark;
    const Node* node;
  };

  std::vector<uint32_t> Number(CanonicalForm& form, const Graph& graph,
                               std::vector<const Node*>& nodes) {
    std::vector<uint32_t> numbers;
    for (const Node* node : graph.nodes()) {
      nodes.push_back(node);
      const auto next = static_cast<uint32_t>(numbers_.size());
      numbers.push_back(numbers_.try_emplace(form.Signature(*node), next).first->second);
    }
    return numbers;
  }

  // The nodes that went and those that came in their place are paired off from the last, so that
  // what uses a changed node is not reported as well.
  void AddGap(Match from, Match to) {
    for (size_t i = from.a; i < to.a; ++i) rows_.push_back({'-', nodes_a_[i]});
    for (size_t j = from.b; j < to.b; ++j) rows_.push_back({'+', nodes_b_[j]});
    while (to.a > from.a && to.b > from.b) partners_[nodes_a_[--to.a]] = nodes_b_[--to.b];
  }

  void AddPair(const Node* a, const Node* b) {
    const auto is_pair = [this](const Node* x, const Node* y) { return partners_[x] == y; };
    if (std::ranges::equal(CanonicalForm::OrderedInputs(*a), CanonicalForm::OrderedInputs(*b),
                           is_pair)) {
      rows_.push_back({' ', b});
    } else {
      rows_.insert(rows_.end(), {{'-', a}, {'+', b}});
    }
  }

  std::vector<const Node*> nodes_a_;
  std::vector<const Node*> nodes_b_;
  absl::flat_hash_map<std::string, uint32_t> numbers_;
  NodeMap<const Node*> partners_;
  std::vector<Row> rows_;
};

// Calls `visit` with each key of either map, in order, and its value in each or null.
template <typename T, typename Visit>
void ForEachKey(const std::map<std::string, T>& a, const std::map<std::string, T>& b,
                const Visit& visit) {
  std::map<std::string_view, std::pair<const T*, const T*>> both;
  for (const auto& [key, value] : a) both[key].first = &value;
  for (const auto& [key, value] : b) both[key].second = &value;
  for (const auto& [key, values] : both) visit(key, values.first, values.second);
}

std::string CanonicalText(const GraphModule& module, const CompareOptions& options) {
  std::string text;
  CanonicalForm(module, options).Write([&text](std::string_view piece) { text += piece; });
  return text;
}

}  // namespace
}  // namespace internal::text

namespace text = internal::text;

uint64_t StructuralHash(const GraphModule& module, const CompareOptions& options) {
  text::Digest digest;
  text::CanonicalForm(module, options).Write([&](std::string_view piece) { digest.Add(piece); });
  return digest.value();
}

bool StructurallyEqual(const GraphModule& a, const GraphModule& b, const CompareOptions& options) {
  return a.graph().size() == b.graph().size() &&
         text::CanonicalText(a, options) == text::CanonicalText(b, options);
}

std::string Diff(const GraphModule& a, const GraphModule& b, const CompareOptions& options) {
  using internal::Append;
  using text::EntryName;
  text::CanonicalForm form_a(a, options);
  text::CanonicalForm form_b(b, options);
  const Graph none;
  std::string out;
  const auto diff_graphs = [&](std::string_view path, const Graph* const* x,
                               const Graph* const* y) {
    const std::string lines =
        text::GraphDiff(form_a, x ? **x : none, form_b, y ? **y : none).ToString(options.values);
    if (lines.empty() && x && y) return;
    const char* mark = !y ? "-" : !x ? "+" : "";
    Append(out, mark, path.empty() ? "" : EntryName(path) + " = ", "graph():\n", lines);
  };
  const auto diff_entries = [&](std::string_view path, const std::string* x, const std::string* y) {
    if (x && y && *x == *y) return;
    if (x) Append(out, "-", EntryName(path), " = ", *x, "\n");
    if (y) Append(out, "+", EntryName(path), " = ", *y, "\n");
  };
  text::ForEachKey(form_a.graphs(), form_b.graphs(), diff_graphs);
  text::ForEachKey(form_a.table(), form_b.table(), diff_entries);
  return out;
}

}  // namespace fxir
