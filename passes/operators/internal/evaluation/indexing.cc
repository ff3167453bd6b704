// Evaluates the operators that pick elements by index, or replace them in a copy.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "fxir/passes/operators/internal/evaluation/context.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::evaluation {
namespace {

// Small indices can broadcast to any number of them.
constexpr int64_t kMaxParts = int64_t{1} << 24;

Array IndicesOf(const Arg& constant) {
  Array indices = Context::ArrayOf(constant);
  if (indices.dtype() != DType::kInt64 && indices.dtype() != DType::kInt32) {
    Decline("it is indexed by a mask");
  }
  return indices;
}

// `tensor[indices]`, for a list with a tensor or None for each of the first dimensions.
class AdvancedIndex {
 public:
  explicit AdvancedIndex(const Arg& indices) {
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      if (indices[axis].is_none()) continue;
      axes_.push_back(axis);
      const Index sizes = pickers_.emplace_back(IndicesOf(indices[axis])).sizes();
      if (sizes.size() > sizes_.size())
        sizes_.insert(sizes_.begin(), sizes.size() - sizes_.size(), 1);
      for (size_t i = 0; i < sizes.size(); ++i) {
        if (sizes[i] != 1) sizes_[sizes_.size() - sizes.size() + i] = sizes[i];
      }
    }
    if (axes_.empty()) Decline("it is given no index");
    for (Array& picker : pickers_) picker = picker.Expanded(sizes_);
  }

  Index SizesOfSelection(const Array& tensor) const {
    Index sizes = tensor.WithFirst(axes_).sizes();
    sizes.erase(sizes.begin(), sizes.begin() + axes_.size());
    sizes.insert(sizes.begin() + place(), sizes_.begin(), sizes_.end());
    return sizes;
  }

  // Visits each part of `tensor` that is picked, and the part of the selection that it becomes.
  void ForEachPart(const Array& tensor, const Array& selection,
                   absl::FunctionRef<void(const Array&, const Array&)> visit) const {
    if (pickers_[0].numel() > kMaxParts || selection.numel() > kMaxParts + tensor.numel()) {
      Decline("it picks too many elements to compute without torch");
    }
    std::vector<size_t> new_axes(sizes_.size());
    std::iota(new_axes.begin(), new_axes.end(), place());
    const Array from = tensor.WithFirst(axes_);
    const Array to = selection.WithFirst(new_axes);
    ForEachIndex(sizes_, [&](const Index& at) {
      Index position;
      for (const Array& picker : pickers_) {
        const int64_t index = picker.Get(at).integer();
        position.push_back(index < 0 ? index + from.size(position.size()) : index);
      }
      visit(from.Part(position), to.Part(at));
    });
  }

 private:
  // The indices' dimensions replace those that they index if these are adjacent, and else go first.
  size_t place() const { return axes_.back() - axes_[0] + 1 == axes_.size() ? axes_[0] : 0; }

  std::vector<size_t> axes_;
  std::vector<Array> pickers_;
  Index sizes_;  // To which the pickers broadcast.
};

Arg Pick(const Context& call, const Arg& indices) {
  const Array result = call.Output();
  AdvancedIndex(indices).ForEachPart(call.Input(), result,
                                     [](const Array& from, const Array& to) { to.CopyFrom(from); });
  return result;
}

Array CopyOfFirst(const Context& call) {
  Array result = call.Output();
  result.CopyFrom(call.Input());
  return result;
}

}  // namespace

Arg Embedding(Context& call) {
  const Array result = call.Output();
  const Array weight = call.Input("weight");
  const Array indices = IndicesOf(call.Get("indices"));
  ForEachIndex(indices.sizes(), [&](const Index& at) {
    result.Part(at).CopyFrom(weight.Selected(0, indices.Get(at).integer()));
  });
  return result;
}

Arg Gather(Context& call) {
  const Array result = call.Output().AtLeast1d();
  if (result.numel() == 0) return result;
  const Array input = call.Input().AtLeast1d();
  const Array indices = IndicesOf(call.Get("index")).AtLeast1d();
  const size_t axis = indices.Axis(call.Integer("dim"));
  ForEachIndex(indices.sizes(), [&](const Index& at) {
    Index from = at;
    from[axis] = indices.Get(at).integer();
    result.Set(at, input.Get(from));
  });
  return result;
}

Arg GetItem(Context& call) {
  const Arg container = call.Get(0);
  const Arg index = call.Get(1);
  if (container.is_sequence() && index.is_int()) {
    const auto count = static_cast<int64_t>(container.size());
    return container[index.as_int() + (index.as_int() < 0 ? count : 0)];
  }
  if (container.kind() != Arg::Kind::kTensor) Decline("it takes a part of a container");
  if (call.needs_no_data()) return call.AsView();
  const Arg indices = index.kind() == Arg::Kind::kTuple ? index : Tuple{index};
  if (std::ranges::any_of(indices,
                          [](const Arg& each) { return each.kind() != Arg::Kind::kTensor; })) {
    Decline("it mixes tensors with other indices");
  }
  return Pick(call, indices);
}

Arg IndexTensor(Context& call) { return Pick(call, call.Get("indices")); }

Arg IndexPut(Context& call) {
  const Array result = CopyOfFirst(call);
  const AdvancedIndex index(call.Get("indices"));
  const Index sizes = index.SizesOfSelection(result);
  Array values = call.Input("values");
  while (values.rank() > sizes.size() && values.size(0) == 1) values = values.Selected(0, 0);
  const bool accumulates = call.Integer("accumulate") != 0;
  index.ForEachPart(result, values.Expanded(sizes), [&](const Array& part, const Array& value) {
    if (!accumulates) return part.CopyFrom(value);
    part.Map(std::vector{part, value}, [](std::span<const Element> x) { return x[0] + x[1]; });
  });
  return result;
}

Arg IndexSelect(Context& call) {
  const Array result = call.Output().AtLeast1d();
  const Array input = call.Input().AtLeast1d();
  const size_t axis = input.Axis(call.Integer("dim"));
  int64_t position = 0;
  IndicesOf(call.Get("index")).ForEach([&](Element index) {
    result.Selected(axis, position++).CopyFrom(input.Selected(axis, index.integer()));
  });
  return result;
}

Arg Item(Context& call) {
  const Array input = call.Input();
  const Element item = input.Reshaped({}).Get();
  if (input.dtype() == DType::kBool) return item != 0;
  return item.is_real() ? Arg(item.real()) : Arg(item.integer());
}

Arg Scatter(Context& call) {
  if (call.Has("reduce")) Decline("it reduces as it scatters");
  const Array result = CopyOfFirst(call).AtLeast1d();
  const Array indices = IndicesOf(call.Get("index")).AtLeast1d();
  if (indices.numel() == 0) return result;
  Array values = call.Input(call.Has("src") ? "src" : "value");
  if (values.rank() == 0) values = values.Expanded(indices.sizes());
  const size_t axis = indices.Axis(call.Integer("dim"));
  ForEachIndex(indices.sizes(), [&](const Index& at) {
    Index to = at;
    to[axis] = indices.Get(at).integer();
    result.Set(to, values.Get(at));
  });
  return result;
}

Arg SelectScatter(Context& call) {
  const Array result = CopyOfFirst(call);
  const size_t axis = result.Axis(call.Integer("dim"));
  const int64_t index = call.Integer("index");
  result.Selected(axis, index < 0 ? index + result.size(axis) : index).CopyFrom(call.Input("src"));
  return result;
}

Arg SliceScatter(Context& call) {
  const Array result = CopyOfFirst(call);
  const Array source = call.Input("src");
  const size_t axis = result.Axis(call.Integer("dim"));
  const int64_t size = result.size(axis);
  const int64_t start = call.Integer("start");
  result
      .Narrowed(axis, std::clamp<int64_t>(start < 0 ? start + size : start, 0, size),
                source.size(axis), call.Integer("step", 1))
      .CopyFrom(source);
  return result;
}

}  // namespace fxir::internal::evaluation
