// The options of a pass that is asked for by name: "decompose{keep=linear keep=conv2d}".

#ifndef FXIR_PASSES_PASS_OPTIONS_H_
#define FXIR_PASSES_PASS_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "fxir/ir/error.h"

namespace fxir {

// One option that a pass takes.
struct PassOption {
  // In the order of the types of PassOptions::Value.
  enum class Kind : uint8_t {
    kFlag,     // `name`, `name=true` or `name=false`.
    kInteger,  // `name=4096`.
    kFloat,    // `name=1e-5`.
    kText,     // `name=word` or `name="two words"`.
    kList,     // Text that may be given several times.
  };

  std::string name;  // Letters, digits and underscores.
  Kind kind = Kind::kText;
  std::string summary{};  // One line, for `fxir opt --list`.

  // How it is written: "max_bytes=N".
  std::string usage() const;
};

// The options that were given, each with the type of its kind.
struct PassOptions {
  using Value = std::variant<bool, int64_t, double, std::string, std::vector<std::string>>;

  std::map<std::string, Value, std::less<>> values{};

  // The option's value, or `otherwise` if it was not given. Throws if `T` is not its type.
  template <typename T>
  T Get(std::string_view name, std::type_identity_t<T> otherwise = {}) const {
    const auto found = values.find(name);
    if (found == values.end()) return otherwise;
    if (const T* value = std::get_if<T>(&found->second)) return *value;
    throw Error(ErrorCode::kInvalidArgument,
                "the option '" + found->first + "' is read as another type than its kind has");
  }
};

}  // namespace fxir

#endif  // FXIR_PASSES_PASS_OPTIONS_H_
