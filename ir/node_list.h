// A snapshot of some nodes. Editing the graph while walking one is safe.

#ifndef FXIR_IR_NODE_LIST_H_
#define FXIR_IR_NODE_LIST_H_

#include <array>
#include <cstddef>
#include <vector>

namespace fxir {

class Node;

// A vector that takes no allocation for the usual few nodes.
class NodeList {
 public:
  using value_type = Node*;
  using const_iterator = Node* const*;

  NodeList() = default;

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const_iterator begin() const { return size_ <= kInline ? few_.data() : many_.data(); }
  const_iterator end() const { return begin() + size_; }
  Node* operator[](size_t index) const { return begin()[index]; }
  Node* front() const { return *begin(); }

  void push_back(Node* node) {
    if (size_ < kInline) {
      few_[size_] = node;
    } else {
      if (size_ == kInline) many_.assign(few_.begin(), few_.end());
      many_.push_back(node);
    }
    ++size_;
  }

 private:
  friend class Node;

  static constexpr size_t kInline = 4;

  // Both, or one if they are the same.
  explicit NodeList(Node* a, Node* b) : size_(a == b ? 1 : 2), few_{a, b} {}

  size_t size_ = 0;
  std::array<Node*, kInline> few_{};
  std::vector<Node*> many_;
};

}  // namespace fxir

#endif  // FXIR_IR_NODE_LIST_H_
