// C++ functions that work on Python's live fxir.GraphModule, bound by pybind11.

#include <fxir/fxir.h>
#include <fxir/interop/extension/pybind11.h>

#include <string>

namespace {

// Makes each call of one function a call of another, and returns how many there were.
size_t Retarget(fxir::GraphModule& module, const std::string& from, const std::string& to) {
  const auto calls = module.graph().FindNodes(fxir::Op::kCallFunction, from);
  for (fxir::Node* call : calls) call->SetTarget(to);
  return calls.size();
}

}  // namespace

PYBIND11_MODULE(pybind11_example, m) {
  m.def("retarget", Retarget);
  m.def("lint", [](const fxir::GraphModule& module) { module.Lint(); });
  m.def("clone", [](const fxir::GraphModule& module) { return module.Clone(); });
}
