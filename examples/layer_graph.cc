// Lists the layers of a saved model, and saves a model that returns one layer's output.
//
//   layer_graph MODEL.fxir LAYER OUT.fxir

#include <fxir/fxir.h>

#include <iostream>
#include <memory>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: layer_graph MODEL.fxir LAYER OUT.fxir\n";
    return 2;
  }
  try {
    const std::shared_ptr<fxir::GraphModule> gm = fxir::Load(argv[1]);
    for (const fxir::Layer& layer : fxir::FindLayers(*gm)) {
      std::cout << layer.id << " is a " << layer.type << '\n';
    }
    fxir::Save(*fxir::Extract(*gm, {argv[2]}), argv[3]);
  } catch (const fxir::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
