#include "fxir/passes/analysis/cost.h"

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/passes/analysis/call_shapes.h"
#include "fxir/serialization/parse.h"

namespace fxir {
namespace {

Cost TotalOf(std::string_view text, const CostOptions& options = {}) {
  return EstimateCost(*Parse(text), options).total;
}

constexpr std::string_view kBlock = R"(
  graph():
    %x : float32[2, 3, 8, 8] = placeholder[target=x]
    %conv = call_module[target=stem.conv](args = (%x,))
    %rows = call_method[target=view](args = (%conv, 2, 1, 4, 36))
    %mixed = call_function[target=torch.nn.functional.scaled_dot_product_attention](args = (%rows, %rows, %rows))
    %fc = call_module[target=head.fc](args = (%mixed,))
    %again = call_module[target=head.fc](args = (%mixed,))
    return (fc, again)
  @stem.conv = module torch.nn.Conv2d(in_channels=3, out_channels=4, kernel_size=(3, 3))
  @stem.conv.weight = parameter float32[4, 3, 3, 3]
  @head.fc = module torch.nn.Linear(in_features=36, out_features=5)
  @head.fc.weight = parameter float32[5, 36]
  @head.fc.bias = parameter float32[5])";

TEST(Cost, LabelsEachKindOfMac) {
  const Cost total = TotalOf(kBlock);
  EXPECT_EQ(total.work.conv_macs, 2 * 4 * 36 * 27);
  EXPECT_EQ(total.work.attention_macs, 2 * 4 * 4 * (36 + 36));
  EXPECT_EQ(total.work.matmul_macs, 2 * 8 * 36 * 5);
  EXPECT_EQ(total.work.flops(), 2 * total.work.macs());
  EXPECT_EQ(total.params, 108 + 185);
}

TEST(Cost, AModuleIncludesThoseWithinIt) {
  std::vector<std::pair<std::string, int64_t>> params;
  for (const Cost& cost : EstimateCost(*Parse(kBlock)).by_module)
    params.emplace_back(cost.name, cost.params);
  EXPECT_EQ(params,
            (decltype(params){{"stem", 108}, {"stem.conv", 108}, {"head", 185}, {"head.fc", 185}}));
}

TEST(Cost, ViewsMoveNothingAndALookupOnlyItsRows) {
  EXPECT_EQ(TotalOf(R"(
    graph():
      %table : float32[1000, 4] = placeholder[target=table]
      %ids : int64[3] = placeholder[target=ids]
      %rows = call_function[target=torch.embedding](args = (%table, %ids))
      %t = call_method[target=t](args = (%rows,))
      return t)")
                .work.bytes_moved,
            3 * 8 + 2 * 3 * 4 * 4);
}

TEST(Cost, AViewKeepsItsBaseAliveAndAnInPlaceCallTakesNothing) {
  constexpr int kTensor = 400;
  EXPECT_EQ(TotalOf(R"(
    graph():
      %x : float32[100] = placeholder[target=x]
      %a = call_function[target=torch.sin](args = (%x,))
      %first = call_function[target=operator.getitem](args = (%a, 0))
      %b = call_function[target=torch.cos](args = (%a,))
      %c = call_function[target=torch.exp](args = (%b,))
      return (c, first))")
                .peak_memory,
            4 * kTensor);
  EXPECT_EQ(TotalOf(R"(
    graph():
      %x : float32[100] = placeholder[target=x]
      %a = call_function[target=torch.sin](args = (%x,))
      %b = call_method[target=cos_](args = (%a,))
      %c = call_method[target=exp_](args = (%b,))
      return c)")
                .peak_memory,
            2 * kTensor);
}

TEST(Cost, ABranchCostsWhatTheDearerSideDoesAndAMapEachRow) {
  EXPECT_EQ(TotalOf(R"(
    graph():
      %p : bool[] = placeholder[target=p]
      %x : float32[5, 4, 4] = placeholder[target=x]
      %cheap = get_attr[target=cheap]
      %dear = get_attr[target=dear]
      %cond = call_function[target=torch.ops.higher_order.cond](args = (%p, %cheap, %dear, (%x,)))
      %map = call_function[target=torch.ops.higher_order.map_impl](args = (%dear, [%x], []))
      return (cond, map)
    @cheap = graph():
      %y = placeholder[target=y]
      return (y,)
    @dear = graph():
      %y = placeholder[target=y]
      %square = call_function[target=torch.matmul](args = (%y, %y))
      return (square,))")
                .work.macs(),
            2 * 5 * 4 * 4 * 4);
}

TEST(Cost, WhatIsUnknownIsListedAndMarked) {
  const auto module = Parse(R"(
    graph():
      %x : float32[4] = placeholder[target=x]
      %neg = call_function[target=torch.neg](args = (%x,))
      %odd = call_function[target=mylib.odd](args = (%neg,))
      %abs_1 = call_function[target=torch.abs](args = (%odd,))
      return abs_1)");
  const CostReport report = EstimateCost(*module);
  EXPECT_EQ(report.total.unknown_calls, 2);
  const std::string table = CostTable(report);
  EXPECT_NE(table.find(">32 B"), std::string::npos) << table;
  EXPECT_TRUE(
      table.ends_with("Not counted: 2 of 3 calls\n"
                      "  odd: there is no rule for 'mylib.odd'\n"
                      "  abs_1: the shape of an input is unknown\n"))
      << table;
}

TEST(Cost, AUsersRuleSeesTheArguments) {
  RegisterOperator(Operator("mylib.scan").Function("mylib.scan").Cost([](const CallShapes& call) {
    return Work{.other_flops = call.arg("taps").scalar().as_int() * call.numel(0)};
  }));
  const Cost total = TotalOf(R"(
    graph():
      %x : float32[10] = placeholder[target=x]
      %y : float32[10] = call_function[target=mylib.scan](args = (%x,), kwargs = {taps: 3})
      return y)");
  EXPECT_EQ(total.work, (Work{.other_flops = 30, .bytes_moved = 80}));
  EXPECT_EQ(total.unknown_calls, 0);
}

TEST(Latency, SaysWhatBoundsEachNode) {
  const Device device = Device::FromJson(R"({"bandwidth": 1e9, "families": {
      "pointwise": {"overhead": 1e-6}, "matmul": {"operations_per_second": 1e9}}})");
  const auto module = Parse(R"(
    graph():
      %x : float32[100, 100] = placeholder[target=x]
      %product = call_function[target=torch.mm](args = (%x, %x))
      %neg = call_function[target=torch.neg](args = (%product,))
      %row = call_function[target=operator.getitem](args = (%neg, 0))
      %small = call_function[target=torch.neg](args = (%row,))
      return small)");
  const CostReport report = EstimateCost(*module, {.device = device});
  std::string bounds;
  for (const NodeCost& cost : report.by_node) bounds.append(BoundName(cost.bound)).append(" ");
  EXPECT_EQ(bounds, "compute memory none overhead ");
  EXPECT_NEAR(report.total.seconds, 1e-3 + (1e-6 + 80e-6) + (1e-6 + 0.8e-6), 1e-12);
}

TEST(Latency, AMalformedProfileIsRefusedByField) {
  for (const auto& [json, message] : std::vector<std::pair<std::string, std::string>>{
           {"[", "must be a small JSON object"},
           {"{\n  \"name\" 1}", "at line 2, column 10"},
           {R"({"bandwith": 1})", "did you mean 'bandwidth'"},
           {R"({"bandwidth": -1})", "'bandwidth' must be a number of at least 0"},
           {R"({"version": 2})", "'version' must be 1"},
           {R"({"bandwidth": 1, "families": {"pointwise": {}}})", "'matmul' is missing"},
           {R"({"families": {"matmul": {"slowdown": {"real": 2}}}})", "'real' is no dtype"}}) {
    try {
      Device::FromJson(json);
      ADD_FAILURE() << json;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(message), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace fxir
