#include <cmath>
#include <limits>

#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/tests/ir/support.h"

namespace fxir::test {
namespace {

TEST(Arg, ComparesByKindAndBits) {
  const std::vector<Arg> distinct = {1,
                                     1.0,
                                     true,
                                     0.0,
                                     -0.0,
                                     nullptr,
                                     "1",
                                     Arg::Bytes("1"),
                                     Tuple{1},
                                     List{1},
                                     List{1.0},
                                     Slice{},
                                     Arg::Ellipsis(),
                                     DType::kBool,
                                     Dict{{1, 2}},
                                     std::complex<double>(1, 0),
                                     Arg::Device("cpu"),
                                     Arg::Function("a.b"),
                                     Arg::Class("a.b")};
  for (size_t i = 0; i < distinct.size(); ++i) {
    for (size_t j = 0; j < distinct.size(); ++j) {
      EXPECT_EQ(distinct[i] == distinct[j], i == j) << i << " and " << j;
    }
  }
  EXPECT_TRUE(Arg(std::nan("")) == Arg(std::nan("")));
  EXPECT_TRUE((List{"a", Tuple{2}}) == (List{"a", Tuple{2}}));
}

TEST(Arg, HoldsIntegersPast64Bits) {
  EXPECT_EQ(Arg(std::numeric_limits<uint64_t>::max()).text(), "18446744073709551615");
  EXPECT_EQ(Arg::BigInt("-0042").as_int(), -42);
  EXPECT_THAT([] { Arg::BigInt("1e3"); }, Refuses("not a decimal integer"));
}

TEST(Arg, RefusesTheWrongAccessor) {
  EXPECT_THAT([] { Arg(1.5).as_int(); }, Refuses("expected int, but the argument is float"));
  EXPECT_THAT([] { List{1}[1]; }, Refuses("no item 1"));
}

TEST(Arg, RefusesNestingAndGrowthPastTheLimits) {
  Arg deep = 0;
  for (size_t i = 0; i < kMaxArgDepth; ++i) deep = Tuple{deep};
  EXPECT_THAT([&] { Tuple{deep}; }, Refuses("nested more than 32 deep"));

  Arg wide = 0;
  const auto grow = [&] {
    while (true) wide = List{wide, wide, wide, wide};
  };
  EXPECT_THAT(grow, Refuses("items"));
}

TEST_F(Chain, ArgumentsComeBackAsGiven) {
  const Arg index = Tuple{Slice{a, nullptr}, List{0, b, a}, Dict{{"k", x}}};
  Node* node = graph.CallFunction("operator.getitem", {x, index}, {{"out", c}, {"n", 2}});
  EXPECT_TRUE(node->args() == (Tuple{x, index}));
  EXPECT_EQ(node->kwarg("out")->as_node(), c);
  EXPECT_FALSE(node->kwarg("absent").has_value());
  EXPECT_EQ(Names(node->inputs()), "x a b c");
  EXPECT_EQ(node->num_operands(), 6);
}

TEST_F(Chain, OnlyArgumentsHoldNodes) {
  EXPECT_THAT([&] { (Dict{{a, 1}}); }, Refuses("key of a dict"));
  EXPECT_THAT([&] { Attributes().Set("k", List{a}); }, Refuses("cannot hold a node"));
  EXPECT_THAT([&] { graph.CallFunction("f", {}, {{"k", 1}, {"k", 2}}); }, Refuses("given twice"));
}

TEST(FloatRepr, IsPythons) {
  const std::vector<std::pair<double, std::string>> cases = {
      {1, "1.0"},      {-0.0, "-0.0"},     {1e-5, "1e-05"},      {0.0001, "0.0001"},
      {1e22, "1e+22"}, {0.1, "0.1"},       {123.456, "123.456"}, {1e15, "1000000000000000.0"},
      {1e16, "1e+16"}, {-HUGE_VAL, "-inf"}};
  for (const auto& [value, text] : cases) EXPECT_EQ(internal::FloatRepr(value), text);
}

TEST(Expr, EvaluatesAsPythonDoes) {
  const Expr s0(Symbol{.name = "s0", .hint = int64_t{-7}});
  const Expr half("FloorDiv", {s0, 2});
  EXPECT_EQ(half.Evaluate(), Number(int64_t{-4}));
  EXPECT_EQ(half.Evaluate({{"s0", 9}}), Number(int64_t{4}));
  EXPECT_EQ(Expr("Mod", {s0, 3}).Evaluate(), Number(int64_t{2}));
  EXPECT_EQ(Expr("Lt", {s0, 0}).Evaluate(), Number(true));
  EXPECT_EQ(Expr("Mul", {Expr("Add", {s0, 1}), 2}).ToString(), "(s0 + 1)*2");
}

TEST(Expr, HasNoValueWhereNoneIsCertain) {
  EXPECT_FALSE(Expr(Symbol{.name = "u0"}).Evaluate());
  EXPECT_FALSE(Expr("FloorDiv", {1, 0}).Evaluate());
  EXPECT_FALSE(Expr("Pow", {10, 19}).Evaluate());
  EXPECT_FALSE(Expr("Novel", {1, 2}).Evaluate());
}

TEST(Tensor, ReadsAStridedView) {
  const Tensor whole = Tensor::FromValues({.sizes = {2, 3}}, std::vector<double>{0, 1, 2, 3, 4, 5});
  const Tensor turned({.sizes = {2, 2}, .strides = {1, 3}, .offset = 1}, whole.storage());
  EXPECT_THAT(turned.ToValues(), testing::ElementsAre(1, 4, 2, 5));
  EXPECT_THAT([&] { Tensor({.sizes = {7}}, whole.storage()); }, Refuses("needs 28 bytes"));
  EXPECT_THAT([] { Tensor({.sizes = {1LL << 40, 1LL << 40}}); }, Refuses("overflow"));
  EXPECT_THAT([] { Tensor({.sizes = {2}}).ToValues(); }, Refuses("no data"));
}

TEST(Tensor, RoundsToHalfPrecision) {
  const auto rounded = [](DType dtype, double value) {
    return Tensor::FromValues({.dtype = dtype}, std::vector{value}).ToValues()[0];
  };
  EXPECT_EQ(rounded(DType::kFloat16, 0.1), 0.0999755859375);
  EXPECT_EQ(rounded(DType::kFloat16, 2049), 2048);  // A tie goes to the even neighbour.
  EXPECT_EQ(rounded(DType::kFloat16, 0x1p-24), 0x1p-24);
  EXPECT_EQ(rounded(DType::kFloat16, -65520), -HUGE_VAL);
  EXPECT_EQ(rounded(DType::kBFloat16, 0.1), 0.10009765625);
  EXPECT_TRUE(std::isnan(rounded(DType::kBFloat16, std::nan(""))));
}

}  // namespace
}  // namespace fxir::test
