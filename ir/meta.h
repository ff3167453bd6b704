// A node's metadata. It is most of a real graph's bytes and repeats heavily, so it lives beside
// the nodes, and each large part is a handle that many nodes share.

#ifndef FXIR_IR_META_H_
#define FXIR_IR_META_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/attributes.h"
#include "fxir/ir/opaque.h"
#include "fxir/ir/value.h"

namespace fxir {

// An immutable string; copying is O(1).
class SharedText {
 public:
  SharedText() = default;
  SharedText(std::string text)
      : text_(text.empty() ? nullptr : std::make_shared<const std::string>(std::move(text))) {}
  SharedText(const char* text) : SharedText(std::string(text)) {}

  std::string_view view() const { return text_ ? std::string_view(*text_) : std::string_view(); }
  bool empty() const { return text_ == nullptr; }

  friend bool operator==(const SharedText& a, const SharedText& b) {
    return a.text_ == b.text_ || a.view() == b.view();
  }

 private:
  std::shared_ptr<const std::string> text_;
};

namespace internal {
// The path and class in the scope of a node that export adds on its own account.
inline constexpr std::string_view kNoModule = "_empty_nn_module_stack_from_metadata_hook";
}  // namespace internal

// One entry of FX's `nn_module_stack`, verbatim. Analyses normalise the path.
struct ScopeFrame {
  std::string key;            // "relu@1", "L__self__relu@1", "140012446947920@1"
  std::string path;           // "relu", "L['self'].stem.0"
  std::string type;           // "torch.nn.modules.activation.ReLU"
  bool type_is_text = false;  // torch.export records the class's name; the others the class.

  // Which call of the module this is, from 0: the key's `@` suffix.
  int call() const;

  friend bool operator==(const ScopeFrame&, const ScopeFrame&) = default;
};

// The modules that were running when a node was recorded, outermost first. Copying is O(1).
class Scope {
 public:
  Scope() = default;
  explicit Scope(std::vector<ScopeFrame> frames, Origin origin = nullptr);

  std::span<const ScopeFrame> frames() const {
    return frames_ ? std::span<const ScopeFrame>(*frames_) : std::span<const ScopeFrame>();
  }
  bool empty() const { return frames_ == nullptr; }
  const Origin& origin() const { return origin_; }

  // The same frames, shared, with another origin.
  Scope WithOrigin(Origin origin) const;

  friend bool operator==(const Scope& a, const Scope& b);

 private:
  std::shared_ptr<const std::vector<ScopeFrame>> frames_;
  Origin origin_;
};

// FX's `node.type`.
struct Annotation {
  SharedText text{};  // As FX prints it: "typing.Optional[torch.Tensor]". Empty for none.
  Origin origin{};

  friend bool operator==(const Annotation& a, const Annotation& b) { return a.text == b.text; }
};

// The key of FX's `node.meta` that a value came from.
enum class ValueKey : uint8_t { kVal, kExampleValue };

struct Meta {
  Value value{};
  ValueKey value_key = ValueKey::kVal;
  Scope scope{};
  SharedText stack_trace{};
  Annotation type{};
  Attributes extra{};  // Every other key.

  friend bool operator==(const Meta&, const Meta&) = default;
};

}  // namespace fxir

#endif  // FXIR_IR_META_H_
