// The importable name of a Python function, class or operator.

#ifndef FXIR_IR_REFERENCE_H_
#define FXIR_IR_REFERENCE_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace fxir {

// A module and an attribute path within it. Two references are equal when their dotted names are:
// where the module ends only tells a reader what to import.
class Reference {
 public:
  Reference() = default;
  Reference(std::string_view module, std::string_view path);

  // Takes all but the last part of `dotted` for the module; `torch` for `torch.ops.*` and
  // `torch.Tensor.*`.
  Reference(std::string_view dotted);
  Reference(const char* dotted) : Reference(std::string_view(dotted)) {}
  Reference(const std::string& dotted) : Reference(std::string_view(dotted)) {}

  const std::string& str() const { return dotted_; }
  bool empty() const { return dotted_.empty(); }
  std::string_view module() const { return std::string_view(dotted_).substr(0, module_size_); }
  std::string_view path() const {
    return std::string_view(dotted_).substr(module_size_ == 0 ? 0 : module_size_ + 1);
  }

  friend bool operator==(const Reference& a, const Reference& b) { return a.dotted_ == b.dotted_; }

 private:
  std::string dotted_;
  size_t module_size_ = 0;
};

// The name that users know a class by: `torch.nn.modules.conv.Conv2d` is `torch.nn.Conv2d`.
// Other names come back unchanged.
std::string PublicClassName(std::string_view dotted);

}  // namespace fxir

#endif  // FXIR_IR_REFERENCE_H_
