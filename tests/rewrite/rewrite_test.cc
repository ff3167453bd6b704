// Sweeps, callbacks, metadata and failure.

#include <stdexcept>

#include "fxir/ir/error.h"
#include "fxir/tests/rewrite/support.h"

namespace fxir {
namespace {

using namespace pattern;
using testing::HasSubstr;
using testing::ThrowsMessage;

const Rule kMerge = {.pattern = Torch("abs", Torch("abs", kA)), .replacement = Torch("abs", kA)};
const std::string kFour =
    Program("x", {"p = .abs(%x)", "q = .abs(%p)", "r = .abs(%q)", "s = .abs(%r)"}, "s");

TEST(Rewrite, OneSweepDoesNotMatchWhatItMade) {
  ExpectBecomes(Applying(kMerge), kFour,
                Program("x", {"q = torch.abs(%x)", "s = torch.abs(%q)"}, "s"));
}

TEST(Rewrite, RunsToAFixedPointOrToTheCap) {
  const auto module = Parse(kFour);
  EXPECT_TRUE(Rewrite(*module, kMerge, {.max_sweeps = 10}).reached_fixed_point);
  ExpectGraph(*module, Program("x", {"s = torch.abs(%x)"}, "s"));

  const Rule endless = {.pattern = Torch("abs", kA), .replacement = Method("abs", {kA})};
  const RewriteResult result = Rewrite(*module, endless, {.max_sweeps = 7});
  EXPECT_FALSE(result.reached_fixed_point);
  EXPECT_EQ(result.matches.size(), 7);
}

TEST(Rewrite, EntersNestedGraphs) {
  const auto with = [](const std::string& inner) {
    return Program("x", {"y = @body(%x)"}, "y", "@body = " + inner);
  };
  ExpectBecomes(Applying(kMerge, 3), with(kFour), with(Program("x", {"s = torch.abs(%x)"}, "s")));
}

TEST(Rewrite, NewNodesGetScopeTraceAndShape) {
  const auto module = Parse(Program("x : float32[2, 3]", {"m : float32[2] = .mean(%x, 1)"}, "m"));
  Node* old = module->graph().FindNode("m");
  old->SetMeta({.value = old->value(),
                .scope = Scope({{"block", "block", "mylib.Block"}}),
                .stack_trace = "model.py:7"});
  const Rule rule = {.pattern = Torch("mean", kA, 1),
                     .replacement = Torch("sum", Torch("div", kA, 3), 1)};
  const std::vector<Node*> made = Rewrite(*module, rule).matches.at(0).replacements;
  ASSERT_EQ(made.size(), 2);
  EXPECT_EQ(made[0]->value().ToString(), "float32[2, 3]");
  EXPECT_EQ(made[1]->value().ToString(), "float32[2]");
  for (const Node* node : made) {
    EXPECT_EQ(node->module_type(), "mylib.Block");
    EXPECT_EQ(node->meta().stack_trace.view(), "model.py:7");
  }
}

TEST(Rewrite, ACallbackMakesEachReplacementOrDeclines) {
  const Rule rule = {.pattern = Torch("div", kA, kB), .make_replacement = [](const Match& match) {
                       const Arg& divisor = match["b"];
                       return divisor.is_float() ? Torch("mul", kA, 1 / divisor.as_float())
                                                 : Pattern();
                     }};
  ExpectBecomes(Applying(rule), Program("x", {"p = .div(%x, 4.0)", "q = .div(%p, %x)"}, "q"),
                Program("x", {"p = torch.mul(%x, 0.25)", "q = .div(%p, %x)"}, "q"));
}

TEST(Rewrite, AFailureUndoesEverySweep) {
  for (int failing = 1; failing <= 3; ++failing) {
    const auto module = Parse(kFour + "@kept = buffer float32[1]");
    const std::string before = ToText(*module);
    const std::vector<Node*> nodes = module->graph().FindNodes(Op::kCallMethod);
    int calls = 0;
    const Rule rule = {.pattern = kMerge.pattern, .make_replacement = [&](const Match&) -> Pattern {
                         if (++calls == failing) throw std::runtime_error("no");
                         return Torch("abs", Layer("torch.nn.Tanhshrink", {kA}));
                       }};
    const Rule drop = {.pattern = Torch("nn.functional.tanhshrink", kA), .replacement = kA};
    EXPECT_THROW(Rewrite(*module, std::vector{rule, drop}, {.max_sweeps = 5}), std::runtime_error);
    EXPECT_EQ(ToText(*module), before);
    EXPECT_EQ(module->graph().FindNodes(Op::kCallMethod), nodes);
    module->Lint();
  }
}

TEST(Rewrite, AFailureMovesHoistedNodesBack) {
  const Term ends = TupleOf({Torch("exp", kA), Torch("div", kA, kB)});
  const std::vector<Rule> rules = {
      {.pattern = ends, .replacement = ends},
      {.pattern = Torch("neg", kA), .replacement = kA, .filter = [](const Match&) -> bool {
         throw std::runtime_error("no");
       }}};
  ExpectUnchanged(
      [&](GraphModule& module) { EXPECT_THROW(Rewrite(module, rules), std::runtime_error); },
      Program(
          "x",
          {"p = .exp(%x)", "f = .floor(%p)", "d = .cosh(%x)", "q = .div(%x, %d)", "n = .neg(%q)"},
          "(f, n)"));
}

TEST(Rewrite, RefusesACallbackThatEdits) {
  const std::function<void(Node*)> edits[] = {
      [](Node* node) { node->graph().CallFunction("torch.neg", {node}); },
      [](Node* node) { node->SetTarget("neg"); },
      [](Node* node) {
        node->ReplaceAllUsesWith(node->operand(0));
        node->graph().EraseNode(node);
      }};
  for (const auto& edit : edits) {
    const auto module = Parse(kFour);
    Rule rule = kMerge;
    rule.filter = [&](const Match& match) {
      if (match.anchor->name() == "s") edit(match.anchor);
      return true;
    };
    EXPECT_THAT([&] { Rewrite(*module, rule); },
                ThrowsMessage<Error>(HasSubstr("a callback edited the graph")));
    module->Lint();
  }
}

TEST(Rewrite, RefusesMalformedRules) {
  const auto expect = [](const Rule& rule, const char* problem) {
    EXPECT_THAT([&] { Rewrite(*Parse(kFour), rule); }, ThrowsMessage<Error>(HasSubstr(problem)));
  };
  const Term abs = Torch("abs", kA);
  expect({}, "has no pattern");
  expect({.pattern = abs}, "no replacement");
  expect({.pattern = kA, .replacement = kA}, "returns 'a', no call");
  expect({.pattern = abs, .replacement = Term(0)}, "returns 0");
  expect({.pattern = abs, .replacement = kB}, "uses 'b', but the pattern does not");
  expect({.pattern = abs, .replacement = TupleOf({kA, kA})},
         "returns 1 values, and the replacement 2");
  expect({.pattern = abs, .replacement = *Parse(Program("a; b", {}, "a"))}, "has 1 inputs");
  expect({.pattern = *Parse(Program("a", {"y = @conv(%a)"}, "y"))}, "class of the layer 'conv'");
}

TEST(Rewrite, HandlesALongGraph) {
  constexpr size_t kCalls = 4000;
  const auto module = GraphModule::Create();
  Node* value = module->graph().Placeholder("x");
  for (size_t i = 0; i < kCalls; ++i) value = module->graph().CallFunction("torch.abs", {value});
  module->graph().Output(value);
  EXPECT_EQ(Rewrite(*module, kMerge, {.max_sweeps = 20}).matches.size(), kCalls - 1);
  module->Lint();
}

}  // namespace
}  // namespace fxir
