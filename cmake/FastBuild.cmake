# FXIR_FAST_BUILD: parse the system's headers once, and compile nothing twice.
#
# ccache sees paths relative to the source folder, so any two build folders at the same depth, in
# any checkout, share their objects. That is how the wheel reuses the library of build/release.

if(FXIR_FAST_BUILD AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  find_program(FXIR_CCACHE ccache)
  if(FXIR_CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_DEPEND=1 CCACHE_INODECACHE=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      ${FXIR_CCACHE})
  endif()
endif()

# fxir_precompile(TARGET [HEADER...] [REUSE_FROM OTHER])
#
# Precompiles the standard library's common headers and those given. Only system headers belong
# here: they never change, and their names hold no path of this checkout.
function(fxir_precompile target)
  if(NOT FXIR_FAST_BUILD)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" REUSE_FROM "")
  if(arg_REUSE_FROM)
    target_precompile_headers(${target} REUSE_FROM ${arg_REUSE_FROM})
  else()
    target_precompile_headers(${target} PRIVATE
      ${arg_UNPARSED_ARGUMENTS}
      <algorithm> <complex> <filesystem> <functional> <map> <memory> <optional> <set> <span>
      <sstream> <string> <variant> <vector>)
  endif()
  # clang would refuse a cached header whose sources have another time stamp.
  target_compile_options(${target} PRIVATE
    "$<$<CXX_COMPILER_ID:Clang,AppleClang>:SHELL:-Xclang -fno-pch-timestamp>")
endfunction()
