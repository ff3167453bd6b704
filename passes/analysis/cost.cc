// Adding up the steps of a run by node, by operator and by module.

#include "fxir/passes/analysis/cost.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/limits.h"
#include "fxir/passes/analysis/internal/cost/prices.h"
#include "fxir/passes/analysis/internal/latency/profile.h"
#include "fxir/passes/analysis/internal/memory/liveness.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"
#include "fxir/passes/analysis/scope.h"

namespace fxir {
namespace {

using namespace internal::inference;  // NOLINT(google-build-using-namespace)
using internal::Int;
using internal::Profile;

// A Cost that is being added to.
struct Tally {
  Cost cost{};
  std::array<double, 4> seconds_by_bound{};

  void Add(const Tally& other) {
    cost.work += other.cost.work;
    cost.calls += other.cost.calls;
    cost.unknown_calls += other.cost.unknown_calls;
    cost.params = (Int(cost.params) + other.cost.params).get();
    cost.peak_memory = std::max(cost.peak_memory, other.cost.peak_memory);
    for (size_t i = 0; i < seconds_by_bound.size(); ++i)
      seconds_by_bound[i] += other.seconds_by_bound[i];
  }

  Cost Finish() const {
    Cost result = cost;
    for (const double seconds : seconds_by_bound) result.seconds += seconds;
    result.bound =
        static_cast<Bound>(std::ranges::max_element(seconds_by_bound) - seconds_by_bound.begin());
    return result;
  }
};

// Tallies by name, in the order in which they were first asked for.
class Groups {
 public:
  size_t IndexOf(const std::string& name) {
    const auto [entry, is_new] = indices_.try_emplace(name, tallies_.size());
    if (is_new) tallies_.push_back({.cost = {.name = name}});
    return entry->second;
  }
  std::vector<Tally>& tallies() { return tallies_; }

 private:
  absl::flat_hash_map<std::string, size_t> indices_;
  std::vector<Tally> tallies_;
};

struct Weights {
  Int numel;
  Int bytes;
};

// Counts each parameter once, however many names it has.
class Parameters {
 public:
  // Those of `module` and all below it that were not claimed before.
  Weights Claim(const Module& module) {
    Weights weights;
    module.ForEachModule([&](const std::string&, const Module& part) {
      for (const auto& [name, parameter] : part.parameters()) {
        const Int numel = Claim(parameter);
        weights.numel += numel;
        if (numel > 0) weights.bytes += numel * ItemSize(parameter.as_tensor().dtype());
      }
    });
    return weights;
  }

  Int Claim(const Arg& parameter) {
    if (parameter.kind() != Arg::Kind::kTensor) return 0;
    const Tensor& tensor = parameter.as_tensor();
    const bool is_new =
        claimed_.emplace(tensor.storage().get(), tensor.layout().offset, tensor.numel()).second;
    return is_new ? tensor.numel() : 0;
  }

 private:
  absl::flat_hash_set<std::tuple<const Storage*, int64_t, int64_t>> claimed_;
};

Int NumelOf(const Value& value) {
  return value.is_tensor() ? BytesOf(value) / ItemSize(value.tensor().dtype) : 0;
}

// That of a graph and, once each, of the graphs in it. It only serves to compare branches.
Work TotalOf(const Run& run) {
  Work total;
  for (const Step& step : run.steps) {
    if (step.node()->is_call()) total += PriceOf(step, run).work;
    for (const Run& nested : step.nested) total += TotalOf(nested);
  }
  return total;
}

// How often a call runs each of its graphs. A choice between graphs costs what the dearer one does,
// and a loop on data one round.
std::vector<Int> RoundsOf(const Step& step) {
  std::vector<Int> rounds;
  std::vector<std::tuple<int64_t, int64_t>> branches;
  for (const Run& nested : step.nested) {
    rounds.push_back(nested.is_branch ? 0 : nested.times.is_int() ? nested.times.as_int() : 1);
    if (!nested.is_branch) continue;
    const Work work = TotalOf(nested);
    branches.emplace_back(work.macs(), work.bytes_moved);
  }
  if (!branches.empty()) rounds[std::ranges::max_element(branches) - branches.begin()] = 1;
  return rounds;
}

class Accountant {
 public:
  Accountant(const GraphModule& module, const Run& run, const Profile* profile)
      : profile_(profile) {
    Weights all = Parameters().Claim(module);
    for (const Step& step : run.steps) {
      const InputSpec spec = step.node()->input_spec();
      if (spec.kind != InputKind::kParameter || module.FindParameter(spec.path) != nullptr)
        continue;
      unclaimed_inputs_[step.node()] = NumelOf(step.value);
      all.numel += NumelOf(step.value);
      all.bytes += BytesOf(step.value);
    }
    weights_fit_cache_ = profile != nullptr && 2 * all.bytes.real() <= profile->cache_bytes;
    report_.total = AddRun(run, {.is_outermost = true}).Finish();
    report_.total.name = "total";
    report_.total.params = all.numel.get();
  }

  CostReport Finish() && {
    for (const Tally& tally : operators_.tallies()) report_.by_operator.push_back(tally.Finish());
    std::vector<std::vector<size_t>> chains;
    for (size_t i = 0; i < modules_.tallies().size(); ++i) {
      chains.push_back(ChainOf(std::string(modules_.tallies()[i].cost.name)));
    }
    std::ranges::sort(chains);
    for (const auto& chain : chains)
      report_.by_module.push_back(modules_.tallies()[chain.back()].Finish());
    return std::move(report_);
  }

 private:
  // What a nested graph takes over from its caller.
  struct Caller {
    bool is_outermost = false;
    Int times = 1;
    Int live_bytes = 0;
    std::string module{};
  };

  Tally AddRun(const Run& run, const Caller& caller) {
    const Liveness liveness = LivenessOf(run, caller.is_outermost);
    const ModuleCalls module_calls(*run.graph, run.path);
    const auto fused = FusedAttention(run, module_calls);
    Prices prices(run);
    Tally total;
    for (size_t i = 0; i < run.steps.size(); ++i) {
      const Step& step = run.steps[i];
      const Int live_bytes = caller.live_bytes + liveness.bytes[i];
      total.cost.peak_memory = std::max(total.cost.peak_memory, live_bytes.get());
      if (!step.node()->is_call()) {
        // An input without a shape is no call, but is why calls are unknown.
        if (step.outcome.failure && step.node()->has_users())
          NoteUnknown(step, run, *step.outcome.failure);
        continue;
      }
      const ModuleCall* module_call = module_calls.Of(step.node());
      const std::string& module = module_call != nullptr ? module_call->path : caller.module;

      const std::string op = internal::OperatorName(step.call);
      Tally tally =
          TallyOf(step, prices.Of(step), run, liveness, caller.times, fused.contains(module_call));
      tally.cost.peak_memory = (live_bytes + tally.cost.peak_memory).get();
      operators_.tallies()[operators_.IndexOf(op)].Add(tally);
      for (const size_t index : ChainOf(module)) modules_.tallies()[index].Add(tally);
      const std::vector<Int> rounds = RoundsOf(step);
      for (size_t k = 0; k < rounds.size(); ++k) {
        const Run& nested = step.nested[k];
        if (rounds[k] == 0 || step.call.cost_rule() != nullptr) continue;
        // The nested graph counts the result among its own buffers.
        const Int before = std::max<Int>(live_bytes - BytesOf(nested.result), 0);
        tally.Add(AddRun(nested, {false, caller.times * rounds[k], before, module}));
      }
      total.Add(tally);
      if (caller.is_outermost) {
        tally.cost.name = step.node()->name();
        report_.by_node.push_back({tally.Finish(), step.node(), op, Published(step.value)});
      }
    }
    return total;
  }

  void NoteUnknown(const Step& step, const Run& run, const std::string& reason) {
    report_.unknown.push_back({internal::JoinPath(run.path, step.node()->name()),
                               reason.empty() ? "the shape of an input is unknown" : reason});
  }

  // Its peak memory is that of the call alone.
  Tally TallyOf(const Step& step, const Price& price, const Run& run, const Liveness& liveness,
                Int times, bool is_fused) {
    const bool loops_on_data =
        step.call.cost_rule() == nullptr &&
        std::ranges::any_of(step.nested, [](const Run& nested) { return !nested.times.is_int(); });
    Tally tally{.cost = {.work = Scaled(price.work, times),
                         .calls = 1,
                         .peak_memory = price.scratch_bytes.get()}};
    if (price.failure || loops_on_data) {
      tally.cost.unknown_calls = 1;
      NoteUnknown(
          step, run,
          price.failure.value_or("the number of rounds depends on data, and only one is counted"));
    }
    const Weights weights = WeightsOf(step, run, liveness);
    tally.cost.params = weights.numel.get();
    if (profile_ == nullptr) return tally;
    // Activations were written a moment ago, but weights were last read a whole run ago.
    const double share =
        weights.bytes.real() / std::max(static_cast<double>(price.work.bytes_moved), 1.0);
    for (const Kernel& kernel : KernelsOf(price.primitives, is_fused)) {
      const auto [seconds, bound] =
          profile_->Time(kernel, weights_fit_cache_ ? 0 : std::min(share, 1.0));
      tally.seconds_by_bound[static_cast<size_t>(bound)] += seconds * times.real();
    }
    return tally;
  }

  // The parameters that the step is the first to read, and the bytes of all the weights it reads.
  Weights WeightsOf(const Step& step, const Run& run, const Liveness& liveness) {
    const GraphModule& owner = *run.graph->owner();
    Weights weights;
    if (step.node()->op() == Op::kCallModule && step.nested.empty()) {
      if (const Module* layer = owner.FindSubmodule(step.node()->target())) {
        const auto [entry, is_new] = layer_bytes_.try_emplace(layer);
        if (is_new) entry->second = Parameters().Claim(*layer).bytes;
        weights = {is_new ? parameters_.Claim(*layer).numel : 0, entry->second};
      }
    }
    for (const Node* input : step.node()->inputs()) {
      weights.bytes += liveness.weight_bytes[input];
      if (internal::IsExportGuard(step.node())) continue;
      if (const auto lifted = unclaimed_inputs_.extract(input)) weights.numel += lifted.mapped();
      const Arg* parameter =
          input->is_call() ? nullptr : owner.FindParameter(internal::PathOf(input));
      if (parameter != nullptr) weights.numel += parameters_.Claim(*parameter);
    }
    return weights;
  }

  // The tallies of "a", "a.b" and "a.b.c".
  const std::vector<size_t>& ChainOf(const std::string& path) {
    const auto [entry, is_new] = chains_.try_emplace(path);
    for (size_t end = 0; is_new && end < path.size() && entry->second.size() < kMaxModuleDepth;) {
      end = std::min(path.find('.', end + 1), path.size());
      entry->second.push_back(modules_.IndexOf(path.substr(0, end)));
    }
    return entry->second;
  }

  const Profile* profile_;
  bool weights_fit_cache_ = false;
  CostReport report_;
  Groups operators_;
  Groups modules_;
  absl::flat_hash_map<std::string, std::vector<size_t>> chains_;
  Parameters parameters_;
  absl::flat_hash_map<const Node*, Int> unclaimed_inputs_;
  absl::flat_hash_map<const Module*, Int> layer_bytes_;
};

}  // namespace

std::string_view BoundName(Bound bound) {
  constexpr std::array<std::string_view, 4> kNames = {"none", "overhead", "memory", "compute"};
  return kNames.at(static_cast<size_t>(bound));
}

CostReport EstimateCost(const GraphModule& module, const CostOptions& options) {
  Inference inference = InferForCost(module, options.shapes);
  const Profile* profile = options.device ? &Profile::Of(*options.device) : nullptr;
  CostReport report = Accountant(module, inference.run, profile).Finish();
  report.symbols = std::move(inference.symbols);
  if (profile != nullptr) report.device = profile->name;
  return report;
}

}  // namespace fxir
