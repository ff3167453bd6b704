// A file's bytes: its frame, and its nodes.
//
// The generated classes read and write every message but Graph and Node. Those two are coded here,
// a node at a time, since a message object for each node would take as much memory as the graph
// itself, before its size could be checked. The bytes are the same either way.

#ifndef FXIR_SERIALIZATION_INTERNAL_WIRE_H_
#define FXIR_SERIALIZATION_INTERNAL_WIRE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir.pb.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node.h"

namespace fxir::internal {

[[noreturn]] void ThrowMalformed(const std::string& cause);

// Throws kUnsupported if the parser set aside a field or an enum value of `message` itself.
void RefuseUnknownFields(std::string_view type, std::string_view unknown_fields);
template <typename Message>
const Message& Known(const Message& message) {
  if (!message.unknown_fields().empty()) {
    RefuseUnknownFields(message.GetTypeName(), message.unknown_fields());
  }
  return message;
}

// `table[index]`, for an index that comes from a file. While a table is being filled, this also
// keeps its entries from referring to themselves or to later ones.
template <typename Table>
auto& At(Table& table, uint64_t index, std::string_view name) {
  if (index >= static_cast<uint64_t>(table.size())) {
    ThrowMalformed(Cat(name, "[", index, "] is used, but not defined before that use"));
  }
  return table[static_cast<int>(index)];
}

// The kind and the message of a constant that has items; null for any other.
std::pair<Arg::Kind, const v1::Constant::Container*> ContainerOf(const v1::Constant& constant);

// Parses all but the graphs into `tables`, and returns the bytes of each Graph. Throws if `bytes`
// are of another kind or version, cut short, or too large.
std::vector<std::string_view> SplitFile(std::string_view bytes, v1::File& tables);

// The inverse. `tables` gain the magic and the version, and the file is padded to `minimum_size`.
std::string JoinFile(v1::File& tables, std::span<const std::string_view> graphs,
                     uint64_t minimum_size);

// A Node message.
struct NodeRecord {
  std::string_view name;
  Op op = Op::kPlaceholder;
  uint32_t target = 0;
  uint32_t arguments = 0;
  std::vector<uint32_t> inputs;
  std::optional<uint32_t> meta;
};

// Takes the first node off the bytes of a Graph, which must not be empty.
void TakeNode(std::string_view& graph, NodeRecord& node);

// Adds a node to the bytes of a Graph.
void PutNode(const NodeRecord& node, std::string& graph);

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_WIRE_H_
