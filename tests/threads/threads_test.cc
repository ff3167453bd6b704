// The promises to threads: const calls on one module are safe, and separate modules share nothing
// mutable. Each thread must get what a lone one does; ThreadSanitizer checks the rest.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <functional>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "fxir/fxir.h"

namespace fxir {
namespace {

constexpr int kThreads = 4;

constexpr std::string_view kModel = R"(
  graph():
    %x : float32[s0, 2] = placeholder[target=x]
    %fc = call_module[target=fc](args = (%x,))
    %relu = call_function[target=torch.relu](args = (%fc,))
    %again = call_function[target=torch.relu](args = (%fc,))
    %dead = call_function[target=torch.cat](args = ([%relu, %again], 0))
    %view = call_method[target=view](args = (%again, [-1, 2]))
    %add = call_function[target=operator.add](args = (%relu, %view))
    %body = call_module[target=body](args = (%add,))
    return body

  @fc = module torch.nn.Linear(in_features=2, out_features=2)
  @fc.weight = parameter float32[2, 2] {data=[1, 2, 3, 4]}
  @body = graph():
    %y = placeholder[target=y]
    %mul_ = call_method[target=mul_](args = (%y, 2))
    return mul_
  $s0 = symbol int {hint=3, lower=1})";

// The threads go first, so that they are the ones to fill whatever is made on first use.
void ExpectTheSameInEveryThread(const std::function<std::string(int thread)>& work) {
  std::vector<std::string> results(kThreads);
  std::latch start(kThreads);
  std::vector<std::thread> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      results[i] = work(i);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(results, testing::Each(work(kThreads)));
}

std::string EditAndPrint(GraphModule& gm) {
  Graph& graph = gm.graph();
  for (Node* node : graph.FindNodes(Op::kCallFunction, "torch.relu")) {
    const auto scope = graph.InsertingAfter(node);
    node->ReplaceAllUsesWith(graph.CallFunction("torch.clamp", {node}, {{"max", 6.0}}));
  }
  RecordShapes(gm);
  RunPasses(gm, ListPasses());
  return ToText(gm);
}

TEST(Threads, ReadAndAnalyseOneModule) {
  const std::shared_ptr<const GraphModule> gm = Parse(kModel);
  ExpectTheSameInEveryThread([&](int) {
    gm->Lint();
    std::string seen = ToText(*gm) + ToPython(*gm) + ToBytes(*gm);
    seen += std::to_string(StructuralHash(*gm));
    seen += CostJson(EstimateCost(*gm, {.device = Device::Load("h100")}));
    seen += std::to_string(EffectAnalysis(gm->graph()).Dependencies().size());
    for (const Node* node : gm->graph().nodes()) {
      seen += node->module_type() + Repr(node->args());
      for (const Node* user : node->users()) seen += node->IsBefore(user) ? user->name() : "";
    }
    return seen;
  });
}

TEST(Threads, EditClonesOfOneModule) {
  const std::shared_ptr<const GraphModule> gm = Parse(kModel);
  ExpectTheSameInEveryThread([&](int) { return EditAndPrint(*gm->Clone()); });
}

TEST(Threads, EditModulesOfTheirOwnWhileRegistering) {
  ExpectTheSameInEveryThread([](int thread) {
    const std::string name = "thread_" + std::to_string(thread);
    RegisterPass({name, "Does nothing", [](GraphModule&) { return PassResult(); }});
    RegisterOperator(Operator(name).Signature("(Tensor x) -> Tensor").Function("threads." + name));
    return EditAndPrint(*Parse(kModel));
  });
}

TEST(Threads, ReadOneWeightsFileAndSaveToOnePath) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::temp_directory_path() / ("fxir_threads_" + std::to_string(getpid()));
  fs::create_directory(folder);
  Save(*Parse(kModel), folder / "model.fxir");
  const std::shared_ptr<const GraphModule> gm = Load(folder / "model.fxir");
  ExpectTheSameInEveryThread([&](int thread) {
    const std::shared_ptr<GraphModule> own = gm->Clone();
    own->AddBuffer("thread", Tensor::FromValues({}, std::vector<double>{1.0 * thread}));
    Save(*own, folder / "model.fxir");
    const std::shared_ptr<GraphModule> latest = Load(folder / "model.fxir");
    return latest->FindBuffer("thread")->as_tensor().has_data() ? ToBundle(*gm).weights : "lost";
  });
  fs::remove_all(folder);
}

}  // namespace
}  // namespace fxir
