// The editing workloads, written once for every IR. An `Ir` is a movable graph with:
//
//   Node                              a handle
//   Input(), Add(a, b), Relu(a), Scale(a), View(a), Mul(a, b), Neg(a), Cat(parts), Output(a)
//   ReluAfter(a)                      a new relu(a), right after a
//   InterposeRelu(a)                  the same, and it takes over the other uses of a
//   ReplaceUses(a, b), SetFirstArg(a, b), Erase(a), IsBefore(a, b)
//   EliminateDeadCode(), EliminateDuplicates(), Lint(), Clone(), ToBytes(), Ir::FromBytes(bytes)
//   ForEachInput(visit), Ir::Id(a)    visits the id of each input of each node
//   Describe(recorder)
//
// Each workload ends by comparing the whole graph with the one that it should have become.

#ifndef FXIR_BENCH_WORKLOADS_H_
#define FXIR_BENCH_WORKLOADS_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "harness.h"
#include "program.h"

namespace bench {

template <typename Ir>
class Workloads {
 public:
  static void RegisterAll() {
    Register("build", Build);
    Register("iterate", Iterate);
    Register("insert", Insert);
    Register("fan_replace", FanReplace);
    Register("set_argument", SetArgument);
    Register("erase", Erase);
    Register("dce", Dce);
    Register("cse", Cse);
    Register("clone", Clone);
    Register("lint", Lint);
    Register("one_spot", OneSpot</*kQueried=*/false>);
    Register("one_spot_queried", OneSpot</*kQueried=*/true>);
    Register("wide_cat", ReplaceCatInputs);
    Register("to_bytes", ToBytes);
    Register("from_bytes", FromBytes);
    Register("build_cold", BuildOnColdHeap);
    Register("insert_shuffled", InsertShuffled);
    Register("iterate_aged", IterateAged);
  }

 private:
  using Node = typename Ir::Node;

  // A graph, and its node for each step of the program that it was built from.
  struct Subject {
    Ir ir;
    std::vector<Node> nodes;
  };

  static Node AddStep(Subject& subject, Kind kind, std::span<const size_t> inputs) {
    Ir& ir = subject.ir;
    auto input = [&](size_t index) { return subject.nodes[inputs[index]]; };
    switch (kind) {
      case Kind::kInput:
        return ir.Input();
      case Kind::kAdd:
        return ir.Add(input(0), input(1));
      case Kind::kRelu:
        return ir.Relu(input(0));
      case Kind::kScale:
        return ir.Scale(input(0));
      case Kind::kView:
        return ir.View(input(0));
      case Kind::kMul:
        return ir.Mul(input(0), input(1));
      case Kind::kNeg:
        return ir.Neg(input(0));
      case Kind::kCat: {
        std::vector<Node> parts;
        for (size_t step : inputs) parts.push_back(subject.nodes[step]);
        return ir.Cat(parts);
      }
      case Kind::kOutput:
        ir.Output(input(0));
    }
    return Node();
  }

  static Subject RoomFor(const Program& program) {
    return {Ir(), std::vector<Node>(program.size())};
  }

  static void Fill(Subject& subject, const Program& program) {
    for (size_t step = 0; step < program.size(); ++step) {
      subject.nodes[step] = AddStep(subject, program.kind(step), program.inputs(step));
    }
  }

  static Subject Make(const Program& program) {
    Subject subject = RoomFor(program);
    Fill(subject, program);
    return subject;
  }

  static void Expect(const Ir& ir, const Program& expected) {
    Recorder recorder;
    ir.Describe(recorder);
    Check(recorder.program() == expected, "the graph has the right nodes, order and inputs");
  }

  static size_t CountUses(const Ir& ir, Node node) {
    size_t uses = 0;
    ir.ForEachInput([&uses, id = Ir::Id(node)](Recorder::Id input) { uses += input == id; });
    return uses;
  }

  static size_t Middle(const Trial& trial) { return trial.nodes() / 2; }

  static void Build(Trial& trial) {
    const Program chain = Chain(trial.nodes());
    Subject subject = RoomFor(chain);
    trial.Measure([&] { Fill(subject, chain); });
    Expect(subject.ir, chain);
  }

  static void BuildOnColdHeap(Trial& trial) {
    const Program chain = Chain(trial.nodes());
    Subject subject = RoomFor(chain);
    trial.MeasureOnColdHeap([&] { Fill(subject, chain); });
    Expect(subject.ir, chain);
  }

  static void Iterate(Trial& trial) {
    const Program chain = Chain(trial.nodes());
    const Subject subject = Make(chain);
    size_t uses = 0;
    trial.Measure([&] { uses = CountUses(subject.ir, subject.nodes[Middle(trial)]); });
    Check(uses == chain.CountUses(Middle(trial)), "the walk meets each use of the middle node");
  }

  // Half of the nodes were inserted among the others, in random order.
  static void IterateAged(Trial& trial) {
    const size_t calls = trial.nodes() / 2;
    Subject subject = Make(Chain(calls));
    for (size_t step : ShuffledCalls(calls)) subject.ir.InterposeRelu(subject.nodes[step]);
    size_t uses = 0;
    trial.Measure([&] { uses = CountUses(subject.ir, subject.nodes[calls]); });
    Check(uses == 1, "only its relu uses a call");
  }

  static void InterposeEverywhere(Trial& trial, const Program& program) {
    Subject subject = Make(program);
    const auto calls = std::span(subject.nodes).subspan(Program::kFirstCall, trial.nodes());
    trial.Measure([&] {
      for (Node call : calls) subject.ir.InterposeRelu(call);
    });
    Expect(subject.ir, WithRelus(program));
  }

  static void Insert(Trial& trial) { InterposeEverywhere(trial, Chain(trial.nodes())); }
  static void ReplaceCatInputs(Trial& trial) { InterposeEverywhere(trial, WideCat(trial.nodes())); }

  static void InsertShuffled(Trial& trial) {
    const Program chain = Chain(trial.nodes());
    const std::vector<size_t> steps = ShuffledCalls(trial.nodes());
    Subject subject = Make(chain);
    trial.Measure([&] {
      for (size_t step : steps) subject.ir.InterposeRelu(subject.nodes[step]);
    });
    Expect(subject.ir, WithRelus(chain));
  }

  static void FanReplace(Trial& trial) {
    Subject subject = Make(Fan(trial.nodes(), 0));
    trial.Measure([&] { subject.ir.ReplaceUses(subject.nodes[0], subject.nodes[1]); });
    Expect(subject.ir, Fan(trial.nodes(), 1));
  }

  static void SetArgument(Trial& trial) {
    Subject subject = Make(Chain(trial.nodes()));
    trial.Measure([&] {
      const std::span<const Node> nodes = subject.nodes;
      for (size_t i = Program::kFirstCall; i + 1 < nodes.size(); ++i) {
        subject.ir.SetFirstArg(nodes[i], nodes[i - 2]);
      }
    });
    Expect(subject.ir, Chain(trial.nodes(), /*stride=*/2));
  }

  static void Erase(Trial& trial) {
    Subject subject = Make(OpenChain(trial.nodes()));
    trial.Measure([&] {
      const std::span<const Node> nodes = subject.nodes;
      for (size_t i = nodes.size() - 1; i >= Program::kFirstCall; --i) subject.ir.Erase(nodes[i]);
    });
    Expect(subject.ir, Inputs());
  }

  static void Dce(Trial& trial) {
    Subject subject = Make(HalfDead(trial.nodes(), /*with_dead=*/true));
    trial.Measure([&] { subject.ir.EliminateDeadCode(); });
    Expect(subject.ir, HalfDead(trial.nodes(), /*with_dead=*/false));
  }

  static void Cse(Trial& trial) {
    Subject subject = Make(ThirdDuplicate(trial.nodes(), /*with_duplicates=*/true));
    trial.Measure([&] { subject.ir.EliminateDuplicates(); });
    Expect(subject.ir, ThirdDuplicate(trial.nodes(), /*with_duplicates=*/false));
  }

  static void Clone(Trial& trial) {
    const Program chain = Chain(trial.nodes());
    const Subject subject = Make(chain);
    std::optional<Ir> copy;
    trial.Measure([&] { copy.emplace(subject.ir.Clone()); });
    Expect(*copy, chain);
  }

  static void Lint(Trial& trial) {
    const Program chain = Chain(trial.nodes());
    const Subject subject = Make(chain);
    trial.Measure([&] { subject.ir.Lint(); });
    Expect(subject.ir, chain);
  }

  template <bool kQueried>
  static void OneSpot(Trial& trial) {
    const size_t count = trial.nodes();
    Subject subject = Make(Chain(count));
    const Node anchor = subject.nodes[Middle(trial)];
    size_t in_order = 0;
    trial.Measure([&] {
      for (size_t i = 0; i < count; ++i) {
        const Node added = subject.ir.ReluAfter(anchor);
        if (kQueried) in_order += subject.ir.IsBefore(anchor, added);
      }
    });
    Check(!kQueried || in_order == count, "the anchor is before each new node");
    Expect(subject.ir, ChainWithSpot(count, Middle(trial), count));
  }

  static void ToBytes(Trial& trial) {
    const Program chain = Chain(trial.nodes());
    const Subject subject = Make(chain);
    std::string bytes;
    trial.Measure([&] { bytes = subject.ir.ToBytes(); });
    Expect(Ir::FromBytes(bytes), chain);
  }

  static void FromBytes(Trial& trial) {
    const Program chain = Chain(trial.nodes());
    const std::string bytes = Make(chain).ir.ToBytes();
    std::optional<Ir> loaded;
    trial.Measure([&] { loaded.emplace(Ir::FromBytes(bytes)); });
    Expect(*loaded, chain);
  }
};

}  // namespace bench

#endif  // FXIR_BENCH_WORKLOADS_H_
