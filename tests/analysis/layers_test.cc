#include "fxir/passes/analysis/layers.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "fxir/ir/error.h"
#include "fxir/passes/transforms/split.h"
#include "fxir/serialization/parse.h"
#include "fxir/tests/rewrite/support.h"

namespace fxir {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;

// "id <- input input" for each layer.
std::vector<std::string> Links(const GraphModule& module, const LayerOptions& options = {}) {
  std::vector<std::string> links;
  for (const Layer& layer : FindLayers(module, options)) {
    links.push_back(layer.id + (layer.inputs.empty() ? "" : " <- ") +
                    absl::StrJoin(layer.inputs, " "));
  }
  return links;
}

constexpr std::string_view kResidual = R"(
  graph():
    %x : float32[2, 4] = placeholder[target=x]
    %a = call_module[target=stem.fc](args = (%x,))
    %b = call_module[target=stem.act](args = (%a,))
    %c = call_module[target=act](args = (%b,))
    %add = call_function[target=operator.add](args = (%c, %a))
    %d = call_module[target=act](args = (%add,))
    return d
  @stem.fc = module torch.nn.Linear(in_features=4, out_features=3)
  @stem.fc.weight = parameter float32[3, 4]
  @stem.act = module torch.nn.Tanh()
  @act = module torch.nn.ReLU())";

TEST(Layers, LooksThroughOperators) {
  const auto module = Parse(kResidual);
  EXPECT_THAT(Links(*module), ElementsAre("stem.fc", "stem.act <- stem.fc", "act <- stem.act",
                                          "act@1 <- stem.fc act"));
  const Layer fc = FindLayers(*module).front();
  EXPECT_EQ(fc.type, "torch.nn.Linear");
  EXPECT_THAT(fc.outputs, ElementsAre("stem.act", "act@1"));
  EXPECT_EQ(fc.arguments.at(0).ToString(), "float32[2, 4]");
  EXPECT_EQ(fc.results.at(0).ToString(), "float32[2, 3]");
  EXPECT_THAT(fc.nodes, ElementsAre(module->graph().FindNode("a")));
}

TEST(Layers, ShowsOperatorsAndFoldsBlocks) {
  EXPECT_THAT(Links(*Parse(kResidual), {.depth = 1, .operators = true}),
              ElementsAre("stem", "act <- stem", "%add <- stem act", "act@1 <- %add"));
  EXPECT_THROW(FindLayers(*Parse(kResidual), {.depth = -1}), Error);
}

TEST(Layers, SeesThroughPartitions) {
  const auto module = Parse(kResidual);
  const std::vector<std::string> before = Links(*module);
  const std::vector<Node*> calls = Split(
      *module, [](Node* node) { return node->name() < "add" || node->name() == "b" ? "p" : "q"; });
  EXPECT_EQ(Links(*module), before);
  EXPECT_THAT(FindLayers(*module).back().nodes, ElementsAre(calls.back()));
}

TEST(Layers, TorchsCompositeLayersAreOneUnlessExpanded) {
  const auto module = Parse(R"(
    graph():
      %x = placeholder[target=x]
      %a = call_function[target=torch.neg](args = (%x,)) {scope=[('', 'Net'),
          ('e', 'torch.nn.TransformerEncoderLayer'), ('e.norm', 'torch.nn.LayerNorm')]}
      %b = call_function[target=torch.neg](args = (%a,)) {scope=[('', 'Net'),
          ('e', 'torch.nn.TransformerEncoderLayer')]}
      %c = call_function[target=torch.neg](args = (%b,)) {scope=[('', 'Net'), ('own', 'my.Norm')]}
      %d = call_function[target=torch.neg](args = (%c,)) {scope=[('', 'Net'), ('own', 'my.Norm')]}
      return d)");
  EXPECT_THAT(Links(*module), ElementsAre("e", "own <- e"));
  EXPECT_THAT(Links(*module, {.expand = true}), ElementsAre("e.norm", "own <- e.norm"));
}

TEST(Layers, ASizeIsNoLinkButAWriteIs) {
  const auto module = Parse(R"(
    graph():
      %x = placeholder[target=x]
      %a = call_module[target=a](args = (%x,))
      %b = call_module[target=b](args = (%x,))
      %c = call_module[target=c](args = (%x,))
      %size = call_method[target=size](args = (%a, 0))
      %shape = call_function[target=builtins.getattr](args = (%a, 'shape'))
      %rows = call_function[target=operator.getitem](args = (%shape, 1))
      %row = call_method[target=select](args = (%b, 0, 0))
      %add_ = call_method[target=add_](args = (%row, %c))
      %view = call_method[target=view](args = (%b, %size, %rows))
      %d = call_module[target=d](args = (%view,))
      return d)");
  EXPECT_EQ(Links(*module).back(), "d <- b c");
}

TEST(Layers, ACastThatChangesNothingIsNoResult) {
  const auto module = Parse(R"(
    graph():
      %x : float32[2] = placeholder[target=x]
      %a : float32[2] = call_function[target=torch.neg](args = (%x,)) {scope=[('a', 'A')]}
      %to : float32[2] = call_method[target=to](args = (%a, torch.float32)) {scope=[('n', 'Norm')]}
      %n : float32[] = call_function[target=torch.sum](args = (%to,)) {scope=[('n', 'Norm')]}
      %b = call_function[target=torch.add](args = (%to, %n)) {scope=[('b', 'B')]}
      return b)");
  EXPECT_EQ(Links(*module).back(), "b <- a n");
  EXPECT_EQ(FindLayers(*module).at(1).results.size(), 1);
}

TEST(Layers, AResidualStreamLinksToAllThatWasAddedToIt) {
  const auto module = GraphModule::Create();
  module->set_is_bare(true);
  Graph& graph = module->graph();
  Node* stream = graph.Placeholder("x");
  for (int i = 0; i < 50; ++i) {
    stream = graph.CallFunction("operator.add", {stream, graph.CallModule("f", {stream})});
  }
  graph.Output(stream);
  const std::vector<Layer> layers = FindLayers(*module);
  for (size_t i = 0; i < 50; ++i) {
    EXPECT_EQ(layers.at(i).inputs.size(), i);
    EXPECT_EQ(layers.at(i).outputs.size(), 49 - i);
  }
}

TEST(Layers, LendingADtypeOrAShapeIsNoLink) {
  const auto last_link = [](const std::string& call) {
    return Links(
               *Parse(Program("x", {"a = @a(%x)", "b = @b(%x)", "y = " + call, "c = @c(%y)"}, "c")))
        .back();
  };
  for (const char* call :
       {".type_as(%a, %b)", ".to(%a, %b)", ".expand_as(%a, %b)", ".new_tensor(%b, %a)"}) {
    EXPECT_EQ(last_link(call), "c <- a") << call;
  }
  EXPECT_EQ(last_link("torch.zeros_like(%b)"), "c");
  EXPECT_EQ(last_link(".type_as(%b, %b)"), "c <- b");
}

TEST(Layers, AnItemOfATupleIsTheOnlyArgument) {
  const auto module = Parse(Program(
      "x : float32[5, 4]", {"rows = .unbind(%x)", "row = operator.getitem(%rows, 3)"}, "row"));
  const std::vector<Layer> layers = FindLayers(*module, {.operators = true});
  EXPECT_EQ(layers.at(0).results.size(), 5);
  EXPECT_EQ(layers.at(1).arguments.size(), 1);
}

TEST(Layers, LinksOnDemandAreThoseOfASearch) {
  std::mt19937 random(1);
  const auto module = GraphModule::Create();
  module->set_is_bare(true);
  Graph& graph = module->graph();
  std::vector<std::pair<Node*, std::set<size_t>>> values = {{graph.Placeholder("x"), {}}};
  std::vector<std::set<size_t>> inputs;
  std::vector<std::set<size_t>> outputs;
  for (int step = 0; step < 600; ++step) {
    auto [a, sources] = values[values.size() - 1 - random() % std::min<size_t>(values.size(), 6)];
    if (step % 4 == 0) {
      for (const size_t source : sources) outputs[source].insert(inputs.size());
      values.push_back({graph.CallModule("f", {a}), {inputs.size()}});
      inputs.push_back(sources);
      outputs.emplace_back();
    } else {
      const auto [b, more] = values[random() % values.size()];
      sources.insert(more.begin(), more.end());
      values.emplace_back(graph.CallFunction("operator.add", {a, b}), sources);
    }
  }
  graph.Output(values.back().first);
  const LayerGraph layers(*module);
  ASSERT_EQ(layers.layers().size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_THAT(layers.InputsOf(i), ElementsAreArray(inputs[i]));
    EXPECT_THAT(layers.OutputsOf(i), ElementsAreArray(outputs[i]));
    EXPECT_EQ(layers.NumInputs(i), inputs[i].size());
  }
  EXPECT_EQ(LayersTable(layers), LayersTable(FindLayers(*module)));
  EXPECT_THROW(layers.InputsOf(inputs.size()), Error);
}

TEST(Layers, SeesThroughEachKindOfRegion) {
  for (const std::string region :
       {"wrap", "tag_activation_checkpoint", "wrap_activation_checkpoint"}) {
    const auto module = Parse(
        Program("x", {"g = g", "y = torch.ops.higher_order." + region + "(%g, %x)"}, "y",
                "@g = " + Program("x", {"n = torch.neg(%x) {scope=[('inner', 'my.Neg')]}"}, "n")));
    EXPECT_THAT(Links(*module), ElementsAre("inner")) << region;
  }
}

TEST(Layers, WrongShapesAreOnlyAnErrorIfAskedFor) {
  const auto module = Parse(kResidual);
  EXPECT_THROW(FindLayers(*module, {.shapes = {.inputs = {{.sizes = {2, 5}}}}}), Error);
  module->graph().FindNode("x")->SetValue(TensorType{.sizes = {2, 5}});
  EXPECT_FALSE(FindLayers(*module).front().results.at(0).is_known());
}

TEST(Layers, TableAndJson) {
  const auto module = Parse(kResidual);
  const std::vector<Layer> layers = FindLayers(*module);
  EXPECT_THAT(LayersTable(layers), HasSubstr("act@1     ReLU    float32[2, 3]  stem.fc, act"));
  EXPECT_THAT(LayersJson(layers), HasSubstr(R"("id":"act@1","type":"torch.nn.ReLU")"));
  EXPECT_THAT(LayersJson(std::vector<Layer>{{.id = "\"\xff"}}), HasSubstr(R"("id":"\")"));
}

}  // namespace
}  // namespace fxir
