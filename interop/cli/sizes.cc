// Reading `--dim s0=32` and `--input x=1x3x224x224:float16`.

#include "fxir/interop/cli/sizes.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

#include "fxir/ir/error.h"

namespace fxir::cli {
namespace {

std::optional<int64_t> ReadInteger(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

InputShape ReadInput(const std::string& flag) {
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
    input.dtype = ParseDType(text.substr(colon + 1));
    if (!input.dtype) {
      throw Error(
          ErrorCode::kInvalidArgument,
          "--input '" + flag + "' names no dtype; write it as torch does, such as bfloat16");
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

}  // namespace

void SizeFlags::AddTo(Usage& usage) {
  usage.options.push_back(
      {"--dim", &dims, "A value for a symbolic size, in place of its hint: s0=32", "SYMBOL=N"});
  usage.options.push_back({"--input", &inputs,
                           "New sizes for the named input, or else for the next: 1x3x224x224",
                           "[NAME=]SIZES[:DTYPE]"});
}

ShapeOptions SizeFlags::Read() const {
  ShapeOptions options;
  for (const std::string& dim : dims) {
    const size_t equals = dim.find('=');
    const std::optional<int64_t> value =
        equals != std::string::npos ? ReadInteger(dim.substr(equals + 1)) : std::nullopt;
    if (!value) throw Error(ErrorCode::kInvalidArgument, "--dim '" + dim + "' is not like s0=32");
    options.dims[dim.substr(0, equals)] = *value;
  }
  for (const std::string& input : inputs) options.inputs.push_back(ReadInput(input));
  return options;
}

}  // namespace fxir::cli
