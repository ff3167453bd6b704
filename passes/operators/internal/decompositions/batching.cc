#include "fxir/passes/operators/internal/decompositions/batching.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"
#include "fxir/passes/operators/internal/decompositions/views.h"
#include "fxir/passes/operators/internal/schema/signature.h"

namespace fxir::internal::lowering {
namespace {

using Change = std::function<Term(const Term&)>;

// The same call, with `change` applied to each tensor, and with `changed` arguments.
Term Again(Context& call, const Change& change, std::vector<Keyword> changed = {}) {
  for (size_t i = 0; i < call.call().num_args(); ++i) {
    const Arg mapped = call[i].arg().MapNodes([&](Node* node) -> Arg {
      return call.Of(node).is_tensor() ? change(call.Of(node)) : call.Of(node);
    });
    if (mapped != call[i].arg()) changed.push_back({call.call().arg_name(i), call.Of(mapped)});
  }
  return call.Forward(Cat(call.name(), ".", call.overload()), changed);
}

// So that it broadcasts against a batch of members with `rank` dimensions.
Term Aligned(const Batch& batch, const Term& x, size_t rank) {
  if (!batch.Has(x)) return x;
  Term whole = batch.Whole(x);
  while (whole.rank() < rank + 1) whole = Unsqueeze(whole, 1);
  return whole;
}

Sizes SizesOfAll(const Context& call, const Batch& batch) {
  return Join({batch.size}, call.result().sizes);
}

// A member without dimensions yields to other operands' dtypes, but a batch of them would not.
Term Elementwise(Context& call, const Batch& batch) {
  std::vector<Value> tensors;
  for (const Shape& tensor : call.AllTensors()) tensors.push_back(tensor);
  const DType common = inference::ResultType(tensors);
  return Again(call, [&](const Term& x) {
    const Term aligned = Aligned(batch, x, call.result().rank());
    return x.rank() == 0 && x.dtype() != DType::kBool ? Cast(aligned, common) : aligned;
  });
}

Term Resized(Context& call, const Batch& batch) {
  return Reshape(batch.Whole(call[0]), SizesOfAll(call, batch));
}

Term Expanded(Context& call, const Batch& batch) {
  return Expand(Aligned(batch, call[0], call.result().rank()), SizesOfAll(call, batch));
}

Term Copied(Context& call, const Batch& batch) {
  return batch.Whole(call[0]).Emit("copy", {Aligned(batch, call[1], call.result().rank())});
}

Term Permuted(Context& call, const Batch& batch) {
  Axes order = {0};
  for (const Int dim : call.Numbers(1)) order.push_back(call[0].shape().Axis(dim) + 1);
  return Permute(batch.Whole(call[0]), order);
}

Term Multiplied(Context& call, const Batch& batch) {
  const size_t rank = call.result().rank();
  if (call.name() != "addmm") {
    return call.Emit("matmul", {Aligned(batch, call[0], rank), Aligned(batch, call[1], rank)});
  }
  const auto stacked = [&](int i) { return batch.Whole(call[i]); };
  return call.Forward(
      "baddbmm.default",
      {{"self", Aligned(batch, call[0], rank)}, {"batch1", stacked(1)}, {"batch2", stacked(2)}});
}

// For an operator that works along its `dim` or `dims`, and on all where it is given none.
Term AlongDims(Context& call, const Batch& batch) {
  const std::string_view name = call.Takes("dims") ? "dims" : "dim";
  const bool is_list = call[name].is_none() || call[name].arg().is_sequence();
  if (!call.Takes(name) || (call.IsTensor(0) && call[0].rank() == 0)) return {};
  Ints dims = call.Numbers(name);
  if (dims.empty() && call.name() != "sum" && call.name() != "mean") return {};
  for (size_t axis = 0; call.Numbers(name).empty() && axis < call[0].rank(); ++axis) {
    dims.push_back(axis);
  }
  for (Int& dim : dims) dim += dim < 0 ? 0 : 1;
  return Again(call, [&](const Term& x) { return batch.Whole(x); },
               {{name, is_list ? Term(dims) : Term(dims[0])}});
}

// With the indexed dimensions first, the batch is just one more of them.
Term Indexed(Context& call, const Batch& batch) {
  const std::vector<Term> given = call["indices"].items();
  Axes indexed;
  Axes others;
  size_t rank = 0;  // Of the indices, once they are broadcast.
  for (const size_t axis : AllAxes(call[0].rank())) {
    const bool has_index = axis < given.size() && !given[axis].is_none();
    (has_index ? indexed : others).push_back(axis + 1);
    if (has_index && ItemSize(given[axis].dtype()) == 1) return {};  // A mask.
    if (has_index) rank = std::max(rank, given[axis].rank());
  }
  if (indexed.empty()) return {};
  Axes order = {0};
  std::vector<Term> indices = {Along(Arange(call[0], 0, batch.size), 0, rank + 1)};
  for (const size_t axis : indexed) indices.push_back(Aligned(batch, given[axis - 1], rank));
  order.insert(order.end(), indexed.begin(), indexed.end());
  order.insert(order.end(), others.begin(), others.end());
  const Term x = Permute(batch.Whole(call[0]), order);

  // In a member, the indices' dimensions follow `before` others if the indexed ones are adjacent.
  const bool are_adjacent = indexed.back() - indexed.front() + 1 == indexed.size();
  const size_t before = are_adjacent ? indexed.front() - 1 : 0;
  Axes placed = AllAxes(1 + rank + others.size());
  std::rotate(placed.begin() + 1, placed.begin() + 1 + rank, placed.begin() + 1 + rank + before);
  if (!call.Takes("values")) return Permute(x.Emit("index.Tensor", {ListOf(indices)}), placed);

  Term values = batch.Whole(call["values"]);
  while (values.rank() < placed.size()) values = Unsqueeze(values, 1);
  values = Permute(values, InverseOrder(placed));
  return Permute(x.Emit("index_put", {ListOf(indices), values, call["accumulate"]}),
                 InverseOrder(order));
}

Term OneByOne(Context& call, const Batch& batch) {
  constexpr int kMostMembers = 16;
  const bool is_few =
      batch.size.is_int() && batch.size.as_int() > 0 && batch.size.as_int() <= kMostMembers;
  if (!is_few || !call.result_value().is_tensor() || call.overload().empty() ||
      call.Takes("storage_offset")) {
    GiveUp("'", call.call().node()->name(), "' within it has no form for a batch");
  }
  std::vector<Term> results;
  for (Int i = 0; i < batch.size.as_int(); i += 1) {
    results.push_back(Again(
        call, [&](const Term& x) { return batch.Has(x) ? Select(batch.Whole(x), 0, i) : x; }));
  }
  return call.Emit("stack", {ListOf(results)});
}

}  // namespace

Term Batch::Whole(const Term& x) const {
  if (Has(x)) return x.context().Of(wholes.at(x.arg().as_node()));
  return Expand(Unsqueeze(x, 0), Join({size}, x.sizes()));
}

Term OnBatches(Context& call, const Batch& batch) {
  // A rule gives None for a call that it cannot take.
  static constexpr std::pair<std::string_view, Term (*)(Context&, const Batch&)> kRules[] = {
      {"where _to_copy clone alias detach full_like", Elementwise},
      {"view unsqueeze squeeze", Resized},
      {"expand", Expanded},
      {"copy", Copied},
      {"permute", Permuted},
      {"mm bmm addmm", Multiplied},
      {"index index_put", Indexed},
      {"slice select cat split_with_sizes flip sym_size sum mean amax amin any max min argmax "
       "argmin "
       "prod var cumsum _softmax _log_softmax sort topk gather scatter scatter_add scatter_reduce "
       "slice_scatter select_scatter",
       AlongDims}};
  if (call.name() == "getitem") return batch.Whole(call[0])[call.Number(1).get()];
  if (call.call().effects().checks && call.call().has(Trait::kReadsMetadata)) return {};
  if (call.call().has(Trait::kPointwise)) return Elementwise(call, batch);
  for (const auto& [names, rule] : kRules) {
    if (std::ranges::count(SplitList(names, ' '), call.name()) == 0) continue;
    if (const Term result = rule(call, batch); !result.is_none()) return result;
  }
  return OneByOne(call, batch);
}

}  // namespace fxir::internal::lowering
