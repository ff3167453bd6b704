#include "harness.h"

#include <benchmark/benchmark.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string_view>
#include <utility>

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#else
#define CALLGRIND_START_INSTRUMENTATION
#define CALLGRIND_STOP_INSTRUMENTATION
#define CALLGRIND_DUMP_STATS_AT(name)
#endif

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace bench {
namespace {

size_t nodes_flag = 100'000;
bool has_failed = false;

// Freed memory stays with the process, so that only a first run pays for page faults.
void KeepHeapWarm() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
#endif
}

void ReleaseFreeMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

// A large request makes malloc merge its small free blocks. Without that, an IR that allocates
// each node would get them in the scattered order in which the last run freed them.
void MergeFreeBlocks() {
  void* block = std::malloc(1 << 20);
  benchmark::DoNotOptimize(block);
  std::free(block);
}

double ResidentBytes() {
  double total_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

bool ParseNodesFlag(std::string_view flag) {
  constexpr std::string_view kPrefix = "--nodes=";
  constexpr size_t kFewestNodes = 100;
  if (!flag.starts_with(kPrefix)) return false;
  const char* end = flag.data() + flag.size();
  return std::from_chars(flag.data() + kPrefix.size(), end, nodes_flag).ptr == end &&
         nodes_flag >= kFewestNodes;
}

}  // namespace

Trial::Trial(benchmark::State& state, std::string name, size_t nodes)
    : state_(state), name_(std::move(name)), nodes_(nodes) {}

void Trial::Measure(const std::function<void()>& work) {
  MergeFreeBlocks();
  for (auto _ : state_) {
    CALLGRIND_START_INSTRUMENTATION;
    work();
    CALLGRIND_DUMP_STATS_AT(name_.c_str());
    CALLGRIND_STOP_INSTRUMENTATION;
  }
  state_.SetItemsProcessed(nodes_);
}

void Trial::MeasureOnColdHeap(const std::function<void()>& work) {
  ReleaseFreeMemory();
  const double before = ResidentBytes();
  Measure(work);
  ReleaseFreeMemory();
  state_.counters["bytes_per_node"] = (ResidentBytes() - before) / nodes_;
}

void Check(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string("expected that ") + what);
}

void Register(std::string name, std::function<void(Trial&)> workload) {
  auto run = [name, workload](benchmark::State& state) {
    MergeFreeBlocks();
    Trial trial(state, name, nodes_flag);
    try {
      workload(trial);
    } catch (const std::exception& error) {
      has_failed = true;
      std::cerr << name << ": " << error.what() << "\n";
      state.SkipWithError(error.what());
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), run)->Iterations(1)->Unit(benchmark::kMicrosecond);
}

int Main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  for (int i = 1; i < argc; ++i) {
    if (ParseNodesFlag(argv[i])) continue;
    std::cerr << "cannot use '" << argv[i] << "'; give --nodes=N with N from 100, or see --help\n";
    return EXIT_FAILURE;
  }
  KeepHeapWarm();
  const size_t count = benchmark::RunSpecifiedBenchmarks();
  return count == 0 || has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace bench
