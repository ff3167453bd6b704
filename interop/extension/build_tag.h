// What two binaries must have in common to hand fxir's objects to each other.

#ifndef FXIR_INTEROP_EXTENSION_BUILD_TAG_H_
#define FXIR_INTEROP_EXTENSION_BUILD_TAG_H_

#include <version>

#include "fxir/version.h"

#if defined(_LIBCPP_VERSION)
#define FXIR_STANDARD_LIBRARY "libc++"
#elif defined(_GLIBCXX_DEBUG)
#define FXIR_STANDARD_LIBRARY "libstdc++ with _GLIBCXX_DEBUG"
#elif defined(_GLIBCXX_USE_CXX11_ABI) && !_GLIBCXX_USE_CXX11_ABI
#define FXIR_STANDARD_LIBRARY "libstdc++ with _GLIBCXX_USE_CXX11_ABI=0"
#elif defined(__GLIBCXX__)
#define FXIR_STANDARD_LIBRARY "libstdc++"
#else
#define FXIR_STANDARD_LIBRARY "another standard library"
#endif

// "fxir 1.0 and libstdc++". A macro, so that it describes the binary in which it is spelled.
#define FXIR_BUILD_TAG "fxir " FXIR_ABI_VERSION " and " FXIR_STANDARD_LIBRARY

#endif  // FXIR_INTEROP_EXTENSION_BUILD_TAG_H_
