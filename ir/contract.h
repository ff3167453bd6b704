// What a graph's callers promise of its inputs. See docs/contract.md.

#ifndef FXIR_IR_CONTRACT_H_
#define FXIR_IR_CONTRACT_H_

#include <cstdint>

#include "fxir/ir/value.h"

namespace fxir {

// What holds for a placeholder in every call. A pass may rely on this, whereas the node's recorded
// value is only an example. A symbol stands for one number throughout a graph's contracts, and may
// be any that its bounds allow. An immutable handle; copying is O(1).
class InputContract {
 public:
  // How much of a tensor is promised. Each includes those before it.
  enum class Level : uint8_t {
    kSizes,  // With the rank and dtype.
    kStrides,
    kOffset,
  };

  InputContract() = default;  // Promises nothing.

  // Keeps of `value` what `level` covers and `value` knows. Throws unless it is a tensor, a plain
  // or symbolic number, or unknown.
  InputContract(const Value& value, Level level);

  bool promises_anything() const { return value_.is_known(); }
  Level level() const { return level_; }

  // Unknown if nothing is promised. A tensor has strides only from kStrides on, and its offset
  // means something only at kOffset. The device, which is empty here, and requires_grad are never
  // promised.
  const Value& value() const { return value_; }

  friend bool operator==(const InputContract&, const InputContract&) = default;

 private:
  Value value_;
  Level level_ = Level::kSizes;
};

}  // namespace fxir

#endif  // FXIR_IR_CONTRACT_H_
