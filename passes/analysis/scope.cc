// One walk over the graph, which opens a call for each scope frame that it has not met before.

#include "fxir/passes/analysis/scope.h"

#include <algorithm>
#include <climits>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/passes/analysis/internal/scopes/aliases.h"
#include "fxir/passes/analysis/internal/scopes/scope_path.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir {
namespace {

using internal::Cat;
using internal::ClassOf;
using internal::WithoutCallNumbers;

// FX's split_module files `stem.0` under `stem_0`, and torch.compile under `L__self___stem_0`.
// Inlining puts the path of a nested graph before either.
bool NamesModule(std::string_view target, std::string_view path) {
  if (target.size() < path.size()) return false;
  const std::string_view lead = target.substr(0, target.size() - path.size());
  const bool is_compiled = lead.starts_with("L__") || lead.starts_with("self_");
  if (!lead.empty() && !lead.ends_with('.') && !is_compiled) return false;
  return std::ranges::equal(target.substr(lead.size()), path, [](char a, char b) {
    return a == b || (a == '_' && !absl::ascii_isalnum(b));
  });
}

bool IsInside(std::string_view path, std::string_view parent) {
  return path.size() > parent.size() && path.starts_with(parent) && path[parent.size()] == '.';
}

class CallReader {
 public:
  CallReader(const Graph& graph, std::string_view prefix, std::deque<ModuleCall>& calls)
      : owner_(graph.owner()),
        prefix_(WithoutCallNumbers(prefix)),
        plain_(internal::PlainScopePaths(graph)),
        aliases_(internal::FindAliases(graph, plain_)),
        calls_(calls) {
    for (const auto& [path, first] : aliases_) has_aliases_.insert(first);
  }

  const ModuleCall* Read(const Node* node) {
    std::span<const ScopeFrame> frames = node->meta().scope.frames();
    frames = frames.first(std::min(frames.size(), kMaxModuleDepth));
    const ModuleCall* call =
        node->op() == Op::kCallModule ? ReadModuleNode(node, frames) : Enter(frames);
    if (call != nullptr) latest_ = call;
    return call;
  }

 private:
  // A recorded number survives the removal of earlier calls, so it is kept where it is free.
  ModuleCall* Open(const std::string& path, std::string type, int number,
                   const ModuleCall* parent) {
    int& unused = unused_number_[path];
    number = std::clamp(number, 0, INT_MAX / 2);
    if (!taken_.emplace(path, number).second) taken_.emplace(path, number = unused);
    unused = std::max(unused, number + 1);
    if (parent != nullptr && static_cast<size_t>(parent->depth) > kMaxModuleDepth) {
      parent = parent->parent;  // Scopes that contradict each other can chain without end.
    }
    if (parent != nullptr) calls_[parent->index].has_children = true;
    ModuleCall& call =
        calls_.emplace_back(ModuleCall{.path = path,
                                       .type = std::move(type),
                                       .number = number,
                                       .parent = parent,
                                       .depth = parent == nullptr ? 1 : parent->depth + 1,
                                       .index = calls_.size()});
    call.recorded_id = call.id();
    return &call;
  }

  // Each of a module's paths has its own count of calls, so they are numbered afresh.
  const ModuleCall* OpenFrame(const ScopeFrame& frame, const std::string& path,
                              const ModuleCall* parent) {
    const auto alias = aliases_.find(path);
    const std::string& first = alias != aliases_.end() ? alias->second : path;
    if (!has_aliases_.contains(first))
      return Open(path, PublicClassName(frame.type), frame.call(), parent);
    ModuleCall* call = Open(first, PublicClassName(frame.type), 0, parent);
    call->recorded_id = ModuleCall{.path = path, .number = frame.call()}.id();
    return call;
  }

  const ModuleCall* Enter(std::span<const ScopeFrame> frames) {
    const ModuleCall* call = nullptr;
    for (const ScopeFrame& frame : frames) {
      const std::string& path = plain_.at(frame.path);
      // A compiled submodule has a frame for its wrapper and one for itself.
      if (path.empty() || (call != nullptr && call->path == path)) continue;
      const ModuleCall*& known = by_frame_[{&path, frame.call()}];
      if (known == nullptr) known = OpenFrame(frame, path, call);
      call = known;
    }
    return call;
  }

  // The scope of an edited or copied node may describe another layer, so the target decides.
  const ModuleCall* ReadModuleNode(const Node* node, std::span<const ScopeFrame> frames) {
    const std::string& target = node->target();
    std::string type = ClassOf(FindModule(target));
    if (!frames.empty()) {
      const ScopeFrame& own = frames.back();
      const std::string& path = plain_.at(own.path);
      if (!path.empty() && NamesModule(target, path)) {
        if (type.empty()) type = PublicClassName(own.type);
        return Open(path, std::move(type), own.call(), Enter(frames.first(frames.size() - 1)));
      }
    }
    const std::string path = internal::JoinPath(prefix_, WithoutCallNumbers(target));
    return Open(path, std::move(type), 0, GuessParent(path));
  }

  // With no scope to tell, each module along `path` is taken to be called, and its call to last
  // until a node of another module comes.
  const ModuleCall* GuessParent(const std::string& path) {
    const ModuleCall* parent = latest_;
    while (parent != nullptr && !IsInside(path, parent->path)) parent = parent->parent;
    const size_t own = prefix_.empty() ? 0 : prefix_.size() + 1;
    size_t dot = path.find('.', parent == nullptr ? own : std::max(own, parent->path.size() + 1));
    for (; dot != std::string::npos; dot = path.find('.', dot + 1)) {
      if (parent != nullptr && static_cast<size_t>(parent->depth) >= kMaxModuleDepth) break;
      std::string type = ClassOf(FindModule(std::string_view(path).substr(own, dot - own)));
      if (type == "torch.nn.ModuleList" || type == "torch.nn.ModuleDict") continue;
      parent = Open(path.substr(0, dot), std::move(type), 0, parent);
    }
    return parent;
  }

  const Module* FindModule(std::string_view path) const {
    return owner_ == nullptr ? nullptr : owner_->FindSubmodule(path);
  }

  const GraphModule* owner_;
  const std::string prefix_;
  const absl::flat_hash_map<std::string, std::string> plain_;
  const internal::PathMap aliases_;
  absl::flat_hash_set<std::string> has_aliases_;
  std::deque<ModuleCall>& calls_;
  const ModuleCall* latest_ = nullptr;
  // By the entry of `plain_`, which stands for the recorded path, and the recorded number.
  absl::flat_hash_map<std::pair<const std::string*, int>, const ModuleCall*> by_frame_;
  absl::flat_hash_set<std::pair<std::string, int>> taken_;
  absl::flat_hash_map<std::string, int> unused_number_;
};

}  // namespace

std::string ModuleCall::id() const { return number == 0 ? path : Cat(path, "@", number); }

ModuleCalls::ModuleCalls(const Graph& graph, std::string_view prefix) : innermost_(graph) {
  CallReader reader(graph, prefix, calls_);
  for (const Node* node : graph.nodes()) {
    if (node->is_call() && !internal::IsExportGuard(node)) innermost_[node] = reader.Read(node);
  }
}

}  // namespace fxir
