// The order that effects impose, as a list of edges that is linear in the graph.
//
// Each alias set is a channel, and so are the modes, the random stream and the checks. A read
// follows the channel's last write; a write follows that too, and every read since. One more
// channel ties the inputs to the weights, which they may be.

#include <utility>
#include <vector>

#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/analysis/internal/alias/alias_sets.h"

namespace fxir {
namespace {

using internal::AliasSets;
using Kind = Dependency::Kind;

struct Channel {
  Node* last_write = nullptr;
  std::vector<Node*> reads{};  // Since then.
  bool is_ever_written = false;
};

// The kinds of the edges that a channel makes.
struct Kinds {
  Kind read_after_write;
  Kind write_after_read;
  Kind write_after_write;
};

constexpr Kinds kMemory = {Kind::kReadAfterWrite, Kind::kWriteAfterRead, Kind::kWriteAfterWrite};
constexpr Kinds kModes = {Kind::kModeSet, Kind::kModeLeft, Kind::kModeSet};
constexpr Kinds kRandom = {Kind::kRandom, Kind::kRandom, Kind::kRandom};
constexpr Kinds kChecks = {Kind::kCheck, Kind::kCheck, Kind::kCheck};

class DependencyFinder {
 public:
  explicit DependencyFinder(const AliasSets& sets) : sets_(sets), memory_(sets.num_sets()) {}

  std::vector<Dependency> Run() {
    for (const Node* node : sets_.impure()) NoteWrittenChannels(node);
    for (Node* node : sets_.graph().nodes()) {
      if (!sets_.Covers(node)) continue;
      if (node->is_call()) VisitCall(node);
      if (node->op() == Op::kGetAttr) Read(attributes_, kMemory, node);
      if (node->op() == Op::kOutput) VisitOutput(node);
    }
    return std::move(edges_);
  }

 private:
  // Reads of a channel that nobody writes need not be kept.
  void NoteWrittenChannels(const Node* node) {
    const Effects& effects = sets_[node].binding->effects;
    modes_.is_ever_written |= effects.changes_modes;
    checks_.is_ever_written |= effects.checks;
    attributes_.is_ever_written |= effects.unknown;
    sets_.ForEachWritten(node, [&](AliasSets::Set set) {
      memory_[set].is_ever_written = true;
      any_state_.is_ever_written |= IsStateOnly(set);
    });
  }

  bool IsStateOnly(AliasSets::Set set) const {
    return set != sets_.inputs() && sets_.ReachOf(set).has_state;
  }

  void VisitCall(Node* node) {
    const Effects& effects = sets_[node].binding->effects;
    for (const AliasSets::Operand& operand : sets_.OperandsOf(node))
      ReadSet(sets_.SetOf(operand.value), node);
    if (const AliasSets::Set state = sets_.StateOf(node); state != AliasSets::kNoSet)
      ReadSet(state, node);
    if (effects.unknown) ReadSet(sets_.inputs(), node);
    sets_.ForEachWritten(node, [&](AliasSets::Set set) { WriteSet(set, node); });

    if (effects.changes_modes) {
      Write(modes_, kModes, node);
    } else {
      Read(modes_, kModes, node);
    }
    if (effects.random) Write(random_, kRandom, node);
    if (effects.checks) Write(checks_, kChecks, node);
    if (effects.unknown) Write(attributes_, kMemory, node);
  }

  // The caller sees the results, and all inputs and weights.
  void VisitOutput(Node* output) {
    for (AliasSets::Set set = 0; set < memory_.size(); ++set) {
      const AliasSets::Reach reach = sets_.ReachOf(set);
      if (reach.is_external() || reach.is_returned) Read(memory_[set], kMemory, output);
    }
  }

  void ReadSet(AliasSets::Set set, Node* node) {
    Read(memory_[set], kMemory, node);
    if (set == sets_.inputs()) Read(any_state_, kMemory, node);
    if (IsStateOnly(set)) Read(memory_[sets_.inputs()], kMemory, node);
  }

  void WriteSet(AliasSets::Set set, Node* node) {
    Write(memory_[set], kMemory, node);
    if (IsStateOnly(set)) Write(any_state_, kMemory, node);
    if (sets_.ReachOf(set).is_external()) Read(checks_, kChecks, node);
  }

  void Read(Channel& channel, const Kinds& kinds, Node* node) {
    if (!channel.is_ever_written || (!channel.reads.empty() && channel.reads.back() == node))
      return;
    AddEdge(channel.last_write, node, kinds.read_after_write);
    channel.reads.push_back(node);
  }

  void Write(Channel& channel, const Kinds& kinds, Node* node) {
    // Where the node also read the channel, that edge is the stronger.
    const bool has_read = !channel.reads.empty() && channel.reads.back() == node;
    if (!has_read) AddEdge(channel.last_write, node, kinds.write_after_write);
    for (Node* reader : channel.reads) AddEdge(reader, node, kinds.write_after_read);
    channel.reads.clear();
    channel.last_write = node;
  }

  void AddEdge(Node* before, Node* after, Kind kind) {
    if (before != nullptr && before != after) edges_.push_back({before, after, kind});
  }

  const AliasSets& sets_;
  std::vector<Channel> memory_;  // By set.
  Channel any_state_;            // Written with each weight, and read with the inputs.
  Channel attributes_;           // An unknown call may bind an attribute to another tensor.
  Channel modes_;
  Channel random_;
  Channel checks_;
  std::vector<Dependency> edges_;
};

}  // namespace

std::vector<Dependency> EffectAnalysis::Dependencies() const {
  if (sets_->impure().empty()) return {};
  return DependencyFinder(*sets_).Run();
}

}  // namespace fxir
