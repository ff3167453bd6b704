# Each .cc file here is a program that uses the public API alone. The folders are projects of
# their own, which the tests build against the installed package.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE fxir::fxir)
  target_compile_options(example_${name} PRIVATE -Wall -Wextra -O0)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()
