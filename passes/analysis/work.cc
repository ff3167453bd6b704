#include "fxir/passes/analysis/work.h"

#include "fxir/ir/internal/checked.h"

namespace fxir {

using internal::Int;

int64_t Work::macs() const { return (Int(matmul_macs) + conv_macs + attention_macs).get(); }

int64_t Work::flops() const { return (Int(2) * macs()).get(); }

Work& Work::operator+=(const Work& other) {
  for (const auto field : {&Work::matmul_macs, &Work::conv_macs, &Work::attention_macs,
                           &Work::other_flops, &Work::bytes_moved}) {
    this->*field = (Int(this->*field) + other.*field).get();
  }
  return *this;
}

}  // namespace fxir
