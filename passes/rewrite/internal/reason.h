// Why a match failed. Most failures interest nobody, so the text is only built on request.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_REASON_H_
#define FXIR_PASSES_REWRITE_INTERNAL_REASON_H_

#include <cstddef>
#include <string>
#include <utility>

#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node.h"

namespace fxir::internal {

// Briefly and for people: `'relu'`, `[1, 2]`, `a tensor`.
std::string Describe(const Arg& arg);

// Of the attempts at one anchor, it keeps the reason of the first that came furthest.
class Reason {
 public:
  explicit Reason(bool is_wanted = false) : is_wanted_(is_wanted) {}

  void set_progress(size_t progress) { progress_ = progress; }

  // Returns false. Nodes and arguments among the parts are described.
  template <typename... Parts>
  bool Fail(const Parts&... parts) {
    if (is_wanted_ && (text_.empty() || progress_ > best_progress_)) {
      text_ = Cat(Spell(parts)...);
      best_progress_ = progress_;
    }
    return false;
  }

  // How far the attempt came whose reason is kept.
  size_t best_progress() const { return best_progress_; }
  std::string Take() { return std::exchange(text_, {}); }

 private:
  static std::string Spell(const Node* node) { return Cat("'", node->name(), "'"); }
  static std::string Spell(Node* node) { return Describe(node); }
  static std::string Spell(const Arg& arg) { return Describe(arg); }
  template <typename T>
  static const T& Spell(const T& other) {
    return other;
  }

  bool is_wanted_;
  size_t progress_ = 0;
  size_t best_progress_ = 0;
  std::string text_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_REASON_H_
