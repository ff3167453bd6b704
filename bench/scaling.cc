// Workloads for the scaling check, named OPERATION:GRAPH: each pass, analysis, printer and reader
// on each hard graph, and the edits that are quadratic in one of the peers or easily could be.

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fxir/fxir.h"
#include "hard_graphs.h"
#include "harness.h"

namespace bench {
namespace {

using fxir::Graph;
using fxir::GraphModule;
using fxir::Node;

// The measured part. It returns how much it made, found or changed.
using Work = std::function<size_t()>;

// `prepare` is not measured.
void OnHardGraphs(const std::string& name, const std::function<Work(GraphModule&)>& prepare) {
  for (std::string_view kind : HardGraphKinds()) {
    Register(name + ":" + std::string(kind), [=](Trial& trial) {
      const std::shared_ptr<GraphModule> module = HardGraph(kind, trial.nodes());
      const Work work = prepare(*module);
      size_t amount = 0;
      trial.Measure([&] { amount = work(); });
      Check(amount > 0 || kind != "mixed", "the mixed graph gives each operation work to do");
      module->Lint();
    });
  }
}

void Whole(const std::string& name, const std::function<size_t(GraphModule&)>& operation) {
  OnHardGraphs(name, [=](GraphModule& m) -> Work { return [=, &m] { return operation(m); }; });
}

// Ten calls to a partition.
size_t SplitFinely(GraphModule& module) {
  size_t calls = 0;
  return fxir::Split(module, [&](Node*) { return std::to_string(calls++ / 10); }).size();
}

void ReverseCalls(GraphModule& module) {
  Node* input = *module.graph().nodes().begin();
  for (Node* call : module.graph().FindNodes(fxir::Op::kCallFunction)) input->Append(call);
}

// A write through n views takes n calls to undo, so a chain without end has a quadratic result.
void ShortenViewChains(GraphModule& module) {
  const auto views =
      module.graph().FindNodes(fxir::Op::kCallFunction, "torch.ops.aten.transpose.int");
  for (size_t i = 4; i < views.size(); i += 4) views[i]->UpdateArg(0, views[0]->arg(0));
}

void AddChecks(GraphModule& module) {
  fxir::Graph& graph = module.graph();
  for (Node* sum : graph.FindNodes(fxir::Op::kCallFunction, "torch.ops.aten.add.Tensor")) {
    auto scope = graph.InsertingAfter(sum);
    graph.CallFunction("torch.ops.aten._assert_tensor_metadata.default", {sum});
  }
}

fxir::Rule SiluRule() {
  using fxir::pattern::Function;
  const fxir::pattern::Term x = fxir::pattern::Any("x");
  return {.pattern = Function("torch.mul", {x, Function("torch.sigmoid", {x})}),
          .replacement = Function("torch.nn.functional.silu", {x})};
}

void RegisterPasses() {
  const std::map<std::string, std::function<void(GraphModule&)>> preparations = {
      {"sort", ReverseCalls},
      {"inline", SplitFinely},
      {"unlift", fxir::Lift},
      {"functionalize", ShortenViewChains},
      {"decompose", [](GraphModule& m) { fxir::Specialize(m); }},
      {"strip_checks", AddChecks}};
  for (const fxir::Pass& pass : fxir::ListPasses()) {
    OnHardGraphs(pass.name, [=](GraphModule& m) -> Work {
      if (preparations.contains(pass.name)) preparations.at(pass.name)(m);
      return [=, &m] { return pass.run(m).changes; };
    });
  }
  Whole("split", SplitFinely);
  Whole("split_supported", [](GraphModule& m) {
    return fxir::SplitSupported(m, [](Node* node) { return node->id() % 16 != 0; }).size();
  });
  Whole("rewrite", [](GraphModule& m) { return fxir::Rewrite(m, SiluRule()).matches.size(); });
  Whole("explain", [](GraphModule& m) { return fxir::ExplainMismatches(m, SiluRule()).size(); });
  Whole("extract", [](GraphModule& m) { return fxir::Extract(m, {"head"})->graph().size(); });
}

void RegisterAnalyses() {
  Whole("dependencies",
        [](GraphModule& m) { return fxir::EffectAnalysis(m.graph()).Dependencies().size(); });
  Whole("cost", [](GraphModule& m) { return fxir::EstimateCost(m).by_node.size(); });
  Whole("plan_memory", [](GraphModule& m) { return fxir::PlanMemory(m).buffers().size(); });
  Whole("layers", [](GraphModule& m) { return fxir::LayerGraph(m).layers().size(); });
  Whole("layers_with_operators",
        [](GraphModule& m) { return fxir::FindLayers(m, {.operators = true}).size(); });
  Whole("hash", [](GraphModule& m) { return fxir::StructuralHash(m); });
  OnHardGraphs("equal", [](GraphModule& m) -> Work {
    return [&m, copy = m.Clone()] { return fxir::StructurallyEqual(m, *copy); };
  });
  OnHardGraphs("diff", [](GraphModule& m) -> Work {
    const std::shared_ptr<GraphModule> copy = m.Clone();
    fxir::RunPasses(*copy, "cse,dce");
    return [&m, copy] { return fxir::Diff(m, *copy).size(); };
  });
}

void RegisterPrintersAndReaders() {
  Whole("print", [](GraphModule& m) { return fxir::ToString(m.graph()).size(); });
  Whole("to_text", [](GraphModule& m) { return fxir::ToText(m).size(); });
  Whole("to_python", [](GraphModule& m) { return fxir::ToPython(m).size(); });
  Whole("to_table", [](GraphModule& m) { return fxir::ToTable(m.graph()).size(); });
  Whole("draw", [](GraphModule& m) { return fxir::Draw(m).size(); });
  Whole("to_bundle", [](GraphModule& m) { return fxir::ToBundle(m).graph.size(); });
  OnHardGraphs("from_bundle", [](GraphModule& m) -> Work {
    return [bundle = fxir::ToBundle(m)] { return fxir::FromBundle(bundle)->graph().size(); };
  });
  OnHardGraphs("parse", [](GraphModule& m) -> Work {
    return [text = fxir::ToText(m)] { return fxir::Parse(text)->graph().size(); };
  });
  Whole("clone_module", [](GraphModule& m) { return m.Clone()->graph().size(); });
  Whole("compact", [](GraphModule& m) {
    m.Compact();
    return m.graph().size();
  });
  Whole("graph_copy", [](GraphModule& m) {
    Graph copy;
    fxir::NodeMap<Node*> copies;
    copy.GraphCopy(m.graph(), copies);
    return copy.size();
  });
}

// A dozen nodes, among which `trial.nodes()` others have come and gone.
std::shared_ptr<GraphModule> AfterLongRun(const Trial& trial) {
  const std::shared_ptr<GraphModule> module = HardGraph("redundant", 12);
  Graph& graph = module->graph();
  Node* input = *graph.nodes().begin();
  for (size_t i = 0; i < trial.nodes(); ++i) {
    graph.EraseNode(graph.CallFunction("torch.add", {input, i}));
  }
  return module;
}

void RegisterLongRuns() {
  // The rounds grow with the erased nodes, so the figure is level only if those cost nothing.
  Register("passes:long_run", [](Trial& trial) {
    constexpr size_t kErasedPerRound = 5000;
    const std::shared_ptr<GraphModule> module = AfterLongRun(trial);
    trial.Measure([&] {
      for (size_t erased = 0; erased < trial.nodes(); erased += kErasedPerRound) {
        fxir::RunPasses(*module, "simplify,cse,dce,fold_constants,shapes,sort");
        fxir::ToBytes(*module->Clone());
      }
    });
    module->Lint();
  });
  Register("compact:long_run", [](Trial& trial) {
    const std::shared_ptr<GraphModule> module = AfterLongRun(trial);
    trial.Measure([&] { module->Compact(); });
    Check(module->graph().id_bound() == module->graph().size(), "no erased node is left");
  });
}

// `x`, negations of it, and a cat of those.
struct Fan {
  explicit Fan(size_t nodes) {
    for (size_t i = 0; i < nodes; ++i) users.push_back(graph.CallFunction("torch.neg", {x}));
    cat = graph.CallFunction("torch.cat", {fxir::List(users.begin(), users.end())});
  }

  Graph graph;
  Node* x = graph.Placeholder("x");
  Node* y = graph.Placeholder("y");
  std::vector<Node*> users;
  Node* cat;
};

// Applies `edit` to each negation, and then asks `is_done`.
void OnFan(const std::string& name, const std::function<void(Fan&, Node*)>& edit,
           const std::function<bool(Fan&, Node*)>& is_done) {
  Register(name + ":fan", [=](Trial& trial) {
    Fan fan(trial.nodes());
    trial.Measure([&] {
      for (Node* node : fan.graph.nodes()) {
        if (node->id() >= fan.users[0]->id() && node->id() < fan.cat->id()) edit(fan, node);
      }
    });
    for (Node* user : fan.users) Check(is_done(fan, user), "each node was edited");
  });
}

void RegisterEdits() {
  OnFan(
      "replace_input", [](Fan& fan, Node* node) { node->ReplaceInputWith(fan.x, fan.y); },
      [](Fan& fan, Node* node) { return node->arg(0) == fan.y; });
  OnFan(
      "replace_and_erase",
      [](Fan& fan, Node* node) {
        fan.cat->ReplaceInputWith(node, fan.y);
        fan.graph.EraseNode(node);
      },
      [](Fan&, Node* node) { return node->is_erased(); });
  OnFan(
      "replace_filtered",
      [](Fan& fan, Node* node) { node->ReplaceAllUsesWith(fan.x, [](Node*) { return true; }); },
      [](Fan&, Node* node) { return !node->has_users(); });
  OnFan(
      "update_kwarg", [](Fan&, Node* node) { node->UpdateKwarg("key", node->id()); },
      [](Fan&, Node* node) { return node->kwarg("key") == fxir::Arg(node->id()); });
  OnFan(
      "move_in_loop", [](Fan& fan, Node* node) { fan.y->Append(node); },
      [](Fan& fan, Node* node) { return !node->IsBefore(fan.users.back()); });
  OnFan(
      "low_suffix",
      [](Fan&, Node* node) {
        // A free name with a low suffix sends the search for the next one back to that suffix.
        node->Rename(std::string("neg_0").append(std::to_string(node->id())));
        node->Rename("neg");
      },
      [](Fan& fan, Node* node) { return std::stoul(node->name().substr(4)) >= fan.users.size(); });
  OnFan(
      "insert_in_shrinking_gap",
      [](Fan& fan, Node* node) {
        // Each new node goes between the two newest.
        auto scope = node->id() % 2 == 0 ? fan.graph.InsertingAfter(fan.y)
                                         : fan.graph.InsertingBefore(fan.y);
        fan.y = fan.graph.CallFunction("torch.relu", {fan.x});
      },
      [](Fan& fan, Node* node) { return fan.y->IsBefore(node); });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::RegisterEdits();
  bench::RegisterLongRuns();
  bench::RegisterPasses();
  bench::RegisterAnalyses();
  bench::RegisterPrintersAndReaders();
  return bench::Main(argc, argv);
}
