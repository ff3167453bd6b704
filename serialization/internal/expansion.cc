// A table's entry refers only to earlier entries, so one pass over each table gives every entry's
// expanded size. Modules may refer forwards: they are measured by a memoised depth-first walk,
// which also finds cycles.

#include "fxir/serialization/internal/expansion.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "fxir/ir/limits.h"
#include "fxir/serialization/internal/wire.h"

namespace fxir::internal {
namespace {

// A file may expand to kAllowance + kRatio * its size. These are part of the format.
constexpr uint64_t kAllowance = uint64_t{32} << 20;
constexpr uint64_t kRatio = 256;
constexpr uint64_t kEntrySize = 16;    // What a node or a table's entry adds to its own bytes.
constexpr uint64_t kGraphSize = 4096;  // The same for a graph.

// A count that stops growing far past every limit, and far short of overflow.
class Size {
 public:
  Size(uint64_t value = 0) : value_(std::min(value, kHuge)) {}

  uint64_t value() const { return value_; }
  Size operator+(Size other) const { return value_ + other.value_; }
  void operator+=(Size other) { *this = *this + other; }
  Size operator*(uint64_t factor) const {
    return factor != 0 && value_ > kHuge / factor ? kHuge : value_ * factor;
  }

 private:
  static constexpr uint64_t kHuge = uint64_t{1} << 60;

  uint64_t value_;
};

Size OwnSize(const google::protobuf::MessageLite& entry) {
  return kEntrySize + entry.ByteSizeLong();
}

// The expanded size of each entry of one table.
class SizeTable {
 public:
  explicit SizeTable(std::string_view name) : name_(name) {}

  void Add(Size size) { sizes_.push_back(size); }
  Size operator[](uint64_t index) const { return At(sizes_, index, name_); }
  Size Sum(const google::protobuf::RepeatedField<uint32_t>& indices) const {
    Size sum;
    for (uint32_t index : indices) sum += (*this)[index];
    return sum;
  }

 private:
  std::string_view name_;
  std::vector<Size> sizes_;
};

// A module and all below it, with a shared module counted once for each path to it.
struct Subtree {
  Size size;
  Size paths;
  size_t module_depth = 0;  // The levels below the module.
  size_t graph_depth = 0;   // The graphs on the way down, the module's own included.
};

[[noreturn]] void ThrowTooDeep(std::string_view what, size_t limit) {
  throw Error(ErrorCode::kLimitExceeded,
              Cat("its ", what, " are nested past the limit of ", limit, " deep"));
}

class Expansion {
 public:
  Expansion(const v1::File& tables, std::span<const std::string_view> graphs)
      : tables_(tables),
        graphs_(graphs),
        graph_sizes_(graphs.size()),
        subtrees_(tables.modules_size()),
        entered_(tables.modules_size()) {
    for (const auto& entry : tables.tensors()) tensors_.Add(OwnSize(entry));
    for (const auto& entry : tables.exprs()) {
      exprs_.Add(OwnSize(entry) + exprs_.Sum(entry.call().operands()));
    }
    for (const auto& entry : tables.constants()) constants_.Add(OwnSize(entry) + PartsOf(entry));
    for (const auto& entry : tables.values()) values_.Add(OwnSize(entry) + PartsOf(entry));
    for (const auto& entry : tables.scopes()) scopes_.Add(OwnSize(entry));
    for (const auto& entry : tables.stack_traces()) stack_traces_.Add(entry.size());
    for (const auto& entry : tables.metas()) metas_.Add(OwnSize(entry) + PartsOf(entry));
    for (const auto& entry : tables.targets()) {
      targets_.Add(OwnSize(entry) + (entry.has_callable() ? constants_[entry.callable()] : 0));
    }
    for (const auto& entry : tables.arguments()) {
      arguments_.Add(OwnSize(entry) + constants_.Sum(entry.args()) + PartsOf(entry.kwargs()));
    }
  }

  const Subtree& Measure(uint32_t index, size_t depth) {
    const v1::Module& module = At(tables_.modules(), index, "modules");
    if (subtrees_[index]) return *subtrees_[index];
    if (entered_[index]) ThrowMalformed(Cat("modules[", index, "] contains itself, in a cycle"));
    if (depth > kMaxModuleDepth) ThrowTooDeep("modules", kMaxModuleDepth);
    entered_[index] = true;

    Subtree tree{.size = OwnSize(module), .paths = 1};
    for (const auto* attributes : {&module.settings(), &module.parameters(), &module.buffers(),
                                   &module.hooks(), &module.meta()}) {
      tree.size += PartsOf(*attributes);
      tree.paths += attributes->size();
    }
    for (const v1::Module::Child& child : module.children()) {
      const Subtree& below = Measure(child.module(), depth + 1);
      tree.size += below.size + below.paths * child.name().size();
      tree.paths += below.paths;
      tree.module_depth = std::max(tree.module_depth, below.module_depth + 1);
      tree.graph_depth = std::max(tree.graph_depth, below.graph_depth);
    }
    if (module.has_graph_module()) {
      tree.size += GraphSize(module.graph_module().graph());
      tree.size += PartsOf(module.graph_module().convention());
      for (const v1::InputContract& contract : module.graph_module().contracts()) {
        if (contract.has_value()) tree.size += values_[contract.value()];
      }
      ++tree.graph_depth;
    }
    if (tree.module_depth > kMaxModuleDepth) ThrowTooDeep("modules", kMaxModuleDepth);
    // The root's graph is not a nested one.
    if (tree.graph_depth > kMaxGraphDepth + 1) ThrowTooDeep("graphs", kMaxGraphDepth);
    return subtrees_[index].emplace(tree);
  }

 private:
  Size PartsOf(const v1::Constant& constant) const {
    if (constant.has_tensor()) return tensors_[constant.tensor()];
    if (constant.has_symbolic()) return exprs_[constant.symbolic().expr()];
    const auto [kind, container] = ContainerOf(constant);
    return container == nullptr ? 0 : constants_.Sum(container->items());
  }

  Size PartsOf(const v1::Value& value) const {
    Size size = values_.Sum(value.tuple().items()) + values_.Sum(value.list().items());
    if (value.has_scalar()) size += constants_[value.scalar()];
    for (int64_t extent : value.tensor().sizes()) size += ExtentSize(extent);
    for (int64_t extent : value.tensor().strides()) size += ExtentSize(extent);
    return size + ExtentSize(value.tensor().offset());
  }

  Size ExtentSize(int64_t extent) const { return extent < 0 ? exprs_[-1 - extent] : 0; }

  Size PartsOf(const v1::Meta& meta) const {
    Size size = PartsOf(meta.extra());
    if (meta.has_value()) size += values_[meta.value()];
    if (meta.has_scope()) size += scopes_[meta.scope()];
    if (meta.has_stack_trace()) size += stack_traces_[meta.stack_trace()];
    return size;
  }

  Size PartsOf(const google::protobuf::RepeatedPtrField<v1::Attribute>& attributes) const {
    Size size;
    for (const v1::Attribute& attribute : attributes) size += constants_[attribute.value()];
    return size;
  }

  Size PartsOf(const v1::CallingConvention& convention) const {
    const Size specs = PartsOf(convention.in_spec()) + PartsOf(convention.out_spec());
    return specs + (convention.has_custom() ? constants_[convention.custom()] : 0);
  }

  // The parser bounds this recursion.
  Size PartsOf(const v1::TreeSpec& spec) const {
    Size size;
    if (spec.has_type()) size += constants_[spec.type()];
    if (spec.has_context()) size += constants_[spec.context()];
    for (const v1::TreeSpec& child : spec.children()) size += PartsOf(child);
    return size;
  }

  Size GraphSize(uint32_t index) {
    std::string_view graph = At(graphs_, index, "graphs");
    if (graph_sizes_[index]) return *graph_sizes_[index];

    Size size = kGraphSize + graph.size();
    std::vector<uint32_t> name_sizes;
    for (NodeRecord node; !graph.empty();) {
      if (name_sizes.size() == kMaxNodes) {
        throw Error(ErrorCode::kLimitExceeded,
                    Cat("a graph is past the limit of ", kMaxNodes, " nodes"));
      }
      TakeNode(graph, node);
      size += targets_[node.target] + arguments_[node.arguments] + kEntrySize;
      if (node.meta) size += metas_[*node.meta];
      for (uint32_t input : node.inputs) {
        if (input >= name_sizes.size()) RefuseInput(node, input);
        size += name_sizes[input];
      }
      name_sizes.push_back(static_cast<uint32_t>(node.name.size()));
    }
    return graph_sizes_[index].emplace(size);
  }

  [[noreturn]] static void RefuseInput(const NodeRecord& node, uint32_t input) {
    throw Error(ErrorCode::kMalformed,
                Cat("node '", node.name, "' uses the node at position ", input,
                    ", which does not come before it"),
                std::string(node.name));
  }

  const v1::File& tables_;
  const std::span<const std::string_view> graphs_;
  SizeTable tensors_{"tensors"};
  SizeTable exprs_{"exprs"};
  SizeTable constants_{"constants"};
  SizeTable values_{"values"};
  SizeTable scopes_{"scopes"};
  SizeTable stack_traces_{"stack_traces"};
  SizeTable metas_{"metas"};
  SizeTable targets_{"targets"};
  SizeTable arguments_{"arguments"};
  std::vector<std::optional<Size>> graph_sizes_;
  std::vector<std::optional<Subtree>> subtrees_;
  std::vector<bool> entered_;
};

}  // namespace

uint64_t MinimumFileSize(const v1::File& tables, std::span<const std::string_view> graphs) {
  const uint64_t expanded = Expansion(tables, graphs).Measure(0, 0).size.value();
  return expanded <= kAllowance ? 0 : (expanded - kAllowance + kRatio - 1) / kRatio;
}

}  // namespace fxir::internal
