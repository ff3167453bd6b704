#include "fxir/passes/operators/internal/decompositions/term.h"

#include <variant>

#include "fxir/passes/operators/internal/decompositions/common.h"

namespace fxir::internal::lowering {
namespace {

Arg SizeArg(const Dim& size) {
  if (size.is_int()) return size.as_int().get();
  if (!size.is_known()) GiveUp("it needs a size or stride that is not known");
  return SymbolicNumber{NumberType::kInt, size.ToExpr()};
}

template <typename Numbers>
Arg SizeList(const Numbers& numbers) {
  absl::InlinedVector<Arg, 8> items;
  for (const auto& number : numbers) items.push_back(SizeArg(number));
  return List(std::span<const Arg>(items));
}

// `mirrored` is the operator that gives the same with the operands exchanged.
Term Binary(std::string_view name, std::string_view mirrored, const Term& a, const Term& b) {
  return a.is_tensor() ? a.Emit(name, {b}) : b.Emit(mirrored, {a});
}

}  // namespace

Term::Term(const Dim& size) : arg_(SizeArg(size)) {}
Term::Term(const Sizes& sizes) : arg_(SizeList(sizes)) {}
Term::Term(const Ints& numbers) : arg_(SizeList(numbers)) {}
Term::Term(const Axes& axes) : arg_(SizeList(axes)) {}
Term::Term(const std::vector<Term>& items) : Term(ListOf(items)) {}

Term Term::Sequence(Arg::Kind kind, Terms items) {
  absl::InlinedVector<Arg, 8> args;
  Context* context = nullptr;
  for (const Term& item : items) {
    args.push_back(item.arg_);
    if (item.context_ != nullptr) context = item.context_;
  }
  return {Arg::Container(kind, args), context};
}

Term TupleOf(Terms items) { return Term::Sequence(Arg::Kind::kTuple, items); }
Term ListOf(Terms items) { return Term::Sequence(Arg::Kind::kList, items); }

Context& Term::context() const {
  if (context_ == nullptr) GiveUp("it is given a constant for a tensor");
  return *context_;
}

Value Term::value() const {
  return arg_.node_count() == 0 ? inference::ValueOf(arg_) : context().ValueOf(arg_);
}

bool Term::is_tensor() const {
  if (!arg_.is_node()) return arg_.kind() == Arg::Kind::kTensor;
  const Value known = value();
  if (!known.is_known()) GiveUp();
  return known.is_tensor();
}

bool Term::Is(double number) const {
  const Value known = value();
  return inference::AsNumber(known) && !inference::IsSymbolic(known) && as_double() == number;
}

double Term::as_double() const {
  const Expr expr = inference::NumberOf(value()).expr;
  if (expr.kind() >= Expr::Kind::kSymbol) GiveUp("it needs a plain number for ", expr.ToString());
  return std::visit([](auto number) { return static_cast<double>(number); }, expr.number());
}

Dim Term::as_size() const { return inference::DimOf(value()); }
const Shape& Term::shape() const { return context().ShapeOf(value()); }

Term Term::Emit(std::string_view name, Terms rest) const { return Emit(name, rest, {}); }

Term Term::Emit(std::string_view name, Terms rest, Keywords keywords) const {
  std::vector<Term> args;
  args.reserve(rest.size() + 1);
  args.push_back(*this);
  args.insert(args.end(), rest.begin(), rest.end());
  return context().Emit(name, args, keywords);
}

Term Term::operator[](size_t index) const {
  if (arg_.is_sequence()) return {arg_[index], context_};
  // A size is made from what the tensors have, so that the tuple can go.
  const Value known = value();
  if (index < known.items().size() && known.items()[index].is_scalar() &&
      !inference::HasTensor(known)) {
    return {known.items()[index].scalar(), context_};
  }
  return context().EmitFunction("operator.getitem", {*this, index});
}

std::vector<Term> Term::items() const {
  const size_t count = arg_.is_sequence() ? arg_.size() : inference::ItemsOf(value()).size();
  std::vector<Term> all;
  all.reserve(count);
  for (size_t i = 0; i < count; ++i) all.push_back((*this)[i]);
  return all;
}

Term operator+(const Term& a, const Term& b) { return Binary("add", "add", a, b); }
Term operator*(const Term& a, const Term& b) { return Binary("mul", "mul", a, b); }
Term operator<(const Term& a, const Term& b) { return Binary("lt", "gt", a, b); }
Term operator<=(const Term& a, const Term& b) { return Binary("le", "ge", a, b); }
Term operator>(const Term& a, const Term& b) { return Binary("gt", "lt", a, b); }
Term operator>=(const Term& a, const Term& b) { return Binary("ge", "le", a, b); }
Term operator&(const Term& a, const Term& b) { return Binary("bitwise_and", "bitwise_and", a, b); }
Term operator|(const Term& a, const Term& b) { return Binary("bitwise_or", "bitwise_or", a, b); }
Term Eq(const Term& a, const Term& b) { return Binary("eq", "eq", a, b); }
Term Ne(const Term& a, const Term& b) { return Binary("ne", "ne", a, b); }

// These two take a number on either side.
Term operator-(const Term& a, const Term& b) {
  return (a.is_tensor() ? a : b).context().Emit("sub.Tensor", {a, b});
}
Term operator/(const Term& a, const Term& b) {
  return (a.is_tensor() ? a : b).context().Emit("div.Tensor", {a, b});
}

}  // namespace fxir::internal::lowering
