// Replaces opaque handles by their portable forms, asking each handle once.

#ifndef FXIR_SERIALIZATION_INTERNAL_PORTABLE_FORMS_H_
#define FXIR_SERIALIZATION_INTERNAL_PORTABLE_FORMS_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/arg.h"

namespace fxir::internal {

// Whether a container of this kind has a reference().
inline bool HasClass(Arg::Kind kind) {
  return kind == Arg::Kind::kNamedTuple || kind == Arg::Kind::kObject;
}

class PortableForms {
 public:
  // For what bears on behaviour. Throws, with the cause, if there is no portable form.
  Arg Require(const Arg& arg);

  // For the metadata under `key`. Gives nothing, and notes the key, if there is no portable form.
  // Exceptions are slow, so after a few under one key its other handles are no longer asked.
  std::optional<Arg> TryMeta(std::string_view key, const Arg& arg);

  // Sorted.
  std::vector<std::string> DroppedKeys() const;

 private:
  // Gives nothing, and sets `declined_`, if a handle answers that it has no portable form.
  std::optional<Arg> Convert(const Arg& arg);

  absl::flat_hash_map<Arg, Arg, std::hash<Arg>> converted_;
  OpaquePtr declined_;
  std::map<std::string, int, std::less<>> exceptions_by_dropped_key_;
};

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_PORTABLE_FORMS_H_
