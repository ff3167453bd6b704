// The built-in storages, the bounds check of a view, and gathering its elements in row-major order.

#include "fxir/ir/tensor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strides.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {
namespace {

using internal::Cat;
using internal::ContiguousStrides;

class MemoryStorage final : public Storage {
 public:
  explicit MemoryStorage(std::vector<std::byte> bytes) : bytes_(std::move(bytes)) {}
  size_t size() const override { return bytes_.size(); }
  bool has_data() const override { return true; }
  const std::byte* data() const override { return bytes_.data(); }

 private:
  void ReadChecked(size_t offset, std::span<std::byte> out) const override {
    std::ranges::copy(std::span(bytes_).subspan(offset, out.size()), out.begin());
  }

  std::vector<std::byte> bytes_;
};

class AbsentStorage final : public Storage {
 public:
  AbsentStorage(size_t size, std::string reason) : size_(size), reason_(std::move(reason)) {}
  size_t size() const override { return size_; }
  bool has_data() const override { return false; }

 private:
  void ReadChecked(size_t /*offset*/, std::span<std::byte> /*out*/) const override {
    throw Error(ErrorCode::kNotFound,
                Cat("the tensor has no data", reason_.empty() ? "" : ": ", reason_));
  }

  size_t size_;
  std::string reason_;
};

// a * b + c, for numbers that describe a tensor.
int64_t MultiplyAdd(int64_t a, int64_t b, int64_t c = 0) {
  int64_t result = 0;
  if (a < 0 || b < 0 || c < 0) {
    throw Error(ErrorCode::kInvalidArgument, "a tensor's size, stride or offset is negative");
  }
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result)) {
    throw Error(ErrorCode::kLimitExceeded, "a tensor's sizes overflow 64 bits");
  }
  return result;
}

// The elements from a tensor's first to its last, for one that has any.
int64_t Extent(const Tensor::Layout& layout) {
  int64_t extent = 1;
  for (size_t d = 0; d < layout.sizes.size(); ++d) {
    extent = MultiplyAdd(layout.sizes[d] - 1, layout.strides[d], extent);
  }
  return extent;
}

}  // namespace

std::vector<int64_t> internal::ContiguousStrides(std::span<const int64_t> sizes) {
  std::vector<int64_t> strides(sizes.size(), 1);
  for (size_t d = sizes.size(); d > 1; --d) {
    strides[d - 2] = MultiplyAdd(strides[d - 1], std::max<int64_t>(sizes[d - 1], 1));
  }
  return strides;
}

std::shared_ptr<const Storage> Storage::FromBytes(std::vector<std::byte> bytes) {
  return std::make_shared<MemoryStorage>(std::move(bytes));
}

std::shared_ptr<const Storage> Storage::Absent(size_t size, std::string reason) {
  return std::make_shared<AbsentStorage>(size, std::move(reason));
}

void Storage::Read(size_t offset, std::span<std::byte> out) const {
  if (offset > size() || out.size() > size() - offset) {
    throw Error(ErrorCode::kInvalidArgument, Cat("cannot read ", out.size(), " bytes at ", offset,
                                                 " from a storage of ", size()));
  }
  ReadChecked(offset, out);
}

Tensor::Tensor(Layout layout, std::shared_ptr<const Storage> storage, Origin origin) {
  int64_t numel = 1;
  for (const int64_t size : layout.sizes) numel = MultiplyAdd(numel, size);
  if (layout.strides.empty()) layout.strides = ContiguousStrides(layout.sizes);
  if (layout.strides.size() != layout.sizes.size()) {
    throw Error(ErrorCode::kInvalidArgument, Cat("a tensor has ", layout.sizes.size(),
                                                 " sizes but ", layout.strides.size(), " strides"));
  }
  const auto item_size = static_cast<int64_t>(ItemSize(layout.dtype));
  MultiplyAdd(numel, item_size);  // A broadcast view may be far larger than its storage.
  const auto needed = static_cast<size_t>(
      numel == 0 ? 0 : MultiplyAdd(MultiplyAdd(Extent(layout), 1, layout.offset), item_size));
  if (storage == nullptr) storage = Storage::Absent(needed);
  if (needed > storage->size()) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("a tensor needs ", needed, " bytes, but its storage has ", storage->size()));
  }
  rep_ = std::make_shared<const Rep>(
      Rep{std::move(layout), numel, std::move(storage), std::move(origin)});
}

std::vector<std::byte> Tensor::ToBytes() const {
  if (numel() == 0) return {};
  const Layout& view = layout();
  const size_t item_size = ItemSize(dtype());
  std::vector<std::byte> stored;
  storage()->Read(0, stored);  // Refuses absent data before anything large is allocated.
  stored.resize(Extent(view) * item_size);
  storage()->Read(view.offset * item_size, stored);
  if (view.strides == ContiguousStrides(view.sizes)) return stored;

  std::vector<std::byte> packed(numel() * item_size);
  std::vector<int64_t> index(view.sizes.size());
  int64_t at = 0;
  for (size_t out = 0; out < packed.size(); out += item_size) {
    std::memcpy(&packed[out], &stored[at * item_size], item_size);
    for (size_t d = index.size(); d-- > 0;) {
      if (++index[d] < view.sizes[d]) {
        at += view.strides[d];
        break;
      }
      at -= (view.sizes[d] - 1) * view.strides[d];
      index[d] = 0;
    }
  }
  return packed;
}

}  // namespace fxir
