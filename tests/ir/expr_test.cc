// The algebra of sizes: simplified forms, and that neither they nor proofs are ever wrong.

#include "fxir/ir/expr.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <optional>
#include <random>
#include <variant>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/symbolic/dim.h"

namespace fxir {
namespace {

using internal::Dim;

Expr Size(const char* name, int64_t lower = 1) {
  return Expr(Symbol{.name = name, .lower = lower});
}

TEST(Expr, EqualPolynomialsAreIdentical) {
  const Expr a = Size("a");
  const Expr b = Size("b");
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(a + b - a, b);
  EXPECT_EQ((b * 3 + a - 1).ToString(), "a + 3*b - 1");
  EXPECT_EQ(Expr("Add", {Expr("Pow", {a, 2}), Expr("Mul", {-1, a, a})}).Simplify(), Expr(0));
}

TEST(Expr, DivisionTakesOutWhatIsExact) {
  const Expr h = Size("h");
  const Expr w = Size("w");
  EXPECT_EQ(FloorDiv(2 * h + 1, 2), h);
  EXPECT_EQ((FloorDiv(h - 1, 2) + 1).ToString(), "(h + 1)//2");
  EXPECT_EQ(FloorDiv(FloorDiv(h + 1, 2) + 1, 2), FloorDiv(h + 3, 4));
  EXPECT_EQ(FloorDiv((h + 2) * (w + 2) * 8, w + 2), 8 * h + 16);
  EXPECT_EQ(Mod(6 * h + 5, 3), Expr(2));
  EXPECT_THROW(FloorDiv(h, 0), Error);
}

TEST(Expr, MinAndMaxGoOnlyWhereTheRangeDecides) {
  const Expr n = Size("n");
  EXPECT_EQ(Min(n, 512).ToString(), "Min(512, n)");
  EXPECT_EQ(Min(n, 1), Expr(1));
  EXPECT_EQ(Max(n, FloorDiv(n, 2)), n);
  EXPECT_EQ(Max(n * Size("m"), n), n * Size("m"));
  // torch records a dynamic size as at least 2, and lets 1 through.
  const Expr batch(Symbol{.name = "batch", .hint = int64_t{8}, .lower = int64_t{2}});
  EXPECT_EQ(Min(batch, 2).ToString(), "Min(2, batch)");
}

TEST(Expr, BindingIsSubstitution) {
  EXPECT_EQ((Size("a") * Size("b") + 1).Simplify({{"a", 3}}), 3 * Size("b") + 1);
}

class RandomExprs {
 public:
  // Built as it stands, without simplifying.
  Expr Make(int depth) {
    if (depth == 0 || Below(5) == 0) {
      const Expr leaves[] = {Size("a"), Size("b", 0), Size("c", -3), Below(9) - 2, Below(4) + 1};
      return leaves[Below(5)];
    }
    constexpr const char* kFunctions[] = {"Add", "Add", "Sub",      "Mul",
                                          "Min", "Max", "FloorDiv", "PythonMod"};
    const int64_t choice = Below(8);
    const Expr left = Make(depth - 1);
    return Expr(kFunctions[choice],
                {left, choice >= 6 && Below(3) > 0 ? Expr(Below(6) + 1) : Make(depth - 1)});
  }

  Bindings Point() {
    return {
        {"a", 1 + Below(Below(2) * 40 + 3)}, {"b", Below(Below(2) * 40 + 3)}, {"c", Below(12) - 3}};
  }

 private:
  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }

  std::mt19937 random_{7};
};

TEST(Expr, SimplifyingAndProvingAgreeWithEvaluating) {
  RandomExprs random;
  int proofs = 0;
  for (int i = 0; i < 3000; ++i) {
    const Expr a = random.Make(3);
    const Expr b = random.Make(2);
    if (!a.Evaluate(random.Point()) || !b.Evaluate(random.Point()))
      continue;  // It divides by zero.
    const Expr simple = a.Simplify();
    const bool is_at_most = ProvedAtMost(Dim(b), Dim(a));
    proofs += is_at_most;
    for (int k = 0; k < 12; ++k) {
      const Bindings point = random.Point();
      const std::optional<Number> x = a.Evaluate(point);
      const std::optional<Number> y = b.Evaluate(point);
      if (!x || !y) continue;
      ASSERT_EQ(simple.Evaluate(point), x) << a.ToString() << " became " << simple.ToString();
      ASSERT_TRUE(!is_at_most || *y <= *x) << b.ToString() << " <= " << a.ToString();
    }
  }
  EXPECT_GT(proofs, 300);
}

}  // namespace
}  // namespace fxir
