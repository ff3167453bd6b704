#include "fxir/passes/transforms/split.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/passes/transforms/inline.h"
#include "fxir/tests/support/graphs.h"

namespace fxir {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// Splits by a table from node names to labels.
auto SplitAs(std::map<std::string, std::string> labels) {
  return [=](GraphModule& module) mutable {
    Split(module, [&](Node* node) { return labels[node->name()]; });
  };
}

void ExpectRefused(std::map<std::string, std::string> labels, std::string_view text,
                   const testing::Matcher<std::string>& message) {
  ExpectUnchanged(
      [&](GraphModule& module) {
        EXPECT_THAT([&] { SplitAs(labels)(module); }, ThrowsMessage<Error>(message));
      },
      text);
}

// The names of the calls in each partition, in order.
std::vector<std::string> Members(const GraphModule& module, const std::vector<Node*>& calls) {
  std::vector<std::string> members;
  for (const Node* call : calls) {
    std::string& names = members.emplace_back();
    for (const Node* node :
         module.FindSubmodule(call->target())->as_graph_module()->graph().nodes()) {
      if (node->is_call()) names += (names.empty() ? "" : " ") + node->name();
    }
  }
  return members;
}

constexpr std::string_view kChain = R"(
  graph():
    %x = placeholder[target=x]
    %gain = get_attr[target=gain]
    %a = call_module[target=stem.fc](args = (%x,))
    %b = call_function[target=torch.mul](args = (%a, %gain))
    %c = call_function[target=torch.add](args = (%a, %b))
    return c
  @gain = buffer float32[3]
  @stem.fc = module torch.nn.Linear(in_features=3, out_features=3)
  @stem.fc.weight = parameter float32[3, 3])";

TEST(Split, MovesCallsAndSharesTheirLayers) {
  const auto module = Parse(kChain);
  SplitAs({{"a", "p"}, {"b", "p"}})(*module);
  ExpectGraph(*module, R"(
    graph():
      %x = placeholder[target=x]
      %gain = get_attr[target=gain]
      %p = call_module[target=submod_p](args = (%x, %gain))
      %a = call_function[target=operator.getitem](args = (%p, 0))
      %b = call_function[target=operator.getitem](args = (%p, 1))
      %c = call_function[target=torch.add](args = (%a, %b))
      return c)");
  EXPECT_EQ(module->FindSubmodule("submod_p.stem.fc"), module->FindSubmodule("stem.fc"));
}

TEST(Split, InliningUndoesIt) {
  ExpectBecomes(
      [](GraphModule& module) {
        SplitAs({{"a", "0"}, {"b", "0"}, {"c", "1"}})(module);
        SplitAs({{"submod_0", "outer"}})(module);
        EXPECT_EQ(InlineGraphs(module).changes, 3);
      },
      kChain, kChain);
}

TEST(Split, RefusesACycleOfData) {
  ExpectRefused({{"a", "p"}, {"b", "q"}, {"c", "p"}}, kChain,
                AllOf(HasSubstr("'c' (partition p) uses 'b' (partition q)"),
                      HasSubstr("'b' (partition q) uses 'a' (partition p)")));
  ExpectRefused({{"a", "p"}, {"c", "p"}}, kChain, HasSubstr("'b' (no partition)"));
}

TEST(Split, RefusesALabelThatIsNoName) {
  ExpectRefused({{"a", "p.q"}}, kChain, HasSubstr("'p.q'"));
}

TEST(Split, RefusesAFunctionThatEdits) {
  const auto module = Parse(kChain);
  const auto editing = [&](Node* node) {
    return module->graph().CallMethod("neg", {node})->name();
  };
  EXPECT_THAT([&] { Split(*module, editing); }, ThrowsMessage<Error>(HasSubstr("was edited")));
}

constexpr std::string_view kWrite = R"(
  graph():
    %x = placeholder[target=x]
    %row = call_function[target=operator.getitem](args = (%x, 0))
    %before = call_method[target=sum](args = (%x,))
    %write = call_method[target=zero_](args = (%row,))
    %after = call_method[target=sum](args = (%x,))
    return (before, after))";

TEST(Split, RefusesToMoveAReadAcrossAWrite) {
  ExpectRefused({{"before", "p"}, {"after", "p"}}, kWrite,
                HasSubstr("'after' (partition p) may read what is written by 'write'"));
}

TEST(Split, OrdersPartitionsByTheirEffects) {
  const auto module = Parse(kWrite);
  const auto calls = Split(*module, [](Node* node) {
    return node->name() == "before" ? "read" : node->name() == "after" ? "" : "write";
  });
  EXPECT_THAT(Members(*module, calls), ElementsAre("before", "row write"));
}

TEST(Split, KeepsTheOrderOfRandomDraws) {
  ExpectRefused({{"a", "p"}, {"c", "p"}}, R"(
    graph():
      %a = call_function[target=torch.rand](args = (1,))
      %b = call_function[target=torch.rand](args = (1,))
      %c = call_function[target=torch.rand](args = (1,))
      return (a, b, c))",
                HasSubstr("draws random numbers after"));
}

TEST(Split, TakesAnOperatorsGraphsAlong) {
  const auto module = Parse(R"(
    graph():
      %x = placeholder[target=x]
      %body = get_attr[target=body]
      %cond = call_function[target=torch.ops.higher_order.cond](args = (%x, %body, %body, (%x,)))
      return cond
    @body = graph():
      %y = placeholder[target=y]
      return (y,))");
  SplitAs({{"cond", "p"}})(*module);
  ExpectGraph(*module, R"(
    graph():
      %x = placeholder[target=x]
      %p = call_module[target=submod_p](args = (%x,))
      return p)");
}

std::vector<std::string> SupportedGroups(std::string_view text) {
  const auto module = Parse(text);
  const auto calls = SplitSupported(*module, [](Node* node) { return node->name()[0] != 'u'; });
  module->Lint();
  return Members(*module, calls);
}

TEST(SplitSupported, GathersAllThatNoUnsupportedCallSeparates) {
  EXPECT_THAT(SupportedGroups(R"(
    graph():
      %x = placeholder[target=x]
      %a = call_method[target=neg](args = (%x,))
      %u = call_method[target=erf](args = (%a,))
      %b = call_method[target=add](args = (%u, %a))
      %c = call_method[target=exp](args = (%a,))
      %u2 = call_method[target=erf](args = (%x,))
      %d = call_method[target=add](args = (%u2, %c))
      %e = call_method[target=add](args = (%b, %d))
      return e)"),
              ElementsAre("a c d", "b e"));
}

TEST(SplitSupported, AnUnsupportedWriteSeparates) {
  EXPECT_THAT(SupportedGroups(R"(
    graph():
      %x = placeholder[target=x]
      %a = call_method[target=sum](args = (%x,))
      %u = call_method[target=zero_](args = (%x,))
      %b = call_method[target=sum](args = (%x,))
      return (a, b))"),
              ElementsAre("a", "b"));
}

TEST(SplitSupported, ItemsGoWithTheirTuple) {
  EXPECT_THAT(SupportedGroups(R"(
    graph():
      %x = placeholder[target=x]
      %top : (float32[2], int64[2]) = call_method[target=max](args = (%x, 0))
      %unpack = call_function[target=operator.getitem](args = (%top, 0))
      return unpack)"),
              ElementsAre("top unpack"));
}

TEST(SplitSupported, ALongGraphNeedsNoDeepStack) {
  const auto module = GraphModule::Create();
  Node* last = module->graph().Placeholder("x");
  for (int i = 0; i < 20'000; ++i) last = module->graph().CallMethod("neg", {last});
  module->graph().Output(module->graph().CallMethod("exp", {last}));
  EXPECT_EQ(SplitSupported(*module, [](Node* node) { return node->id() % 20'000 == 1; }).size(), 2);
}

// FX ignores the arguments of a get_attr, but they must stay defined.
TEST(Split, KeepsAGetAttrBehindItsArguments) {
  const std::shared_ptr<GraphModule> module = Parse(R"(
    graph():
      %x = placeholder[target=x]
      %neg = call_function[target=torch.neg](args = (%x,))
      %w = get_attr[target=w](args = (%neg,))
      return w)");
  EXPECT_EQ(SplitSupported(*module, [](Node*) { return true; }).size(), 1);
  EXPECT_NO_THROW(module->Lint());
}

}  // namespace
}  // namespace fxir
