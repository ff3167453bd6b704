// Fitting a device profile to measured operators, by a search along one parameter at a time.

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/cost/work_rule.h"
#include "fxir/passes/analysis/internal/latency/calibration.h"
#include "fxir/passes/analysis/internal/latency/profile.h"

namespace fxir::internal {
namespace {

using inference::Family;
using inference::Kernel;

struct Measurement {
  std::vector<Kernel> kernels;
  double seconds = 0;
};

// The weight of a parameter's distance from its first guess. It only settles what the measurements
// leave open, such as how an overhead is shared among the kernels of one call.
constexpr double kPullToGuess = 0.002;
constexpr int kMaxSweeps = 400;

bool HasStepRate(Family family) {
  return family == Family::kReduce || family == Family::kLayerNorm ||
         family == Family::kBatchNorm || family == Family::kConvDepthwise ||
         inference::StepsAlongDotProduct(family);
}

// A guess is a rate at which no measured kernel would take longer than its whole call did.
Profile Guess(std::span<const Measurement> measurements) {
  const double shortest = std::ranges::min(measurements, {}, &Measurement::seconds).seconds;
  Profile profile;
  for (const auto& [kernels, seconds] : measurements) {
    for (const Kernel& kernel : kernels) {
      std::optional<Rates>& rates = profile.families[static_cast<size_t>(kernel.family)];
      if (!rates) rates = Rates{.overhead = shortest};
      const auto raise = [&, time = seconds](double& rate, double amount) {
        rate = std::max(rate, amount / time);
      };
      raise(rates->operations_per_second, 1.5 * kernel.operations.real());
      if (HasStepRate(kernel.family)) raise(rates->steps_per_second, 2 * kernel.steps.real());
      raise(profile.cache_bandwidth, 2 * kernel.bytes.real());
      if (kernel.family == Family::kPointwise && kernel.bytes.real() > profile.cache_bytes) {
        profile.cache_bytes = kernel.bytes.real();
        profile.bandwidth = kernel.bytes.real() / seconds;
      }
    }
  }
  profile.cache_bytes /= 16;  // The largest operands are meant to be well past the cache.
  return profile;
}

class Search {
 public:
  Search(Profile& profile, std::span<const Measurement> measurements)
      : profile_(profile), measurements_(measurements) {
    Add({&profile.bandwidth, &profile.cache_bandwidth, &profile.cache_bytes});
    for (std::optional<Rates>& rates : profile.families) {
      if (rates) Add({&rates->overhead, &rates->operations_per_second, &rates->steps_per_second});
    }
  }

  void Run() {
    loss_ = Loss();
    for (double factor = 2; factor > 1.001; factor = std::sqrt(factor)) {
      for (int sweep = 0; sweep < kMaxSweeps && Sweep(factor);) ++sweep;
    }
  }

 private:
  struct Parameter {
    double* value;
    double guess;
  };

  void Add(std::initializer_list<double*> values) {
    for (double* value : values) {
      if (*value > 0) parameters_.push_back({value, *value});
    }
  }

  double Loss() const {
    double loss = 0;
    for (const auto& [kernels, seconds] : measurements_) {
      double predicted = 0;
      for (const Kernel& kernel : kernels) predicted += profile_.Time(kernel).seconds;
      loss += std::pow(std::log(predicted / seconds), 2);
    }
    for (const auto& [value, guess] : parameters_)
      loss += kPullToGuess * std::pow(std::log(*value / guess), 2);
    return loss;
  }

  // Returns whether scaling some parameter up or down by `factor` helped.
  bool Sweep(double factor) {
    bool improved = false;
    for (const Parameter& parameter : parameters_) {
      for (const double scale : {factor, 1 / factor}) {
        const double old = std::exchange(*parameter.value, *parameter.value * scale);
        if (const double loss = Loss(); loss < loss_ - 1e-9) {
          loss_ = loss;
          improved = true;
          break;
        }
        *parameter.value = old;
      }
    }
    return improved;
  }

  Profile& profile_;
  std::span<const Measurement> measurements_;
  std::vector<Parameter> parameters_;
  double loss_ = 0;
};

// The profile that predicts `measurements` with the least squared error in the logarithm.
// Throws unless there is one of a pointwise kernel and one of a matrix product.
Profile FitProfile(std::string name, std::span<const Measurement> measurements) {
  const auto is_useless = [](const Measurement& m) {
    return m.kernels.empty() || !(m.seconds > 0);
  };
  const bool are_usable = !measurements.empty() && std::ranges::none_of(measurements, is_useless);
  Profile profile = are_usable ? Guess(measurements) : Profile();
  for (const Family family : {Family::kPointwise, Family::kMatmul}) {
    if (profile.families[static_cast<size_t>(family)]) continue;
    throw Error(
        ErrorCode::kInvalidArgument,
        "a profile needs positive times, for a pointwise operator and a matrix product at least");
  }
  profile.name = std::move(name);
  Search(profile, measurements).Run();
  return profile;
}

}  // namespace

std::string Calibrate(std::string name,
                      const std::vector<std::pair<std::shared_ptr<GraphModule>, double>>& timed) {
  std::vector<Measurement> measurements;
  for (const auto& [module, seconds] : timed) {
    const inference::Run run = inference::InferForCost(*module, {}).run;
    std::vector<Kernel> kernels;
    for (const inference::Step& step : run.steps) {
      if (!step.node()->is_call()) continue;
      for (const Kernel& kernel : KernelsOf(PriceOf(step, run).primitives))
        kernels.push_back(kernel);
    }
    measurements.push_back({std::move(kernels), seconds});
  }
  return FitProfile(std::move(name), measurements).ToJson();
}

}  // namespace fxir::internal
