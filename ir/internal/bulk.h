// Reading and building graphs in their stored form, for readers, writers and passes that handle
// every node and cannot afford to spell out its arguments and name.

#ifndef FXIR_IR_INTERNAL_BULK_H_
#define FXIR_IR_INTERNAL_BULK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "fxir/ir/graph.h"
#include "fxir/ir/internal/skeleton.h"

namespace fxir::internal {

// `relu_7` is the base `relu` with the suffix 7. Bases are dense ids within one graph.
struct Name {
  static constexpr uint32_t kNoSuffix = UINT32_MAX;

  uint32_t base;
  uint32_t suffix;

  friend bool operator==(Name, Name) = default;
};

inline const Skeleton& SkeletonOf(const Node* node) {
  return node->is_erased() ? Skeleton::Empty() : *TemplateOf(node).skeleton;
}

Name NameOf(const Node* node);
std::string_view BaseText(const Graph& graph, uint32_t base);
// Node::name() into a string that is reused.
void SpellName(const Node* node, std::string& name);

// Null for a node without metadata. Nodes may share one.
const std::shared_ptr<const Meta>& SharedMetaOf(const Node* node);
void ShareMeta(Node* node, std::shared_ptr<const Meta> meta);

// Write a hole as `Arg(static_cast<Node*>(nullptr))`.
const Skeleton* InternSkeleton(Graph& graph, ArgSpan args, KwargSpan kwargs);

// Splits a name into base and suffix, without taking it. Throws kInvalidArgument unless it is made
// of ASCII letters, digits and underscores and starts with no digit. For many names with one base,
// parse `base_0` once and change the suffix.
Name ParseName(Graph& graph, std::string_view name);

// Whether a node of the graph has, or ever had, this name.
bool IsNameTaken(const Graph& graph, Name name);

// Adds a node at the very end, whatever scope is open and even after an output. `target` and
// `skeleton` are the graph's own. It gets exactly `name`, even that of a Python builtin, or with
// none the name that CreateNode would choose. Throws if the name is taken, or the operands are
// not live nodes of the graph, one for each hole.
Node* AppendNode(Graph& graph, Op op, Target target, const Skeleton* skeleton,
                 std::span<Node* const> operands, std::optional<Name> name);

// Gives `node` exactly this name. Throws if it is taken.
void SetExactName(Node* node, Name name);

// Brings the naming state of another namespace along: a name that an erased node used up, and the
// suffix from which the search for a free `base_N` starts.
void ReserveName(Graph& graph, Name name);
void SetNameCounter(Graph& graph, Name last);

// Lets the scope's position stand, as if the enclosing scope had asked for it.
void MakePermanent(InsertionScope scope);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_BULK_H_
