# One program for each folder of tests. Optimising a test takes longer than running it.
foreach(area ir files text operators transforms rewrite analysis extension threads)
  file(GLOB sources CONFIGURE_DEPENDS ${area}/*.cc)
  if(NOT sources)
    continue()
  endif()
  add_executable(${area}_test ${sources})
  # A plugin must find the program's registries, so that test takes the shared library.
  target_link_libraries(${area}_test PRIVATE
    $<IF:$<STREQUAL:${area},extension>,fxir_helpers,fxir_objects> GTest::gmock GTest::gtest_main)
  target_compile_options(${area}_test PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O0>)
  if(DEFINED first_test)
    fxir_precompile(${area}_test REUSE_FROM ${first_test})
  else()
    set(first_test ${area}_test)
    fxir_precompile(${area}_test <gmock/gmock.h> <gtest/gtest.h>)
  endif()
  add_test(NAME ${area} COMMAND ${area}_test)
endforeach()

# A path goes only to the source that needs it, so that checkouts share all else through ccache.
set_property(SOURCE files/archive_test.cc files/bytes_test.cc extension/plugin_test.cc PROPERTY
  COMPILE_DEFINITIONS FXIR_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

# The plugins that extension_test loads.
set_property(SOURCE extension/plugin_test.cc APPEND PROPERTY
  COMPILE_DEFINITIONS FXIR_PLUGIN_DIR="${CMAKE_CURRENT_BINARY_DIR}/plugins")
file(GLOB sources CONFIGURE_DEPENDS extension/plugins/*.cc)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_library(plugin_${name} MODULE ${source})
  target_link_libraries(plugin_${name} PRIVATE fxir fxir_internal)
  target_compile_options(plugin_${name} PRIVATE -O0)
  set_target_properties(plugin_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY plugins)
  add_dependencies(extension_test plugin_${name})
endforeach()
