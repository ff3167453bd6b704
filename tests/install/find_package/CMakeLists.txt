# A user's project. check.sh copies it out of the checkout, with the demo's C++ program.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)

find_package(fxir 1.0 REQUIRED)
add_executable(edit_resnet edit_resnet.cc)
target_link_libraries(edit_resnet PRIVATE fxir::fxir)
