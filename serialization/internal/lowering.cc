#include "fxir/serialization/internal/lowering.h"

#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {

Arg Lowering::Require(const Arg& arg) {
  if (std::optional<Arg> lowered = Lower(arg)) return *std::move(lowered);
  throw Error(ErrorCode::kUnsupported,
              Cat(declined_->Describe(), " has no portable form; replace it with plain data, or ",
                  "with something that can be imported by name"));
}

std::optional<Arg> Lowering::TryMeta(std::string_view key, const Arg& arg) {
  constexpr int kMostExceptions = 16;
  if (!arg.has_opaque()) return arg;
  const auto dropped = exceptions_by_dropped_key_.find(key);
  const bool is_new = dropped == exceptions_by_dropped_key_.end();
  if (!is_new && dropped->second >= kMostExceptions) return std::nullopt;
  try {
    std::optional<Arg> lowered = Lower(arg);
    if (!lowered && is_new) exceptions_by_dropped_key_.emplace(key, 0);
    return lowered;
  } catch (const Error&) {
    ++exceptions_by_dropped_key_[std::string(key)];
    return std::nullopt;
  }
}

std::vector<std::string> Lowering::DroppedKeys() const {
  std::vector<std::string> keys;
  for (const auto& [key, exceptions] : exceptions_by_dropped_key_) keys.push_back(key);
  return keys;
}

std::optional<Arg> Lowering::Lower(const Arg& arg) {
  if (!arg.has_opaque()) return arg;
  if (const auto known = lowered_.find(arg); known != lowered_.end()) return known->second;

  Arg lowered;
  if (arg.is_container()) {
    std::vector<Arg> items;
    for (const Arg& item : arg) {
      std::optional<Arg> lowered_item = Lower(item);
      if (!lowered_item) return std::nullopt;
      items.push_back(*std::move(lowered_item));
    }
    lowered =
        Arg::Container(arg.kind(), items, HasClass(arg.kind()) ? arg.reference() : Reference());
  } else {
    lowered = arg.as_opaque()->Portable();
    if (lowered.is_none() || lowered.has_opaque() || lowered.node_count() > 0) {
      declined_ = arg.as_opaque();
      return std::nullopt;
    }
  }
  lowered_.emplace(arg, lowered);
  return lowered;
}

}  // namespace fxir::internal
