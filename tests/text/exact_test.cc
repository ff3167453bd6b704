// The exact form, written and read.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <complex>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/serialization/compare.h"
#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"

namespace fxir {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// Has each thing that the exact form can hold.
constexpr std::string_view kEverything = R"text(graph():
    %x : float32[s0, 2*s0 + -1][Max(1, s0), 1]{offset=u0, device='cuda:0', requires_grad} = placeholder[target=x] {type='torch.Tensor'}
    %rest : (int64[], [?, SymFloat(symbol_0*0.5)], Const((1,)), None) = placeholder[target=*rest] {example_value}
    %mode = placeholder[target=mode](default=Enum(pkg.mod:Outer.Mode, 'FAST'))
    %add = call_function[target=torch.ops.aten.add.Tensor](args = (%x, !0), kwargs = {'not a name': @head.weight}) {scope=!1, trace='line 1\nline 2', meta={tag: 1, long: !2}}
    %apply = call_function[target=lib.apply](args = (slice(None, %x, 2), Object(lib.Box, 1))) {callable=Opaque('<closure>')}
    %sum = call_module[target='head 2'](args = (%add,)) {scope=!1}
    %inf = call_module[target=body](args = (%sum,))
    return {'y': NamedTuple(lib.Pair, add, %inf)} {name=output_1, value=2}

@ = module torch.fx.GraphModule(views=[@column]) {eval, name='Net', convention=pytree, in_spec=Spec(Class(builtins.dict), ['a'], *), out_spec=*, arg_names=['batch'], meta={seed: 7}}
@table = buffer float32[4, 4] {storage_bytes=128}
@column = transient_buffer float32[4][4] {offset=1, storage=@table}
@embed = module torch.nn.Embedding(num_embeddings=10, padding_idx=None) {snapshot, hooks={_forward_hooks: [Function(lib.hook)]}}
@embed.weight = parameter bfloat16[10, 4] {device='meta', requires_grad}
@head = module torch.nn.Linear()
@head.weight = parameter float32[2]
@head.tied = parameter @embed.weight
@head.bias = parameter None
@'head 2' = module @head
@body = graph():
    %y : int64[s0] = placeholder[target=y]
    %add = call_function[target=torch.ops.aten.add.Tensor](args = (%y, 1)) {module=''}
    return add
@body = module torch.fx.GraphModule() {bare, convention=boxed}

$s0 = symbol int {hint=4, lower=2, upper=64, positive}
$u0 = symbol int {nonnegative, size_like}
$symbol_0 = symbol float {name='s0', hint=0.25}
&torch.ops.aten.add.Tensor = function {schema='aten::add.Tensor(Tensor self, Tensor other) -> Tensor'}
!0 = int8[3]
!1 = [('L__self__head@1', "L['self'].head", Class('torch.nn.Linear')), ('a', 'lib.A')]
!2 = 'a text that is too long to stand in its line'
)text";

TEST(ExactForm, ReadsBackToTheSameText) { EXPECT_EQ(ToText(*Parse(kEverything)), kEverything); }

TEST(ExactForm, KeepsTies) {
  const std::shared_ptr<GraphModule> module = Parse(kEverything);
  EXPECT_EQ(module->FindSubmodule("head 2"), module->FindSubmodule("head"));
  EXPECT_EQ(*module->FindParameter("head.tied"), *module->FindParameter("embed.weight"));
  EXPECT_EQ(module->settings().Get("views")[0], *module->FindBuffer("column"));
  EXPECT_EQ(module->FindBuffer("column")->as_tensor().storage(),
            module->FindBuffer("table")->as_tensor().storage());
  EXPECT_FALSE(module->IsPersistent("column"));
}

TEST(ExactForm, KeepsMetadata) {
  const std::shared_ptr<GraphModule> module = Parse(kEverything);
  const Meta& meta = module->graph().FindNode("add")->meta();
  EXPECT_THAT(meta.scope.frames(),
              ElementsAre(ScopeFrame{"L__self__head@1", "L['self'].head", "torch.nn.Linear", false},
                          ScopeFrame{"a", "a", "lib.A", true}));
  EXPECT_EQ(meta.stack_trace.view(), "line 1\nline 2");
  EXPECT_EQ(module->graph().FindNode("x")->value().tensor().sizes[0].symbol().upper, Number(64L));
  EXPECT_EQ(module->graph().FindNode("mode")->arg(0).reference().module(), "pkg.mod");
}

TEST(ExactForm, CanLeaveOutValuesAndMetadata) {
  const std::string text = ToText(*Parse(kEverything), {.values = false, .metadata = false});
  for (const char* part : {"s0", "scope", "trace", "schema", "seed"}) {
    EXPECT_THAT(text, Not(HasSubstr(part)));
  }
  EXPECT_TRUE(StructurallyEqual(*Parse(text), *Parse(kEverything)));
}

TEST(ExactForm, IsBareOnlyWithoutATable) {
  const std::shared_ptr<GraphModule> module = GraphModule::Create();
  EXPECT_FALSE(Parse(ToText(*module))->is_bare());
  module->set_is_bare(true);
  EXPECT_EQ(ToText(*module), "graph():\n");
  module->AddBuffer("b", nullptr);
  EXPECT_TRUE(Parse(ToText(*module))->is_bare());
}

TEST(ExactForm, IsBriefByHand) {
  const std::shared_ptr<GraphModule> module = Parse(R"(
    @fc.weight = parameter float[2, 2] {data=[[1, 2], [3, 4.5]]}  # Above the graph, too.
    graph():
      %x : float[n - 1, n // 2, -n**2] = placeholder[target=x]
      # %gone = placeholder[target=gone]
      %fc = call_module[target=fc](args = (%x,1e-5,"#1",),  # A comment's ( is no bracket.
                                   kwargs = {mode:same,})
          {trace='here'}
      return %fc
    @fc = module torch.nn.Linear
    @scale = setting 2)");
  const Node* fc = module->graph().FindNode("fc");
  EXPECT_EQ(Repr(fc->args()), "(x, 1e-05, '#1')");
  EXPECT_EQ(fc->kwarg("mode"), Arg("same"));
  EXPECT_EQ(fc->meta().stack_trace.view(), "here");
  EXPECT_EQ(fc->module_type(), "torch.nn.Linear");
  EXPECT_EQ(module->graph().size(), 3);
  EXPECT_THAT(module->FindParameter("fc.weight")->as_tensor().ToValues(),
              ElementsAre(1, 2, 3, 4.5));
  EXPECT_THAT(ToText(*module), HasSubstr("float32[n + -1, FloorDiv(n, 2), -1*Pow(n, 2)]"));
}

class Handle final : public Opaque {
 public:
  const void* identity() const override { return this; }
  std::string Describe() const override { return "<handle>"; }
  Arg Portable() const override { return List{1}; }
};

TEST(ExactForm, WritesAHandlesPortableForm) {
  const std::shared_ptr<GraphModule> module = GraphModule::Create();
  module->graph().Output(OpaquePtr(std::make_shared<Handle>()));
  EXPECT_THAT(ToText(*module), HasSubstr("return [1]\n"));
  EXPECT_THAT(ToString(module->graph()), HasSubstr("return <handle>"));
}

// Arguments that are built to look like syntax.
class Awkward {
 public:
  explicit Awkward(uint32_t seed) : random_(seed) {}

  size_t Below(size_t bound) { return random_() % bound; }

  std::string Text() {
    constexpr std::string_view kParts[] = {
        "'",  "\"", "\\", ",",    ", ",           ": ", "=",      "(",        ")",       "[",
        "]",  "{",  "}",  " # ",  "%x",           "@",  "!0",     "\n",       "\r",      "b",
        "a",  ".",  "2",  "None", "\u00a0",       "é",  "\x1b[m", "[target=", "return ", "graph():",
        "<a", ">",  " ",  "\xff", "[num_users=1]"};
    std::string text;
    for (size_t n = Below(5); n > 0; --n) text += kParts[Below(std::size(kParts))];
    return text;
  }

  Expr Size(int depth) {
    if (depth == 0 || Below(3) == 0) {
      if (Below(4) == 0) return Expr(Number(Float()));
      return Below(2) == 0 ? Expr(static_cast<int>(Below(7)) - 3)
                           : Expr(Symbol{.name = "s" + Text(), .positive = Below(2) == 0});
    }
    std::vector<Expr> operands(Below(4));
    for (Expr& operand : operands) operand = Size(depth - 1);
    return {std::array{"Add", "Mul", "Pow"}[Below(3)], operands};
  }

  Arg Argument(Node* node, int depth) {
    std::vector<Arg> items(depth == 0 ? 0 : Below(4));
    for (Arg& item : items) item = Argument(node, depth - 1);
    const Reference name("m" + Text(), "n" + Text());
    const Arg kinds[] = {node == nullptr ? Arg() : Arg(node),
                         Text(),
                         Arg::Bytes(Text()),
                         Float(),
                         std::complex(Float(), Float()),
                         Arg::BigInt("-123456789012345678901234567890"),
                         Arg::Device(Text()),
                         Arg::Layout(Text()),
                         Arg::MemoryFormat(Text()),
                         Arg::Function(name),
                         Arg::Enum(name, Text()),
                         SymbolicNumber{NumberType::kBool, Size(2)},
                         Tuple(items),
                         List(items),
                         Arg::Size(items),
                         Arg::NamedTuple(name, items),
                         Dict{{Text(), List(items)}, {Tuple{Text()}, Arg::Ellipsis()}},
                         Slice{Text(), Tuple(items)}};
    return kinds[Below(std::size(kinds))];
  }

 private:
  double Float() {
    const uint64_t bits = uint64_t{random_()} << 32 | random_();
    return std::bit_cast<double>(Below(4) == 0 ? bits | uint64_t{0x7ff} << 52 : bits);
  }

  std::mt19937 random_;
};

std::shared_ptr<GraphModule> AwkwardModule(uint32_t seed) {
  Awkward make(seed);
  std::shared_ptr<GraphModule> module = GraphModule::Create();
  Graph& graph = module->graph();
  Node* x = graph.Placeholder("x", make.Argument(nullptr, 1));
  Node* call = graph.CreateNode(Op::kCallFunction, graph.Intern("f" + make.Text(), {make.Text()}),
                                {make.Argument(x, 2), make.Argument(x, 1)},
                                {{make.Text(), make.Argument(x, 1)}});
  call->SetMeta({.value = Value::Scalar(make.Argument(nullptr, 1)),
                 .scope = Scope({{make.Text(), make.Text(), make.Text(), seed % 2 == 0}}),
                 .stack_trace = make.Text(),
                 .type = {make.Text()},
                 .extra = {{make.Text(), make.Argument(nullptr, 1)}}});
  graph.Output(make.Argument(call, 2));
  std::string path = "m" + make.Text();
  std::erase(path, '.');
  module->AddSubmodule(
      path, Module::Create("c" + make.Text(), {{make.Text(), make.Argument(nullptr, 1)}}));
  module->AddBuffer(path + ".b", Tensor({.sizes = {2}, .device = make.Text()}));
  return module;
}

TEST(ExactForm, ReadsAwkwardModulesBackToEqualOnes) {
  for (uint32_t seed = 0; seed < 400; ++seed) {
    const std::shared_ptr<GraphModule> module = AwkwardModule(seed);
    const std::string text = ToText(*module);
    SCOPED_TRACE(text);
    std::shared_ptr<GraphModule> read;
    ASSERT_NO_THROW(read = Parse(text));
    ASSERT_EQ(ToText(*read), text);
    ASSERT_EQ(Diff(*module, *read, {.values = true}), "");
    auto other = read->graph().nodes().begin();
    for (const Node* node : module->graph().nodes()) {
      ASSERT_TRUE(node->meta() == (*other)->meta());
      ASSERT_TRUE(node->target().details() == (*other)->target().details());
      ++other;
    }
  }
}

TEST(ExactForm, RefusesDamagedTextWithAPosition) {
  Awkward make(1);
  for (int round = 0; round < 400; ++round) {
    std::string text(kEverything);
    text.replace(make.Below(text.size()), make.Below(8), make.Text());
    std::shared_ptr<GraphModule> module;
    try {
      module = Parse(text, "damaged");
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), ::testing::ContainsRegex("^damaged:[0-9]+:[0-9]+: ")) << text;
      continue;
    }
    const std::string again = ToText(*module);
    ASSERT_EQ(ToText(*Parse(again)), again) << text;
  }
}

}  // namespace
}  // namespace fxir
