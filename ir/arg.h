// An argument: a node, a constant, or a container of both.

#ifndef FXIR_IR_ARG_H_
#define FXIR_IR_ARG_H_

#include <bit>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/dtype.h"
#include "fxir/ir/expr.h"
#include "fxir/ir/opaque.h"
#include "fxir/ir/reference.h"
#include "fxir/ir/tensor.h"

namespace fxir {

class Node;

namespace internal {
struct ArgRep;
struct ArgAccess;
}  // namespace internal

// An immutable value of 16 bytes; copying is O(1). Most kinds convert implicitly:
//
//   graph.CallFunction("torch.sum", {x, List{0, -1}}, {{"dtype", DType::kFloat64}});
//
// Constants compare by kind and bits: 1, 1.0 and True differ, as do 0.0 and -0.0; NaN equals
// itself. Nodes, tensors and opaque handles compare by identity.
class Arg {
 public:
  enum class Kind : uint8_t {
    kNone,
    kNode,
    kBool,
    kInt,
    kFloat,
    kEllipsis,
    kDType,
    // With text().
    kString,  // UTF-8.
    kBytes,
    kBigInt,        // Decimal digits of an integer past 64 bits.
    kDevice,        // "cuda:0"
    kLayout,        // "strided"
    kMemoryFormat,  // "channels_last"
    // With reference().
    kFunction,  // A function, an operator, or any other object that has an importable name.
    kClass,
    kEnum,  // reference() is the class, text() the member.
    // With items.
    kTuple,
    kSize,  // torch.Size
    kList,
    kNamedTuple,  // reference() is the class.
    kDict,        // The items are key, value, key, value...
    kSlice,       // start, stop, step
    kRange,       // start, stop, step
    kObject,      // Any other object as data: reference() is its class, the items its state.
    // With an accessor of their own.
    kComplex,
    kTensor,
    kSymbolic,
    kOpaque,
  };

  Arg() = default;  // None
  Arg(std::nullptr_t) {}
  Arg(Node* node) : kind_(Kind::kNode), bits_(std::bit_cast<uintptr_t>(node)) {}
  template <std::same_as<bool> T>
  Arg(T value) : kind_(Kind::kBool), bits_(value ? 1 : 0) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Arg(T value) : kind_(Kind::kInt), bits_(static_cast<uint64_t>(value)) {
    if (std::cmp_greater(+value, INT64_MAX)) *this = BigInt(std::to_string(value));
  }
  Arg(double value) : kind_(Kind::kFloat), bits_(std::bit_cast<uint64_t>(value)) {}
  Arg(DType dtype) : kind_(Kind::kDType), bits_(static_cast<uint64_t>(dtype)) {}
  Arg(std::string_view text);
  Arg(const char* text) : Arg(std::string_view(text)) {}
  Arg(const std::string& text) : Arg(std::string_view(text)) {}
  Arg(std::complex<double> value);
  Arg(Tensor tensor);
  Arg(SymbolicNumber number);
  Arg(OpaquePtr handle);

  // See also Tuple, List, Dict and Slice below. Containers throw past the bounds of limits.h.
  static Arg Ellipsis();
  static Arg Bytes(std::string_view bytes);
  static Arg BigInt(std::string_view decimal);  // A kInt where it fits.
  static Arg Device(std::string_view name);
  static Arg Layout(std::string_view name);
  static Arg MemoryFormat(std::string_view name);
  static Arg Function(const Reference& name);
  static Arg Class(const Reference& name);
  static Arg Enum(const Reference& type, std::string_view member);
  static Arg Size(std::span<const Arg> items);
  static Arg NamedTuple(const Reference& type, std::span<const Arg> items);
  static Arg Range(Arg start, Arg stop, Arg step = 1);
  static Arg Object(const Reference& type, std::span<const Arg> state);

  // Any kind that has items, for readers. Checks that they suit the kind.
  static Arg Container(Kind kind, std::span<const Arg> items, const Reference& type = {});

  Arg(const Arg& other) : kind_(other.kind_), hole_(other.hole_), bits_(other.bits_) {
    if (is_shared()) Retain(bits_);
  }
  Arg(Arg&& other) noexcept
      : kind_(std::exchange(other.kind_, Kind::kNone)),
        hole_(other.hole_),
        bits_(std::exchange(other.bits_, 0)) {}
  Arg& operator=(Arg other) noexcept {
    std::swap(kind_, other.kind_);
    std::swap(hole_, other.hole_);
    std::swap(bits_, other.bits_);
    return *this;
  }
  ~Arg() {
    if (is_shared()) Release(bits_);
  }

  Kind kind() const { return kind_; }
  bool is_none() const { return kind_ == Kind::kNone; }
  bool is_node() const { return kind_ == Kind::kNode; }
  bool is_bool() const { return kind_ == Kind::kBool; }
  bool is_int() const { return kind_ == Kind::kInt; }
  bool is_float() const { return kind_ == Kind::kFloat; }
  bool is_string() const { return kind_ == Kind::kString; }
  bool is_container() const { return kind_ >= Kind::kTuple && kind_ <= Kind::kObject; }
  // A tuple, torch.Size, list or named tuple.
  bool is_sequence() const { return kind_ >= Kind::kTuple && kind_ <= Kind::kNamedTuple; }

  // Each accessor throws on a kind that lacks it.
  Node* as_node() const { return std::bit_cast<Node*>(static_cast<uintptr_t>(Bits(Kind::kNode))); }
  bool as_bool() const { return Bits(Kind::kBool) != 0; }
  int64_t as_int() const { return static_cast<int64_t>(Bits(Kind::kInt)); }
  double as_float() const { return std::bit_cast<double>(Bits(Kind::kFloat)); }
  DType as_dtype() const { return static_cast<DType>(Bits(Kind::kDType)); }
  std::complex<double> as_complex() const;
  const Tensor& as_tensor() const;
  const SymbolicNumber& as_symbolic() const;
  const OpaquePtr& as_opaque() const;
  std::string_view text() const;
  const Reference& reference() const;

  // A container is a range of its items; any other kind is an empty one.
  size_t size() const;
  const Arg* begin() const;
  const Arg* end() const { return begin() + size(); }
  Arg operator[](size_t index) const;  // Throws if out of range.

  // How often a node occurs in here, at any depth. O(1).
  size_t node_count() const;
  // Whether an opaque handle does. O(1).
  bool has_opaque() const;

  // A copy with `map` applied to each node, depth first: FX's map_arg.
  Arg MapNodes(const std::function<Arg(Node*)>& map) const;

  // O(1). It tells constants apart, but not one node from another.
  size_t Hash() const;
  friend bool operator==(const Arg& a, const Arg& b) {
    return a.kind_ == b.kind_ && (a.bits_ == b.bits_ || (a.is_shared() && a.SameContents(b)));
  }

 private:
  friend struct internal::ArgAccess;

  bool is_shared() const { return kind_ >= Kind::kString; }
  uint64_t Bits(Kind wanted) const {
    if (kind_ != wanted) ThrowWrongKind(wanted);
    return bits_;
  }
  [[noreturn]] void ThrowWrongKind(Kind wanted) const;
  bool SameContents(const Arg& other) const;
  // Static, so that a temporary's address is not taken, and it can stay in registers.
  static void Retain(uint64_t rep);
  static void Release(uint64_t rep);

  Kind kind_ = Kind::kNone;
  uint32_t hole_ = 0;  // In a skeleton, which operand a node stands for.
  uint64_t bits_ = 0;  // The value, or for a shared kind its ArgRep.
};

// What Python calls the kind: "int", "tuple", "torch.dtype".
std::string_view KindName(Arg::Kind kind);

// The four classes below only spell constructors; each is an Arg and adds nothing to it.

template <Arg::Kind kKind>
class Sequence : public Arg {
 public:
  Sequence() : Sequence(std::span<const Arg>()) {}
  Sequence(std::initializer_list<Arg> items) : Arg(Container(kKind, items)) {}
  explicit Sequence(std::span<const Arg> items) : Arg(Container(kKind, items)) {}
  template <std::input_iterator Iterator>
  Sequence(Iterator first, Iterator last) : Arg(Container(kKind, std::vector<Arg>(first, last))) {}
};

using Tuple = Sequence<Arg::Kind::kTuple>;
using List = Sequence<Arg::Kind::kList>;

// Keys hold no nodes.
class Dict : public Arg {
 public:
  using Entry = std::pair<Arg, Arg>;
  Dict() : Dict(std::span<const Entry>()) {}
  Dict(std::initializer_list<Entry> entries) : Dict(std::span<const Entry>(entries)) {}
  explicit Dict(std::span<const Entry> entries);
};

// `Slice{}` is `:`, and `Slice{1, nullptr, 2}` is `1::2`.
class Slice : public Arg {
 public:
  Slice() : Slice(nullptr, nullptr) {}
  Slice(Arg start, Arg stop, Arg step = nullptr);
};

struct Kwarg {
  std::string key;
  Arg value;

  friend bool operator==(const Kwarg&, const Kwarg&) = default;
};

// Parameter types that borrow a call's arguments from a braced list or a container.

class ArgSpan : public std::span<const Arg> {
 public:
  ArgSpan() = default;
  ArgSpan(std::initializer_list<Arg> args) : span(args) {}
  ArgSpan(const std::vector<Arg>& args) : span(args) {}
  ArgSpan(std::span<const Arg> args) : span(args) {}
  // The items of a sequence, such as Node::args(). Throws on any other kind.
  ArgSpan(const Arg& sequence);
};

class KwargSpan : public std::span<const Kwarg> {
 public:
  KwargSpan() = default;
  KwargSpan(std::initializer_list<Kwarg> kwargs) : span(kwargs) {}
  KwargSpan(const std::vector<Kwarg>& kwargs) : span(kwargs) {}
  KwargSpan(std::span<const Kwarg> kwargs) : span(kwargs) {}
};

}  // namespace fxir

template <>
struct std::hash<fxir::Arg> {
  size_t operator()(const fxir::Arg& arg) const { return arg.Hash(); }
};

#endif  // FXIR_IR_ARG_H_
