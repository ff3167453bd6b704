// Weights. A tensor is a view of a storage, so tied and viewed weights stay so.

#ifndef FXIR_IR_TENSOR_H_
#define FXIR_IR_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fxir/ir/dtype.h"
#include "fxir/ir/opaque.h"

namespace fxir {

// Bytes that fxir reads and never writes. They may live in memory, in a file, in a torch tensor
// on any device, or nowhere: every analysis works without them.
class Storage {
 public:
  static std::shared_ptr<const Storage> FromBytes(std::vector<std::byte> bytes);

  // A storage with a size and no data. `reason` ends the error that reading it gives.
  static std::shared_ptr<const Storage> Absent(size_t size, std::string reason = {});

  virtual ~Storage() = default;

  virtual size_t size() const = 0;
  virtual bool has_data() const = 0;

  // The bytes where they lie, for as long as the storage lives. Null unless they are in this
  // process's memory or mapped into it; Read still gives them then.
  virtual const std::byte* data() const { return nullptr; }

  // Copies `out.size()` bytes, from `offset` on. Throws if they are absent or out of bounds.
  void Read(size_t offset, std::span<std::byte> out) const;

 private:
  // Called with a range that is within bounds.
  virtual void ReadChecked(size_t offset, std::span<std::byte> out) const = 0;
};

// An immutable handle. Copies of a handle are the same tensor, as two names for one Python
// object are; that is what equality means here.
class Tensor {
 public:
  struct Layout {
    DType dtype = DType::kFloat32;
    std::vector<int64_t> sizes{};
    std::vector<int64_t> strides{};  // In elements. Left empty, they are made contiguous.
    int64_t offset = 0;              // In elements.
    std::string device = "cpu";
    bool requires_grad = false;

    friend bool operator==(const Layout&, const Layout&) = default;
  };

  // A null `storage` stands for an absent one that just fits. Throws if a size is negative or
  // overflows, or if the view leaves the storage.
  explicit Tensor(Layout layout, std::shared_ptr<const Storage> storage = nullptr,
                  Origin origin = nullptr);

  // A contiguous tensor of `values`; the strides and offset of `layout` are ignored. Each is
  // rounded to the nearest of `layout.dtype`, ties to even. Integers saturate, and take NaN for 0;
  // a bool is whether the value is not 0. Supports bool, the 8 to 64 bit integers and the 16 to 64
  // bit floats.
  static Tensor FromValues(Layout layout, std::span<const double> values);

  const Layout& layout() const { return rep_->layout; }
  DType dtype() const { return layout().dtype; }
  const std::vector<int64_t>& sizes() const { return layout().sizes; }
  int64_t numel() const { return rep_->numel; }
  const std::shared_ptr<const Storage>& storage() const { return rep_->storage; }
  bool has_data() const { return storage()->has_data(); }
  const Origin& origin() const { return rep_->origin; }

  // The elements in row-major order. Both throw if the data is absent; ToValues also for a dtype
  // that FromValues does not support.
  std::vector<std::byte> ToBytes() const;
  std::vector<double> ToValues() const;

  const void* identity() const { return rep_.get(); }
  friend bool operator==(const Tensor& a, const Tensor& b) { return a.rep_ == b.rep_; }

 private:
  struct Rep {
    Layout layout;
    int64_t numel;
    std::shared_ptr<const Storage> storage;
    Origin origin;
  };

  std::shared_ptr<const Rep> rep_;
};

}  // namespace fxir

#endif  // FXIR_IR_TENSOR_H_
