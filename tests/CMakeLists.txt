find_package(GTest REQUIRED)

# One program for each folder of tests.
foreach(area ir files text operators transforms rewrite analysis)
  file(GLOB sources CONFIGURE_DEPENDS ${area}/*.cc)
  if(sources)
    add_executable(${area}_test ${sources})
    target_link_libraries(${area}_test PRIVATE fxir fxir_internal GTest::gmock GTest::gtest_main)
    target_compile_definitions(${area}_test PRIVATE FXIR_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    add_test(NAME ${area} COMMAND ${area}_test)
  endif()
endforeach()
