// An Arg holds a node or a small constant in place. Any other kind points to an immutable,
// reference-counted ArgRep, whose hash, depth and number of nodes are computed once, when it is
// made.

#include "fxir/ir/arg.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include "absl/strings/ascii.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/arg_rep.h"
#include "fxir/ir/internal/hash.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir {

using internal::ArgAccess;
using internal::ArgRep;
using internal::Cat;
using internal::Mix;

namespace {

using Kind = Arg::Kind;

// A shared kind that is no container holds one of these.
template <typename T>
struct Box final : ArgRep {
  explicit Box(T contents) : value(std::move(contents)) {}
  bool Equals(const ArgRep& other) const override {
    return value == static_cast<const Box&>(other).value;
  }
  T value;
};

using ComplexBits = std::array<uint64_t, 2>;
using Member = std::pair<Reference, std::string>;  // The text is empty but for an enum.

struct Handle {
  OpaquePtr opaque;
  bool operator==(const Handle& other) const {
    return opaque->identity() == other.opaque->identity();
  }
};

template <typename T>
Arg Boxed(Kind kind, size_t hash, T value) {
  auto* box = new Box<T>(std::move(value));
  box->hash = hash;
  box->has_opaque = kind == Kind::kOpaque;
  return ArgAccess::Make(kind, box);
}

template <typename T>
const T& Unboxed(const Arg& arg) {
  return static_cast<const Box<T>*>(ArgAccess::Rep(arg))->value;
}

Arg WithText(Kind kind, std::string_view text) {
  return Boxed(kind, Mix(0, text), std::string(text));
}

Arg WithReference(Kind kind, const Reference& name, std::string_view member = {}) {
  if (name.empty()) {
    throw Error(ErrorCode::kInvalidArgument, Cat("a ", KindName(kind), " needs a name"));
  }
  return Boxed(kind, Mix(Mix(0, name.str()), member), Member(name, member));
}

// Returns the count before. As for std::shared_ptr, a process with one thread takes no bus lock.
uint32_t AddOwners(ArgRep& rep, int change) {
#if __has_include(<sys/single_threaded.h>)
  if (__libc_single_threaded) {
    const uint32_t before = rep.owners.load(std::memory_order_relaxed);
    rep.owners.store(before + change, std::memory_order_relaxed);
    return before;
  }
#endif
  return rep.owners.fetch_add(change, std::memory_order_acq_rel);
}

size_t AddressHash(const void* address) { return Mix(0, std::bit_cast<uintptr_t>(address)); }

void CheckItems(Kind kind, std::span<const Arg> items) {
  if (kind < Kind::kTuple || kind > Kind::kObject) {
    throw Error(ErrorCode::kInvalidArgument, Cat("a ", KindName(kind), " has no items"));
  }
  if ((kind == Kind::kSlice || kind == Kind::kRange) && items.size() != 3) {
    throw Error(
        ErrorCode::kInvalidArgument,
        Cat("a ", KindName(kind), " has a start, a stop and a step, not ", items.size(), " items"));
  }
  if (kind != Kind::kDict) return;
  if (items.size() % 2 != 0) {
    throw Error(ErrorCode::kInvalidArgument, "the last key of a dict has no value");
  }
  for (size_t i = 0; i < items.size(); i += 2) {
    if (items[i].node_count() > 0) {
      throw Error(ErrorCode::kInvalidArgument, "the key of a dict cannot hold a node");
    }
  }
}

}  // namespace

namespace internal {

ContainerRep::~ContainerRep() { std::ranges::destroy(items()); }

bool ContainerRep::Equals(const ArgRep& other) const {
  const auto& that = static_cast<const ContainerRep&>(other);
  return type == that.type && std::ranges::equal(items(), that.items());
}

void ArgAccess::ComputeHashAndSizes(ContainerRep& rep) {
  rep.hash = rep.type.Hash();
  rep.total_items = rep.size;
  for (const Arg& item : rep.items()) {
    rep.hash = Mix(rep.hash, item.Hash());
    rep.nodes += item.node_count();
    if (!item.is_shared()) continue;
    const ArgRep& inner = *Rep(item);
    rep.total_items += inner.total_items;
    rep.depth = std::max(rep.depth, inner.depth);
    rep.has_opaque |= inner.has_opaque;
  }
  ++rep.depth;
}

void ArgAccess::CheckLimits(const Arg& arg) {
  if (!arg.is_container()) return;
  if (Rep(arg)->depth > kMaxArgDepth) {
    throw Error(ErrorCode::kLimitExceeded,
                Cat("an argument is nested more than ", kMaxArgDepth, " deep"));
  }
  if (Rep(arg)->total_items > kMaxArgSize) {
    throw Error(ErrorCode::kLimitExceeded,
                Cat("an argument has more than ", kMaxArgSize, " items"));
  }
}

}  // namespace internal

Arg::Arg(std::string_view text) : Arg(WithText(Kind::kString, text)) {}

Arg::Arg(std::complex<double> value) {
  const ComplexBits bits = {std::bit_cast<uint64_t>(value.real()),
                            std::bit_cast<uint64_t>(value.imag())};
  *this = Boxed(Kind::kComplex, Mix(Mix(0, bits[0]), bits[1]), bits);
}

Arg::Arg(Tensor tensor) {
  const size_t hash = AddressHash(tensor.identity());
  *this = Boxed(Kind::kTensor, hash, std::move(tensor));
}

Arg::Arg(SymbolicNumber number) {
  const size_t hash = number.expr.Hash();
  *this = Boxed(Kind::kSymbolic, hash, std::move(number));
}

Arg::Arg(OpaquePtr handle) {
  if (handle == nullptr) throw Error(ErrorCode::kInvalidArgument, "an opaque handle is null");
  const size_t hash = AddressHash(handle->identity());
  *this = Boxed(Kind::kOpaque, hash, Handle{std::move(handle)});
}

Arg Arg::Ellipsis() { return ArgAccess::Make(Kind::kEllipsis); }
Arg Arg::Bytes(std::string_view bytes) { return WithText(Kind::kBytes, bytes); }
Arg Arg::Device(std::string_view name) { return WithText(Kind::kDevice, name); }
Arg Arg::Layout(std::string_view name) { return WithText(Kind::kLayout, name); }
Arg Arg::MemoryFormat(std::string_view name) { return WithText(Kind::kMemoryFormat, name); }
Arg Arg::Function(const Reference& name) { return WithReference(Kind::kFunction, name); }
Arg Arg::Class(const Reference& name) { return WithReference(Kind::kClass, name); }
Arg Arg::Size(std::span<const Arg> items) { return Container(Kind::kSize, items); }

Arg Arg::Enum(const Reference& type, std::string_view member) {
  return WithReference(Kind::kEnum, type, member);
}

Arg Arg::NamedTuple(const Reference& type, std::span<const Arg> items) {
  return Container(Kind::kNamedTuple, items, type);
}

Arg Arg::Range(Arg start, Arg stop, Arg step) {
  return Container(Kind::kRange, std::array{std::move(start), std::move(stop), std::move(step)});
}

Arg Arg::Object(const Reference& type, std::span<const Arg> state) {
  return Container(Kind::kObject, state, type);
}

Arg Arg::BigInt(std::string_view decimal) {
  const bool negative = decimal.starts_with('-');
  const std::string_view digits = decimal.substr(negative ? 1 : 0);
  if (digits.empty() || !std::ranges::all_of(digits, absl::ascii_isdigit)) {
    throw Error(ErrorCode::kInvalidArgument, Cat("'", decimal, "' is not a decimal integer"));
  }
  int64_t small = 0;
  if (std::from_chars(decimal.data(), decimal.data() + decimal.size(), small).ec == std::errc()) {
    return small;
  }
  return WithText(Kind::kBigInt,
                  Cat(negative ? "-" : "", digits.substr(digits.find_first_not_of('0'))));
}

Arg Arg::Container(Kind kind, std::span<const Arg> items, const Reference& type) {
  CheckItems(kind, items);
  const bool has_class = kind == Kind::kNamedTuple || kind == Kind::kObject;
  Arg container = ArgAccess::MakeContainer(kind, has_class ? Class(type) : Arg(), items.size(),
                                           [&](size_t i) -> const Arg& { return items[i]; });
  ArgAccess::CheckLimits(container);
  return container;
}

std::complex<double> Arg::as_complex() const {
  Bits(Kind::kComplex);
  const auto& bits = Unboxed<ComplexBits>(*this);
  return {std::bit_cast<double>(bits[0]), std::bit_cast<double>(bits[1])};
}

const Tensor& Arg::as_tensor() const {
  Bits(Kind::kTensor);
  return Unboxed<Tensor>(*this);
}

const SymbolicNumber& Arg::as_symbolic() const {
  Bits(Kind::kSymbolic);
  return Unboxed<SymbolicNumber>(*this);
}

const OpaquePtr& Arg::as_opaque() const {
  Bits(Kind::kOpaque);
  return Unboxed<Handle>(*this).opaque;
}

std::string_view Arg::text() const {
  if (kind_ == Kind::kEnum) return Unboxed<Member>(*this).second;
  if (kind_ < Kind::kString || kind_ > Kind::kMemoryFormat) ThrowWrongKind(Kind::kString);
  return Unboxed<std::string>(*this);
}

const Reference& Arg::reference() const {
  if (kind_ == Kind::kNamedTuple || kind_ == Kind::kObject) {
    return ArgAccess::Container(*this).type.reference();
  }
  if (kind_ < Kind::kFunction || kind_ > Kind::kEnum) ThrowWrongKind(Kind::kFunction);
  return Unboxed<Member>(*this).first;
}

size_t Arg::size() const { return is_container() ? ArgAccess::Container(*this).size : 0; }

const Arg* Arg::begin() const {
  return is_container() ? ArgAccess::Container(*this).items().data() : nullptr;
}

Arg Arg::operator[](size_t index) const {
  if (index >= size()) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("no item ", index, " in a ", KindName(kind_), " of ", size(), " items"));
  }
  return begin()[index];
}

size_t Arg::node_count() const {
  if (is_shared()) return ArgAccess::Rep(*this)->nodes;
  return is_node() ? 1 : 0;
}

bool Arg::has_opaque() const { return is_shared() && ArgAccess::Rep(*this)->has_opaque; }

Arg Arg::MapNodes(const std::function<Arg(Node*)>& map) const {
  Arg mapped = ArgAccess::MapNodes(*this, [&](const Arg& node) { return map(node.as_node()); });
  ArgAccess::CheckLimits(mapped);
  return mapped;
}

size_t Arg::Hash() const {
  const auto seed = static_cast<size_t>(kind_) << 56;
  if (is_shared()) return Mix(seed, ArgAccess::Rep(*this)->hash);
  return Mix(seed, is_node() ? 0 : bits_);
}

void Arg::ThrowWrongKind(Kind wanted) const {
  throw Error(ErrorCode::kInvalidArgument,
              Cat("expected ", KindName(wanted), ", but the argument is ", KindName(kind_)));
}

bool Arg::SameContents(const Arg& other) const {
  const ArgRep& mine = *ArgAccess::Rep(*this);
  const ArgRep& theirs = *ArgAccess::Rep(other);
  return mine.hash == theirs.hash && mine.Equals(theirs);
}

void Arg::Retain(uint64_t rep) { AddOwners(*ArgAccess::Rep(rep), 1); }

void Arg::Release(uint64_t rep) {
  // The only owner, which most temporaries are, needs no write.
  ArgRep* own = ArgAccess::Rep(rep);
  if (own->owners.load(std::memory_order_acquire) == 1 || AddOwners(*own, -1) == 1) delete own;
}

std::string_view KindName(Kind kind) {
  // clang-format off
  static constexpr std::string_view kNames[] = {
      "None", "node", "bool", "int", "float", "Ellipsis", "torch.dtype", "str", "bytes", "big int",
      "torch.device", "torch.layout", "torch.memory_format", "function", "class", "enum", "tuple",
      "torch.Size", "list", "named tuple", "dict", "slice", "range", "object", "complex", "tensor",
      "symbolic number", "opaque handle"};
  // clang-format on
  static_assert(std::size(kNames) == static_cast<size_t>(Kind::kOpaque) + 1);
  return kNames[static_cast<size_t>(kind)];
}

Dict::Dict(std::span<const Entry> entries) {
  std::vector<Arg> items;
  items.reserve(2 * entries.size());
  for (const auto& [key, value] : entries) items.insert(items.end(), {key, value});
  Arg::operator=(Container(Kind::kDict, items));
}

Slice::Slice(Arg start, Arg stop, Arg step)
    : Arg(Container(Kind::kSlice, std::array{std::move(start), std::move(stop), std::move(step)})) {
}

ArgSpan::ArgSpan(const Arg& sequence) : span(sequence.begin(), sequence.size()) {
  if (!sequence.is_sequence()) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("arguments come as a tuple or a list, not as ", KindName(sequence.kind())));
  }
}

}  // namespace fxir
