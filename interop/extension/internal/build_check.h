// Refusing a plugin or extension module that was built for another fxir.

#ifndef FXIR_INTEROP_EXTENSION_INTERNAL_BUILD_CHECK_H_
#define FXIR_INTEROP_EXTENSION_INTERNAL_BUILD_CHECK_H_

#include <string>
#include <string_view>

namespace fxir::internal {

// The way out of any mismatch, to end an error with.
std::string RebuildAdvice();

// Throws kUnsupported unless `tag` is this library's FXIR_BUILD_TAG. `subject` names the binary.
void CheckBuildTag(std::string_view tag, std::string_view subject);

}  // namespace fxir::internal

#endif  // FXIR_INTEROP_EXTENSION_INTERNAL_BUILD_CHECK_H_
