# Finds what this configuration needs. All that is missing is named at once, with its packages.

set(missing "")
set(apt_packages "")
set(brew_packages "")
set(conda_packages "")

# Notes a dependency as missing unless `found` names a true variable.
macro(fxir_require found title apt brew conda)
  if(NOT ${found})
    string(APPEND missing "   - ${title}\n")
    string(APPEND apt_packages " ${apt}")
    string(APPEND brew_packages " ${brew}")
    string(APPEND conda_packages " ${conda}")
  endif()
endmacro()

set(has_compiler TRUE)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  set(has_compiler FALSE)
endif()
fxir_require(has_compiler "g++ 12 or newer, or clang; name it in CXX" g++-12 gcc cxx-compiler)

# Abseil accepts a request only for its exact release, and a live one has no number.
find_package(absl QUIET)
if(absl_VERSION AND absl_VERSION VERSION_LESS 20220623)
  set(absl_FOUND FALSE)
endif()
fxir_require(absl_FOUND "Abseil 20220623 or newer" libabsl-dev abseil libabseil)

# Only protobuf's own package file knows that newer releases link Abseil. Debian has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf 3.21 MODULE QUIET)
endif()
if(NOT TARGET protobuf::libprotobuf-lite OR NOT TARGET protobuf::protoc
   OR Protobuf_VERSION VERSION_LESS 3.21)
  set(Protobuf_FOUND FALSE)
endif()
fxir_require(Protobuf_FOUND "protobuf 3.21 or newer, with protoc"
  "libprotobuf-dev protobuf-compiler" protobuf libprotobuf)

find_package(nlohmann_json QUIET)
fxir_require(nlohmann_json_FOUND "nlohmann-json" nlohmann-json3-dev nlohmann-json nlohmann_json)

find_package(simdjson QUIET)
if(simdjson_FOUND AND simdjson_VERSION VERSION_LESS 3.0)
  set(simdjson_FOUND FALSE)
endif()
fxir_require(simdjson_FOUND "simdjson 3.0 or newer" libsimdjson-dev simdjson simdjson)

find_package(ZLIB QUIET)
fxir_require(ZLIB_FOUND "zlib" zlib1g-dev zlib zlib)

# zlib's own minizip, which has no CMake package. conda's later versions are another library.
find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h)
find_library(MINIZIP_LIBRARY minizip)
set(has_minizip FALSE)
if(MINIZIP_INCLUDE_DIR AND MINIZIP_LIBRARY AND NOT EXISTS ${MINIZIP_INCLUDE_DIR}/minizip/mz.h)
  set(has_minizip TRUE)
endif()
fxir_require(has_minizip "minizip 1.x" libminizip-dev minizip minizip=1.2)

if(FXIR_BUILD_CLI)
  find_package(CLI11 QUIET)
  fxir_require(CLI11_FOUND "CLI11" libcli11-dev cli11 cli11)
endif()

if(FXIR_BUILD_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  fxir_require(Python_FOUND "Python 3.10 or newer, with its headers" python3-dev python python)
endif()

if(FXIR_BUILD_TESTS)
  find_package(GTest QUIET)
  if(NOT TARGET GTest::gmock)
    set(GTest_FOUND FALSE)
  endif()
  fxir_require(GTest_FOUND "GoogleTest, with gMock"
    "libgtest-dev libgmock-dev" googletest "gtest gmock")
endif()

if(FXIR_BUILD_BENCHMARKS)
  find_package(benchmark QUIET)
  fxir_require(benchmark_FOUND "Google Benchmark" libbenchmark-dev google-benchmark benchmark)
endif()

if(missing)
  message(FATAL_ERROR
    "fxir needs what was not found:\n${missing}"
    "Install it with one of:\n"
    "   sudo apt install${apt_packages}\n"
    "   brew install${brew_packages}\n"
    "   conda install -c conda-forge${conda_packages}\n"
    "If it is installed, add its prefix to CMAKE_PREFIX_PATH.")
endif()
