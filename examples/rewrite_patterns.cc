// Two rewrite rules in C++: one with a fixed replacement, and one that computes its own.

#include <fxir/fxir.h>

#include <iostream>
#include <vector>

int main() {
  const std::shared_ptr<fxir::GraphModule> module = fxir::Parse(R"(
    graph():
      %x = placeholder[target=x]
      %gate = call_method[target=sigmoid](args = (%x,))
      %mul = call_function[target=operator.mul](args = (%x, %gate))
      %div = call_function[target=operator.truediv](args = (%mul, 4.0))
      return div)");

  using namespace fxir::pattern;
  const Term x = Any("x");
  const std::vector<fxir::Rule> rules = {
      {.name = "silu",
       .pattern = Function("torch.mul", {x, Function("torch.sigmoid", {x})}),
       .replacement = Function("torch.nn.functional.silu", {x})},
      {.name = "multiply",
       .pattern = Function("torch.div", {x, Any("k")}),
       .filter = [](const fxir::Match& match) { return match["k"].is_float(); },
       .make_replacement =
           [&](const fxir::Match& match) {
             return Function("torch.mul", {x, 1 / match["k"].as_float()});
           }},
  };
  const fxir::RewriteResult result = fxir::Rewrite(*module, rules, {.max_sweeps = 10});

  std::cout << result.matches.size() << " matches\n" << module->graph() << "\n";
}
