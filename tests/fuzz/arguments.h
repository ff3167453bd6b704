// Arguments and shapes drawn from a fuzzer's bytes: mostly ordinary ones, now and then extreme.

#ifndef FXIR_TESTS_FUZZ_ARGUMENTS_H_
#define FXIR_TESTS_FUZZ_ARGUMENTS_H_

#include <fuzzer/FuzzedDataProvider.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "fxir/ir/node.h"

namespace fxir {

class Dice : public FuzzedDataProvider {
 public:
  using FuzzedDataProvider::FuzzedDataProvider;

  size_t Below(size_t bound) { return ConsumeIntegralInRange<size_t>(0, bound - 1); }
  int64_t Integer();
  DType AnyDType() { return static_cast<DType>(Below(static_cast<size_t>(DType::kInt7) + 1)); }
  TensorType AnyTensorType();

  // One of `nodes`, which must not be empty.
  Node* AnyNode() { return nodes[nodes.size() - 1 - Below(nodes.size())]; }
  Arg AnyArg(int depth = 2);
  std::vector<Arg> AnyArgs(int depth = 2);

  std::vector<Node*> nodes;
};

}  // namespace fxir

#endif  // FXIR_TESTS_FUZZ_ARGUMENTS_H_
