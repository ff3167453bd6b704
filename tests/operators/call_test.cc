#include "fxir/passes/operators/call.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <string>
#include <string_view>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/operators/internal/table/definition.h"
#include "fxir/passes/operators/internal/table/table.h"
#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"

namespace fxir {
namespace {

using internal::Append;
using internal::Cat;
using ::testing::HasSubstr;

std::string Show(const Arg& arg) {
  if (arg.is_node()) return arg.as_node()->name();
  if (arg.kind() == Arg::Kind::kTensor) return "tensor";
  if (arg.kind() != Arg::Kind::kList) return Repr(arg);
  std::string items;
  for (const Arg& item : arg) Append(items, items.empty() ? "" : ", ", Show(item));
  return Cat("[", items, "]");
}

// A call of the inputs `x`, `y` and `n`.
class OneCall {
 public:
  explicit OneCall(std::string_view call, std::string_view table = "")
      : module_(Parse(Cat("graph():\n%x = placeholder[target=x]\n%y = placeholder[target=y]\n"
                          "%n = placeholder[target=n]\n%it = ",
                          call, "\nreturn it\n", table))),
        resolver_(module_->graph()) {}

  GraphModule& module() { return *module_; }
  Call Resolve() { return resolver_.Resolve(module_->graph().FindNode("it")); }

 private:
  std::shared_ptr<GraphModule> module_;
  CallResolver resolver_;
};

std::string Describe(std::string_view text, std::string_view table = "") {
  OneCall graph(text, table);
  const Call call = graph.Resolve();
  if (!call.is_known()) return "unknown";
  std::string args;
  for (size_t i = 0; i < call.num_args(); ++i)
    Append(args, i == 0 ? "" : ", ", call.arg_name(i), "=", Show(call.arg(i)));
  return Cat(call.name(), call.is_in_place() ? "_" : "", call.is_out() ? ".out" : "", "(", args,
             ")");
}

std::string Function(std::string_view name, std::string_view args, std::string_view kwargs = "") {
  return Cat("call_function[target=", name, "](args = (", args, ",), kwargs = {", kwargs, "})");
}

std::string Method(std::string_view name, std::string_view args, std::string_view kwargs = "") {
  return Cat("call_method[target=", name, "](args = (", args, ",), kwargs = {", kwargs, "})");
}

constexpr std::string_view kLayer = "call_module[target=layer](args = (%x,))";

Effects EffectsOf(std::string_view call, std::string_view table = "") {
  return OneCall(call, table).Resolve().effects();
}

Effects EffectsOfSchema(std::string_view schema) {
  Graph graph;
  Node* x = graph.Placeholder("x");
  const Target target = graph.Intern("torch.ops.mylib.f.default", {.schema = std::string(schema)});
  return CallResolver(graph).Resolve(graph.CallFunction(target, {x})).effects();
}

TEST(Call, IsTheSameHoweverItIsSpelled) {
  const std::string want = "softmax(self=x, dim=1, dtype=None)";
  EXPECT_EQ(Describe(Function("torch.softmax", "%x, 1")), want);
  EXPECT_EQ(Describe(Function("torch.nn.functional.softmax", "%x", "dim: 1, _stacklevel: 3")),
            want);
  EXPECT_EQ(Describe(Function("torch.ops.aten.softmax.int", "%x, 1")), want);
  EXPECT_EQ(Describe(Function("torch.ops.aten.softmax", "%x, 1")), want);
  EXPECT_EQ(Describe(Function("torch.Tensor.softmax", "%x, 1")), want);
  EXPECT_EQ(Describe(Method("softmax", "%x", "axis: 1")), want);
  EXPECT_EQ(Describe(kLayer, "@layer = module torch.nn.Softmax(dim=1)"), want);
}

TEST(Call, NamesPythonsOperatorsByTheirTwins) {
  EXPECT_EQ(Describe(Function("operator.add", "%x, %y")), "add(self=x, other=y, alpha=1)");
  EXPECT_EQ(Describe(Function("operator.isub", "%x, 2")), "sub_(self=x, other=2, alpha=1)");
  EXPECT_EQ(Describe(Method("__rtruediv__", "%x, 2")), "div(self=2, other=x)");
  EXPECT_EQ(Describe(Function("operator.and_", "%x, %y")), "bitwise_and(self=x, other=y)");
  EXPECT_EQ(Describe(Function("torch.ops.aten.__ior__.Tensor", "%x, %y")),
            "bitwise_or_(self=x, other=y)");
  EXPECT_TRUE(OneCall(Function("operator.mul", "%x, 2")).Resolve().is_python_operator());
  EXPECT_FALSE(OneCall(Function("torch.mul", "%x, 2")).Resolve().is_python_operator());
}

TEST(Call, FoldsSynonyms) {
  EXPECT_EQ(Describe(Method("clip_", "%x", "max: 1")), "clamp_(self=x, min=None, max=1)");
  EXPECT_EQ(Describe(Function("torch.swapaxes", "%x, 0, 1")), "transpose(self=x, dim0=0, dim1=1)");
}

TEST(Call, GathersAndNormalisesLists) {
  EXPECT_EQ(Describe(Method("view", "%x, %n, -1")), "view(self=x, size=[n, -1])");
  EXPECT_EQ(Describe(Method("view", "%x, (2, %n)")), "view(self=x, size=[2, n])");
  EXPECT_EQ(Describe(Method("view", "%x, -1")), "view(self=x, size=[-1])");
  EXPECT_EQ(Describe(Method("view", "%x, %n")), "view(self=x, size=n)");
  EXPECT_EQ(Describe(Function("torch.functional.einsum", "'i,i', %x, %y")),
            "einsum(equation='i,i', tensors=[x, y], path=None)");
}

TEST(Call, ChoosesTheOverloadByKinds) {
  EXPECT_EQ(Describe(Function("torch.max", "%x, 1")), "max(self=x, dim=1, keepdim=False)");
  EXPECT_EQ(Describe(Function("torch.max", "%x, %y")), "max(self=x, other=y)");
  EXPECT_EQ(Describe(Method("where", "%x, %y, 0")), "where(condition=y, self=x, other=0)");
  EXPECT_THAT(Describe(Method("half", "%x")), HasSubstr("to(self=x, dtype=torch.float16"));
}

TEST(Call, TakesALayersWeightsAndSettings) {
  EXPECT_EQ(
      Describe(kLayer,
               "@layer = module torch.nn.Conv2d(stride=2, bias=False, padding_mode='reflect')\n"
               "@layer.weight = parameter float32[1, 1, 1, 1]"),
      "conv2d(self=x, weight=tensor, bias=None, stride=[2, 2], padding=[0, 0], dilation=[1, 1], "
      "groups=1, "
      "padding_mode='reflect')");
  EXPECT_EQ(Describe(kLayer, "@layer = module torch.nn.Dropout(p=0.25) {eval}"),
            "dropout(self=x, p=0.25, train=False)");
}

TEST(Call, TellsTheFormFromFlags) {
  EXPECT_EQ(Describe(Function("torch.nn.functional.relu", "%x, True")), "relu_(self=x)");
  EXPECT_EQ(Describe(Function("torch.nn.functional.relu", "%x", "inplace: False")), "relu(self=x)");
  EXPECT_EQ(Describe(Function("torch.nn.functional.relu", "%x", "inplace: %n")),
            "relu_(self=x, inplace=n)");
  EXPECT_EQ(Describe(kLayer, "@layer = module torch.nn.ReLU(inplace=True)"), "relu_(self=x)");
  EXPECT_EQ(Describe(Function("torch.neg", "%x", "out: %y")), "neg.out(self=x)");
  EXPECT_EQ(Describe(Function("torch.ops.aten.neg.out", "%x", "out: %y")), "neg.out(self=x)");
}

TEST(Call, IsUnknownWhereNothingFits) {
  for (const std::string& call :
       {Function("mylib.f", "%x"), Function("torch.neg", "%x, %y, 1"),
        Function("torch.neg", "%x", "what: 1"), Function("torch.ops.mylib.f.default", "%x"),
        Method("append", "%x, %y"), Method("copy", "%x, %y"), std::string(kLayer)}) {
    EXPECT_EQ(Describe(call), "unknown") << call;
    EXPECT_TRUE(EffectsOf(call).unknown) << call;
  }
}

TEST(Call, IsUnknownForALayerWithAHook) {
  OneCall graph(kLayer, "@layer = module torch.nn.ReLU()");
  graph.module().FindSubmodule("layer")->hooks().Set("_forward_hooks",
                                                     List{Arg::Function("mylib.log")});
  EXPECT_TRUE(graph.Resolve().effects().unknown);
}

TEST(Call, RefusesAnIndexOutOfRangeAndAForeignNode) {
  OneCall graph(Function("torch.neg", "%x"));
  EXPECT_THROW(graph.Resolve().arg(1), Error);
  EXPECT_THROW(CallResolver(Graph()).Resolve(graph.Resolve().node()), Error);
}

TEST(Effects, DependOnTheCall) {
  constexpr std::string_view kBatchNorm = "torch.nn.functional.batch_norm";
  EXPECT_EQ(EffectsOf(Function(kBatchNorm, "%x, %y, %n")), Effects{});
  EXPECT_EQ(EffectsOf(Function(kBatchNorm, "%x, %y, %n", "training: True")),
            Effects{.writes = true});
  EXPECT_EQ(EffectsOf(Function(kBatchNorm, "%x, None, None", "training: True")), Effects{});
  EXPECT_EQ(EffectsOf(Function("torch.dropout", "%x, 0.5, True")), Effects{.random = true});
  EXPECT_EQ(EffectsOf(Function("torch.dropout", "%x, 0.5, %n")), Effects{.random = true});
  EXPECT_EQ(EffectsOf(Function("torch.dropout", "%x, 0.0, True")), Effects{});
  EXPECT_EQ(EffectsOf(Function("torch.nn.functional.embedding", "%x, %y", "max_norm: 0.0")),
            Effects{.writes = true});
  EXPECT_EQ(EffectsOf(Function("torch.ops.aten._assert_scalar.default", "%n, 'no'")),
            Effects{.checks = true});
  EXPECT_EQ(EffectsOf(Function("torch._C._set_grad_enabled", "False")),
            Effects{.changes_modes = true});
}

TEST(Effects, DependOnALayersMode) {
  EXPECT_EQ(EffectsOf(kLayer, "@layer = module torch.nn.BatchNorm1d(num_features=3)"),
            Effects{.writes = true});
  EXPECT_EQ(EffectsOf(kLayer, "@layer = module torch.nn.BatchNorm1d(num_features=3) {eval}"),
            Effects{});
  EXPECT_EQ(EffectsOf(kLayer, "@layer = module torch.nn.Dropout(inplace=True) {eval}"), Effects{});
  EXPECT_EQ(EffectsOf(kLayer, "@layer = module torch.nn.LSTM(dropout=0.5)"),
            Effects{.random = true});
  EXPECT_EQ(EffectsOf(kLayer, "@layer = module torch.nn.LSTM()"), Effects{});
}

TEST(Effects, IncludeThoseOfALayersChildren) {
  const std::string layer = "@layer = module torch.nn.TransformerEncoderLayer() {eval}\n";
  EXPECT_EQ(EffectsOf(kLayer, layer + "@layer.dropout1 = module torch.nn.Dropout() {eval}"),
            Effects{});
  EXPECT_EQ(EffectsOf(kLayer, layer + "@layer.dropout1 = module torch.nn.Dropout()"),
            Effects{.random = true});
  EXPECT_TRUE(EffectsOf(kLayer, layer + "@layer.norm1 = module mylib.Norm()").unknown);
}

TEST(Effects, ComeFromAStoredSchema) {
  EXPECT_EQ(EffectsOfSchema("mylib::f(Tensor x, float k=1., str s=\"a, (b\") -> Tensor"),
            Effects{});
  EXPECT_EQ(EffectsOfSchema("mylib::f(Tensor(a0!) x) -> ()"), Effects{.writes = true});
  EXPECT_EQ(EffectsOfSchema("mylib::f(Tensor x, Generator? g=None) -> Tensor"),
            Effects{.random = true});
  EXPECT_TRUE(EffectsOfSchema("mylib::f(Tensor x) -> ()").unknown);
  EXPECT_TRUE(EffectsOfSchema("mylib::f(__torch__.torch.classes.mylib.Queue q) -> Tensor").unknown);
  for (std::string_view damaged :
       {"mylib::f(", "f(Tensor x) Tensor", "f(Tensor x=(((", "f(=)", "f(Tensor x, \")"}) {
    EXPECT_TRUE(EffectsOfSchema(damaged).unknown) << damaged;
  }
}

TEST(RegisterOperator, AddsAnOperatorWithItsSpellings) {
  RegisterOperator(Operator("swish")
                       .Signature("(Tensor self, float beta=1.0) -> Tensor")
                       .Function("rows.swish")
                       .Module("rows.Swish")
                       .InPlaceFlag("inplace"));
  EXPECT_EQ(Describe(Function("rows.swish", "%x, 2")), "swish(self=x, beta=2.0)");
  EXPECT_EQ(Describe(kLayer, "@layer = module rows.Swish(beta=3.0, inplace=True)"),
            "swish_(self=x, beta=3.0)");
  EXPECT_EQ(EffectsOf(Function("rows.swish", "%x")), Effects{});
}

TEST(RegisterOperator, AddsASpellingToAnOperator) {
  RegisterOperator(Operator("clamp").Function("rows.cap", "t->self, limit->max=6"));
  EXPECT_EQ(Describe(Function("rows.cap", "%x")), "clamp(self=x, min=None, max=6)");
}

TEST(RegisterOperator, PromisesNothingWithoutASignature) {
  RegisterOperator(Operator("vague").Function("rows.vague"));
  EXPECT_EQ(Describe(Function("rows.vague", "%x", "k: 1")), "vague(arg0=x, k=1)");
  EXPECT_TRUE(EffectsOf(Function("rows.vague", "%x")).unknown);
}

TEST(RegisterOperator, RefusesAMistakeAndAddsNothing) {
  const Operator row =
      Operator("typo").Signature("(Tensor state) -> ()").Function("rows.typo").Writes("stat");
  EXPECT_THAT([&] { RegisterOperator(row); },
              ::testing::ThrowsMessage<Error>(HasSubstr("did you mean 'state'")));
  EXPECT_THROW(RegisterOperator(Operator("typo").Signature("Tensor x")), Error);
  EXPECT_EQ(Describe(Function("rows.typo", "%x")), "unknown");
}

// Built-in definitions are parsed only when a graph calls them, so a slip would go unnoticed.
TEST(BuiltinDefinitions, AllParseAndHaveKnownEffects) {
  const auto table = internal::Table::Current();
  for (const Operator& builder : internal::BuiltinOperators()) {
    const internal::Definition& definition = internal::Definition::Of(builder);
    const std::string& name = definition.name;
    const bool is_torchs = !internal::FindGeneratedSchemas(name).empty() ||
                           !internal::FindGeneratedSchemas(name + "_").empty() ||
                           !internal::FindOtherOverloads(name).empty();
    // Another library's operator brings its schema in the graph.
    const bool is_foreign = name.find("::") != name.npos && !name.starts_with("prims::");
    EXPECT_TRUE(is_torchs || is_foreign || !definition.signatures.empty())
        << name << " is no operator";
    for (const internal::Spelling& spelling : definition.spellings) {
      const internal::Callees callees = table->Find(spelling.kind, spelling.name);
      ASSERT_EQ(callees.size(), 1) << spelling.name;
      EXPECT_FALSE(callees.front()->has_unknown_effects) << spelling.name;
    }
  }
}

TEST(BuiltinDefinitions, NameEachOperatorOnce) {
  std::set<std::string> names;
  for (const Operator& builder : internal::BuiltinOperators()) {
    const internal::Definition& definition = internal::Definition::Of(builder);
    EXPECT_TRUE(names.insert(definition.name).second) << definition.name;
    for (const std::string& synonym : definition.synonyms)
      EXPECT_TRUE(names.insert(synonym).second) << synonym;
  }
}

TEST(Call, OutlivesItsResolver) {
  Graph graph;
  const Node* node = graph.CallFunction("torch.add", {graph.Placeholder("x"), 2});
  const Call call = CallResolver(graph).Resolve(node);
  EXPECT_EQ(call.name(), "add");
  EXPECT_EQ(call.arg("other"), Arg(2));
  EXPECT_TRUE(call.has(Trait::kCommutative));
}

TEST(Call, TheCheckedFormRefusesAParameterThatNoSpellingHas) {
  Graph graph;
  Node* x = graph.Placeholder("x");
  const Call call = CallResolver(graph).Resolve(graph.CallFunction("torch.div", {x, x}));
  EXPECT_EQ(call.checked_arg("input"), Arg(x));
  EXPECT_TRUE(call.checked_arg("rounding_mode").is_none());  // Another overload has it.
  EXPECT_THAT([&] { call.checked_arg("othre"); },
              ::testing::ThrowsMessage<Error>(HasSubstr("did you mean 'other'")));
}

}  // namespace
}  // namespace fxir
