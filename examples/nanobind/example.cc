// C++ functions that work on Python's live fxir.GraphModule, bound by nanobind.

#include <fxir/fxir.h>
#include <fxir/interop/extension/nanobind.h>

#include <memory>

namespace {

// Puts torch.nan_to_num behind each input, and returns how many there are.
size_t CleanInputs(fxir::GraphModule& module) {
  fxir::Graph& graph = module.graph();
  const auto inputs = graph.FindNodes(fxir::Op::kPlaceholder);
  for (fxir::Node* input : inputs) {
    auto scope = graph.InsertingAfter(inputs.back());
    input->ReplaceAllUsesWith(graph.CallFunction("torch.nan_to_num", {input}));
  }
  return inputs.size();
}

}  // namespace

NB_MODULE(nanobind_example, m) {
  m.def("clean_inputs", CleanInputs);
  m.def("lint", [](const fxir::GraphModule& gm) { gm.Lint(); });
  m.def("clone", [](const std::shared_ptr<fxir::GraphModule>& gm) { return gm->Clone(); });
}
