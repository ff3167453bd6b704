// What an Arg of a shared kind points to: immutable, counted, and with its hash and sizes cached.

#ifndef FXIR_IR_INTERNAL_ARG_REP_H_
#define FXIR_IR_INTERNAL_ARG_REP_H_

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "fxir/ir/arg.h"

namespace fxir::internal {

struct ArgRep {
  virtual ~ArgRep() = default;

  // `other` belongs to an Arg of the same kind.
  virtual bool Equals(const ArgRep& other) const = 0;

  std::atomic<uint32_t> owners = 1;
  uint8_t depth = 0;  // Of containers.
  bool has_opaque = false;
  size_t hash = 0;
  size_t nodes = 0;
  size_t total_items = 0;  // The items at any depth.
};

// A container. Its items follow it in the same allocation.
struct ContainerRep final : ArgRep {
  ~ContainerRep() override;
  bool Equals(const ArgRep& other) const override;

  static void* operator new(size_t bytes, size_t items) {
    return ::operator new(bytes + items * sizeof(Arg));
  }
  static void operator delete(void* memory) { ::operator delete(memory); }

  std::span<Arg> items() { return {reinterpret_cast<Arg*>(this + 1), size}; }
  std::span<const Arg> items() const { return {reinterpret_cast<const Arg*>(this + 1), size}; }

  Arg type;  // The kClass of a named tuple or an object.
  size_t size = 0;
};

// The friend of Arg: unchecked access to its representation, for the code that builds graphs.
struct ArgAccess {
  static uint64_t Bits(const Arg& arg) { return arg.bits_; }
  // For a kNode only.
  static Node* NodeOf(const Arg& arg) {
    return std::bit_cast<Node*>(static_cast<uintptr_t>(arg.bits_));
  }

  // For a shared kind only.
  static ArgRep* Rep(const Arg& arg) { return Rep(arg.bits_); }
  static ArgRep* Rep(uint64_t bits) { return std::bit_cast<ArgRep*>(static_cast<uintptr_t>(bits)); }
  static const ContainerRep& Container(const Arg& arg) {
    return *static_cast<const ContainerRep*>(Rep(arg));
  }

  static Arg Make(Arg::Kind kind, ArgRep* rep = nullptr) {
    Arg arg;
    arg.kind_ = kind;
    arg.bits_ = std::bit_cast<uintptr_t>(rep);
    return arg;
  }

  static Arg Hole(uint32_t index) {
    Arg arg = Make(Arg::Kind::kNode);
    arg.hole_ = index;
    return arg;
  }
  static uint32_t HoleIndex(const Arg& hole) { return hole.hole_; }

  // A container whose item `i` is `item(i)`, asked for in order. Checks nothing.
  template <typename Item>
  static Arg MakeContainer(Arg::Kind kind, const Arg& type, size_t size, Item item) {
    auto* rep = new (size) ContainerRep;
    Arg container = Make(kind, rep);  // Owns what is built so far, should `item` throw.
    rep->type = type;
    for (Arg* slot = rep->items().data(); rep->size < size; ++rep->size) {
      new (slot++) Arg(item(rep->size));
    }
    ComputeHashAndSizes(*rep);
    return container;
  }

  static void ComputeHashAndSizes(ContainerRep& rep);

  // Throws if `arg` passes kMaxArgDepth or kMaxArgSize.
  static void CheckLimits(const Arg& arg);

  // `arg` with each kNode, or hole, replaced by `map(it)`. Checks nothing.
  template <typename Map>
  static Arg MapNodes(const Arg& arg, const Map& map) {
    if (arg.is_node()) return map(arg);
    if (!arg.is_container() || Rep(arg)->nodes == 0) return arg;
    const ContainerRep& rep = Container(arg);
    return MakeContainer(arg.kind(), rep.type, rep.size,
                         [&](size_t i) { return MapNodes(rep.items()[i], map); });
  }
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_ARG_REP_H_
