// Reading FX's printed form.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_replace.h"
#include "fxir/ir/error.h"
#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"

namespace fxir {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const std::string kPrinted = R"(graph():
    %x : torch.Tensor [num_users=2] = placeholder[target=x]
    %gain : float | None [num_users=1] = placeholder[target=gain](default=2.0)
    %head_2 : [num_users=1] = call_module[target=head 2](args = (%x,), kwargs = {})
    %add : [num_users=1] = call_function[target=torch.add](args = (%head_2, %x), kwargs = {alpha: %gain})
    return (add,))";

std::string Reprinted(std::string_view text, const ParseOptions& options = {}) {
  return ToString(Parse(text, "paste", options)->graph());
}

std::string Replaced(absl::string_view from, absl::string_view to) {
  return absl::StrReplaceAll(kPrinted, {{from, to}});
}

std::string Prefixed(const std::string& prefix) { return prefix + Replaced("\n", "\n" + prefix); }

// The line that FX prints for a call with these arguments, in a graph that has `%x`.
std::string CallOf(std::string_view args, std::string_view kwargs = "",
                   std::string_view target = "lib.f") {
  return "%x = placeholder[target=x]\n%f : [num_users=0] = call_function[target=" +
         std::string(target) + "](args = (" + std::string(args) + "), kwargs = {" +
         std::string(kwargs) + "})";
}

// Expects the call to print as it was read, and returns the repr of its arguments.
std::string ReadingOf(const std::string& text) {
  const std::shared_ptr<GraphModule> module = Parse(text);
  const Node* call = module->graph().FindNode("f");
  EXPECT_EQ(ToString(*call), text.substr(text.find('\n') + 1));
  std::string reading = Repr(call->args());
  for (const auto& [key, value] : call->kwargs()) reading += " " + key + "=" + Repr(value);
  return reading;
}

TEST(Pasted, GivesABareModuleThatPrintsTheSame) {
  const std::shared_ptr<GraphModule> module = Parse(kPrinted);
  EXPECT_TRUE(module->is_bare());
  EXPECT_NO_THROW(module->Lint());
  EXPECT_EQ(ToString(module->graph()), kPrinted);
}

TEST(Pasted, SurvivesTheWayHere) {
  std::string utf16 = "\xff\xfe";
  for (const char c : Replaced("\n", "\r\n")) utf16 += {c, '\0'};
  const std::vector<std::string> pastes = {
      "\ufeff" + Replaced("\n", "\r\n") + "\r\n",
      Replaced("\n", "\r"),
      utf16,
      Replaced("num_users=", "#users="),
      Replaced("[num_users=1] ", ""),
      Replaced(", kwargs = {}", ""),
      Replaced("graph():\n", ""),
      Replaced("\n    ", "\n"),
      Replaced("\n    ", "  \n\n\t"),
      Replaced(" ", "\u00a0"),
      Replaced("%x", "\x1b[1;31m%x\x1b[0m"),
      Replaced(", kwargs", ",\nkwargs"),
      Replaced("= call", "=\ncall"),
      Replaced("{})", "{})  # <- it's this one :("),
      Replaced("graph():", "In [3]: print(gm.graph)\nOut[3]: graph():"),
      Prefixed("> "),
      Prefixed("# "),
      Prefixed("[rank0]:V1225 06:01:02.123 42 torch/_dynamo/output_graph.py:16] [0/0] [__graph] "),
      "I get 100% errors from graph():\n>>> print(gm.graph)\n" + kPrinted + "\n>>> ",
      "```python\n" + kPrinted + "\n```\n@ann, any idea?\n\ndef forward(self, x):\n    return x\n",
  };
  for (const std::string& paste : pastes) EXPECT_EQ(Reprinted(paste), kPrinted) << paste;
}

TEST(Pasted, JoinsWhatATerminalBroke) {
  for (size_t width = 12; width < 82; ++width) {
    std::string wrapped;
    size_t column = 0;
    for (const char c : kPrinted) {
      if (c != '\n' && column == width) wrapped += '\n';
      column = c == '\n' ? 0 : column % width + 1;
      wrapped += c;
    }
    EXPECT_EQ(Reprinted(wrapped), kPrinted) << wrapped;
  }
}

TEST(Pasted, AsksWhichOfSeveralGraphs) {
  const std::string both =
      "Before:\n" + Replaced("torch.add", "torch.sub") + "\nAfter:\n" + kPrinted;
  EXPECT_THAT([&] { Reprinted(both); },
              ThrowsMessage<Error>(HasSubstr("paste:9:1: a second graph starts here, of 2")));
  EXPECT_EQ(Reprinted(both, {.index = 1}), kPrinted);
  EXPECT_THAT([&] { Reprinted(both, {.index = 2}); },
              ThrowsMessage<Error>(HasSubstr("there is no graph 2")));
}

TEST(Pasted, ReadsLiteralsBeforeStrings) {
  EXPECT_EQ(
      ReadingOf(CallOf("2, 007, -inf, 1e-05, (1+2j), 1180591620717411303424, None, Ellipsis")),
      "(2, '007', -inf, 1e-05, (1+2j), 1180591620717411303424, None, Ellipsis)");
  EXPECT_EQ(ReadingOf(CallOf("x, [%x], slice(None, x, 'a'), cpu, cuda:0", "device: cpu")),
            "('x', [x], slice(None, x, 'a'), 'cpu', device(type='cuda', index=0))"
            " device=device(type='cpu')");
  EXPECT_EQ(ReadingOf(CallOf("torch.int8, torch.strided, torch.channels_last, torch.FloatTensor")),
            "(torch.int8, torch.strided, torch.channels_last, 'torch.FloatTensor')");
}

TEST(Pasted, KeepsAnUnquotedStringWhole) {
  EXPECT_EQ(ReadingOf(CallOf("ab,cb->ac, %x")), "('ab,cb->ac', x)");
  EXPECT_EQ(ReadingOf(CallOf("ab, bc, cd -> ad, %x")), "('ab, bc, cd -> ad', x)");
  EXPECT_EQ(ReadingOf(CallOf("...,...->..., %x")), "('...,...->...', x)");
  EXPECT_EQ(ReadingOf(CallOf("ij, jk, %x", "", "torch.functional.einsum")), "('ij, jk', x)");
  EXPECT_EQ(ReadingOf(CallOf("%x, (b h) n -> b h n", "h: 2")), "(x, '(b h) n -> b h n') h=2");
  EXPECT_EQ(ReadingOf(CallOf("%x, Eq(u0, 4) failed on node 'eq'")),
            R"((x, "Eq(u0, 4) failed on node 'eq'"))");
  EXPECT_EQ(ReadingOf(CallOf("%x, it's not in [0, 5) # 50%, 1")),
            R"((x, "it's not in [0, 5) # 50%", 1))");
  EXPECT_EQ(ReadingOf(CallOf("%x, a, %x), 2")), "(x, 'a, %x)', 2)");
  EXPECT_EQ(ReadingOf(CallOf("%x, :(, two\nlines")), "(x, ':(, two\\nlines')");
  EXPECT_EQ(ReadingOf(CallOf("%x, ", "a: , b: c, d, e: {f, g: %x}")),
            "(x, '') a='' b='c, d' e={'f, g': x}");
  EXPECT_EQ(ReadingOf(CallOf("constant, mean")), "('constant', 'mean')");
}

TEST(Pasted, ReadsQuotesThatAPersonAdded) {
  EXPECT_EQ(Parse(CallOf("%x, '2'"))->graph().FindNode("f")->arg(1), Arg("2"));
}

TEST(Pasted, KnowsFunctionsAndClassesByTheirRepr) {
  const std::string text = CallOf(
      "aten.add.Tensor, <class 'int'>, <built-in function getitem>, <function f.<locals>.<lambda> "
      "at 0x7f1>,"
      " <Mode.A: (1, 2)>, tensor([1., 2.])");
  ReadingOf(text);
  const Arg args = Parse(text)->graph().FindNode("f")->args();
  ASSERT_EQ(args.size(), 6);
  EXPECT_EQ(args[0], Arg::Function("torch.ops.aten.add.Tensor"));
  EXPECT_EQ(args[1], Arg::Class("builtins.int"));
  EXPECT_EQ(args[2], Arg::Function("operator.getitem"));
  for (size_t i = 3; i < args.size(); ++i) {
    EXPECT_THAT([&] { args[i].as_opaque()->Portable(); },
                ThrowsMessage<Error>(HasSubstr("was read from text")));
  }
}

TEST(Pasted, ReadsOldTargets) {
  const auto target_of = [](std::string_view printed) {
    return Parse(CallOf("%x,", "", printed))->graph().FindNode("f")->target().str();
  };
  EXPECT_EQ(target_of("<built-in function add>"), "operator.add");
  EXPECT_EQ(target_of("<built-in function getattr>"), "builtins.getattr");
  EXPECT_EQ(target_of("<built-in method relu of type object at 0x7f2>"), "torch.relu");
  EXPECT_EQ(target_of("torch._ops.aten.add.Tensor"), "torch.ops.aten.add.Tensor");
  EXPECT_EQ(target_of("aten.add.Tensor"), "torch.ops.aten.add.Tensor");

  const auto unknown = Parse(CallOf("%x,", "", "<function relu at 0x7f3>"));
  EXPECT_TRUE(unknown->graph().FindNode("f")->target().details().callable.has_opaque());
}

TEST(Pasted, KeepsTheFieldsOfANamedTuple) {
  const std::string text = R"(graph():
    %x : [num_users=1] = placeholder[target=x](default=Span(low=0, high='a'))
    return {'a, %x)': Span(low=x, high=[x]), "it's": (torch.Size([2]), device(type='cpu'))})";
  EXPECT_EQ(Reprinted(text), text);
}

TEST(Pasted, ReadsAGraphWithNoNodesOrNoOutput) {
  EXPECT_EQ(Reprinted("graph():"), "graph():");
  const std::string text = "graph():\n    %x : [num_users=0] = placeholder[target=x]";
  EXPECT_EQ(Reprinted(text + "\n>>> "), text);
}

}  // namespace
}  // namespace fxir
