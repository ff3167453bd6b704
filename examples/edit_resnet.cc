// Edits a traced ResNet with neither torch nor Python: it comes to take BGR images, and its
// activations are clipped, as for a quantised target.
//
//   edit_resnet resnet.fxir edited.fxir

#include <fxir/fxir.h>

#include <iostream>

namespace {

// Puts `x[:, [2, 1, 0]]` between the input and all that reads it.
void TakeBgrImages(fxir::Graph& graph) {
  fxir::Node* image = graph.FindNodes(fxir::Op::kPlaceholder).at(0);
  auto scope = graph.InsertingAfter(image);
  const fxir::Tuple index{fxir::Slice{}, fxir::List{2, 1, 0}};
  image->ReplaceAllUsesWith(graph.CallFunction("operator.getitem", {image, index}));
}

// Calls one new Hardtanh layer in place of every ReLU.
void ClipActivations(fxir::GraphModule& gm) {
  gm.AddSubmodule("clip",
                  fxir::Module::Create("torch.nn.Hardtanh", {{"min_val", 0.0}, {"max_val", 6.0}}));
  fxir::Graph& graph = gm.graph();
  for (fxir::Node* node : graph.nodes()) {
    if (node->op() != fxir::Op::kCallModule || node->module_type() != "torch.nn.ReLU") continue;
    auto scope = graph.InsertingBefore(node);
    node->ReplaceAllUsesWith(graph.CallModule("clip", {node->arg(0)}));
    graph.EraseNode(node);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: edit_resnet IN.fxir OUT.fxir\n";
    return 2;
  }
  try {
    const auto gm = fxir::Load(argv[1]);
    TakeBgrImages(gm->graph());
    ClipActivations(*gm);
    fxir::Save(*gm, argv[2]);
  } catch (const fxir::Error& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
