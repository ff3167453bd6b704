// Runs workloads under Google Benchmark. A workload sets up, measures one region, and checks.
//
// Every program here takes Google Benchmark's flags, and `--nodes=N` (100,000 by default). Under
// callgrind, each measured region's instructions are dumped under the workload's name.

#ifndef FXIR_BENCH_HARNESS_H_
#define FXIR_BENCH_HARNESS_H_

#include <cstddef>
#include <functional>
#include <string>

namespace benchmark {
class State;
}

namespace bench {

// One run of one workload.
class Trial {
 public:
  Trial(benchmark::State& state, std::string name, size_t nodes);

  size_t nodes() const { return nodes_; }

  // Times `work`. Call it once.
  void Measure(const std::function<void()>& work);

  // The same after giving free memory back to the system, so that `work` pays for page faults.
  // Also reports by how much resident memory grew.
  void MeasureOnColdHeap(const std::function<void()>& work);

 private:
  benchmark::State& state_;
  std::string name_;
  size_t nodes_;
};

// Fails the workload, and with it the program, unless `holds`.
void Check(bool holds, const char* what);

void Register(std::string name, std::function<void(Trial&)> workload);

// Runs the registered workloads, and returns the exit status.
int Main(int argc, char** argv);

}  // namespace bench

#endif  // FXIR_BENCH_HARNESS_H_
