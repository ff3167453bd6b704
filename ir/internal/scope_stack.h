// A graph's open insertion scopes. The innermost directs new nodes; they may close in any order.

#ifndef FXIR_IR_INTERNAL_SCOPE_STACK_H_
#define FXIR_IR_INTERNAL_SCOPE_STACK_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fxir/ir/node.h"

namespace fxir::internal {

// Where new nodes go.
struct Cursor {
  enum class Side : uint8_t { kDefault, kBefore, kAfter };

  Side side = Side::kDefault;
  Node* anchor = nullptr;  // May be the sentinel.
  uint32_t first_id = 0;   // Of the nodes made in this scope.
};

// Passes open a scope for each node that they make, so opening and closing take a few instructions.
class ScopeStack {
 public:
  struct Entry {
    uint64_t token = 0;
    Cursor cursor;
  };

  ScopeStack() = default;
  ScopeStack(const ScopeStack&) = delete;
  ScopeStack& operator=(const ScopeStack&) = delete;

  const Cursor& cursor() const { return top_->cursor; }
  std::span<Entry> all() { return {entries_.data(), top_ + 1}; }

  // Returns the token that closes the new scope.
  uint64_t Open(const Cursor& cursor) {
    if (top_ == &entries_.back()) [[unlikely]]
      Grow();
    *++top_ = {++opened_, cursor};
    return opened_;
  }

  void Close(uint64_t token) {
    if (top_->token != token) [[unlikely]]
      CloseEarly(token);
    --top_;
  }

  // Gives the scope's position to the one around it.
  void HandToEnclosing(uint64_t token) {
    Entry* entry = Find(token);
    entry[-1].cursor = entry->cursor;
  }

 private:
  Entry* Find(uint64_t token) {
    Entry* entry = top_;
    while (entry->token != token) --entry;
    return entry;
  }

  [[gnu::noinline]] void CloseEarly(uint64_t token) { std::shift_left(Find(token), top_ + 1, 1); }

  [[gnu::noinline]] void Grow() {
    const size_t size = entries_.size();
    entries_.resize(2 * size);
    top_ = &entries_[size - 1];
  }

  // The first stands for no scope at all, and never closes. Those above the top are unused.
  std::vector<Entry> entries_ = std::vector<Entry>(4);
  Entry* top_ = entries_.data();
  uint64_t opened_ = 0;
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_SCOPE_STACK_H_
