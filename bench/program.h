// A graph as plain data. Workloads use one to say what an IR starts with and must end with.

#ifndef FXIR_BENCH_PROGRAM_H_
#define FXIR_BENCH_PROGRAM_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <unordered_map>
#include <vector>

namespace bench {

enum class Kind : uint8_t {
  kInput,
  kAdd,    // add(a, b)
  kRelu,   // relu(a)
  kScale,  // mul(a, 0.5)
  kView,   // view(a, [8, 16, -1])
  kMul,    // mul(a, b)
  kNeg,    // neg(a)
  kCat,    // cat([a, b, ...])
  kOutput,
};

// Steps in order, each naming earlier ones by index. The first two are the inputs.
class Program {
 public:
  static constexpr size_t kFirstCall = 2;

  size_t size() const { return kinds_.size(); }
  size_t last() const { return size() - 1; }
  Kind kind(size_t step) const { return kinds_[step]; }
  std::span<const size_t> inputs(size_t step) const {
    return {inputs_.data() + starts_[step], inputs_.data() + starts_[step + 1]};
  }
  size_t CountUses(size_t step) const;

  // Each returns the new step's index.
  size_t Add(Kind kind, std::span<const size_t> inputs);
  size_t Add(Kind kind, std::initializer_list<size_t> inputs = {}) {
    return Add(kind, std::span(inputs));
  }

  friend bool operator==(const Program&, const Program&) = default;

 private:
  std::vector<Kind> kinds_;
  std::vector<uint32_t> starts_ = {0};
  std::vector<size_t> inputs_;
};

// Turns an IR's nodes, given in order, back into a Program.
class Recorder {
 public:
  using Id = const void*;

  // Throws if an input has not been added yet.
  void Add(Id node, Kind kind, std::span<const Id> inputs);
  const Program& program() const { return program_; }

 private:
  Program program_;
  std::unordered_map<Id, size_t> steps_;
};

// In what follows, `calls` is the size of the result, less its inputs and output.

// Only the two inputs.
Program Inputs();

// Cycles through add(p, v[i-4]), relu(p), mul(p, 0.5), view(p), mul(p, v[i-2]) and neg(p), where p
// is v[i-stride]. OpenChain has no output.
Program OpenChain(size_t calls, size_t stride = 1);
Program Chain(size_t calls, size_t stride = 1);

// The chain with `extra` unused relus of step `anchor` right after it.
Program ChainWithSpot(size_t calls, size_t anchor, size_t extra);

// Each call is a relu of the same input.
Program Fan(size_t calls, size_t input);

// Negations of the first input, and then a cat of them all.
Program WideCat(size_t calls);

// Four live calls, then a dead chain of four, and so on; or the live ones alone.
Program HalfDead(size_t calls, bool with_dead);

// a = f(p); b = f(p); p = add(a, b), and so on; or the same with a for b.
Program ThirdDuplicate(size_t calls, bool with_duplicates);

// A relu follows each call but a cat, and takes over its uses.
Program WithRelus(const Program& program);

// The calls of a chain, always in the same random order.
std::vector<size_t> ShuffledCalls(size_t calls);

}  // namespace bench

#endif  // FXIR_BENCH_PROGRAM_H_
