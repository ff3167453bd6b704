// Scopes: a node's stack of running modules, shared between the nodes that have the same.

#include "fxir/ir/meta.h"

#include <algorithm>
#include <charconv>

namespace fxir {

int ScopeFrame::call() const {
  const size_t at = key.rfind('@');
  int number = 0;
  if (at != std::string::npos) std::from_chars(&key[at + 1], key.data() + key.size(), number);
  return std::max(number, 0);
}

Scope::Scope(std::vector<ScopeFrame> frames, Origin origin) : origin_(std::move(origin)) {
  if (!frames.empty()) frames_ = std::make_shared<const std::vector<ScopeFrame>>(std::move(frames));
}

Scope Scope::WithOrigin(Origin origin) const {
  Scope scope;
  scope.frames_ = frames_;
  scope.origin_ = std::move(origin);
  return scope;
}

bool operator==(const Scope& a, const Scope& b) {
  return a.frames_ == b.frames_ || std::ranges::equal(a.frames(), b.frames());
}

}  // namespace fxir
