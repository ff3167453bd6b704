// Both views put their boxes in frames by module call, and write each value's shape once.

#include "fxir/passes/analysis/internal/draw/sketch.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/layers/layer_flow.h"
#include "fxir/passes/analysis/scope.h"

namespace fxir::internal {
namespace {

using Style = Picture::Style;

std::string_view LastPart(std::string_view dotted) { return dotted.substr(dotted.rfind('.') + 1); }

// "1×64×56×56", with the dtype unless that is float32. Empty for what holds no tensor.
std::string ShapeLabel(const Value& value) {
  if (value.is_sequence()) {
    constexpr size_t kMostItems = 3;
    std::vector<std::string> items;
    for (const Value& item : value.items() | std::views::take(kMostItems)) {
      if (std::string label = ShapeLabel(item); !label.empty()) items.push_back(std::move(label));
    }
    if (items.empty()) return "";
    return Cat("(", absl::StrJoin(items, ", "), value.items().size() > kMostItems ? ", ...)" : ")");
  }
  if (!value.is_tensor()) return "";
  std::vector<std::string> sizes;
  for (const Expr& size : value.tensor().sizes) sizes.push_back(size.ToString());
  const std::string shape = sizes.empty() ? "scalar" : absl::StrJoin(sizes, "×");
  const DType dtype = value.tensor().dtype;
  return dtype == DType::kFloat32 ? shape : Cat(shape, " ", DTypeName(dtype));
}

// Within the frame of `layer1`, `layer1.0.conv` is `0.conv`. A bare index would say too little.
std::string ShortId(const ModuleCall& call) {
  std::string id = call.id();
  if (call.parent == nullptr || !id.starts_with(call.parent->path + ".")) return id;
  const std::string own = id.substr(call.parent->path.size() + 1);
  const bool is_index = !own.empty() && own[0] >= '0' && own[0] <= '9';
  return is_index ? Cat(LastPart(call.parent->path), ".", own) : own;
}

// The boxes, frames and arrows of one graph.
class Canvas {
 public:
  Canvas(Sketch& sketch, const ModuleCalls& calls, size_t frame)
      : sketch_(sketch), frames_(calls.all().size()), outer_frame_(frame) {}

  size_t AddBox(Picture::Box box, const ModuleCall* within) {
    box.frame = FrameOf(within);
    sketch_.picture.boxes.push_back(std::move(box));
    sketch_.costs.emplace_back();
    return sketch_.picture.boxes.size() - 1;
  }

  void Charge(size_t box, const Cost& cost) {
    Cost& sum = sketch_.costs[box];
    sum.work += cost.work;
    sum.calls += cost.calls;
    sum.unknown_calls += cost.unknown_calls;
    sum.params += cost.params;
    sum.seconds += cost.seconds;
  }

  // Only the first arrow that carries a value says its shape.
  void AddArrow(size_t from, size_t to, const Node* carried, const Value& value) {
    if (from == to || !arrows_.emplace(from, to).second) return;
    const bool is_first = !std::exchange(labelled_[carried], true);
    sketch_.picture.arrows.push_back({from, to, is_first ? ShapeLabel(value) : ""});
  }

 private:
  size_t FrameOf(const ModuleCall* call) {
    if (call == nullptr) return outer_frame_;
    if (!frames_[call->index]) {
      const size_t parent = FrameOf(call->parent);
      const std::string_view type = call->type == "torch.nn.Module" ? "" : LastPart(call->type);
      frames_[call->index] = sketch_.picture.frames.size();
      sketch_.picture.frames.push_back({ShortId(*call), std::string(type), parent});
    }
    return *frames_[call->index];
  }

  Sketch& sketch_;
  std::vector<std::optional<size_t>> frames_;  // By call.
  const size_t outer_frame_;
  absl::flat_hash_set<std::pair<size_t, size_t>> arrows_;
  NodeMap<bool> labelled_;
};

// ---- Nodes.

class NodeSketcher {
 public:
  Sketch Run(const GraphModule& module, const Measures& measures) {
    stale_.emplace(module);
    Add({&module, "", 0}, &measures);
    for (size_t i = 0; i < nested_.size(); ++i) Add(nested_[i], nullptr);
    for (const auto& [graph, box] : references_) {
      if (const auto output = outputs_.find(graph); output != outputs_.end()) {
        sketch_.picture.arrows.push_back({.from = output->second, .to = box, .is_dashed = true});
      }
    }
    return std::move(sketch_);
  }

 private:
  struct Nested {
    const GraphModule* module;
    std::string path;
    size_t frame;
  };

  // Without `measures` the recorded values are shown.
  void Add(const Nested& nested, const Measures* measures) {
    const Graph& graph = nested.module->graph();
    const ModuleCalls calls(graph, nested.path);
    const DataFlow flow(graph, calls);
    Canvas canvas(sketch_, calls, nested.frame);
    NodeMap<size_t> boxes(graph);
    for (const Node* node : graph.nodes()) {
      const bool is_weight = flow.CategoryOf(node) == DataFlow::Category::kWeight;
      const Node* placed = is_weight && node->has_users() ? node->users().front() : node;
      const ModuleCall* call = calls.Of(placed);
      const ModuleCall* within = call && placed->op() == Op::kCallModule ? call->parent : call;
      const size_t box = boxes[node] = canvas.AddBox(BoxFor(node, is_weight, call), within);
      if (measures != nullptr) canvas.Charge(box, measures->costs[node]);
      for (const Node* input : node->inputs()) {
        canvas.AddArrow(boxes[input], box, input,
                        measures ? measures->values[input] : stale_->ValueOf(input));
      }
      if (node->op() == Op::kOutput) outputs_[nested.module] = box;
      if (node->op() == Op::kCallModule || node->op() == Op::kGetAttr) Refer(nested, node, box);
    }
  }

  static Picture::Box BoxFor(const Node* node, bool is_weight, const ModuleCall* call) {
    const std::string& target = node->target();
    Picture::Box box{.title = node->name(),
                     .tooltip = Cat("%", node->name(), " = ", OpName(node->op()), " ", target)};
    if (is_weight) {
      box.style = Style::kWeight;
      if (node->op() == Op::kGetAttr) box.title = target;
    } else if (!node->is_call()) {
      box.style = Style::kTerminal;
    } else if (node->op() == Op::kCallModule) {
      box.style = Style::kLayer;
      box.details = {call && !call->type.empty() ? std::string(LastPart(call->type)) : target};
    } else if (node->op() == Op::kCallMethod) {
      box.details = {Cat(".", target, "()")};
    } else {
      constexpr std::string_view kOps = "torch.ops.";
      box.details = {target.starts_with(kOps) ? target.substr(kOps.size()) : target};
    }
    return box;
  }

  // Each nested graph is drawn once, beside the others, however often it is named.
  void Refer(const Nested& outer, const Node* node, size_t box) {
    const Module* found = outer.module->FindSubmodule(node->target());
    const GraphModule* graph = found == nullptr ? nullptr : found->as_graph_module();
    if (graph == nullptr || graph == outer.module) return;
    references_.emplace_back(graph, box);
    if (!drawn_.insert(graph).second) return;
    std::string path = JoinPath(outer.path, node->target());
    sketch_.picture.frames.push_back({path, "nested graph", 0});
    nested_.push_back({graph, std::move(path), sketch_.picture.frames.size() - 1});
  }

  Sketch sketch_;
  std::optional<StaleRecords> stale_;
  std::deque<Nested> nested_;
  absl::flat_hash_set<const GraphModule*> drawn_;
  absl::flat_hash_map<const GraphModule*, size_t> outputs_;
  std::vector<std::pair<const GraphModule*, size_t>> references_;
};

// ---- Layers.

class LayerSketcher {
 public:
  LayerSketcher(const Graph& graph, const Measures& measures, int depth, bool expand)
      : graph_(graph), measures_(measures), calls_(graph), flow_(graph, calls_), resolver_(graph) {
    const EnclosingLayers enclosing(graph, calls_);
    for (const Node* node : graph.nodes()) layers_[node] = enclosing.Of(node, depth, expand);
  }

  Sketch Run() {
    FindRuns();
    Sketch sketch;
    Canvas canvas(sketch, calls_, 0);
    absl::flat_hash_map<const void*, size_t> boxes;
    for (const Node* node : graph_.nodes()) {
      if (!flow_.IsData(node)) continue;
      const auto [entry, is_new] = boxes.try_emplace(UnitOf(node));
      if (is_new) entry->second = AddBox(node, canvas);
      const size_t box = entry->second;
      canvas.Charge(box, measures_.costs[node]);
      std::string& tooltip = sketch.picture.boxes[box].tooltip;
      if (tooltip.size() < kEnoughTooltip)
        Append(tooltip, tooltip.empty() ? "%" : " %", node->name());
      for (const Node* source : flow_.SourcesOf(node)) {
        canvas.AddArrow(boxes.at(UnitOf(source)), box, source, measures_.values[source]);
      }
    }
    return sketch;
  }

 private:
  static constexpr size_t kEnoughTooltip = 400;

  // What has the box that `node` is in: its layer, the last node of its run, or the node itself.
  const void* UnitOf(const Node* node) const {
    if (layers_[node] != nullptr) return layers_[node];
    return run_ends_[node] != nullptr ? run_ends_[node] : node;
  }

  // An operator joins the run of those that read it, if that is one run and of the same module. So
  // a run has one result, and no arrow leaves it to come back.
  void FindRuns() {
    NodeMap<std::optional<const Node*>> read_by(graph_);  // Null if by anything but one run.
    for (const Node* node : graph_.nodes().reversed()) {
      if (node->is_call() && flow_.IsData(node) && layers_[node] == nullptr) {
        const Node* end = read_by[node].value_or(nullptr);
        run_ends_[node] = end != nullptr && calls_.Of(end) == calls_.Of(node) ? end : node;
        runs_[run_ends_[node]].push_back(node);
      }
      for (const Node* source : flow_.SourcesOf(node)) {
        const Node* end = run_ends_[node];
        read_by[source] = read_by[source].value_or(end) == end ? end : nullptr;
      }
    }
  }

  size_t AddBox(const Node* node, Canvas& canvas) {
    if (const ModuleCall* layer = layers_[node]) {
      Picture::Box box{.style = layer->has_children ? Style::kBlock : Style::kLayer,
                       .title = ShortId(*layer),
                       .tooltip = layer->id()};
      if (!layer->type.empty()) box.details.emplace_back(LastPart(layer->type));
      return canvas.AddBox(std::move(box), layer->parent);
    }
    if (node->is_call()) return canvas.AddBox(RunBox(runs_.at(run_ends_[node])), calls_.Of(node));
    return canvas.AddBox({.style = Style::kTerminal, .title = node->name()}, nullptr);
  }

  // A run goes by its costliest operator, or else its last. `run` is in reverse order.
  Picture::Box RunBox(const std::vector<const Node*>& run) {
    const Node* chief = *std::ranges::max_element(run, {}, [&](const Node* node) {
      const Cost& cost = measures_.costs[node];
      return std::tuple(cost.work.macs(), cost.work.other_flops, cost.work.bytes_moved);
    });
    const auto name_of = [&](const Node* node) {
      return std::string(LastPart(OperatorName(resolver_.Resolve(node))));
    };
    Picture::Box box{.title = name_of(chief)};
    if (run.size() == 2) box.details = {Cat("and ", name_of(run[run[0] == chief ? 1 : 0]))};
    if (run.size() > 2) box.details = {Cat("and ", run.size() - 1, " more operators")};
    return box;
  }

  const Graph& graph_;
  const Measures& measures_;
  const ModuleCalls calls_;
  const DataFlow flow_;
  CallResolver resolver_;
  NodeMap<const ModuleCall*> layers_;
  NodeMap<const Node*> run_ends_;
  absl::flat_hash_map<const Node*, std::vector<const Node*>> runs_;  // By last node.
};

}  // namespace

Sketch SketchNodes(const GraphModule& module, const Measures& measures) {
  return NodeSketcher().Run(module, measures);
}

Sketch SketchLayers(const GraphModule& flat, const Measures& measures, int depth, bool expand) {
  return LayerSketcher(flat.graph(), measures, depth, expand).Run();
}

}  // namespace fxir::internal
