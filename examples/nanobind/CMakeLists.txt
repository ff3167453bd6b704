# cmake -S . -B build -Dfxir_DIR=$(python -m fxir --cmake-dir) \
#   -Dnanobind_DIR=$(python -m nanobind --cmake_dir) && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(nanobind_example LANGUAGES CXX)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(fxir 1.0 REQUIRED)

nanobind_add_module(nanobind_example example.cc)
target_link_libraries(nanobind_example PRIVATE fxir::fxir)
