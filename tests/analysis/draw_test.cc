#include "fxir/passes/analysis/draw.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "fxir/ir/error.h"
#include "fxir/passes/transforms/split.h"
#include "fxir/serialization/parse.h"

namespace fxir {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::string_view kModel = R"(
  graph():
    %x : float32[2, 4] = placeholder[target=x]
    %a = call_module[target=stem.fc](args = (%x,))
    %b = call_module[target=stem.act](args = (%a,))
    %t = call_method[target=t](args = (%b,))
    %mm = call_function[target=torch.mm](args = (%t, %b))
    %neg = call_function[target=torch.neg](args = (%mm,))
    return neg
  @stem.fc = module torch.nn.Linear(in_features=4, out_features=3)
  @stem.fc.weight = parameter float32[3, 4]
  @stem.act = module torch.nn.Tanh())";

size_t Count(const std::string& text, std::string_view word) {
  size_t count = 0;
  for (size_t at = text.find(word); at != text.npos; at = text.find(word, at + 1)) ++count;
  return count;
}

size_t CountBoxes(const std::string& dot) { return Count(dot, " [label=<"); }

TEST(Draw, LayersAndRunsOfOperators) {
  const std::string dot = Draw(*Parse(kModel));
  EXPECT_EQ(CountBoxes(dot), 5);
  EXPECT_EQ(Count(dot, " -> "), 4);
  EXPECT_EQ(Count(dot, "subgraph cluster"), 1);
  EXPECT_THAT(dot, AllOf(HasSubstr(">mm<"), HasSubstr("and 2 more operators"), HasSubstr("Linear"),
                         HasSubstr(" 3×3 ")));
}

TEST(Draw, NodesWithTheirNestedGraphs) {
  const auto module = Parse(kModel);
  EXPECT_EQ(CountBoxes(Draw(*module, {.nodes = true})), 7);
  Split(*module, [](Node*) { return "all"; });
  const std::string dot = Draw(*module, {.nodes = true});
  EXPECT_EQ(CountBoxes(dot), 3 + 7);
  EXPECT_THAT(dot, AllOf(HasSubstr("nested graph"), HasSubstr("style=dashed")));
  EXPECT_EQ(CountBoxes(Draw(*module)), 5);
}

TEST(Draw, FoldsBlocksToFit) {
  const auto module = Parse(kModel);
  EXPECT_EQ(Draw(*module, {.max_boxes = 4}), Draw(*module, {.depth = 1}));
  EXPECT_EQ(CountBoxes(Draw(*module, {.depth = 1})), 4);
  EXPECT_THROW(Draw(*module, {.max_boxes = 3}), Error);
}

TEST(Draw, ShadesByCost) {
  const auto module = Parse(kModel);
  EXPECT_THAT(Draw(*module, {.color = ColorBy::kMacs}),
              AllOf(HasSubstr("24 MACs (57.1%)"), HasSubstr("18 MACs (42.9%)"),
                    HasSubstr("42 MACs"), HasSubstr("#fca078")));
  EXPECT_THROW(Draw(*module, {.color = ColorBy::kTime}), Error);
  module->graph().FindNode("neg")->SetTarget("my.mystery");
  EXPECT_THAT(Draw(*module, {.color = ColorBy::kMacs}),
              AllOf(HasSubstr("and some unknown"), HasSubstr("at least 42 MACs")));
}

TEST(Draw, NamesStayText) {
  const auto module = GraphModule::Create();
  const std::string name = "<b>\"]; x -> y \\N&\n\xff";
  module->set_name(name);
  module->AddSubmodule(name, Module::Create("my.Layer"));
  Graph& graph = module->graph();
  graph.Output(graph.CallModule(name, {graph.Placeholder("x")}));
  EXPECT_THAT(Draw(*module), AllOf(HasSubstr("&lt;b&gt;&quot;&#93;; x -&gt; y \\\\N&amp;??"),
                                   Not(HasSubstr("<b>")), Not(HasSubstr("x -> y"))));
}

}  // namespace
}  // namespace fxir
