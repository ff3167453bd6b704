// What a decomposition computes with: a node, a constant, a size, or a list of these.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_TERM_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_TERM_H_

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::lowering {

using inference::AllAxes;
using inference::Axes;
using inference::Ints;
using inference::Join;
using inference::Part;
using inference::Product;
using inference::Shape;
using inference::Sizes;
using inference::WrapAxis;

class Context;
class Term;
struct Keyword;

// Parameter types that borrow a braced list or a vector.
template <typename T>
struct Items : std::span<const T> {
  Items() = default;
  Items(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  Items(const std::vector<T>& items) : std::span<const T>(items) {}
};
using Terms = Items<Term>;
using Keywords = Items<Keyword>;

// Constants, sizes and lists convert implicitly. A symbolic size becomes a node only when a call
// that takes it is emitted. A term that holds a node comes from a Context, and must not outlive it.
class Term {
 public:
  Term() = default;  // None
  template <typename T>
    requires(std::convertible_to<T, Arg> && !std::same_as<T, Term> && !std::same_as<T, Node*>)
  Term(T constant) : arg_(std::move(constant)) {}
  Term(Int number) : arg_(number.get()) {}
  Term(const Dim& size);
  // Each of these makes a list.
  Term(const Sizes& sizes);
  Term(const Ints& numbers);
  Term(const Axes& axes);
  Term(const std::vector<Term>& items);

  const Arg& arg() const { return arg_; }
  operator const Arg&() const { return arg_; }

  // ---- What is known of it. Those that ask for more than is known give up on the rule.

  Value value() const;
  bool is_none() const { return arg_.is_none(); }
  bool is_tensor() const;
  // Whether it is a plain number that equals `number`.
  bool Is(double number) const;
  double as_double() const;  // Of a plain number.
  Dim as_size() const;       // Of an integer, which may be symbolic.

  const Shape& shape() const;
  DType dtype() const { return shape().dtype; }
  size_t rank() const { return shape().rank(); }
  const Sizes& sizes() const { return shape().sizes; }
  Dim size(Int dim) const { return shape().size(dim); }

  // ---- These emit calls.

  // Context::Emit, with this for the first argument: `x.Emit("sum", {dims, true})`.
  Term Emit(std::string_view name, Terms rest = {}) const;
  Term Emit(std::string_view name, Terms rest, Keywords keywords) const;

  // Of a tuple or list, whether it is written out or is what a call returns.
  Term operator[](size_t index) const;
  std::vector<Term> items() const;

  // As on tensors in Python, and at least one side is a tensor. `/` is true division.
  friend Term operator+(const Term& a, const Term& b);
  friend Term operator-(const Term& a, const Term& b);
  friend Term operator*(const Term& a, const Term& b);
  friend Term operator/(const Term& a, const Term& b);
  friend Term operator<(const Term& a, const Term& b);
  friend Term operator<=(const Term& a, const Term& b);
  friend Term operator>(const Term& a, const Term& b);
  friend Term operator>=(const Term& a, const Term& b);
  friend Term operator&(const Term& a, const Term& b);
  friend Term operator|(const Term& a, const Term& b);
  Term operator-() const { return Emit("neg"); }
  Term operator~() const { return Emit("bitwise_not"); }

  // The one that it came from. Throws for a constant that came from none.
  Context& context() const;

 private:
  friend class Context;
  friend Term TupleOf(Terms items);
  friend Term ListOf(Terms items);

  Term(Arg arg, Context* context) : arg_(std::move(arg)), context_(context) {}
  static Term Sequence(Arg::Kind kind, Terms items);

  Arg arg_;
  Context* context_ = nullptr;
};

struct Keyword {
  std::string_view name;
  Term value;
};

Term TupleOf(Terms items);
Term ListOf(Terms items);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_TERM_H_
