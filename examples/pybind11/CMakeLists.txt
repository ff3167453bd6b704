# cmake -S . -B build -Dfxir_DIR=$(python -m fxir --cmake-dir) \
#   -Dpybind11_DIR=$(python -m pybind11 --cmakedir) && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(pybind11_example LANGUAGES CXX)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(fxir 1.0 REQUIRED)

pybind11_add_module(pybind11_example example.cc)
target_link_libraries(pybind11_example PRIVATE fxir::fxir)
