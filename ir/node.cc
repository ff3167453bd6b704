// A node's name, arguments, target, metadata and contract. Arguments are not stored whole: each
// read fills the holes of the node's skeleton with its operands.

#include "fxir/ir/node.h"

#include <algorithm>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/arg_rep.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {
namespace {

using internal::Access;
using internal::ArgAccess;
using internal::Cat;
using internal::Skeleton;
using internal::SkeletonOf;

constexpr std::string_view kOpNames[] = {"placeholder", "get_attr",    "call_function",
                                         "call_method", "call_module", "output"};

// An item of the node's skeleton, with its holes filled.
Arg FillHoles(const Node& node, const Arg& item) {
  return ArgAccess::MapNodes(
      item, [&node](const Arg& hole) { return Arg(node.operand(ArgAccess::HoleIndex(hole))); });
}

Error NoSuchArgument(const Node& node, size_t index) {
  return {ErrorCode::kInvalidArgument,
          Cat("'", node.name(), "' has ", node.num_args(), " positional arguments, so index ",
              index, " is out of range"),
          node.name()};
}

}  // namespace

std::string_view OpName(Op op) { return kOpNames[static_cast<size_t>(op)]; }

std::optional<Op> ParseOp(std::string_view name) {
  const auto* found = std::ranges::find(kOpNames, name);
  if (found == std::end(kOpNames)) return std::nullopt;
  return static_cast<Op>(found - std::begin(kOpNames));
}

std::string Node::name() const { return Access::State(this).names.Spell(Access::NameOf(this)); }

size_t Node::num_args() const { return SkeletonOf(this).num_args(); }

Arg Node::arg(size_t index) const {
  if (index >= num_args()) throw NoSuchArgument(*this, index);
  return FillHoles(*this, SkeletonOf(this).items[index]);
}

Arg Node::args() const {
  return ArgAccess::MakeContainer(Arg::Kind::kTuple, Arg(), num_args(), [this](size_t i) {
    return FillHoles(*this, SkeletonOf(this).items[i]);
  });
}

std::vector<Kwarg> Node::kwargs() const {
  const Skeleton& skeleton = SkeletonOf(this);
  std::vector<Kwarg> kwargs;
  kwargs.reserve(skeleton.keys.size());
  const Arg* item = skeleton.items.data() + num_args();
  for (const std::string& key : skeleton.keys) kwargs.push_back({key, FillHoles(*this, *item++)});
  return kwargs;
}

std::optional<Arg> Node::kwarg(std::string_view key) const {
  const Skeleton& skeleton = SkeletonOf(this);
  const auto found = std::ranges::find(skeleton.keys, key);
  if (found == skeleton.keys.end()) return std::nullopt;
  return FillHoles(*this, skeleton.items[num_args() + (found - skeleton.keys.begin())]);
}

void Node::SetArgs(ArgSpan args) { Access::SetArguments(this, args, kwargs()); }

void Node::SetKwargs(KwargSpan kwargs) { Access::SetArguments(this, args(), kwargs); }

void Node::InsertArg(size_t index, const Arg& value) {
  if (index > num_args()) throw NoSuchArgument(*this, index);
  const Arg old_args = args();
  std::vector<Arg> new_args(old_args.begin(), old_args.end());
  new_args.insert(new_args.begin() + static_cast<ptrdiff_t>(index), value);
  SetArgs(new_args);
}

void Node::UpdateKwarg(std::string_view key, const Arg& value) {
  std::vector<Kwarg> updated = kwargs();
  if (const auto found = std::ranges::find(updated, key, &Kwarg::key); found != updated.end()) {
    found->value = value;
  } else {
    updated.push_back({std::string(key), value});
  }
  SetKwargs(updated);
}

void Node::SetTarget(TargetRef target) { SetTarget(op_, target); }

void Node::SetTarget(Op op, TargetRef target) {
  Access::CheckLive(&graph(), this, "edit");
  if (op != op_ && !(is_call() && op >= Op::kCallFunction && op <= Op::kCallModule)) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot turn the ", OpName(op_), " '", name(), "' into a ", OpName(op),
                    "; make a new node and replace its uses"),
                name());
  }
  Access::SetTarget(this, *Access::Resolve(Access::State(this), target));
  op_ = op;
}

void Node::Rename(std::string_view candidate) {
  Access::CheckLive(&graph(), this, "rename");
  if (candidate == name()) return;
  internal::NameTable& names = Access::State(this).names;
  Access::SetName(this, names.TakeFirstFree(names.MakeCandidate(candidate)));
}

const Meta& Node::meta() const {
  static const Meta kNone;
  const std::shared_ptr<const Meta>& meta = internal::SharedMetaOf(this);
  return meta ? *meta : kNone;
}

void Node::SetMeta(Meta meta) {
  internal::SetRecord(this, std::move(meta), /*is_vouched_for=*/false);
}

void Node::SetValue(Value value) {
  Meta updated = meta();
  updated.value = std::move(value);
  internal::SetRecord(this, std::move(updated), /*is_vouched_for=*/true);
}

InputContract Node::contract() const {
  const auto& contracts = Access::State(this).contracts;
  const auto found = contracts.find(id_);
  return found == contracts.end() || erased_ ? InputContract() : found->second;
}

void Node::SetContract(InputContract contract) {
  Access::CheckLive(&graph(), this, "edit");
  if (op_ != Op::kPlaceholder) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot give '", name(), "' a contract: only a placeholder has one"), name());
  }
  Access::State(this).contracts[id_] = std::move(contract);
}

std::string Node::module_type() const {
  if (!is_call()) return "";
  if (op_ == Op::kCallModule && graph().owner() != nullptr) {
    const Module* layer = std::as_const(*graph().owner()).FindSubmodule(target());
    // A nested graph that stands for a layer, as in an unflattened export, names its class.
    const Arg* stands_for = layer != nullptr ? layer->settings().Find("_ty") : nullptr;
    if (stands_for != nullptr && stands_for->is_string())
      return PublicClassName(stands_for->text());
    if (layer != nullptr) return layer->type().str();
  }
  const std::span<const ScopeFrame> frames = meta().scope.frames();
  return frames.empty() || frames.back().type == internal::kNoModule
             ? ""
             : PublicClassName(frames.back().type);
}

}  // namespace fxir
