cmake_minimum_required(VERSION 3.22)
project(fxir VERSION 1.0.0 LANGUAGES CXX
        DESCRIPTION "torch.fx's graph IR as a standalone C++ library")

option(FXIR_BUILD_PYTHON "Build the Python package" OFF)
option(FXIR_BUILD_TESTS "Build the C++ tests" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)

add_subdirectory(interop)
if(FXIR_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
