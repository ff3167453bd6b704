// A pass of your own: `x * x` becomes `x.square()`, however the product is spelled. It then runs in
// a pipeline with the built-in passes, on a graph that calls an operator of your own.

#include <fxir/fxir.h>

#include <iostream>

namespace {

fxir::PassResult UseSquare(fxir::GraphModule& module) {
  fxir::PassResult result;
  module.ForEachGraph([&](const std::string&, fxir::GraphModule& nested) {
    fxir::Graph& graph = nested.graph();
    fxir::CallResolver resolver(graph);
    for (fxir::Node* node : graph.nodes()) {
      const fxir::Call call = resolver.Resolve(node);
      if (call.name() != "mul" || !call.effects().is_pure()) continue;
      const fxir::Arg x = call.arg("self");
      if (!x.is_node() || x != call.arg("other")) continue;
      // `*` may be Python's own, on numbers, and torch squares a bool to an int.
      const fxir::Value& value = x.as_node()->value();
      if (!value.is_tensor() || !fxir::IsFloating(value.tensor().dtype)) continue;

      auto scope = graph.InsertingBefore(node);
      fxir::Node* square = graph.CallMethod("square", {x});
      square->SetMeta(node->meta());
      node->ReplaceAllUsesWith(square);
      graph.EraseNode(node);
      ++result.changes;
    }
  });
  return result;
}

constexpr const char* kGraph = R"(
  graph():
    %x : float32[4] = placeholder[target=x]
    %a = call_function[target=operator.mul](args = (%x, %x))
    %b = call_function[target=torch.mul](args = (%x,), kwargs = {other: %x})
    %unused = call_function[target=mylib.swish](args = (%a,))
    %sum = call_function[target=operator.add](args = (%a, %b))
    return sum)";

}  // namespace

int main() {
  fxir::RegisterOperator(fxir::Operator("swish")
                             .Signature("(Tensor self, float beta=1.0) -> Tensor")
                             .Function("mylib.swish")
                             .Module("mylib.Swish"));

  const std::shared_ptr<fxir::GraphModule> module = fxir::Parse(kGraph);
  fxir::RegisterPass({"use_square", "Turn x * x into x.square()", UseSquare});
  for (const fxir::PassReport& report : fxir::RunPasses(*module, "use_square,cse,dce")) {
    std::cout << report.name << ": " << report.changes << "\n";
  }
  std::cout << fxir::ToString(module->graph()) << "\n";
}
