// What `fxir.edit` compares with at its end: each graph and each module as it was read.

#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/handles.h"

namespace fxir::python {
namespace {

// A graph as it was when it was read, to tell later what changed.
class GraphBaseline {
 public:
  explicit GraphBaseline(std::shared_ptr<GraphModule> module)
      : module_(std::move(module)), graph_(Wrap(*module_)), pin_(*module_) {
    for (Node* node : module_->graph().nodes()) {
      before_.push_back({node, node->op(), node->target(), &Private().SkeletonOf(node),
                         Private().NameOf(node), Private().SharedMetaOf(node), operands_.size()});
      for (size_t i = 0; i < node->num_operands(); ++i) operands_.push_back(node->operand(i));
    }
  }

  // Whether the module has been given another graph. All nodes are new then, and all old ones gone.
  bool IsReplaced() const { return !Wrap(*module_).is(graph_); }

  // A node, its id, that of the one before it, and whether its place, call and metadata are new.
  using Change = std::tuple<NodeObject, uint32_t, std::optional<uint32_t>, bool, bool, bool>;

  // In graph order.
  //
  // Ids ascended when the graph was read. So the nodes whose ids still ascend are in order among
  // themselves and can stay, and each other one is moved behind its predecessor.
  std::vector<Change> Changed() const {
    std::vector<Change> changed;
    const nb::object graph = Wrap(*module_);
    std::optional<uint32_t> previous;
    uint32_t in_place_below = 0;
    const size_t known = IsReplaced() ? 0 : before_.size();
    for (Node* node : module_->graph().nodes()) {
      const bool is_new = node->id() >= known;
      const bool moved = is_new || node->id() < in_place_below;
      if (!moved) in_place_below = node->id();
      const bool call = is_new || !SameCall(before_[node->id()]);
      const bool meta = is_new || before_[node->id()].meta != Private().SharedMetaOf(node);
      if (moved || call || meta) {
        changed.emplace_back(nb::inst_ptr<PyGraph>(graph)->Wrap(node), node->id(), previous, moved,
                             call, meta);
      }
      previous = node->id();
    }
    return changed;
  }

  std::vector<uint32_t> Erased() const {
    std::vector<uint32_t> ids;
    const bool is_replaced = IsReplaced();
    for (const Entry& entry : before_) {
      if (is_replaced || entry.node->is_erased()) ids.push_back(entry.node->id());
    }
    return ids;
  }

 private:
  struct Entry {
    Node* node;
    Op op;
    Target target;
    const internal::Skeleton* skeleton;
    internal::Name name;
    std::shared_ptr<const Meta> meta;
    size_t first_operand;
  };

  bool SameCall(const Entry& entry) const {
    const Node* node = entry.node;
    if (node->op() != entry.op || node->target() != entry.target ||
        &Private().SkeletonOf(node) != entry.skeleton || Private().NameOf(node) != entry.name) {
      return false;
    }
    for (size_t i = 0; i < node->num_operands(); ++i) {
      if (node->operand(i) != operands_[entry.first_operand + i]) return false;
    }
    return true;
  }

  std::shared_ptr<GraphModule> module_;
  nb::object graph_;  // Keeps the nodes that were read alive.
  GraphPin pin_;
  std::vector<Entry> before_;  // By id.
  std::vector<Node*> operands_;
};

// The modules of a table as they were when it was read, without their graphs.
class TableBaseline {
 public:
  explicit TableBaseline(Module& root) {
    root.ForEachModule([this](const std::string&, Module& module) {
      before_.try_emplace(
          &module, Entry{module.shared_from_this(), module.type(), module.training(),
                         module.settings(), module.parameters(), module.buffers(), module.hooks(),
                         Persistence(module), module.children()});
    });
  }

  // Whether the torch module that it was read from still stands for it. That of a graph is edited
  // in place, so it always does.
  bool IsReusable(const Module& module) const {
    return before_.contains(&module) &&
           (module.as_graph_module() != nullptr || IsUnchanged(module));
  }

  // Whether it holds all that it did, and no more. A graph's nodes do not count, nor does metadata.
  bool IsUnchanged(const Module& module) const {
    const Entry& old = before_.at(&module);
    return module.type() == old.type && module.training() == old.training &&
           module.settings() == old.settings && module.parameters() == old.parameters &&
           module.buffers() == old.buffers && module.hooks() == old.hooks &&
           Persistence(module) == old.persistence && module.children() == old.children &&
           std::ranges::all_of(module.children(),
                               [this](const auto& child) { return IsReusable(*child.second); });
  }

 private:
  struct Entry {
    std::shared_ptr<Module> kept;  // So that no other module gets its address.
    Reference type;
    bool training;
    Attributes settings, parameters, buffers, hooks;
    std::vector<bool> persistence;
    OrderedMap<std::shared_ptr<Module>> children;
  };

  static std::vector<bool> Persistence(const Module& module) {
    std::vector<bool> flags;
    for (const auto& buffer : module.buffers()) flags.push_back(module.IsPersistent(buffer.first));
    return flags;
  }

  absl::flat_hash_map<const Module*, Entry> before_;
};

}  // namespace

void BindBaseline(nb::module_& m) {
  nb::class_<GraphBaseline>(m, "GraphBaseline")
      .def(nb::init<std::shared_ptr<GraphModule>>())
      .def("is_replaced", &GraphBaseline::IsReplaced)
      .def("changed", &GraphBaseline::Changed)
      .def("erased", &GraphBaseline::Erased);
  nb::class_<TableBaseline>(m, "TableBaseline")
      .def(nb::init<Module&>())
      .def("is_reusable", &TableBaseline::IsReusable)
      .def("is_unchanged", &TableBaseline::IsUnchanged);
}

}  // namespace fxir::python
