#include "fxir/passes/transforms/common_subexpressions.h"

#include <gtest/gtest.h>

#include <string>

#include "fxir/tests/support/graphs.h"

namespace fxir {
namespace {

// Two calls of `x.sin()` with `between` between them and `after` after them.
std::string Twice(const std::string& between, const std::string& after = "",
                  const std::string& result = "sum") {
  return "graph():\n"
         "%x = placeholder[target=x]\n"
         "%y = placeholder[target=y]\n"
         "%a = call_method[target=sin](args = (%x,))\n" +
         between +
         "\n"
         "%b = call_method[target=sin](args = (%x,))\n" +
         after +
         "\n"
         "%sum = call_function[target=operator.add](args = (%a, %b))\n"
         "return " +
         result;
}

size_t Merged(const std::string& text) {
  return EliminateCommonSubexpressions(*Parse(text)).changes;
}

TEST(CommonSubexpressions, MergesChainsOfCallsLayersAndAttributes) {
  const std::string table = "\n@layer = module torch.nn.Tanh()\n@w = parameter float32[3]";
  ExpectBecomes(EliminateCommonSubexpressions, R"(
    graph():
      %x = placeholder[target=x]
      %w = get_attr[target=w]
      %a = call_function[target=torch.mul](args = (%x, %w))
      %b = call_module[target=layer](args = (%a,))
      %w_1 = get_attr[target=w]
      %c = call_function[target=torch.mul](args = (%x, %w_1))
      %d = call_module[target=layer](args = (%c,))
      %e = call_function[target=torch.add](args = (%b, %d))
      return e)" + table,
                R"(
    graph():
      %x = placeholder[target=x]
      %w = get_attr[target=w]
      %a = call_function[target=torch.mul](args = (%x, %w))
      %b = call_module[target=layer](args = (%a,))
      %e = call_function[target=torch.add](args = (%b, %b))
      return e)" + table);
}

TEST(CommonSubexpressions, TellsConstantsApartByKindAndBits) {
  ExpectUnchanged(EliminateCommonSubexpressions, R"(
    graph():
      %x = placeholder[target=x]
      %a = call_function[target=torch.mul](args = (%x, 0))
      %b = call_function[target=torch.mul](args = (%x, 0.0))
      %c = call_function[target=torch.mul](args = (%x, -0.0))
      %d = call_function[target=torch.mul](args = (%x, False))
      return ())");
}

TEST(CommonSubexpressions, CrossesOnlyUnrelatedEffects) {
  EXPECT_EQ(Merged(Twice("%t = call_method[target=cos](args = (%x,))\n%w = "
                         "call_method[target=zero_](args = (%t,))")),
            1);
  EXPECT_EQ(Merged(Twice("%r = call_function[target=torch.rand](args = (2,))")), 1);
  EXPECT_EQ(Merged(Twice("%w = call_method[target=zero_](args = (%x,))")), 0);
  EXPECT_EQ(Merged(Twice("%w = call_method[target=zero_](args = (%y,))")), 0);
  EXPECT_EQ(
      Merged(Twice(
          "%m = call_function[target=torch.amp.autocast_mode._enter_autocast](args = ('cpu',))")),
      0);
  EXPECT_EQ(Merged(Twice("%u = call_function[target=mylib.f](args = ())")), 0);
}

TEST(CommonSubexpressions, KeepsAResultThatIsWrittenLater) {
  EXPECT_EQ(Merged(Twice("", "%w = call_method[target=zero_](args = (%a,))")), 0);
  EXPECT_EQ(Merged(Twice("", "%w = call_method[target=zero_](args = (%b,))")), 0);
  EXPECT_EQ(Merged(Twice("", "%u = call_function[target=mylib.f](args = (%b,))")), 0);
  EXPECT_EQ(Merged(Twice("", "%u = call_function[target=mylib.f](args = (%x,))")), 1);
}

TEST(CommonSubexpressions, KeepsResultsApartThatTheCallerSees) {
  EXPECT_EQ(Merged(Twice("", "%view = call_method[target=t](args = (%b,))", "(a, view)")), 0);
  EXPECT_EQ(Merged(Twice("", "", "(sum, b)")), 1);
  EXPECT_EQ(Merged(Twice("", "%c = call_method[target=sin](args = (%x,))", "(b, c)")), 1);
  EXPECT_EQ(Merged(Twice("", "%same = call_function[target=operator.is_](args = (%a, %b))")), 0);
}

TEST(CommonSubexpressions, MergesSizesThatAreBothReturned) {
  EXPECT_EQ(Merged(R"(
    graph():
      %x = placeholder[target=x]
      %a = call_method[target=size](args = (%x, 0))
      %b = call_method[target=size](args = (%x, 0))
      return (a, b))"),
            1);
}

TEST(CommonSubexpressions, KeepsDrawsAndReadsOfChangingState) {
  ExpectUnchanged(EliminateCommonSubexpressions, R"(
    graph():
      %x = placeholder[target=x]
      %t = call_module[target=drop](args = (%x,))
      %u = call_module[target=drop](args = (%x,))
      %mean = get_attr[target=norm.running_mean]
      %a = call_method[target=sum](args = (%mean,))
      %norm = call_module[target=norm](args = (%t,))
      %b = call_method[target=sum](args = (%mean,))
      return ()
    @drop = module torch.nn.Dropout()
    @norm = module torch.nn.BatchNorm1d(num_features=3)
    @norm.running_mean = buffer float32[3])");
}

TEST(CommonSubexpressions, GoesThroughNestedGraphs) {
  EXPECT_EQ(Merged("graph():\nreturn ()\n@body = " + Twice("")), 1);
}

TEST(CommonSubexpressions, KeepsTheOperandsOfControlFlowApart) {
  const std::string body = "\n%p = placeholder[target=p]\n%q = placeholder[target=q]\n";
  const std::string plain = "sum\n@g = graph():" + body + "return ()";
  const std::string fetch = "%g = get_attr[target=g]\n%v = call_method[target=t](args = (%b,))\n";
  const std::string cond = "%c = call_function[target=torch.ops.higher_order.cond]";
  const std::string region =
      "%c = call_function[target=torch.ops.higher_order.wrap](args = (%g, %a, %v))";
  EXPECT_EQ(Merged(Twice("", fetch + cond + "(args = (%y, %g, %g, (%a, %v)))", plain)), 0);
  EXPECT_EQ(Merged(Twice("", fetch + cond + "(args = (%y, %g, %g, (%a, %x)))", plain)), 1);
  EXPECT_EQ(Merged(Twice("", fetch + region, plain)), 1);

  const std::string call = "%c = call_module[target=g](args = (%a, %b))";
  const std::string outer = "sum\n@g = graph():" + body + "%h = get_attr[target=h]\n" + cond +
                            "(args = (True, %h, %h, (%p, %q)))\nreturn ()\n@g.h = graph():" + body +
                            "return ()";
  EXPECT_EQ(Merged(Twice("", call, plain)), 1);
  EXPECT_EQ(Merged(Twice("", call, outer)), 0);
}

TEST(CommonSubexpressions, KeepsAResultApartThatAnOuterGraphWrites) {
  const auto calling = [](const std::string& method) {
    return "graph():\n%x = placeholder[target=x]\n%c = call_module[target=g](args = (%x, %x))\n"
           "%b = call_function[target=operator.getitem](args = (%c, 1))\n"
           "%w = call_method[target=" +
           method + "](args = (%b,))\nreturn c\n@g = " + Twice("", "", "(sum, b)");
  };
  EXPECT_EQ(Merged(calling("neg")), 1);
  EXPECT_EQ(Merged(calling("neg_")), 0);
}

}  // namespace
}  // namespace fxir
