// What running something takes, whatever the device.

#ifndef FXIR_PASSES_ANALYSIS_WORK_H_
#define FXIR_PASSES_ANALYSIS_WORK_H_

#include <cstdint>

namespace fxir {

struct Work {
  // Multiply-accumulates. Biases, softmax and the like count among `other_flops`.
  int64_t matmul_macs = 0;
  int64_t conv_macs = 0;
  int64_t attention_macs = 0;  // The two products inside a fused attention call.
  int64_t other_flops = 0;
  int64_t bytes_moved = 0;  // Read and written, weights included.

  // These three throw kLimitExceeded on overflow.
  int64_t macs() const;
  int64_t flops() const;  // Two for each MAC, and none of `other_flops`.
  Work& operator+=(const Work& other);

  friend bool operator==(const Work&, const Work&) = default;
};

}  // namespace fxir

#endif  // FXIR_PASSES_ANALYSIS_WORK_H_
