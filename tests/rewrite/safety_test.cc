// Where a rule that is right in itself must still not be applied.

#include "fxir/tests/rewrite/support.h"

namespace fxir {
namespace {

using namespace pattern;

const Rule kFuse = {.pattern = Torch("exp", Torch("neg", kA)),
                    .replacement = Torch("reciprocal", Torch("exp", kA))};
const Rule kDropProduct = {.pattern = Torch("mul", kA, 1), .replacement = kA};

TEST(Safety, KeepsAValueThatIsUsedOutside) {
  ExpectRefused(kFuse, Program("x", {"n = .neg(%x)", "e = .exp(%n)"}, "(n, e)"), "also used by");
}

TEST(Safety, MovesNoReadAcrossAWrite) {
  ExpectRefused(kFuse,
                Program("x", {"n = .neg(%x)", "v = .t(%x)", "w = .zero_(%v)", "e = .exp(%n)"}, "e"),
                "'n' would cross a write");
  EXPECT_EQ(
      CountMatches(kFuse,
                   Program("x", {"n = .neg(%x)", "c = .cos(%x)", "w = .zero_(%c)", "e = .exp(%n)"},
                           "(e, c)")),
      1);
}

TEST(Safety, MovesNothingAcrossAChangeOfMode) {
  for (const char* call : {"m = torch._C._set_grad_enabled(False)", "m = mylib.anything()"}) {
    ExpectRefused(kFuse, Program("x", {"n = .neg(%x)", call, "e = .exp(%n)"}, "e"),
                  "change of mode");
  }
}

TEST(Safety, KeepsTheOrderOfRandomDraws) {
  const Rule rule = {.pattern = Torch("neg", Torch("rand_like", kA)),
                     .replacement = Torch("mul", Torch("rand_like", kA), -1)};
  const auto with = [](const char* between) {
    return Program("x", {"r = torch.rand_like(%x)", between, "n = .neg(%r)"}, "(n, b)");
  };
  ExpectRefused(rule, with("b = torch.randn_like(%x)"), "draws random numbers");
  EXPECT_EQ(CountMatches(rule, with("b = .cos(%x)")), 1);
}

TEST(Safety, ReturnsAnInputOnlyWhereNothingCanTell) {
  ExpectBecomes(Applying(kDropProduct), Program("x", {"y = .mul(%x, 1)", "z = .exp(%y)"}, "z"),
                Program("x", {"z = .exp(%x)"}, "z"));
  const std::string why = "would come to share memory";
  ExpectRefused(kDropProduct, Program("x", {"y = .mul(%x, 1)"}, "y"), why);
  ExpectRefused(kDropProduct, Program("x", {"e = .exp(%x)", "y = .mul(%e, 1)"}, "(e, y)"), why);
  for (const char* write : {"w = .add_(%y, 1)", "w = .add_(%e, 1)"}) {
    ExpectRefused(kDropProduct,
                  Program("x", {"e = .exp(%x)", "y = .mul(%e, 1)", write, "s = .add(%e, %y)"}, "s"),
                  why);
  }
}

TEST(Safety, TwoHarmlessRewritesDoNotMakeOutputsShare) {
  ExpectBecomes(Applying(kDropProduct),
                Program("x", {"e = .neg(%x)", "p = .mul(%e, 1)", "q = .mul(%e, 1)"}, "(p, q)"),
                Program("x", {"e = .neg(%x)", "q = .mul(%e, 1)"}, "(e, q)"));
  const Rule to_view = {.pattern = Torch("mul", kA, 1), .replacement = Method("view_as", {kA, kA})};
  ExpectBecomes(Applying(to_view), Program("x", {"p = .mul(%x, 1)", "q = .mul(%p, 1)"}, "q"),
                Program("x", {"p = .view_as(%x, %x)", "q = .mul(%p, 1)"}, "q"));
}

TEST(Safety, KeepsAViewThatIsWrittenThrough) {
  const Rule rule = {.pattern = Torch("t", kA), .replacement = Torch("t_copy", kA)};
  ExpectRefused(rule, Program("x", {"v = .t(%x)", "w = .zero_(%v)"}, "x"), "no longer share");
  EXPECT_EQ(CountMatches(rule, Program("x", {"v = .t(%x)", "e = .exp(%v)"}, "e")), 1);
}

TEST(Safety, TellsWhatMayCopyFromWhatNeverDoes) {
  const Rule rule = {.pattern = Method("contiguous", {kA}), .replacement = kA};
  ExpectRefused(rule, Program("x", {"c = .contiguous(%x)", "w = .zero_(%c)"}, "x"), "share memory");
  ExpectRefused(rule, Program("x", {"c = .contiguous(%x)"}, "c"), "share memory");
  ExpectRefused(rule, Program("x", {"s = .sin(%x)", "c = .contiguous(%s)", "w = .zero_(%c)"}, "c"),
                "share memory");
}

TEST(Safety, TellsATensorFromItsViewOnlyIfItsShapeMayChange) {
  const Rule rule = {.pattern = Torch("t", Torch("t", kA)), .replacement = kA};
  const auto with = [](const char* write) {
    return Program("x", {"p = .t(%x)", "q = .t(%p)", write}, "x");
  };
  EXPECT_EQ(CountMatches(rule, with("w = .add_(%q, 1)")), 1);
  ExpectRefused(rule, with("w = .unsqueeze_(%q, 0)"), "share memory");
}

TEST(Safety, KeepsSeveralOutputsApart) {
  const Term sine = Torch("sin", kA);
  const Rule rule = {.pattern = TupleOf({Torch("sin", kA), Torch("sin", kA)}),
                     .replacement = TupleOf({sine, sine})};
  ExpectRefused(rule, Program("x", {"p = .sin(%x)", "q = .sin(%x)"}, "(p, q)"),
                "would come to share");
  ExpectBecomes(Applying(rule),
                Program("x", {"p = .sin(%x)", "q = .sin(%x)", "s = .add(%p, %q)"}, "s"),
                Program("x", {"p = torch.sin(%x)", "s = .add(%p, %p)"}, "s"));
}

TEST(InPlace, MatchesOnlyOnRequestAndWhereTheWriteIsUnseen) {
  Rule rule = {.pattern = Torch("relu", kA), .replacement = Torch("clamp_min", kA, 0)};
  const std::vector<std::string> nodes = {"e = .sin(%x)", "r = .relu_(%e)"};
  ExpectRefused(rule, Program("x", nodes, "r"), "`in_place`");

  rule.in_place = true;
  ExpectBecomes(Applying(rule), Program("x", nodes, "r"),
                Program("x", {"e = .sin(%x)", "r = torch.clamp_min(%e, 0)"}, "r"));
  const std::string why = "may see what it writes";
  ExpectRefused(rule, Program("x", nodes, "e"), why);
  ExpectRefused(rule, Program("x", {"r = .relu_(%x)"}, "r"), why);
  ExpectRefused(rule, Program("x", {nodes[0], "v = .t(%e)", nodes[1]}, "(r, v)"), why);
  ExpectRefused(rule, Program("x", {nodes[0], "v = .t(%e)", "r = .relu_(%v)"}, "(r, e)"), why);
}

TEST(InPlace, MatchesAResidualBlock) {
  const Rule rule = {.pattern = Torch("relu", Torch("add", Torch("sin", kA), kB)),
                     .replacement = Function("mylib.fused", {kA, kB}),
                     .in_place = true};
  ExpectBecomes(Applying(rule),
                Program("x",
                        {"s = .sin(%x)", "c = .cos(%x)", "y = operator.iadd(%s, %c)",
                         "r = torch.nn.functional.relu(%y | inplace: True)"},
                        "r"),
                Program("x", {"c = .cos(%x)", "r = mylib.fused(%x, %c)"}, "r"));
}

TEST(InPlace, AReplacementWritesOnlyToWhatIsDead) {
  const Rule rule = {.pattern = Torch("relu", kA), .replacement = Torch("relu_", kA)};
  ExpectBecomes(Applying(rule), Program("x", {"e = .sin(%x)", "r = .relu(%e)"}, "r"),
                Program("x", {"e = .sin(%x)", "r = torch.relu_(%e)"}, "r"));
  ExpectRefused(rule, Program("x", {"r = .relu(%x)"}, "r"), "the replacement writes to 'x'");
  ExpectRefused(rule, Program("x", {"e = .sin(%x)", "r = .relu(%e)"}, "(r, e)"), "writes to 'e'");
}

TEST(InPlace, ALaterMatchDoesNotReadPastANewWrite) {
  const std::vector<Rule> rules = {
      {.pattern = Torch("relu", kA), .replacement = Torch("relu_", kA)}, kFuse};
  const auto with = [](const char* relu) {
    return Program("x", {"s = .sin(%x)", "n = .neg(%s)", relu, "e = .exp(%n)"}, "(r, e)");
  };
  ExpectBecomes([&](GraphModule& module) { Rewrite(module, rules); }, with("r = .relu(%s)"),
                with("r = torch.relu_(%s)"));
}

TEST(InPlace, AWriteThatThePatternNamesStaysOrIsUnseen) {
  const Term add = Method("add_", {kA, kB});
  const std::string text = Program("x", {"w = .add_(%x, 1)"}, "x");
  ExpectRefused({.pattern = add, .replacement = Torch("add", kA, kB)}, text,
                "does not write to 'x'");
  ExpectBecomes(Applying({.pattern = add, .replacement = Function("operator.iadd", {kA, kB})}),
                text, Program("x", {"w = operator.iadd(%x, 1)"}, "x"));
}

class SeveralOutputs : public testing::Test {
 protected:
  static std::string With(const char* divisor) {
    return Program("x", {"p = .exp(%x)", "early = .floor(%p)", divisor, "q = .div(%p, %d)"},
                   "(early, q)");
  }

  const Term exp_ = Torch("exp", kA);
  const Rule rule_ = {.pattern = TupleOf({exp_, Torch("div", exp_, kB)}),
                      .replacement = TupleOf({exp_, Torch("true_divide", exp_, kB)})};
};

TEST_F(SeveralOutputs, ALateInputMovesUp) {
  ExpectBecomes(Applying(rule_), With("d = .cosh(%x)"),
                Program("x",
                        {"d = .cosh(%x)", "p = torch.exp(%x)", "q = torch.true_divide(%p, %d)",
                         "early = .floor(%p)"},
                        "(early, q)"));
}

TEST_F(SeveralOutputs, UnlessItCannot) {
  ExpectRefused(rule_, With("d = torch.rand_like(%x)"), "cannot move up");
  ExpectRefused(rule_, With("d = .cosh(%early)"), "depends on its output 'p'");
}

TEST(Safety, AViewThatLeavesANestedGraphDoesNotBecomeItsInput) {
  const Rule rule{.pattern = Torch("t", Torch("t", kA)), .replacement = kA};
  const std::string twice = Program("x", {"a = .t(%x)", "b = .t(%a)"}, "b");
  EXPECT_EQ(CountMatches(rule, twice), 1);
  ExpectRefused(rule, Program("x", {"y = @g(%x)", "w = .t_(%y)"}, "w", "@g = " + twice),
                "reshaping it in place");
}

}  // namespace
}  // namespace fxir
