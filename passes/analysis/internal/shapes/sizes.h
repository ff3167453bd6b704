// Lists of sizes, and how a rule demands something of them or gives up.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SIZES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SIZES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/internal/symbolic/dim.h"

namespace fxir::internal::inference {

using Sizes = absl::InlinedVector<Dim, 5>;
using Ints = absl::InlinedVector<Int, 5>;
using Axes = absl::InlinedVector<size_t, 5>;

// Past these a value is unknown, which keeps each rule's time bounded.
inline constexpr size_t kMaxRank = 64;
inline constexpr int64_t kMaxItems = 1 << 14;

// Thrown by a rule that cannot tell. The call is then unknown, which is no error.
struct Undetermined {
  std::string reason;  // Empty where the cause is an unknown input.
};

std::string Describe(const Dim& dim);
std::string Describe(const Sizes& sizes);
std::string Describe(const Ints& numbers);

// Refuses a call whose arguments do not fit together. The walk adds the node's name.
template <typename... Parts>
[[noreturn]] void Mismatch(const Parts&... parts) {
  const auto text = [](const auto& part) {
    if constexpr (requires { Describe(part); }) {
      return Describe(part);
    } else {
      return Cat(part);
    }
  };
  throw Error(ErrorCode::kInvalidGraph, Cat(text(parts)...));
}

// Throws Undetermined unless `dim` is a plain integer.
Int Concrete(const Dim& dim);

// Whether `a` is greater than `b` for all values of the symbols, or in the captured example. A hint
// never decides a shape, but a call that fails on the example is an error.
bool IsRefuted(const Dim& a, const Dim& b);
inline bool Conflict(const Dim& a, const Dim& b) {
  return !Identical(a, b) && (IsRefuted(a, b) || IsRefuted(b, a));
}
bool Conflict(const Sizes& a, const Sizes& b);  // Also if they differ in number.
bool Identical(const Sizes& a, const Sizes& b);

// What the calls so far have demanded of the sizes. A later call runs only if they did not raise,
// so it may rely on that: after a convolution, `h - 2` is known to be at least 1.
class Assumptions {
 public:
  // Those of a nested graph add to its caller's, and end with it.
  explicit Assumptions(const Assumptions* outer = nullptr) : outer_(outer) {}

  void AssumeAtMost(const Dim& a, const Dim& b);

  bool ProveAtMost(const Dim& a, const Dim& b) const;
  bool ProveEqual(const Dim& a, const Dim& b) const;
  Dim Min(const Dim& a, const Dim& b) const;
  Dim Max(const Dim& a, const Dim& b) const;

 private:
  struct ExprHash {
    size_t operator()(const Expr& expr) const { return expr.Hash(); }
  };

  const Assumptions* outer_;
  absl::flat_hash_map<Expr, Int, ExprHash> lower_bounds_;  // Of sums without a constant.
};

// torch's broadcasting. Of two sizes that may each be 1, the result is an expression of both.
Sizes Broadcast(const Sizes& a, const Sizes& b, const Assumptions& known = Assumptions());

Dim Product(std::span<const Dim> sizes);
// The sizes from `first` up to `last`, which both count from the end if negative and are clamped.
Sizes Part(const Sizes& sizes, Int first, Int last = kMaxItems);
Sizes Join(Sizes head, const Sizes& tail);

// A negative `dim` counts from the end. Refuses one that is out of range.
size_t WrapAxis(Int dim, size_t rank);
Axes AllAxes(size_t rank);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SIZES_H_
