// The latency model. A kernel takes its family's overhead, and then the longer of two times: that
// for its bytes at the device's bandwidth, and that for its work at its family's rates.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_PROFILE_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_PROFILE_H_

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "fxir/passes/analysis/cost.h"
#include "fxir/passes/analysis/internal/latency/kernels.h"

namespace fxir::internal {

// A rate of 0 is left out of the sum.
struct Rates {
  double overhead = 0;  // Seconds.
  double operations_per_second = 0;
  double steps_per_second = 0;
  std::map<DType, double> slowdown{};  // Of the operations, for dtypes that were not measured.
};

struct Timing {
  double seconds = 0;
  Bound bound = Bound::kNone;
};

struct Profile {
  std::string name{};
  double bandwidth = 0;  // Bytes a second.
  double cache_bandwidth = 0;
  // A kernel of up to half as many bytes runs from cache, and one of as many not at all.
  double cache_bytes = 0;
  // How many times as long a step of a dot product takes if its weights are not in the cache.
  double uncached_step = 0;
  // The device's published rates. A dtype that is not listed has the lowest.
  std::map<DType, double> peak_flops{};
  // A family without rates has those of a more general one.
  std::array<std::optional<Rates>, inference::kNumFamilies> families{};

  static const Profile& Of(const Device& device) { return *device.profile_; }

  // `uncached` is the share of the kernel's bytes that cannot be in the cache.
  Timing Time(const inference::Kernel& kernel, double uncached = 0) const;

  std::string ToJson() const;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_PROFILE_H_
