#include "fxir/tests/files/samples.h"

#include <unistd.h>

#include <algorithm>
#include <complex>
#include <fstream>
#include <iterator>
#include <limits>

namespace fxir {
namespace {

namespace fs = std::filesystem;

Tensor Counting(Tensor::Layout layout, double first = 0) {
  std::vector<double> values(Tensor(layout).numel());
  for (double& value : values) value = first++;
  return Tensor::FromValues(std::move(layout), values);
}

Expr Batch() {
  return Expr(Symbol{.name = "s0",
                     .hint = int64_t{4},
                     .lower = int64_t{2},
                     .upper = int64_t{64},
                     .positive = true,
                     .nonnegative = true});
}

std::vector<Arg> EveryConstant() {
  const std::vector<Arg> pair = {2, 3};
  const Expr count(Symbol{.name = "u0", .size_like = true});
  const Expr scale(Symbol{.name = "zf0", .type = NumberType::kFloat, .hint = 0.5});
  const Expr flag(Symbol{.name = "b0", .type = NumberType::kBool, .hint = true});
  return {nullptr,
          true,
          1,
          1.0,
          -0.0,
          std::numeric_limits<double>::quiet_NaN(),
          std::numeric_limits<int64_t>::min(),
          Arg::BigInt("-36893488147419103232"),
          std::complex(1.0, -2.0),
          "caf\xc3\xa9 'quoted'\n",
          Arg::Bytes(std::string_view("\0\xff", 2)),
          Arg::Ellipsis(),
          DType::kBFloat16,
          Arg::Device("cuda:1"),
          Arg::Layout("strided"),
          Arg::MemoryFormat("channels_last"),
          Arg::Function("torch.ops.aten.add.Tensor"),
          Arg::Class(Reference("shapes", "Outer.Inner")),
          Arg::Enum("shapes.Color", "RED"),
          Tuple{},
          List{1, Tuple{2}},
          Arg::Size(pair),
          Arg::NamedTuple("shapes.Point", pair),
          Dict{{"key", 1}, {Tuple{1, 2}, nullptr}},
          Slice{1, nullptr, 2},
          Arg::Range(0, 8, 2),
          Arg::Object("shapes.Config", pair),
          Counting({.dtype = DType::kInt64, .sizes = {3}}),
          SymbolicNumber{NumberType::kInt, Expr("FloorDiv", {Expr("Add", {Batch(), count}), 2})},
          SymbolicNumber{NumberType::kFloat, Expr("Mul", {scale, Expr(Number(1.5))})},
          SymbolicNumber{NumberType::kBool, Expr("And", {flag, Expr(Number(true))})}};
}

Meta EveryMeta() {
  const TensorType dense{.sizes = {Batch(), 2},
                         .strides = std::vector<Expr>{2, -1},
                         .offset = Expr("Mul", {2, Batch()}),
                         .device = "cuda:0",
                         .requires_grad = true};
  const TensorType sparse{.dtype = DType::kInt8, .sizes = {0}};
  return {.value = Value::Tuple({dense, Value::List({sparse, Value()}), Value::Scalar(7)}),
          .value_key = ValueKey::kExampleValue,
          .scope = Scope({{"", "", "shapes.Model", true},
                          {"fc@1", "L['self'].fc", "torch.nn.modules.linear.Linear", false}}),
          .stack_trace = "File \"model.py\", line 3, in forward\n",
          .type = {.text = "typing.Optional[torch.Tensor]"},
          .extra = {{"seq_nr", 12}, {"is_wrapped", true}}};
}

void AddLayers(GraphModule& gm) {
  const auto fc = Module::Create("torch.nn.Linear", {{"in_features", 2}, {"out_features", 3}});
  const Tensor weight = Counting({.sizes = {3, 2}, .requires_grad = true});
  fc->set_is_snapshot(true);
  fc->set_training(false);
  fc->AddParameter("weight", weight);
  fc->AddParameter("bias", nullptr);
  fc->hooks().Set("_forward_hooks", List{Arg::Function("shapes.log")});
  fc->meta().Set("note", "shared");
  gm.AddSubmodule("fc", fc);
  gm.AddSubmodule("blocks.0", fc);
  gm.AddParameter("tied", weight);
  gm.AddBuffer("column", Tensor({.sizes = {3}, .strides = {2}, .offset = 1}, weight.storage()),
               /*persistent=*/false);
  gm.AddBuffer("absent", Tensor({.dtype = DType::kFloat16, .sizes = {8, 8}, .device = "meta"}));
  gm.AddSetting("not an identifier", Counting({.dtype = DType::kUInt8, .sizes = {5}}));
}

std::shared_ptr<GraphModule> Body(CallingConvention convention) {
  auto body = GraphModule::Create();
  body->set_convention(std::move(convention));
  body->set_is_bare(true);
  Graph& graph = body->graph();
  graph.Output(graph.CallModule("unknown", {graph.Placeholder("y")}));
  return body;
}

}  // namespace

std::shared_ptr<GraphModule> Everything() {
  using Kind = CallingConvention::Kind;
  auto gm = GraphModule::Create();
  gm->set_name("Everything");
  AddLayers(*gm);
  gm->AddSubmodule("boxed", Body({.kind = Kind::kBoxed}));
  gm->AddSubmodule("custom", Body({.kind = Kind::kCustom, .custom = Arg::Class("shapes.Gen")}));
  const TreeSpec keywords{Arg::Class("builtins.dict"), List{"scale"}, {TreeSpec()}};
  gm->set_convention({.kind = Kind::kPytree,
                      .arg_names = {"x", "scale"},
                      .in_spec = {Arg::Class("builtins.tuple"), nullptr, {TreeSpec(), keywords}},
                      .out_spec = TreeSpec()});

  Graph& graph = gm->graph();
  Node* x = graph.Placeholder("x");
  Node* scale = graph.Placeholder("scale", 2.0);
  Node* fc = graph.CallModule("fc", {x});
  fc->SetMeta(EveryMeta());
  Node* view = graph.CallMethod("view", {fc, List{-1, scale}}, {{"like", graph.GetAttr("tied")}});
  const Target custom = graph.Intern("torch.ops.shapes.mix.default",
                                     {.module = "torch", .schema = "shapes::mix(...) -> Tensor"});
  Node* mixed =
      graph.CallFunction(custom, EveryConstant(), {{"nodes", Dict{{"a", Slice{x, view}}}}});
  const Target alias = graph.Intern("shapes.alias", {.callable = Arg::Function("torch.relu")});
  Node* relu = graph.CallFunction(alias, {mixed, graph.GetAttr("custom")});
  relu->Rename("named_41");
  graph.Output(Tuple{graph.CallModule("boxed", {relu})});
  return gm;
}

std::shared_ptr<GraphModule> Repetitive() {
  const std::vector<Arg> words(1000, std::string(1000, 'a'));
  const std::vector<Arg> lines(34, List(words.begin(), words.end()));
  auto gm = GraphModule::Create();
  gm->graph().Output(List(lines.begin(), lines.end()));
  return gm;
}

std::shared_ptr<GraphModule> Linear(double first) {
  auto gm = GraphModule::Create();
  gm->AddSubmodule("fc", Module::Create("torch.nn.Linear"));
  gm->AddParameter("fc.weight", Counting({.sizes = {2, 2}}, first));
  Graph& graph = gm->graph();
  graph.Output(graph.CallModule("fc", {graph.Placeholder("x")}));
  return gm;
}

const Tensor& WeightOf(const GraphModule& linear) {
  return linear.FindParameter("fc.weight")->as_tensor();
}

std::string ReadFile(const fs::path& path) {
  std::ifstream in(path, std::ios::binary);
  EXPECT_TRUE(in.is_open()) << path;
  return {std::istreambuf_iterator<char>(in), {}};
}

void WriteFile(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

FolderTest::FolderTest()
    : folder_(fs::temp_directory_path() / ("fxir_files_test_" + std::to_string(getpid()))),
      path_(folder_ / "model.fxir") {
  fs::remove_all(folder_);
  fs::create_directory(folder_);
}

std::vector<std::string> FolderTest::Listing() const {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder_))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

fs::path FolderTest::OnlyWeightsFile() const {
  std::vector<std::string> names = Listing();
  std::erase_if(names, [](const std::string& name) { return !name.ends_with(".safetensors"); });
  EXPECT_EQ(names.size(), 1);
  return folder_ / names.at(0);
}

}  // namespace fxir
