// Rebuilding an argument with the portable form in place of each opaque handle.

#include "fxir/serialization/internal/portable_forms.h"

#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {

Arg PortableForms::Require(const Arg& arg) {
  if (std::optional<Arg> converted = Convert(arg)) return *std::move(converted);
  throw Error(ErrorCode::kUnsupported,
              Cat(declined_->Describe(), " has no portable form; replace it with plain data, or ",
                  "with something that can be imported by name"));
}

std::optional<Arg> PortableForms::TryMeta(std::string_view key, const Arg& arg) {
  constexpr int kMostExceptions = 16;
  if (!arg.has_opaque()) return arg;
  const auto dropped = exceptions_by_dropped_key_.find(key);
  const bool is_new = dropped == exceptions_by_dropped_key_.end();
  if (!is_new && dropped->second >= kMostExceptions) return std::nullopt;
  try {
    std::optional<Arg> converted = Convert(arg);
    if (!converted && is_new) exceptions_by_dropped_key_.emplace(key, 0);
    return converted;
  } catch (const Error&) {
    ++exceptions_by_dropped_key_[std::string(key)];
    return std::nullopt;
  }
}

std::vector<std::string> PortableForms::DroppedKeys() const {
  std::vector<std::string> keys;
  for (const auto& [key, exceptions] : exceptions_by_dropped_key_) keys.push_back(key);
  return keys;
}

std::optional<Arg> PortableForms::Convert(const Arg& arg) {
  if (!arg.has_opaque()) return arg;
  if (const auto known = converted_.find(arg); known != converted_.end()) return known->second;

  Arg converted;
  if (arg.is_container()) {
    std::vector<Arg> items;
    for (const Arg& item : arg) {
      std::optional<Arg> lowered_item = Convert(item);
      if (!lowered_item) return std::nullopt;
      items.push_back(*std::move(lowered_item));
    }
    converted =
        Arg::Container(arg.kind(), items, HasClass(arg.kind()) ? arg.reference() : Reference());
  } else {
    converted = arg.as_opaque()->Portable();
    if (converted.is_none() || converted.has_opaque() || converted.node_count() > 0) {
      declined_ = arg.as_opaque();
      return std::nullopt;
    }
  }
  converted_.emplace(arg, converted);
  return converted;
}

}  // namespace fxir::internal
