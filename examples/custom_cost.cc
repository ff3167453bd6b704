// A cost estimator of your own: cycles on an accelerator with a 32x32 array of multipliers.
//
//   custom_cost model.fxir [SIZE...]
//
// It shows both ways in: a cost rule for one operator, and a loop over the nodes that reads each
// input's shape and each layer's settings. The sizes, if any, are those of the first input.

#include <fxir/fxir.h>

#include <cstdint>
#include <exception>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

namespace {

constexpr int64_t kArraySide = 32;

int64_t Tiles(int64_t size) { return (size + kArraySide - 1) / kArraySide; }

// This accelerator looks GELU up in a table, so it counts no arithmetic but the interpolation.
void RegisterRules() {
  fxir::RegisterOperator(fxir::Operator("gelu").Cost([](const fxir::CallShapes& call) {
    return fxir::Work{.other_flops = 2 * call.numel("self")};
  }));
}

// A weight is a constant where the call is a layer's, and a node in an exported graph.
fxir::Value ValueOf(const fxir::Arg& tensor, const fxir::Shapes& shapes) {
  return tensor.is_node() ? shapes.values[tensor.as_node()] : fxir::Value::Of(tensor.as_tensor());
}

// The array takes one position of the kernel, for 32 channels in and 32 out, in each cycle.
int64_t ConvolutionCycles(const fxir::Call& call, const fxir::Shapes& shapes) {
  const fxir::Value weight = ValueOf(call.arg("weight"), shapes);
  const std::vector<fxir::Expr>& kernel = weight.tensor().sizes;
  const std::vector<fxir::Expr>& result = shapes.values[call.node()].tensor().sizes;
  const int64_t groups = call.arg("groups").as_int();
  const int64_t tiles = groups * Tiles(kernel[0].as_int() / groups) * Tiles(kernel[1].as_int());
  int64_t positions = kernel[2].as_int() * kernel[3].as_int();
  for (const fxir::Expr& size : result) positions *= size.as_int();
  return tiles * positions / kernel[0].as_int();
}

void Estimate(const fxir::GraphModule& module, const fxir::ShapeOptions& options) {
  const fxir::Shapes shapes = fxir::InferShapes(module, options);
  const fxir::CostReport report = fxir::EstimateCost(module, {.shapes = options});
  fxir::CallResolver resolver(module.graph());
  int64_t total = 0;
  for (const fxir::NodeCost& cost : report.by_node) {
    if (cost.unknown_calls > 0) {
      std::cout << cost.name << ": unknown\n";
      continue;
    }
    const fxir::Call call = resolver.Resolve(cost.node);
    const int64_t cycles = call.name() == "conv2d"
                               ? ConvolutionCycles(call, shapes)
                               : Tiles(Tiles(cost.work.macs()) + cost.work.other_flops);
    if (cycles > 0) std::cout << cost.name << ": " << cycles << "\n";
    total += cycles;
  }
  std::cout << total << " cycles in all\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: custom_cost model.fxir [SIZE...]\n";
    return 2;
  }
  try {
    fxir::ShapeOptions options;
    if (argc > 2) options.inputs.emplace_back();
    for (int i = 2; i < argc; ++i) options.inputs[0].sizes.push_back(std::stoll(argv[i]));
    RegisterRules();
    Estimate(*fxir::Load(argv[1]), options);
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
