#include "fxir/tests/fuzz/exercise.h"

#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "fxir/fxir.h"

namespace fxir {
namespace {

void Print(const GraphModule& gm) {
  ToString(gm.graph());
  ToTable(gm.graph());
  Succeeds([&] { ToPython(gm); });
  const std::string text = ToText(gm);
  Require(StructurallyEqual(*Parse(text), gm), "the exact text reads back to an equal module");
}

void SaveAndLoad(const GraphModule& gm) {
  Bundle bundle;
  if (!Succeeds([&] { bundle = ToBundle(gm); })) return;  // Text can hold a stand-in for a closure.
  const std::shared_ptr<GraphModule> loaded = FromBundle(bundle);
  Require(ToBytes(*loaded) == ToBytes(gm), "a module that was loaded gives the same bytes");
}

}  // namespace

void Require(bool holds, std::string_view claim) {
  if (holds) return;
  std::cerr << "It is not so that " << claim << "\n";
  std::abort();
}

void Analyse(const GraphModule& gm) {
  static const Device device = Device::Load("h100");
  Succeeds([&] { EffectAnalysis(gm.graph()).Dependencies(); });
  Succeeds([&] {
    const CostReport report = EstimateCost(gm, {.device = device});
    CostTable(report, CostView::kModule);
    CostJson(report);
  });
  Succeeds([&] {
    const std::vector<Layer> layers = FindLayers(gm, {.operators = true});
    LayersTable(layers);
    LayersJson(layers);
    if (!layers.empty()) Extract(gm, {layers[layers.size() / 2].id});
  });
  Succeeds([&] { Draw(gm, {.nodes = gm.graph().size() % 2 == 0}); });
}

void Transform(GraphModule& gm) {
  const auto run = [&](const auto& transform) {
    Succeeds(transform);
    gm.Lint();
  };
  run([&] { RecordShapes(gm); });
  for (const Pass& pass : ListPasses()) run([&] { pass.run(gm); });
  run([&] { SplitSupported(gm, [](Node* node) { return node->id() % 3 != 0; }); });
}

void Exercise(const GraphModule& gm) {
  gm.Lint();
  Print(gm);
  Analyse(gm);
  SaveAndLoad(gm);
  const std::shared_ptr<GraphModule> copy = gm.Clone();
  Transform(*copy);
  SaveAndLoad(*copy);
}

}  // namespace fxir
