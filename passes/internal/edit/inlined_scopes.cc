// Paths are joined to the enclosing call's, and calls are numbered afresh for each full path.

#include "fxir/passes/internal/edit/inlined_scopes.h"

#include <span>

#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/scopes/scope_path.h"

namespace fxir::internal {

bool HasOwnScopes(const Node* call, const GraphModule& callee) {
  if (call->op() != Op::kCallModule) return false;
  const std::span<const ScopeFrame> recorded = call->meta().scope.frames();
  const bool was_traced = !recorded.empty() && recorded.back().path == call->target().str();
  return was_traced || IsUnflattened(callee);
}

InlinedScopes::Context InlinedScopes::Enter(const Node* call, const GraphModule& callee,
                                            const Context& context) {
  if (!HasOwnScopes(call, callee)) return context;
  return std::make_shared<Instance>(Instance{FramesOf(call, context), IsUnflattened(callee)});
}

Scope InlinedScopes::Of(const Node* node, const Context& context) {
  return context == nullptr ? node->meta().scope : Scope(FramesOf(node, context));
}

std::vector<ScopeFrame> InlinedScopes::FramesOf(const Node* node, const Context& context) {
  const std::span<const ScopeFrame> recorded = node->meta().scope.frames();
  if (context == nullptr && !recorded.empty()) return {recorded.begin(), recorded.end()};
  std::vector<ScopeFrame> frames = context ? context->frames : std::vector<ScopeFrame>();
  const size_t outer_frames = frames.size();
  const std::string parent = frames.empty() ? "" : frames.back().path;
  if (context != nullptr && !context->is_unflattened) {
    for (const ScopeFrame& frame : recorded) {
      const std::string& path = PlainPath(node, frame);
      if (path.empty()) continue;
      const auto [call, is_new] = context->inner_calls.try_emplace({path, frame.call()});
      if (is_new) call->second = NewCall(JoinPath(parent, path), frame.type);
      frames.push_back(call->second);
    }
  }
  if (node->op() == Op::kCallModule && frames.size() == outer_frames) {
    frames.push_back(NewCall(JoinPath(parent, WithoutCallNumbers(node->target())),
                             ClassOf(node->graph().owner()->FindSubmodule(node->target()))));
  }
  return frames;
}

ScopeFrame InlinedScopes::NewCall(const std::string& path, std::string type) {
  const int number = calls_[path]++;
  return {.key = number == 0 ? path : Cat(path, "@", number),
          .path = path,
          .type = std::move(type),
          .type_is_text = true};
}

const std::string& InlinedScopes::PlainPath(const Node* node, const ScopeFrame& frame) {
  const auto [paths, is_new] = plain_paths_.try_emplace(&node->graph());
  if (is_new) paths->second = PlainScopePaths(node->graph());
  return paths->second.at(frame.path);
}

}  // namespace fxir::internal
