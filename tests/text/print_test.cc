#include "fxir/serialization/print.h"

#include <gtest/gtest.h>

#include <complex>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

namespace fxir {
namespace {

using namespace std::string_view_literals;

TEST(Repr, WritesStringsAsPythonDoes) {
  EXPECT_EQ(Repr("it's"), R"("it's")");
  EXPECT_EQ(Repr("'\"\\\n\t\x7f"), R"('\'"\\\n\t\x7f')");
  EXPECT_EQ(Repr("é\u00a0\u200b日😀"), R"('é\xa0\u200b日😀')");
  EXPECT_EQ(Repr("\xff"), R"('\udcff')");
  EXPECT_EQ(Repr(Arg::Bytes("a\0\xe9"sv)), R"(b'a\x00\xe9')");
}

TEST(Repr, WritesNumbersAsPythonDoes) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  EXPECT_EQ(Repr(List{1, 1.0, true, -0.0, 1e-5, -kInf}), "[1, 1.0, True, -0.0, 1e-05, -inf]");
  EXPECT_EQ(Repr(List{std::complex(1.0, -2.5), std::complex(0.0, 2.0), std::complex(-0.0, kInf)}),
            "[(1-2.5j), 2j, (-0+infj)]");
}

TEST(Repr, WritesTorchsObjects) {
  const std::vector<Arg> sizes = {4, 2};
  EXPECT_EQ(Repr(Tuple{Arg::Size(sizes), Arg::Device("cuda:1"), Arg::Range(0, 3)}),
            "(torch.Size([4, 2]), device(type='cuda', index=1), range(0, 3))");
  EXPECT_EQ(Repr(Arg::Function("torch.ops.aten.add.Tensor")),
            "<OpOverload(op='aten.add', overload='Tensor')>");
  EXPECT_EQ(Repr(Arg::Class("builtins.int")), "<class 'int'>");
}

TEST(ToString, QuotesOnlyWhereFxPrintsARepr) {
  Graph graph;
  Node* x = graph.Placeholder("x", Tuple{"a"});
  Node* mode = graph.Placeholder("mode", "fast");
  const std::vector<Arg> sizes = {4};
  Node* call = graph.CallMethod("f", {x, "a", Slice{x, "b"}, Arg::Size(sizes)},
                                {{"to", Dict{{Tuple{"k"}, Arg::Device("cpu")}}}, {"m", mode}});
  graph.Output(Dict{{"y", List{call, "a"}}});
  EXPECT_EQ(ToString(graph), R"(graph():
    %x : [num_users=1] = placeholder[target=x](default=('a',))
    %mode : [num_users=1] = placeholder[target=mode](default=fast)
    %f : [num_users=1] = call_method[target=f](args = (%x, a, slice(x, 'b', None), (4,)), kwargs = {to: {('k',): cpu}, m: %mode})
    return {'y': [f, 'a']})");
}

TEST(ToString, ShowsANodesAnnotation) {
  Graph graph;
  Node* x = graph.Placeholder("x");
  x->SetMeta({.type = {.text = "torch.Tensor"}});
  std::ostringstream out;
  out << *x;
  EXPECT_EQ(out.str(), "%x : torch.Tensor [num_users=0] = placeholder[target=x]");
}

TEST(ToTable, LinesUpItsColumns) {
  Graph graph;
  graph.Output(graph.CallMethod("sum", {graph.Placeholder("x")}, {{"dim", 1}}));
  EXPECT_EQ(ToTable(graph), R"(opcode       name    target    args      kwargs
-----------  ------  --------  --------  ----------
placeholder  x       x         ()        {}
call_method  sum_1   sum       (x,)      {'dim': 1}
output       output  output    (sum_1,)  {}
)");
}

TEST(ToTable, DoesNotPadEveryRowToOneWideCell) {
  Graph graph;
  std::vector<Arg> inputs;
  for (int i = 0; i < 1000; ++i) inputs.emplace_back(graph.Placeholder("x"));
  graph.CallFunction("torch.cat", {List(inputs)});
  EXPECT_LT(ToTable(graph).size(), 100 * graph.size());
}

}  // namespace
}  // namespace fxir
