#include "program.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace bench {
namespace {

constexpr Kind kUnaryKinds[] = {Kind::kRelu, Kind::kScale, Kind::kView, Kind::kNeg};

// Copies `program`. `after(copy, step, new_step)` may add more, and returns what stands for `step`.
template <typename After>
Program Copy(const Program& program, After after) {
  Program copy;
  std::vector<size_t> stand_ins;
  std::vector<size_t> inputs;
  for (size_t step = 0; step < program.size(); ++step) {
    inputs.clear();
    for (size_t input : program.inputs(step)) inputs.push_back(stand_ins[input]);
    stand_ins.push_back(after(copy, step, copy.Add(program.kind(step), inputs)));
  }
  return copy;
}

Program Returning(size_t result, Program program) {
  program.Add(Kind::kOutput, {result});
  return program;
}

}  // namespace

size_t Program::CountUses(size_t step) const { return std::ranges::count(inputs_, step); }

size_t Program::Add(Kind kind, std::span<const size_t> inputs) {
  kinds_.push_back(kind);
  inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
  starts_.push_back(inputs_.size());
  return last();
}

void Recorder::Add(Id node, Kind kind, std::span<const Id> inputs) {
  std::vector<size_t> steps;
  for (Id input : inputs) steps.push_back(steps_.at(input));
  steps_[node] = program_.Add(kind, steps);
}

Program Inputs() {
  Program program;
  program.Add(Kind::kInput);
  program.Add(Kind::kInput);
  return program;
}

Program OpenChain(size_t calls, size_t stride) {
  constexpr Kind kCycle[] = {Kind::kAdd,  Kind::kRelu, Kind::kScale,
                             Kind::kView, Kind::kMul,  Kind::kNeg};
  Program program = Inputs();
  auto back = [&](size_t steps) { return program.size() - std::min(steps, program.size()); };
  for (size_t i = 0; i < calls; ++i) {
    const Kind kind = kCycle[i % std::size(kCycle)];
    if (kind == Kind::kAdd || kind == Kind::kMul) {
      program.Add(kind, {back(stride), back(kind == Kind::kAdd ? 4 : 2)});
    } else {
      program.Add(kind, {back(stride)});
    }
  }
  return program;
}

Program Chain(size_t calls, size_t stride) {
  return Returning(calls + 1, OpenChain(calls, stride));
}

Program ChainWithSpot(size_t calls, size_t anchor, size_t extra) {
  return Copy(Chain(calls), [&](Program& copy, size_t step, size_t new_step) {
    for (size_t i = 0; step == anchor && i < extra; ++i) copy.Add(Kind::kRelu, {new_step});
    return new_step;
  });
}

Program Fan(size_t calls, size_t input) {
  Program program = Inputs();
  for (size_t i = 0; i < calls; ++i) program.Add(Kind::kRelu, {input});
  return Returning(program.last(), program);
}

Program WideCat(size_t calls) {
  Program program = Inputs();
  std::vector<size_t> parts;
  for (size_t i = 0; i < calls; ++i) parts.push_back(program.Add(Kind::kNeg, {0}));
  const size_t cat = program.Add(Kind::kCat, parts);
  return Returning(cat, program);
}

Program HalfDead(size_t calls, bool with_dead) {
  Program program = Inputs();
  auto add_four = [&](size_t value) {
    for (Kind kind : kUnaryKinds) value = program.Add(kind, {value});
    return value;
  };
  size_t live = 0;
  for (size_t i = 0; i < calls / 8; ++i) {
    live = add_four(live);
    if (with_dead) add_four(live);
  }
  return Returning(live, program);
}

Program ThirdDuplicate(size_t calls, bool with_duplicates) {
  Program program = Inputs();
  size_t sum = 0;
  for (size_t i = 0; i < calls / 3; ++i) {
    const Kind kind = kUnaryKinds[i % std::size(kUnaryKinds)];
    const size_t first = program.Add(kind, {sum});
    const size_t second = with_duplicates ? program.Add(kind, {sum}) : first;
    sum = program.Add(Kind::kAdd, {first, second});
  }
  return Returning(sum, program);
}

Program WithRelus(const Program& program) {
  return Copy(program, [&](Program& copy, size_t step, size_t new_step) {
    const Kind kind = program.kind(step);
    const bool is_skipped = kind == Kind::kInput || kind == Kind::kCat || kind == Kind::kOutput;
    return is_skipped ? new_step : copy.Add(Kind::kRelu, {new_step});
  });
}

std::vector<size_t> ShuffledCalls(size_t calls) {
  std::vector<size_t> steps(calls);
  std::iota(steps.begin(), steps.end(), Program::kFirstCall);
  std::ranges::shuffle(steps, std::mt19937_64(1));
  return steps;
}

}  // namespace bench
