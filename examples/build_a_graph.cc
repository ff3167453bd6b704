// Builds a graph from nothing, edits it and reads it back.
//
// usage: build_a_graph OUT.fxir

#include <fxir/fxir.h>

#include <algorithm>
#include <iostream>
#include <vector>

namespace {

std::shared_ptr<fxir::GraphModule> Build() {
  std::shared_ptr<fxir::GraphModule> gm = fxir::GraphModule::Create();
  gm->AddSubmodule("clip", fxir::Module::Create("torch.nn.Hardtanh", {{"max_val", 6.0}}));
  gm->AddParameter("gain", fxir::Tensor::FromValues({.sizes = {2}}, std::vector{2.0, 3.0}));

  fxir::Graph& graph = gm->graph();
  fxir::Node* x = graph.Placeholder("x");
  fxir::Node* picked =  // x[:, [0, 2]]
      graph.CallFunction("operator.getitem", {x, fxir::Tuple{fxir::Slice{}, fxir::List{0, 2}}});
  fxir::Node* scaled = graph.CallMethod("mul", {picked, graph.GetAttr("gain")});
  fxir::Node* clipped = graph.CallModule("clip", {scaled});
  graph.Output(graph.CallFunction("torch.sum", {clipped}, {{"dim", -1}}));
  return gm;
}

void NegateEachHardtanh(fxir::Graph& graph) {
  for (fxir::Node* node : graph.nodes()) {
    if (node->module_type() != "torch.nn.Hardtanh") continue;
    auto scope = graph.InsertingAfter(node);
    node->ReplaceAllUsesWith(graph.CallFunction("torch.neg", {node}));
  }
}

int LongestPath(const fxir::Graph& graph) {
  fxir::NodeMap<int> depth(graph);
  for (fxir::Node* node : graph.nodes()) {
    for (fxir::Node* input : node->inputs()) depth[node] = std::max(depth[node], depth[input] + 1);
  }
  return depth[graph.output_node()];
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: build_a_graph OUT.fxir\n";
    return 2;
  }
  const std::shared_ptr<fxir::GraphModule> gm = Build();
  NegateEachHardtanh(gm->graph());
  std::cout << gm->graph() << "\nlongest path: " << LongestPath(gm->graph()) << "\n";
  fxir::Save(*gm, argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
