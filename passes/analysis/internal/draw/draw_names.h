// The words for a picture's format and colouring, which the CLI and Python share.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_DRAW_DRAW_NAMES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_DRAW_DRAW_NAMES_H_

#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/draw.h"

namespace fxir::internal {

// `name` if it is given; or else by the suffix of `path`; or else DOT.
inline ImageFormat ChooseImageFormat(std::string_view name, std::string_view path) {
  const std::string_view file = path.substr(path.rfind('/') + 1);
  if (name.empty() && file.find('.') != file.npos) name = file.substr(file.rfind('.') + 1);
  const std::string word = absl::AsciiStrToLower(Piece(name));
  if (word == "svg") return ImageFormat::kSvg;
  if (word == "png") return ImageFormat::kPng;
  if (word.empty() || word == "dot" || word == "gv") return ImageFormat::kDot;
  throw Error(ErrorCode::kInvalidArgument,
              Cat("cannot draw as '", name, "': the format must be dot, svg or png"));
}

// The empty name is kNone.
inline ColorBy ChooseColor(std::string_view name) {
  if (name.empty()) return ColorBy::kNone;
  if (name == "macs") return ColorBy::kMacs;
  if (name == "bytes") return ColorBy::kBytes;
  if (name == "params") return ColorBy::kParams;
  if (name == "time") return ColorBy::kTime;
  throw Error(ErrorCode::kInvalidArgument,
              Cat("cannot colour by '", name, "': it must be macs, bytes, params or time"));
}

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_DRAW_DRAW_NAMES_H_
