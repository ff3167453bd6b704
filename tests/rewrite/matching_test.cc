// What matches what.

#include "fxir/ir/error.h"
#include "fxir/tests/rewrite/support.h"

namespace fxir {
namespace {

using namespace pattern;
using testing::HasSubstr;
using testing::ThrowsMessage;

const Rule kSilu = {.pattern = Torch("mul", kA, Torch("sigmoid", kA)),
                    .replacement = Torch("nn.functional.silu", kA)};

TEST(Matching, FindsAnOperatorInEverySpelling) {
  for (const char* gate : {"torch.sigmoid(%x)", ".sigmoid(%x)", "torch.special.expit(%x)",
                           "torch.ops.aten.sigmoid.default(%x)", "@act(%x)"}) {
    for (const char* product : {"operator.mul(%x, %g)", "torch.ops.aten.mul.Tensor(%x, %g)",
                                "torch.multiply(%x | other: %g)"}) {
      ExpectBecomes(Applying(kSilu),
                    Program("x", {absl::StrCat("g = ", gate), absl::StrCat("y = ", product)}, "y",
                            "@act = module torch.nn.Sigmoid()"),
                    Program("x", {"y = torch.nn.functional.silu(%x)"}, "y"));
    }
  }
}

TEST(Matching, FillsInDefaults) {
  const Rule rule = {.pattern = Function("torch.sub", {kA, kB}, {{"alpha", 1}})};
  EXPECT_EQ(CountMatches(rule, Program("x", {"y = operator.sub(%x, 2)"}, "y")), 1);
  ExpectRefused(rule, Program("x", {"y = .sub(%x, %x | alpha: 2)"}, "y"),
                "argument alpha of 'y' is 2, and the pattern's is 1");
}

TEST(Matching, ANumberMayStandOnEitherSide) {
  const Rule rule = {.pattern = Function("operator.mul", {2, Function("operator.sub", {1, kA})})};
  const auto count = [&](const char* inner, const char* outer) {
    return CountMatches(rule, Program("x", {inner, outer}, "y"));
  };
  EXPECT_EQ(count("s = torch.ops.aten.rsub.Scalar(%x, 1)", "y = torch.ops.aten.mul.Tensor(%s, 2)"),
            1);
  EXPECT_EQ(count("s = operator.sub(1, %x)", "y = operator.mul(%s, 2)"), 1);
  EXPECT_EQ(count("s = operator.sub(%x, 1)", "y = operator.mul(2, %s)"), 0);
  EXPECT_EQ(CountMatches({.pattern = Function("operator.add", {2, kA})},
                         Program("x", {"y = torch.add(%x, 2 | alpha: 3)"}, "y")),
            0);
}

TEST(Matching, TellsConstantsApartByKind) {
  Rule rule = {.pattern = Torch("mul", kA, 2)};
  const std::string text = Program("x", {"y = torch.mul(%x, 2.0)"}, "y");
  ExpectRefused(rule, text, "is 2.0");
  rule.ignore_constants = true;
  EXPECT_EQ(CountMatches(rule, text), 1);
}

TEST(Matching, AListIsNoTupleAsAnIndex) {
  ExpectRefused({.pattern = kA[List{0, 1}]},
                Program("x", {"y = operator.getitem(%x, (0, 1))"}, "y"), "is (0, 1)");
}

TEST(Matching, AnInputThatIsUsedTwiceIsOneValue) {
  ExpectRefused(kSilu, Program("x; z", {"g = torch.sigmoid(%z)", "y = torch.mul(%x, %g)"}, "y"),
                "where the pattern has 'x' again");
}

TEST(Matching, CapturesConstantsAndLists) {
  const Rule rule = {.pattern = Torch("cat", kA, kB), .replacement = Torch("concatenate", kA, kB)};
  const auto module = Parse(Program("x; z", {"y = torch.cat([%x, %z, %x] | dim: -1)"}, "y"));
  const Match match = Rewrite(*module, rule).matches.at(0);
  EXPECT_EQ(Repr(match["a"]), "[x, z, x]");
  EXPECT_EQ(match["b"], Arg(-1));
  EXPECT_THAT([&] { match["c"]; }, ThrowsMessage<Error>(HasSubstr("no input or call 'c'")));
  ExpectGraph(*module, Program("x; z", {"y = torch.concatenate([%x, %z, %x], -1)"}, "y"));
}

TEST(Matching, GivesNoNumberToWhatNeedsATensor) {
  const Rule rule = {.pattern = Function("operator.sub", {kA, kB}),
                     .replacement = Method("add", {kA, Torch("neg", kB)})};
  ExpectRefused(rule, Program("x", {"y = operator.sub(%x, 1)"}, "y"), "cannot take");
  ExpectRefused(rule, Program("x", {"n = .size(%x, 0)", "y = operator.sub(%n, %x)"}, "y"),
                "cannot take");
  EXPECT_EQ(CountMatches(rule, Program("x", {"y = operator.sub(%x, %x)"}, "y")), 1);
}

TEST(Matching, ComparesUnknownFunctionsAsWritten) {
  const Rule rule = {.pattern = Function("mylib.f", {kA}, {{"p", 1}, {"q", kB}}),
                     .replacement = Function("mylib.g", {kA, kB})};
  ExpectBecomes(Applying(rule), Program("x", {"y = mylib.f(%x | q: 'two', p: 1)"}, "y"),
                Program("x", {"y = mylib.g(%x, 'two')"}, "y"));
  ExpectRefused(rule, Program("x", {"y = mylib.f(%x, 1, 2)"}, "y"), "other arguments");
}

TEST(Matching, MatchesDoNotOverlap) {
  const Rule rule = {.pattern = Torch("neg", Torch("neg", kA))};
  EXPECT_EQ(CountMatches(rule, Program("x", {"p = .neg(%x)", "q = .neg(%p)", "r = .neg(%q)"}, "r")),
            1);
}

TEST(Matching, AnInputCannotLieInsideTheMatch) {
  ExpectRefused({.pattern = Torch("add", Torch("exp", kA), kB)},
                Program("x", {"e = .exp(%x)", "y = .add(%e, %e)"}, "y"), "part of the match");
}

TEST(Matching, TakesUnusedItemsOfATupleAlong) {
  const Rule rule = {.pattern = Torch("max", kA, 1)[0], .replacement = Torch("amax", kA, 1)};
  const std::vector<std::string> nodes = {"t = .max(%x, 1)", "v = operator.getitem(%t, 0)",
                                          "i = operator.getitem(%t, 1)"};
  ExpectBecomes(Applying(rule), Program("x", nodes, "v"),
                Program("x", {"v = torch.amax(%x, 1)"}, "v"));
  ExpectRefused(rule, Program("x", nodes, "(v, i)"), "'t' is also used by 'i'");
}

TEST(Matching, ComparesConstantTensorsByValue) {
  const std::vector<double> ones = {1, 1};
  const Rule rule = {.pattern = Torch("mul", kA, Tensor::FromValues({.sizes = {2}}, ones)),
                     .replacement = Torch("clone", kA)};
  const std::vector<std::string> nodes = {"w = @w", "y = operator.mul(%x, %w)"};
  const std::string table = "@w = buffer float32[2] {data=[1, 1]}";
  ExpectBecomes(Applying(rule), Program("x", nodes, "y", table),
                Program("x", {"y = torch.clone(%x)"}, "y"));
  ExpectRefused(rule, Program("x", nodes, "y", "@w = buffer float32[2] {data=[1, 5]}"), "differs");
  ExpectRefused(rule, Program("x", {nodes[0], nodes[1], "u = .add_(%w, 1)"}, "y", table),
                "may be written");
}

TEST(Matching, FindsTheOtherEndsOfAPattern) {
  const Term both = Function("mylib.sincos", {kA});
  const Rule rule = {.pattern = TupleOf({Torch("sin", kA), Torch("cos", kA)}),
                     .replacement = TupleOf({both[0], both[1]})};
  ExpectBecomes(
      Applying(rule),
      Program("x; z", {"other = .sin(%z)", "s = .sin(%x)", "c = .cos(%x)"}, "(other, s, c)"),
      Program("x; z",
              {"other = .sin(%z)", "t = mylib.sincos(%x)", "s = operator.getitem(%t, 0)",
               "c = operator.getitem(%t, 1)"},
              "(other, s, c)"));
  ExpectRefused(rule, Program("x; z", {"s = .sin(%z)", "c = .cos(%x)"}, "(s, c)"),
                "no user of 'x'");
}

TEST(Matching, PairsUpManyUsersOfOneValue) {
  constexpr size_t kPairs = 300;
  const auto module = GraphModule::Create();
  Node* x = module->graph().Placeholder("x");
  std::vector<Arg> results;
  for (const char* name : {"torch.sin", "torch.cos"}) {
    for (size_t i = 0; i < kPairs; ++i) results.push_back(module->graph().CallFunction(name, {x}));
  }
  module->graph().Output(List(results.begin(), results.end()));
  const Rule rule = {.pattern = TupleOf({Torch("sin", kA), Torch("cos", kA)})};
  EXPECT_EQ(FindMatches(*module, rule).size(), kPairs);
}

TEST(Matching, AsksTheFilter) {
  const Rule rule = {.pattern = Torch("div", kA, kB).As("quotient"),
                     .filter = [](const Match& match) {
                       return match["b"] == Arg(4) && match["quotient"] == Arg(match.anchor);
                     }};
  EXPECT_EQ(CountMatches(rule, Program("x", {"p = .div(%x, 4)", "q = .div(%p, 3)"}, "q")), 1);
  ExpectRefused(rule, Program("x", {"q = .div(%x, 3)"}, "q"), "the filter declined");
}

}  // namespace
}  // namespace fxir
