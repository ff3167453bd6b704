# libFuzzer programs, one for each NAME_fuzzer.cc. The `fuzz` preset instruments the library too,
# and run.sh runs them.

if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "The fuzzers need clang, for libFuzzer")
endif()

add_library(fuzz_support OBJECT exercise.cc arguments.cc)
target_link_libraries(fuzz_support PRIVATE fxir_objects)

file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cc)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support fxir_objects)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()

add_executable(make_seeds make_seeds.cc)
target_link_libraries(make_seeds PRIVATE fxir_objects)
