# cmake -S . -B build -Dfxir_DIR=$(python -m fxir --cmake-dir) && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(plugins LANGUAGES CXX)

find_package(fxir 1.0 REQUIRED)

foreach(plugin pass_plugin operator_plugin)
  add_library(${plugin} MODULE ${plugin}.cc)
  target_link_libraries(${plugin} PRIVATE fxir::fxir)
  set_target_properties(${plugin} PROPERTIES PREFIX "")
endforeach()
