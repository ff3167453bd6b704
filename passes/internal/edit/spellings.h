// Families of calls that the operator table keeps apart, though they say the same: the casts, and
// the ways to ask a tensor for its sizes.

#ifndef FXIR_PASSES_INTERNAL_EDIT_SPELLINGS_H_
#define FXIR_PASSES_INTERNAL_EDIT_SPELLINGS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "fxir/passes/internal/edit/sweep_state.h"

namespace fxir::internal {

// What a cast may change.
enum class Property : uint8_t { kDType, kDevice };
inline constexpr Property kProperties[] = {Property::kDType, Property::kDevice};

// The name of the attribute, and of the parameter, that holds it.
inline std::string_view NameOf(Property property) {
  return property == Property::kDType ? "dtype" : "device";
}

// `x.shape[0]`, `x.size(0)`, `x.size()[0]` and `sym_size(x, 0)` are all {"size", x, 0}.
struct Query {
  std::string_view what;  // "size", "dim", "numel", "dtype"...
  Node* tensor;
  Arg dim{};              // None for all of them.
  Node* whole = nullptr;  // The `x.shape` of `x.shape[0]`.

  std::optional<Property> property() const {
    if (what == "dtype") return Property::kDType;
    return what == "device" ? std::optional(Property::kDevice) : std::nullopt;
  }
  bool reads_only_sizes() const { return what == "size" || what == "dim" || what == "numel"; }
};
std::optional<Query> ReadQuery(SweepState& sweep, const Node* node);

// A cast that asks for a dtype or a device and nothing else, such as a copy or a memory format.
struct Cast {
  Node* input;
  Arg dtype{};
  Arg device{};
  // The tensor of `x.type_as(other)`. In `x.to(other)` it may turn out to be a dtype or a device.
  Node* other = nullptr;

  const Arg& operator[](Property property) const {
    return property == Property::kDType ? dtype : device;
  }
};
std::optional<Cast> ReadCast(SweepState& sweep, const Node* node);

// The tensor whose sizes, dtype or device `node` asserts, as export does ahead of each cast. Null
// for any other node.
Node* AssertedTensor(SweepState& sweep, const Node* node);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_EDIT_SPELLINGS_H_
