// As in torch, numbers, slices and None are applied first, from left to right. After `...` the
// dimensions are counted from the end.

#include "fxir/passes/operators/internal/decompositions/indexed_view.h"

#include <algorithm>
#include <utility>

#include "fxir/ir/internal/records.h"
#include "fxir/passes/operators/internal/bind/resolver.h"
#include "fxir/passes/operators/internal/decompositions/emitter.h"

namespace fxir::internal::lowering {
namespace {

using Kind = Arg::Kind;

// One part of an index, with a list made a tensor and a tensor of one integer a number.
struct IndexPart {
  Term term;
  int64_t dimensions = 1;  // That it consumes.
  int64_t index_rank = 0;  // Of a tensor of indices, and 1 for a mask. Otherwise 0.
};

// Without numbers, a list would give floats.
Term TensorOfList(Context& call, const Arg& list) {
  Arg first = list;
  while (first.is_sequence() && first.size() > 0) first = Arg(first[0]);
  if (!first.is_sequence()) return call.EmitFunction("torch.tensor", {call.Of(list)});
  return call.EmitFunction("torch.tensor", {call.Of(list)}, {{"dtype", DType::kInt64}});
}

IndexPart ReadPart(Context& call, const Arg& part) {
  if (part.is_none() || part.kind() == Kind::kEllipsis) return {call.Of(part), 0};
  if (part.is_int() || part.kind() == Kind::kSlice) return {call.Of(part)};
  if (part.is_bool()) GiveUp("its index has True or False");
  const Term term = part.is_sequence() ? TensorOfList(call, part) : call.Of(part);
  const Value value = ValueOrExample(term);
  if (IsNumber(term)) return {term};
  if (!value.is_tensor()) GiveUp("it is not known what its index holds; record example inputs");
  const auto rank = static_cast<int64_t>(value.tensor().sizes.size());
  const DType dtype = value.tensor().dtype;
  if (dtype == DType::kBool || dtype == DType::kUInt8) {
    if (rank == 0) GiveUp("its index has True or False");
    return {term, rank, 1};
  }
  return rank == 0 ? IndexPart{call.Emit("item.default", {term})} : IndexPart{term, 1, rank};
}

std::vector<IndexPart> ReadIndex(Context& call, const Arg& index) {
  const auto is_number = [](const Arg& item) { return item.is_int() || item.is_bool(); };
  if (!index.is_sequence() ||
      (index.kind() == Kind::kList && std::ranges::all_of(index, is_number))) {
    return {ReadPart(call, index)};
  }
  if (index.kind() == Kind::kList) GiveUp("its index is a list that torch may read as a tuple");
  std::vector<IndexPart> parts;
  for (const Arg& part : index) parts.push_back(ReadPart(call, part));
  return parts;
}

}  // namespace

Value ValueOrExample(const Term& term) {
  Value value = term.value();
  if (value.is_known() || !term.arg().is_node()) return value;
  return RecordedValue(term.arg().as_node()->meta());
}

bool IsNumber(const Term& term) {
  const Value value = ValueOrExample(term);
  if (value.is_known() || !term.arg().is_node()) {
    return inference::AsNumber(value) || inference::IsKind(value, Kind::kComplex);
  }
  const Call maker = term.context().emitter().CallOf(term.arg().as_node());
  return Resolver::BindingOf(maker).result == Structure::kImmutable;
}

IndexedView ApplyIndex(const Term& tensor, const Term& index) {
  Context& call = tensor.context();
  const std::vector<IndexPart> parts = ReadIndex(call, index.arg());
  int64_t ahead = 0;  // The dimensions that this part and the later ones consume.
  for (const IndexPart& part : parts) ahead += part.dimensions;

  IndexedView result{{}, tensor, {}};
  int64_t passed = 0;
  int64_t covered = 0;      // By `indices`.
  int64_t common_rank = 0;  // Of `indices`, once they are broadcast.
  bool is_after_ellipsis = false;
  for (const auto& [term, dimensions, index_rank] : parts) {
    const Arg& part = term.arg();
    const int64_t dim = is_after_ellipsis ? -ahead - (part.is_none() ? 1 : 0) : passed;
    ahead -= dimensions;
    common_rank = std::max(common_rank, index_rank);
    if (part.kind() != Kind::kSlice) result.added_rank += part.is_none() ? 1 : -dimensions;
    if (part.kind() == Kind::kEllipsis) {
      is_after_ellipsis = true;
    } else if (index_rank > 0) {
      const int64_t axis = dim < 0 ? dim + static_cast<int64_t>(result.view.rank()) : dim;
      for (; covered < axis; ++covered) result.indices.emplace_back();
      result.indices.push_back(term);
      covered += dimensions;
      passed += dimensions;
    } else if (part == Slice()) {
      ++passed;
    } else {
      const Term whole = result.view;
      result.parts.push_back({whole, dim, term});
      const bool is_slice = part.kind() == Kind::kSlice;
      const auto bound = [&](size_t i) { return call.Of(part[i]); };
      result.view = part.is_none() ? whole.Emit("unsqueeze.default", {dim})
                    : is_slice     ? whole.Emit("slice.Tensor", {dim, bound(0), bound(1), bound(2)})
                                   : whole.Emit("select.int", {dim, term});
      passed += part.is_none() || is_slice ? 1 : 0;
    }
  }
  result.added_rank += common_rank;
  return result;
}

}  // namespace fxir::internal::lowering
