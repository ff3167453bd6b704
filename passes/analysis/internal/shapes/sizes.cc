#include "fxir/passes/analysis/internal/shapes/sizes.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <variant>

namespace fxir::internal::inference {
namespace {

std::optional<int64_t> AtHints(const Dim& dim) {
  const std::optional<Number> number = dim.ToExpr().Evaluate();
  const int64_t* integer = number ? std::get_if<int64_t>(&*number) : nullptr;
  return integer != nullptr ? std::optional(*integer) : std::nullopt;
}

// Nothing if they do not broadcast.
std::optional<Dim> BroadcastSize(const Dim& a, const Dim& b, const Assumptions& known) {
  if (b.Is(1) || Identical(a, b)) return a;
  if (a.Is(1)) return b;
  if (Conflict(a, b) && Conflict(a, 1) && Conflict(b, 1)) return std::nullopt;
  const auto is_not_one = [&](const Dim& size) {
    return size.is_int() || known.ProveAtMost(2, size);
  };
  if (a.is_int() || b.is_int()) return a.is_int() ? a : b;
  if (known.ProveEqual(a, b) || (is_not_one(a) && is_not_one(b))) {
    return Complexity(b) < Complexity(a) ? b : a;
  }
  if (is_not_one(a) || is_not_one(b)) return is_not_one(a) ? a : b;
  // 0 and 1 give 0.
  return known.Max(a, b) * known.Min(a, 1) * known.Min(b, 1);
}

}  // namespace

std::string Describe(const Dim& dim) { return dim.is_known() ? dim.ToExpr().ToString() : "?"; }

std::string Describe(const Sizes& sizes) {
  std::string text = "[";
  for (const Dim& size : sizes) Append(text, text.size() > 1 ? ", " : "", Describe(size));
  return text + "]";
}

std::string Describe(const Ints& numbers) {
  return Describe(Sizes(numbers.begin(), numbers.end()));
}

Int Concrete(const Dim& dim) {
  if (dim.is_int()) return dim.as_int();
  throw Undetermined{Cat("it needs a number for ", Describe(dim), "; bind the symbols")};
}

bool IsRefuted(const Dim& a, const Dim& b) {
  if (a.is_int() && b.is_int()) return a.as_int() > b.as_int();
  const std::optional<int64_t> x = AtHints(a);
  const std::optional<int64_t> y = AtHints(b);
  return x && y ? *x > *y : ProvedLess(b, a);
}

bool Conflict(const Sizes& a, const Sizes& b) {
  return !std::equal(a.begin(), a.end(), b.begin(), b.end(),
                     [](const Dim& x, const Dim& y) { return !Conflict(x, y); });
}

bool Identical(const Sizes& a, const Sizes& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Dim& x, const Dim& y) { return Identical(x, y); });
}

void Assumptions::AssumeAtMost(const Dim& a, const Dim& b) {
  if (ProveAtMost(a, b)) return;
  const Dim gap = b - a;
  if (gap.is_int() || !gap.is_known()) return;
  const Dim sum = WithoutConstant(gap);
  lower_bounds_[sum.ToExpr()] = (sum - gap).as_int();
}

bool Assumptions::ProveAtMost(const Dim& a, const Dim& b) const {
  if (ProvedAtMost(a, b)) return true;
  if ((a.is_int() && b.is_int()) || a.Is(INT64_MAX) || !a.is_known() || !b.is_known()) return false;
  const Dim gap = b - a;
  if (!gap.is_known()) return false;
  const Dim sum = WithoutConstant(gap);
  const Expr key = sum.ToExpr();
  for (const Assumptions* level = this; level != nullptr; level = level->outer_) {
    const auto found = level->lower_bounds_.find(key);
    if (found != level->lower_bounds_.end() && found->second >= (sum - gap).as_int()) return true;
  }
  return false;
}

bool Assumptions::ProveEqual(const Dim& a, const Dim& b) const {
  return Identical(a, b) || (ProveAtMost(a, b) && ProveAtMost(b, a));
}

Dim Assumptions::Min(const Dim& a, const Dim& b) const {
  return ProveAtMost(a, b) ? a : ProveAtMost(b, a) ? b : internal::Min(a, b);
}

Dim Assumptions::Max(const Dim& a, const Dim& b) const {
  return ProveAtMost(b, a) ? a : ProveAtMost(a, b) ? b : internal::Max(a, b);
}

Sizes Broadcast(const Sizes& a, const Sizes& b, const Assumptions& known) {
  Sizes result = a.size() >= b.size() ? a : b;
  const Sizes& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& size = result[result.size() - shorter.size() + i];
    const std::optional<Dim> common = BroadcastSize(size, shorter[i], known);
    if (!common) Mismatch(a, " and ", b, " do not broadcast");
    size = *common;
  }
  return result;
}

Dim Product(std::span<const Dim> sizes) {
  Dim product = 1;
  for (const Dim& size : sizes) product *= size;
  return product;
}

Sizes Part(const Sizes& sizes, Int first, Int last) {
  const auto place = [&](Int i) {
    return sizes.begin() + std::clamp<Int>(i < 0 ? i + sizes.size() : i, 0, sizes.size()).get();
  };
  return Sizes(place(first), std::max(place(first), place(last)));
}

Sizes Join(Sizes head, const Sizes& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

size_t WrapAxis(Int dim, size_t rank) {
  const Int bound = std::max<size_t>(rank, 1);
  if (dim < -bound || dim >= bound) Mismatch("there is no dimension ", dim, " among ", rank);
  return static_cast<size_t>((dim % bound).get());
}

Axes AllAxes(size_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace fxir::internal::inference
