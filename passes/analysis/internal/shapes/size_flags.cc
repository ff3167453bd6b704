#include "fxir/passes/analysis/internal/shapes/size_flags.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

std::optional<int64_t> ReadInteger(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

}  // namespace

void ReadDimFlag(const std::string& flag, Bindings& dims, const std::string& option) {
  const size_t equals = flag.find('=');
  const std::optional<int64_t> value =
      equals != std::string::npos ? ReadInteger(flag.substr(equals + 1)) : std::nullopt;
  if (!value)
    throw Error(ErrorCode::kInvalidArgument, option + " '" + flag + "' is not like s0=32");
  dims[flag.substr(0, equals)] = *value;
}

InputShape ReadInputFlag(const std::string& flag, const std::string& option) {
  const auto refuse = [&] {
    throw Error(ErrorCode::kInvalidArgument,
                option + " '" + flag + "' is not like 1x3x224x224, batch,3,h,w or ids=1x128:int64");
  };
  InputShape input;
  std::string_view text = flag;
  if (const size_t equals = text.find('='); equals != std::string_view::npos) {
    input.name = text.substr(0, equals);
    text.remove_prefix(equals + 1);
  }
  if (text.empty()) refuse();
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    input.dtype = ParseDType(text.substr(colon + 1));
    if (!input.dtype) {
      throw Error(ErrorCode::kInvalidArgument, option + " '" + flag +
                                                   "' names no dtype: there is no dtype '" +
                                                   std::string(text.substr(colon + 1)) +
                                                   "'; write it as torch does, such as bfloat16");
    }
    text = text.substr(0, colon);
  }
  // A name may have an x in it, so with names the sizes are set apart by commas.
  const bool has_names = text.find(',') != text.npos;
  if (has_names && text.ends_with(',')) text.remove_suffix(1);
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find(has_names ? ',' : 'x', start), text.size());
    const std::string_view part = text.substr(start, end - start);
    const std::optional<int64_t> size = ReadInteger(part);
    if (!size && !(has_names && IsIdentifier(part))) refuse();
    if (has_names) input.size_names.emplace_back(size ? "" : part);
    input.sizes.push_back(size.value_or(0));
    start = end + 1;
  }
  return input;
}

}  // namespace fxir::internal
