#include "fxir/passes/analysis/internal/shapes/size_flags.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>
#include <utility>

#include "fxir/ir/error.h"

namespace fxir::internal {
namespace {

std::optional<int64_t> ReadInteger(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

// Also by torch's other names for it, such as `long`.
std::optional<DType> ReadDType(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
      {"half", "float16"},    {"float", "float32"},    {"double", "float64"},
      {"short", "int16"},     {"int", "int32"},        {"long", "int64"},
      {"chalf", "complex32"}, {"cfloat", "complex64"}, {"cdouble", "complex128"}};
  for (const auto& [synonym, usual] : kSynonyms) {
    if (name == synonym) return ParseDType(usual);
  }
  return ParseDType(name);
}

}  // namespace

void ReadDimFlag(const std::string& flag, Bindings& dims) {
  const size_t equals = flag.find('=');
  const std::optional<int64_t> value =
      equals != std::string::npos ? ReadInteger(flag.substr(equals + 1)) : std::nullopt;
  if (!value) throw Error(ErrorCode::kInvalidArgument, "--dim '" + flag + "' is not like s0=32");
  dims[flag.substr(0, equals)] = *value;
}

InputShape ReadInputFlag(const std::string& flag) {
  const auto refuse = [&] {
    throw Error(ErrorCode::kInvalidArgument,
                "--input '" + flag + "' is not like 1x3x224x224 or ids=1x128:int64");
  };
  InputShape input;
  std::string_view text = flag;
  if (const size_t equals = text.find('='); equals != std::string_view::npos) {
    input.name = text.substr(0, equals);
    text.remove_prefix(equals + 1);
  }
  if (text.empty()) refuse();
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    input.dtype = ReadDType(text.substr(colon + 1));
    if (!input.dtype) {
      throw Error(ErrorCode::kInvalidArgument, "--input '" + flag +
                                                   "' names no dtype: there is no dtype '" +
                                                   std::string(text.substr(colon + 1)) +
                                                   "'; write it as torch does, such as bfloat16");
    }
    text = text.substr(0, colon);
  }
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find('x', start), text.size());
    const std::optional<int64_t> size = ReadInteger(text.substr(start, end - start));
    if (!size) refuse();
    input.sizes.push_back(size.value_or(0));
    start = end + 1;
  }
  return input;
}

}  // namespace fxir::internal
