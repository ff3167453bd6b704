// A device as the latency model sees it: overheads and rates for each family of kernels.

#ifndef FXIR_PASSES_ANALYSIS_DEVICE_H_
#define FXIR_PASSES_ANALYSIS_DEVICE_H_

#include <memory>
#include <string>
#include <string_view>

namespace fxir {

namespace internal {
struct Profile;
}

// An immutable handle; copying is O(1). docs/cost.md describes the JSON form.
class Device {
 public:
  // A built-in profile ("h100"), or else the JSON file at that path. Throws kNotFound if it is
  // neither, and otherwise as FromJson does.
  static Device Load(const std::string& name_or_path);

  // Throws kMalformed, naming the field.
  static Device FromJson(std::string_view json);

  const std::string& name() const;

 private:
  friend struct internal::Profile;

  Device() = default;

  std::shared_ptr<const internal::Profile> profile_;
};

}  // namespace fxir

#endif  // FXIR_PASSES_ANALYSIS_DEVICE_H_
