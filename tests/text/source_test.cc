// Reading FX's Python source.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <string_view>

#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"
#include "fxir/serialization/python_source.h"
#include "fxir/tests/text/reading.h"

namespace fxir {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// A function of `x` and `n` whose third line is `statement`.
std::string With(const std::string& statement) {
  return "def forward(self, x, n):\n    w = self.w;  w = None\n    " + statement + "\n    return y";
}

// "target(args) key=value" for the node `y` of that function.
std::string Reading(const std::string& statement) {
  const std::shared_ptr<GraphModule> module = Parse(With(statement));
  const Node* node = module->graph().FindNode("y");
  std::string text =
      std::string(OpName(node->op())) + " " + node->target().str() + Repr(node->args());
  for (const auto& [key, value] : node->kwargs()) text += " " + key + "=" + Repr(value);
  return text;
}

std::string ValueOf(const std::string& annotation) {
  return Parse(With("y: " + annotation + " = x + n"))->graph().FindNode("y")->value().ToString();
}

TEST(Source, ReadsEachKindOfCall) {
  EXPECT_EQ(Reading("y = self.a.b(x)"), "call_module a.b(x,)");
  EXPECT_EQ(Reading(R"(y = getattr(self.a, "0").b(x))"), "call_module a.0.b(x,)");
  EXPECT_EQ(Reading(R"(y = getattr(self, "a-b"))"), "get_attr a-b()");
  EXPECT_EQ(Reading("y = x.sum(1, keepdim = True)"), "call_method sum(x, 1) keepdim=True");
  EXPECT_EQ(Reading("y = x.T"), "call_function builtins.getattr(x, 'T')");
  EXPECT_EQ(Reading("y = getattr(x, 'a', None)"), "call_function builtins.getattr(x, 'a', None)");
  EXPECT_EQ(Reading("y = torch.ops.aten.add.Tensor(x, 1)"),
            "call_function torch.ops.aten.add.Tensor(x, 1)");
}

TEST(Source, RestoresTheDotsOfAFunctionOnlyWhereTheyAreCertain) {
  EXPECT_EQ(Reading("y = len(x)"), "call_function builtins.len(x,)");
  EXPECT_EQ(Reading("y = math_sqrt(n)"), "call_function math.sqrt(n,)");
  EXPECT_EQ(Reading("y = _operator_is_(x, n)"), "call_function operator.is_(x, n)");
  EXPECT_EQ(Reading("y = math_utils_scale(x)"), "call_function math_utils_scale(x,)");
  EXPECT_EQ(Reading("y = executorch_exir_dialects_edge__ops_aten_sum_dim_IntList(x)"),
            "call_function executorch.exir.dialects.edge._ops.aten.sum.dim_IntList(x,)");
}

TEST(Source, ReadsOperators) {
  EXPECT_EQ(Reading("y = x - -1"), "call_function operator.sub(x, -1)");
  EXPECT_EQ(Reading("y = -3 ** n"), "call_function operator.pow(-3, n)");
  EXPECT_EQ(Reading("y = ~x"), "call_function operator.invert(x,)");
  EXPECT_EQ(Reading("y = x < -inf"), "call_function operator.lt(x, -inf)");
  EXPECT_EQ(Reading("y = x[(Ellipsis, slice(None, n, None))]"), Reading("y = x[..., :n]"));
  EXPECT_EQ(Reading("x &= n;  y = x;  x = n = None"), "call_function operator.iand(x, n)");
  EXPECT_EQ(Reading("x[0] = None;  y = x"), "call_function operator.setitem(x, 0, None)");
}

TEST(Source, ReadsConstants) {
  EXPECT_EQ(
      Reading(R"(y = f(-0.0, 1e-05, nan, (1-2j), -9223372036854775809, "it's # ;", b'\x00'))"),
      R"(call_function f(-0.0, 1e-05, nan, (1-2j), -9223372036854775809, "it's # ;", b'\x00'))");
  EXPECT_EQ(
      Reading("y = f(device(type='cuda', index=1), torch.int8, {'a': [x]}, torch.Size([2]))"),
      "call_function f(device(type='cuda', index=1), torch.int8, {'a': [x]}, torch.Size([2]))");
  const auto module =
      Parse(With("y = f(Mode.FAST, <function g at 0x7f>, Mesh((dp=2), 'cuda'), <class 'int'>)"));
  const Arg args = module->graph().FindNode("y")->args();
  for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(args[i].has_opaque());
  EXPECT_EQ(args[3], Arg::Class("builtins.int"));
}

TEST(Source, ReadsValues) {
  EXPECT_EQ(ValueOf(R"("b8[]")"), "bool[]");
  EXPECT_EQ(ValueOf("f32[]"), "float32[]");
  EXPECT_EQ(ValueOf(R"("bf16[2*s0, ((s1 - 1)//2) + 1]")"), "bfloat16[2*s0, (s1 - 1)//2 + 1]");
  EXPECT_EQ(ValueOf(R"x("DTensor(f16[2, 4][4, 1]cuda:0, S(0))")x"), "float16[2, 4]");

  const auto module = Parse(R"x(def forward(self, x: "f32[s0, 4][4, 1]cuda:1", n: "Sym(s1)"):
    a: "Sym(Eq(Mod(s0, 2), 0))" = n == 0
    b: "Sym(0.5*ToFloat(s1))" = n / 2
    c = torch.ops.aten.view.default(x, [2*s0, 2]);  x = None
    return (a, b, c))x");
  const Graph& graph = module->graph();
  const TensorType& x = graph.FindNode("x")->value().tensor();
  EXPECT_EQ(x.device, "cuda:1");
  EXPECT_THAT(*x.strides, ElementsAre(4, 1));
  EXPECT_EQ(x.sizes[0].symbol().hint, std::nullopt);
  EXPECT_EQ(x.sizes[0].symbol().lower, Number(int64_t{0}));
  EXPECT_EQ(graph.FindNode("a")->value().scalar().as_symbolic().type, NumberType::kBool);
  EXPECT_EQ(graph.FindNode("b")->value().scalar().as_symbolic().type, NumberType::kFloat);
  EXPECT_EQ(graph.FindNode("c")->arg(1)[0].as_symbolic().expr.Evaluate({{"s0", 3}}),
            Number(int64_t{6}));
  EXPECT_FALSE(graph.FindNode("x")->contract().promises_anything());
}

TEST(Source, GivesASizeThatDependsOnDataABoundButNoSign) {
  const auto module = Parse("def forward(self, x: 'f32[s0, u0]'):\n    return x");
  const std::vector<Expr> sizes = module->graph().FindNode("x")->value().tensor().sizes;
  EXPECT_TRUE(sizes[0].symbol().nonnegative);
  EXPECT_FALSE(sizes[1].symbol().nonnegative);
  EXPECT_EQ(sizes[1].symbol().lower, Number(int64_t{0}));
}

TEST(Source, LeavesAValueThatItCannotReadUnknown) {
  EXPECT_EQ(ValueOf(R"("f32[2, ?]")"), "?");
  EXPECT_THAT(WarningsOf(With(R"(y: "f32[2, ?]" = x + n)")),
              ElementsAre(HasSubstr("g:3:16: this value is left unknown")));
}

TEST(Source, ReadsParameters) {
  EXPECT_EQ(Reprinted(R"(class <lambda>(torch.nn.Module):
    def forward(
        self,
        L_x_: "f32[2]",  # PlainAOTInput(idx=0)
        input : typing_List[torch.Tensor] = (1, 2),
        *args,
    ) -> torch.Tensor:
        l_x_ = L_x_
        input_1 = input
        _args = args
        return (
            l_x_,  # PlainAOTOutput(idx=0)
        ))"),
            R"(graph():
    %l_x_ : [num_users=1] = placeholder[target=L_x_]
    %input_1 : typing.List[torch.Tensor] [num_users=0] = placeholder[target=input](default=(1, 2))
    %_args : [num_users=0] = placeholder[target=*args]
    return (l_x_,))");
}

TEST(Source, TakesTheLeavesOfAPytreeAsInputs) {
  const std::string text = R"(def forward(self, batch):
    a: "f32[2]"; b: "i64[3]";

    a, b, = fx_pytree.tree_flatten_spec([batch], self._in_spec)
    add = a + b;  a = b = None
    return pytree.tree_unflatten([add], self._out_spec))";
  EXPECT_EQ(Parse(text)->graph().FindNode("b")->value().ToString(), "int64[3]");
  EXPECT_THAT(Reprinted(text), HasSubstr("return [add]"));
  EXPECT_THAT(WarningsOf(text), ElementsAre(HasSubstr("g:4:5: source does not show how")));
}

TEST(Source, KeepsTheBoxedConvention) {
  const auto module = Parse(R"(def forward(self, args_list):
    args_iter = iter(args_list)
    x = next(args_iter)
    args_list.clear()
    f_boxed_arg_0 = [x];  x = None
    f = torch.f(f_boxed_arg_0);  f_boxed_arg_0 = None
    return f)");
  EXPECT_EQ(module->convention().kind, CallingConvention::Kind::kBoxed);
  EXPECT_EQ(Repr(module->graph().FindNode("f")->args()), "([x],)");
}

TEST(Source, GivesACommentToTheNodesBelowIt) {
  const auto module = Parse(R"(def forward(self, x):
    # File: C:\a b.py:7 in forward, code: return f(x, "(")  # def forward(self):
    a = x + 1;  x = None
    b = a + 1;  a = None

    # No stacktrace found for following nodes
    c = b + 1;  b = None
    return c)");
  EXPECT_EQ(
      module->graph().FindNode("b")->meta().stack_trace.view(),
      "  File \"C:\\a b.py\", line 7, in forward\n    return f(x, \"(\")  # def forward(self):\n");
  EXPECT_TRUE(module->graph().FindNode("c")->meta().stack_trace.empty());
}

const std::string kNested = R"(class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[2]"):
        body = self.body
        other = self.other
        wrap = torch.ops.higher_order.wrap(body, other, x);  body = other = x = None
        return wrap

    class body(torch.nn.Module):
        def forward(self, x: "f32[2]"):
            other = self.other(x);  x = None
            return other

        class other(torch.nn.Module):
            def forward(self, x: "f32[2]"):
                sin: "f32[2]" = x.sin();  x = None
                return sin

    class other(torch.nn.Module):
        def forward(self, x: "f32[2]"):
            cos: "f32[2]" = x.cos();  x = None
            return cos
)";

TEST(Source, NestsGraphsByIndentationOrElseByName) {
  const auto module = Parse(kNested);
  EXPECT_NE(module->FindSubmodule("body.other")->as_graph_module()->graph().FindNode("sin"),
            nullptr);
  EXPECT_NE(module->FindSubmodule("other")->as_graph_module()->graph().FindNode("cos"), nullptr);
  EXPECT_EQ(ToText(*Parse(Replaced(kNested, "    ", ""))), ToText(*module));
  EXPECT_EQ(ToText(*Parse(Replaced(kNested, "    ", "\t"))), ToText(*module));
  EXPECT_EQ(ToText(*Parse(ToReadable(*module))), ToText(*module));
}

const std::string kProgram = R"(ExportedProgram:
    class GraphModule(torch.nn.Module):
        def forward(self, w: "f32[4]", count: "f32[]", x: "f32[s0, 4]"):
            add: "f32[]" = torch.ops.aten.add.Tensor(count, 1);  count = None
            mul: "f32[s0, 4]" = torch.ops.aten.mul.Tensor(x, w);  x = w = None
            return (add, mul, 3)

Graph signature:
    # inputs
    w: PARAMETER target='fc.weight'
    count: BUFFER target='count' persistent=True
    x: USER_INPUT

    # outputs
    add: BUFFER_MUTATION target='count'
    mul: USER_OUTPUT
    : USER_OUTPUT

Range constraints: {s0 + 1: VR[4, 65], s0: VR[3, 64]}
)";

TEST(Source, ReadsAProgramsSignatureAsEachReleasePrintsIt) {
  const std::string specs =
      "Graph signature: ExportGraphSignature(input_specs=["
      "InputSpec(kind=<InputKind.PARAMETER: 2>, arg=TensorArgument(name='w'), target='fc.weight'), "
      "InputSpec(kind=<InputKind.BUFFER: 3>, arg=TensorArgument(name='count'), target='count'), "
      "InputSpec(kind=<InputKind.USER_INPUT: 1>, arg=TensorArgument(name='x'), target=None)],\n"
      "output_specs=[OutputSpec(kind=<OutputKind.BUFFER_MUTATION: 3>, arg=A(name='add'), "
      "target='count'), "
      "OutputSpec(kind=<OutputKind.USER_OUTPUT: 1>, arg=A(name='mul'), target=None), "
      "OutputSpec(kind=<OutputKind.USER_OUTPUT: 1>, arg=A(name='', value=3), target=None)])\n"
      "Range constraints: {s0: ValueRanges(lower=3, upper=64, is_bool=False)}";
  const std::string dicts =
      "Graph signature: ExportGraphSignature(inputs_to_parameters={'w': 'fc.weight'}, "
      "inputs_to_buffers={'count': 'count'}, buffers_to_mutate={'add': 'count'})\n"
      "Range constraints: {s0: RangeConstraint(min_val=3, max_val=64)}";
  const std::string graph = kProgram.substr(0, kProgram.find("Graph signature"));
  for (const std::string& text : {kProgram, graph + specs, graph + dicts}) {
    const auto module = Parse(text);
    EXPECT_EQ(module->signature().ToString(),
              "input w: parameter fc.weight\ninput count: buffer count\ninput x: user\n"
              "output 0: buffer_mutation count\noutput 1: user\noutput 2: user\n");
    const InputContract contract = module->graph().FindNode("x")->contract();
    EXPECT_EQ(contract.value().tensor().sizes[0].symbol().upper, Number(int64_t{64}));
    EXPECT_THAT(WarningsOf(text), IsEmpty());
  }
}

TEST(Source, LeavesOutASignatureThatIsCut) {
  const std::string text = kProgram.substr(0, kProgram.find("mul: USER"));
  EXPECT_FALSE(Parse(text)->is_lifted());
  EXPECT_THAT(WarningsOf(text), ElementsAre(HasSubstr("left out: it lists 1 of the graph's 3")));
}

TEST(Source, ReadsTheLayersThatPrintAllTheirSettings) {
  const std::string text = R"(Net(
  (blocks): ModuleList(
    (0-11): 12 x Conv2d(4, 8, kernel_size=(3, 3), stride=(1, 1), padding=same, groups=2, bias=False)
  )
  (pool): AvgPool2d(kernel_size=3, stride=2, padding=0)
  (max): MaxPool1d(kernel_size=2, stride=2, padding=0, dilation=1, ceil_mode=False)
)

def forward(self, x):
    a = getattr(self.blocks, "7")(x);  x = None
    b = self.pool(a);  a = None
    c = self.max(b);  b = None
    indices = c[1];  c = None
    return indices)";
  const auto module = Parse(text);
  EXPECT_EQ(module->name(), "Net");
  EXPECT_EQ(module->FindSubmodule("blocks.7")->settings().Get("padding"), Arg("same"));
  EXPECT_THAT(module->FindParameter("blocks.7.weight")->as_tensor().sizes(),
              ElementsAre(8, 2, 3, 3));
  EXPECT_EQ(module->FindParameter("blocks.7.bias"), nullptr);
  EXPECT_THAT(WarningsOf(text),
              ElementsAre(HasSubstr("unknown: 'pool' (AvgPool2d), 'max' (MaxPool1d)")));
}

TEST(Source, LeavesALayerUnknownWhereASettingThatItHidesWouldMatter) {
  const std::string text = R"(Net(
  (fc): Linear(in_features=2, out_features=2, bias=True)
  (alone): Hardswish()
  (shared): Hardsigmoid()
  (bag): EmbeddingBag(4, 2, mode='mean')
  (double): Upsample(scale_factor=2.0, mode='nearest')
  (uneven): Upsample(scale_factor=(2.0, 1.5), mode='nearest')
)

def forward(self, x, ids, offsets):
    a = self.fc(x);  x = None
    b = self.alone(a);  a = None
    c = self.fc(b);  b = None
    d = self.shared(c)
    e = self.bag(ids, offsets);  ids = offsets = None
    f = self.double(d);  d = None
    g = self.uneven(f);  f = None
    return (c, e, g))";
  const auto module = Parse(text);
  EXPECT_NE(module->FindSubmodule("alone"), nullptr);
  EXPECT_NE(module->FindSubmodule("double"), nullptr);
  EXPECT_THAT(WarningsOf(text),
              ElementsAre(HasSubstr(
                  "unknown: 'shared' (Hardsigmoid), 'bag' (EmbeddingBag), 'uneven' (Upsample)")));
}

TEST(Source, KeepsTheLayersWhereATerminalOrGrepChangedTheLines) {
  const std::vector<std::string> lines = {
      "Net(",
      "  (conv): Conv2d(4, 8, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), bias=False)",
      ")",
      "def forward(self, x):",
      "    a_convolution_with_a_long_name = self.conv(x);  x = None",
      "    y = a_convolution_with_a_long_name + 1;  a_convolution_with_a_long_name = None",
      "    return y"};
  constexpr size_t kWidth = 70;
  std::string numbered;
  std::string padded;
  std::string wrapped;
  for (size_t i = 0; i < lines.size(); ++i) {
    numbered += std::to_string(i + 98) + ":" + lines[i] + "\n";
    padded += lines[i] + std::string(100 - lines[i].size(), ' ') + "\n";
    for (size_t start = 0; start < lines[i].size(); start += kWidth) {
      wrapped += lines[i].substr(start, kWidth) + "\n";
    }
  }
  for (const std::string& text : {numbered, padded, wrapped}) {
    EXPECT_NE(Parse(text)->FindParameter("conv.weight"), nullptr) << text;
    EXPECT_THAT(WarningsOf(text), ElementsAre()) << text;
  }
}

TEST(Source, LosesOnlyTheLayerWhoseLineAloneWasWrapped) {
  const std::string conv = "(conv): Conv2d(4, 8, kernel_size=(3, 3), stride=(1, 1))";
  for (size_t cut = 1; cut < conv.size(); ++cut) {
    const std::string text =
        "Net(\n  (fc): Linear(in_features=2, out_features=3, bias=True)\n"
        "  (block): Module(\n    " +
        conv.substr(0, cut) + "\n" + conv.substr(cut) + R"(
    (clip): Clip(range=[0, 1))
    (fc): Tanh()
  )
)

def forward(self, x):
    a = self.block.conv(x);  x = None
    b = self.block.fc(a);  a = None
    c = self.fc(b);  b = None
    return c)";
    const auto module = Parse(text);
    EXPECT_NE(module->FindParameter("fc.weight"), nullptr) << text;
    EXPECT_NE(module->FindSubmodule("block.fc"), nullptr) << text;
    EXPECT_THAT(WarningsOf(text), ElementsAre(HasSubstr("unknown: 'block.conv' ("))) << text;
  }
}

TEST(Source, RefusesManyLinesThatEachLeaveABracketOpen) {
  std::string text = "def forward(self, x):\n";
  for (int i = 0; i < 20'000; ++i) text += "    y = f(\n";
  EXPECT_THAT(Refusal(text), HasSubstr("g:2:10: this '(' is never closed"));
}

TEST(Source, LeavesOutALineThatHasLostAnEnd) {
  EXPECT_EQ(Parse("def forward(self, x):\n    y = x.siz")->graph().size(), 1);
  EXPECT_THAT(WarningsOf("dim = 1);  x = None\n    z = y + 1;  y = None\n    return z"),
              ElementsAre(HasSubstr("g:2:9: 'y' is never defined")));
}

TEST(Source, RefusesWhatFxDoesNotWrite) {
  EXPECT_THAT(Refusal(With("y = torch.relu(torch.neg(x))")),
              HasSubstr("g:3:20: this computes within"));
  EXPECT_THAT(Refusal(With("x = x + 1")), HasSubstr("g:3:5: 'x' is defined twice"));
  EXPECT_THAT(Refusal(With("y = w + 1")), HasSubstr("g:3:9: 'w' was freed above"));
  EXPECT_THAT(Refusal(With("y = f(x, ...)")), HasSubstr("g:3:14: arguments were cut out"));
  EXPECT_THAT(Refusal(With("y = f(x")), HasSubstr("g:3:10: this '(' is never closed"));
  EXPECT_THAT(Refusal(With("y = f(“a”)")), HasSubstr("g:3:11: an editor has curled this quote"));
  EXPECT_THAT(Refusal(With("import os")), HasSubstr("g:3:5: this line is no statement"));
  EXPECT_THAT(Refusal(With("z = x + 1")), HasSubstr("g:4:12: 'y' is not defined"));
  EXPECT_THAT(Refusal("def forward(self, x):\n    if x:\n        return x"),
              HasSubstr("trace it first"));
  EXPECT_THAT(Refusal(R"('\ndef forward(self, x):\n    return x')"), HasSubstr("print the string"));
}

TEST(Source, RefusesInputPastItsLimits) {
  const auto repeated = [](const std::string& part) {
    std::string text;
    for (int i = 0; i < 5000; ++i) text += part;
    return text;
  };
  for (const std::string& value : {repeated("(") + "x", repeated("-") + "x", "x" + repeated(".a"),
                                   "x" + repeated("+1"), "x" + repeated("**x")}) {
    EXPECT_THAT(Refusal(With("y = " + value)), HasSubstr("deeper than the limit of 256"));
  }
  const std::string graph =
      "class a(torch.nn.Module):\ndef forward(self):\na = self.a;  a = None\nreturn 1\n";
  EXPECT_THAT(Refusal(repeated(graph)), HasSubstr("graphs may nest 64 deep"));
}

}  // namespace
}  // namespace fxir
