#include "fxir/passes/operators/internal/evaluation/array.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "fxir/ir/internal/checked.h"

namespace fxir::internal::evaluation {
namespace {

void Expect(bool fits) {
  if (!fits) Decline("an index or a size is out of range");
}

}  // namespace

// A stride is of no use unless there are two elements to step between, and may then be anything.
Array::Array(const Tensor& tensor)
    : tensor_(tensor),
      sizes_(tensor.sizes().begin(), tensor.sizes().end()),
      strides_(sizes_.size(), 0),
      bytes_(const_cast<std::byte*>(tensor.storage()->data())) {
  if (tensor.numel() == 0) return;
  const auto item_size = static_cast<int64_t>(ItemSize(dtype()));
  offset_ = tensor.layout().offset * item_size;
  for (size_t i = 0; i < rank(); ++i) {
    if (sizes_[i] > 1) strides_[i] = tensor.layout().strides[i] * item_size;
  }
}

Array Array::Of(const Tensor& tensor) {
  if (Array array(tensor); array.bytes_ != nullptr) return array;
  return Array(Tensor({.dtype = tensor.dtype(), .sizes = tensor.sizes()},
                      Storage::FromBytes(tensor.ToBytes())));
}

Array Array::New(Tensor::Layout layout) {
  std::vector<std::byte> zeros(Tensor(layout).storage()->size());
  return Array(Tensor(std::move(layout), Storage::FromBytes(std::move(zeros))));
}

Array Array::OfNumber(const Arg& number) {
  const auto holding = [](DType dtype, Element value) {
    Array array = New({.dtype = dtype});
    array.Set({}, value);
    return array;
  };
  if (number.is_bool()) return holding(DType::kBool, number.as_bool());
  if (number.is_int()) return holding(DType::kInt64, number.as_int());
  if (number.is_float()) return holding(DType::kFloat64, number.as_float());
  Decline("it is given neither a tensor nor a real number");
}

int64_t Array::size(size_t axis) const {
  Expect(axis < rank());
  return sizes_[axis];
}

int64_t Array::numel() const {
  Int count = 1;
  for (const int64_t size : sizes_) count *= size;
  return count.get();
}

size_t Array::Axis(int64_t dim) const {
  const auto count = static_cast<int64_t>(rank());
  Expect(dim >= -count && dim < count);
  return static_cast<size_t>(dim < 0 ? dim + count : dim);
}

std::byte* Array::At(const Index& index) const {
  Expect(index.size() == rank());
  int64_t offset = offset_;
  for (size_t i = 0; i < rank(); ++i) {
    Expect(index[i] >= 0 && index[i] < sizes_[i]);
    offset += index[i] * strides_[i];
  }
  return bytes_ + offset;
}

Array Array::Expanded(const Index& sizes) const {
  Expect(sizes.size() >= rank());
  Array view = *this;
  while (view.rank() < sizes.size()) view = view.Unsqueezed(0);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (view.sizes_[i] == sizes[i]) continue;
    Expect(view.sizes_[i] == 1);
    view.sizes_[i] = sizes[i];
    view.strides_[i] = 0;
  }
  return view;
}

Array Array::Narrowed(size_t axis, int64_t start, int64_t length, int64_t step) const {
  Expect(start >= 0 && start <= size(axis) && length >= 0 && step > 0);
  Expect(length == 0 || start + Int(length - 1) * step < size(axis));
  Array view = *this;
  view.sizes_[axis] = length;
  view.offset_ += start * strides_[axis];
  if (length > 1) view.strides_[axis] *= step;
  return view;
}

Array Array::Selected(size_t axis, int64_t position) const {
  Array view = Narrowed(axis, position, 1);
  view.sizes_.erase(view.sizes_.begin() + axis);
  view.strides_.erase(view.strides_.begin() + axis);
  return view;
}

Array Array::Unsqueezed(size_t axis) const {
  Expect(axis <= rank());
  Array view = *this;
  view.sizes_.insert(view.sizes_.begin() + axis, 1);
  view.strides_.insert(view.strides_.begin() + axis, 0);
  return view;
}

Array Array::Flipped(size_t axis) const {
  Array view = *this;
  view.offset_ += (size(axis) - 1) * strides_[axis];
  view.strides_[axis] = -strides_[axis];
  return view;
}

Array Array::WithFirst(std::span<const size_t> axes) const {
  std::vector<size_t> order(axes.begin(), axes.end());
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  Expect(order.size() == rank());
  Array view = *this;
  for (size_t i = 0; i < rank(); ++i) {
    view.sizes_[i] = sizes_[order[i]];
    view.strides_[i] = strides_[order[i]];
  }
  return view;
}

Array Array::Part(const Index& position) const {
  Array view = *this;
  for (const int64_t each : position) view = view.Selected(0, each);
  return view;
}

bool Array::IsContiguous() const {
  Int expected = ItemSize(dtype());
  for (size_t i = rank(); i-- > 0;) {
    if (sizes_[i] > 1 && strides_[i] != expected) return false;
    expected *= sizes_[i];
  }
  return true;
}

Array Array::Reshaped(const Index& sizes) const {
  if (numel() > 0 && !IsContiguous()) {
    const Array copy = New({.dtype = dtype(), .sizes = {sizes_.begin(), sizes_.end()}});
    copy.CopyFrom(*this);
    return copy.Reshaped(sizes);
  }
  Array view = *this;
  view.sizes_ = view.strides_ = sizes;
  Int stride = ItemSize(dtype());
  for (size_t i = sizes.size(); i-- > 0; stride *= sizes[i]) view.strides_[i] = stride.get();
  Expect(view.numel() == numel());
  return view;
}

void Array::Walk(std::span<const Array> arrays,
                 absl::FunctionRef<void(std::span<std::byte* const>)> visit) {
  const Array& first = arrays.front();
  if (first.numel() == 0) return;
  const Index rows(first.sizes_.begin(), first.sizes_.end() - std::min<size_t>(first.rank(), 1));
  const int64_t length = first.rank() > 0 ? first.sizes_.back() : 1;
  std::vector<std::byte*> starts(arrays.size());
  std::vector<std::byte*> places(arrays.size());
  std::vector<int64_t> steps;
  for (const Array& array : arrays) steps.push_back(first.rank() > 0 ? array.strides_.back() : 0);
  ForEachIndex(rows, [&](Index row) {
    row.resize(first.rank(), 0);
    for (size_t k = 0; k < arrays.size(); ++k) starts[k] = arrays[k].At(row);
    for (int64_t i = 0; i < length; ++i) {
      for (size_t k = 0; k < arrays.size(); ++k) places[k] = starts[k] + i * steps[k];
      visit(places);
    }
  });
}

void Array::CopyFrom(const Array& source) const {
  if (source.dtype() != dtype()) {
    return Map({&source, 1}, [](std::span<const Element> each) { return each[0]; });
  }
  const Array from = source.Expanded(sizes_);
  const size_t item_size = ItemSize(dtype());
  if (numel() > 0 && IsContiguous() && from.IsContiguous()) {
    std::memcpy(bytes_ + offset_, from.bytes_ + from.offset_, numel() * item_size);
    return;
  }
  const Array both[] = {*this, from};
  Walk(both, [&](std::span<std::byte* const> at) { std::memcpy(at[0], at[1], item_size); });
}

void Array::Map(std::span<const Array> sources,
                absl::FunctionRef<Element(std::span<const Element>)> compute) const {
  std::vector<Array> arrays = {*this};
  for (const Array& source : sources) arrays.push_back(source.Expanded(sizes_));
  std::vector<Element> elements(sources.size());
  Walk(arrays, [&](std::span<std::byte* const> at) {
    for (size_t i = 0; i < sources.size(); ++i) {
      elements[i] = Element::Load(at[i + 1], sources[i].dtype());
    }
    compute(elements).Store(at[0], dtype());
  });
}

void Array::ForEach(absl::FunctionRef<void(Element)> visit) const {
  Walk({this, 1}, [&](std::span<std::byte* const> at) { visit(Element::Load(at[0], dtype())); });
}

void ForEachIndex(const Index& sizes, absl::FunctionRef<void(const Index&)> visit) {
  if (std::ranges::count(sizes, 0) > 0) return;
  Index index(sizes.size(), 0);
  for (bool has_next = true; has_next;) {
    visit(index);
    size_t axis = sizes.size();
    while (axis > 0 && ++index[axis - 1] == sizes[axis - 1]) index[--axis] = 0;
    has_next = axis > 0;
  }
}

}  // namespace fxir::internal::evaluation
