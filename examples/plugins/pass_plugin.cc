// A plugin that adds a pass:
//
//   fxir opt model.fxir --plugin build/pass_plugin.so --passes square_to_mul -o out.fxir

#include <fxir/fxir.h>

#include <string>

namespace {

// x ** 2  -->  x * x
fxir::PassResult SquareToMul(fxir::GraphModule& module) {
  fxir::PassResult result;
  module.ForEachGraph([&](const std::string& /*path*/, fxir::GraphModule& nested) {
    for (fxir::Node* node : nested.graph().FindNodes(fxir::Op::kCallFunction, "operator.pow")) {
      if (node->num_args() != 2 || node->arg(1) != fxir::Arg(2)) continue;
      node->SetTarget("operator.mul");
      node->UpdateArg(1, node->arg(0));
      ++result.changes;
    }
  });
  return result;
}

}  // namespace

FXIR_PLUGIN() {
  fxir::RegisterPass(
      {.name = "square_to_mul", .summary = "Turns x ** 2 into x * x", .run = SquareToMul});
}
