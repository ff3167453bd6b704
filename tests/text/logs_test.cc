// Graphs of both forms within logs and bug reports.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "fxir/tests/text/reading.h"

namespace fxir {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

const std::string kSource = R"(class <lambda>(torch.nn.Module):
    def forward(self, x: "f32[2, 3][3, 1]cpu"):
        # File: net.py:7 in forward, code: total = (x > 12).sum(dim=0, keepdim=False)
        gt: "b8[2, 3][3, 1]cpu" = x > 12
        sum_1: "i64[3][1]cpu" = gt.sum(0);  gt = None
        add: "f32[2, 3][3, 1]cpu" = torch.ops.aten.add.Tensor(x, sum_1);  x = sum_1 = None
        add_1: "f32[2, 3][3, 1]cpu" = torch.ops.aten.add.Tensor(add, 1);  add = None
        return add_1)";

const std::string kPrinted = R"(graph():
    %x : [num_users=2] = placeholder[target=x]
    %gt : [num_users=1] = call_function[target=operator.gt](args = (%x, 12), kwargs = {})
    %sum_1 : [num_users=1] = call_method[target=sum](args = (%gt, 0), kwargs = {})
    %add : [num_users=1] = call_function[target=torch.ops.aten.add.Tensor](args = (%x, %sum_1), kwargs = {})
    %add_1 : [num_users=1] = call_function[target=torch.ops.aten.add.Tensor](args = (%add, 1), kwargs = {})
    return add_1)";

const std::string kLog =
    "V1225 06:01:02.123000 4242 torch/_dynamo/output_graph.py:1667] [0/0] [__graph_code] ";

std::vector<std::string> LinesOf(const std::string& text) { return absl::StrSplit(text, '\n'); }

std::string Prefixed(const std::string& prefix, const std::string& text) {
  return prefix + Replaced(text, "\n", "\n" + prefix) + "\n";
}

// `lines` go before the line that holds `word`.
std::string Inserted(std::string text, const std::string& word, const std::string& lines) {
  return text.insert(text.rfind('\n', text.find(word)) + 1, lines);
}

std::string Without(std::string text, const std::string& word, const std::string& mark = "") {
  const size_t start = text.rfind('\n', text.find(word)) + 1;
  return text.replace(start, text.find('\n', start) + 1 - start, mark);
}

class EachForm : public ::testing::TestWithParam<const std::string*> {
 protected:
  const std::string& text_ = *GetParam();
};
INSTANTIATE_TEST_SUITE_P(Logs, EachForm, ::testing::Values(&kSource, &kPrinted));

TEST_P(EachForm, IsReadBehindAnyPrefix) {
  for (const std::string& prefix : std::vector<std::string>{
           kLog, "[rank12]:" + kLog, "[default0]:", "3: ", "[1,0]<stdout>:", "> ", "# ", "E       ",
           "\x1b[36m(Worker pid=77)\x1b[0m INFO 03-02 10:15:00 [run.py:40] ", "INFO:root:",
           "[2023-04-10 12:28:11,630] [0/0] torch._dynamo.output_graph.__graph_code: [DEBUG] ",
           "2024-03-02 10:15:00,123 - trainer - DEBUG - ", "2024-03-02T10:15:00.1234567Z ",
           "2024-03-02 10:15:00.123 | INFO     | app:run:12 - ", "web_1  | "}) {
    EXPECT_EQ(Refusal(Prefixed(prefix, text_)), "was read as " + kPrinted) << prefix;
    EXPECT_EQ(Refusal(prefix + text_), "was read as " + kPrinted) << prefix;
  }
}

TEST_P(EachForm, IsReadBehindAPrefixWhoseLengthChanges) {
  std::string log;
  std::string numbered;
  int number = 7;
  for (const std::string& line : LinesOf(text_)) {
    const std::string digits = std::to_string(number *= 3);
    log += "I0101 00:00:00.1 " + digits + " a.py:" + digits + "] [0/" + digits + "] " + line + "\n";
    numbered += digits + ": " + line + "\n";
  }
  EXPECT_EQ(Reprinted(log), kPrinted);
  EXPECT_EQ(Reprinted(numbered), kPrinted);
}

TEST_P(EachForm, SurvivesEditorsAndWebPages) {
  const std::string escaped =
      absl::StrReplaceAll(text_, {{"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
  for (const std::string& paste :
       {"\ufeff" + Replaced(text_, "\n", "\r\n"), Replaced(text_, "\n", "\r"), escaped,
        Replaced(text_, "    ", "\t"), Replaced(text_, " ", "\u00a0"), Replaced(text_, "    ", ""),
        "$TORCH_LOGS=graph python a.py\n!CUDA_LAUNCH=1 python a.py\n```python\n" + text_ +
            "\n```"}) {
    EXPECT_EQ(Refusal(paste), "was read as " + kPrinted) << paste;
  }
}

TEST_P(EachForm, IsJoinedWhereATerminalBrokeIt) {
  for (const std::string& prefix : {std::string(), kLog}) {
    const size_t width = prefix.size() + 70;
    std::string wrapped;
    for (const std::string& line : LinesOf(Prefixed(prefix, text_))) {
      for (size_t i = 0; i < line.size(); i += width) wrapped += line.substr(i, width) + "\n";
    }
    EXPECT_EQ(Refusal(wrapped), "was read as " + kPrinted) << wrapped;
  }
}

TEST_P(EachForm, ComesApartFromOtherRanks) {
  const std::string other = Replaced(text_, "12", "13");
  for (const auto& [first, second] : {std::pair("[rank0]:" + kLog, "[rank1]:" + kLog),
                                      std::pair(kLog, Replaced(kLog, "4242", "4243"))}) {
    std::string log;
    for (size_t i = 0; i < LinesOf(text_).size(); ++i) {
      log += first + LinesOf(text_)[i] + "\n" + second + LinesOf(other)[i] + "\n";
    }
    EXPECT_EQ(Reprinted(log, {.index = 0}), kPrinted);
    EXPECT_EQ(Reprinted(log, {.index = 1}), Reprinted(other));
    EXPECT_THAT(Refusal(log), ContainsRegex("g:2:[0-9]+: a second graph starts here"));
  }
}

TEST_P(EachForm, TakesNoLineOfOtherText) {
  const std::string warning = "a.py:9: UserWarning: slow\n  return x\n";
  const std::string log = Prefixed(kLog, text_);
  const std::string model = "def forward(self, x):\n    x = F.relu(self.fc(x))\n    return x\n";
  for (const std::string& paste :
       {Inserted(text_, "return add_1", warning), Inserted(log, "return add_1", warning),
        Inserted(log, "return add_1",
                 Prefixed("W1225 06:01:02.2 4242 b.py:1] ", "        return x")),
        model + "\nIt gives:\n" + text_ + "\n" + model,
        text_ + "\nWhile executing %f : [num_users=1] = call_method[target=f](args = (%x,), kwargs "
                "= {})",
        text_ + "\n  File \"<eval_with_key>.1\", line 5, in forward\n    f = x.f();  x = None\n"}) {
    EXPECT_EQ(Refusal(paste), "was read as " + kPrinted) << paste;
  }

  const std::string crashed = text_.substr(0, text_.rfind('\n')) +
                              "\nTraceback (most recent call last):\n  File \"net.py\", line 9, in "
                              "forward\n    return x\nRuntimeError: out of memory";
  for (const std::string& paste : {crashed, Prefixed(kLog, crashed)}) {
    EXPECT_EQ(Parse(paste)->graph().output_node(), nullptr);
    EXPECT_THAT(WarningsOf(paste), ElementsAre(HasSubstr("ends before its `return`")));
  }
  EXPECT_THAT(Refusal(Prefixed("web_1 | ", Inserted(text_, "return add_1", "it failed\n"))),
              ContainsRegex("g:[78]:[0-9]+: "));
}

TEST_P(EachForm, MakesInputsOfWhatACutTookAway) {
  const std::string node = GetParam() == &kSource ? "sum_1:" : "%sum_1 :";
  const std::string dotted = Without(text_, node, "    ...\n");
  EXPECT_THAT(Reprinted(dotted),
              HasSubstr("[target=x]\n    %sum_1 : [num_users=1] = placeholder["));
  EXPECT_THAT(WarningsOf(dotted), ElementsAre(HasSubstr("lines of the graph were left out"),
                                              HasSubstr("'sum_1' is never defined")));

  const std::string fragment = text_.substr(text_.find(node));
  EXPECT_EQ(Parse(fragment)->graph().FindNodes(Op::kPlaceholder).size(), 2);
  EXPECT_THAT(WarningsOf(fragment),
              ElementsAre(AllOf(StartsWith("g:1:"), HasSubstr("'gt', 'x' are never"))));
}

TEST_P(EachForm, IsNeverMisreadWhereverItIsCut) {
  const std::vector<std::string> whole = LinesOf(kPrinted);
  for (size_t size = 0; size < text_.size(); ++size) {
    const std::string cut = text_.substr(0, size);
    const std::string reading = Refusal(cut);
    if (!reading.starts_with("was read")) {
      EXPECT_THAT(reading, ContainsRegex("^g:[0-9]+:[0-9]+: "));
      continue;
    }
    const std::vector<std::string> lines = LinesOf(reading);
    for (size_t i = 1; i < lines.size(); ++i) {
      ASSERT_THAT(lines[i], HasSubstr(" = ")) << cut;
      EXPECT_EQ(lines[i].substr(lines[i].find(" = ")), whole[i].substr(whole[i].find(" = ")))
          << cut;
    }
  }
}

TEST(Logs, JoinsALineOfCodeWhereverATerminalBrokeIt) {
  const std::string text = R"(def forward(self, x: "f32[2]"):
    add_10: "f32[2]" = torch.ops.aten.add.Tensor(x, 1);  x = None
    add_11: "f32[2]" = torch.ops.aten.add.Tensor(add_10, 1);  add_10 = None
    return add_11)";
  for (size_t width = std::max<size_t>(kLog.size(), 60); width < kLog.size() + 60; ++width) {
    std::string wrapped;
    for (const std::string& line : LinesOf(Prefixed(kLog, text))) {
      for (size_t i = 0; i < line.size(); i += width) wrapped += line.substr(i, width) + "\n";
    }
    EXPECT_EQ(Refusal(wrapped), "was read as " + Reprinted(text)) << wrapped;
  }
}

TEST(Logs, PlacesAnErrorInTheOriginalText) {
  const std::string log = "é\n" + Prefixed(kLog, Replaced(kSource, "sum(0)", "sum(0 1)"));
  EXPECT_THAT(Refusal(log),
              StartsWith("g:6:" + std::to_string(kLog.size() + 42) + ": expected ','"));
}

TEST(Logs, ChoosesAGraphByItsBanner) {
  const auto logged = [](const std::string& banner, const std::string& graph) {
    return Prefixed(kLog, "TRACED GRAPH\n ===== " + banner + " =====\n <eval_with_key>.0 " + graph);
  };
  const std::string log = logged("Forward graph 1", kSource) +
                          logged("Forward graph 10", Replaced(kSource, "12", "13")) +
                          logged("Backward graph 1", Replaced(kSource, "sum(0)", "sum(0 1)"));
  EXPECT_EQ(Reprinted(log, {.banner = "forward graph 1"}), kPrinted);
  EXPECT_THAT(Reprinted(log, {.banner = "10"}), HasSubstr("13"));
  EXPECT_THAT(Refusal(log, {.banner = "Backward"}), HasSubstr("expected ','"));
  EXPECT_THAT(Refusal(log, {.banner = "Forward"}), HasSubstr("2 graphs have the banner"));
  EXPECT_THAT(Refusal(log, {.banner = "Joint"}), HasSubstr("\n  2: line 23, Backward graph 1"));
}

TEST(Logs, ReadsOneGraphInTwoFormsFromItsSource) {
  EXPECT_TRUE(Parse(kPrinted + "\n" + kSource)->graph().FindNode("x")->value().is_known());
  EXPECT_THAT(Refusal(kPrinted + "\n" + Replaced(kSource, "12", "13")),
              HasSubstr("a second graph"));
}

TEST(Logs, UndoesAnHtmlEscapeOnlyWhereItIsOne) {
  const std::string text = R"(def forward(self, x):
    y = torch.einsum('ab-&gt;a', x);  x = None
    return y)";
  EXPECT_THAT(Reprinted(text), HasSubstr("ab->a"));
  EXPECT_THAT(Reprinted(Replaced(text, "einsum", "show")), HasSubstr("ab-&gt;a"));
}

TEST(Logs, NestsExecuTorchsDelegates) {
  const std::string text = R"(graph():
  %x : [num_users=1] = placeholder[target=x]
  %lowered_module_0 : [num_users=1] = get_attr[target=lowered_module_0]
    backend_id: Npu
    lowered graph():
      %x : [num_users=1] = placeholder[target=x]
      %neg : [num_users=1] = call_function[target=executorch.exir.dialects.edge._ops.aten.neg.default](args = (%x,), kwargs = {})
      return (neg,)
  %call : [num_users=1] = call_function[target=torch.ops.higher_order.executorch_call_delegate](args = (%lowered_module_0, %x), kwargs = {})
  return call)";
  for (const std::string& paste :
       {text, Replaced(text, "  ", ""), Replaced(text, "d graph():\n", "d graph():")}) {
    const auto module = Parse(paste);
    const GraphModule& delegate = *module->FindSubmodule("lowered_module_0")->as_graph_module();
    EXPECT_EQ(module->graph().size(), 4);
    EXPECT_EQ(delegate.graph().size(), 3);
    EXPECT_EQ(delegate.meta().Get("backend_id"), Arg("Npu"));
    EXPECT_THAT(WarningsOf(paste), IsEmpty());
  }
  EXPECT_EQ(Parse(Without(text, "return (neg", "      ...\n"))->graph().size(), 4);
}

TEST(Logs, ReadsEachOfInductorsKernels) {
  const std::string code = R"(# Source node to ATen node mapping:
#   y => exp
# Graph fragment:
#   %x : Tensor "f32[4][1]cuda:0" = PlaceHolder[target=x]
#   %exp : Tensor  = PlaceHolder[target=exp]
#   %exp : Tensor "f32[4][1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.exp.default](args = (%x,), kwargs = {})
#   %neg : Tensor "f32[4][1]cuda:0"[num_users=1] = call_function[target=torch.ops.aten.neg.default](args = (%exp,), kwargs = {})
#   return %exp,%neg
def call(args):
    return buf0
# Graph fragment:
#   %add : [num_users=1] = call_function[target=torch.ops.aten.add.Tensor](args = (%mm, 1), kwargs = {})
def call(args):
    return add)";
  for (const std::string& log : {code, Prefixed(kLog, code)}) {
    const auto first = Parse(log, "g", {.index = 0});
    EXPECT_EQ(first->graph().size(), 4);
    EXPECT_EQ(first->graph().FindNode("neg")->value().tensor().device, "cuda:0");
    EXPECT_EQ(ToString(*first->graph().output_node()), "return (exp, neg)");
    EXPECT_THAT(WarningsOf(log, {.index = 1}),
                ElementsAre(HasSubstr("'mm' is never defined"), HasSubstr("ends before")));
  }
}

}  // namespace
}  // namespace fxir
