# One program for each IR. MLIR and libtorch are optional, and the library depends on neither.

find_package(benchmark REQUIRED)

add_library(bench_harness STATIC harness.cc program.cc)
target_compile_features(bench_harness PUBLIC cxx_std_20)
target_compile_options(bench_harness PUBLIC -Wall -Wextra)
target_link_libraries(bench_harness PRIVATE benchmark::benchmark)

add_custom_target(fxir_bench)

function(fxir_add_benchmark name)
  add_executable(bench_${name} ${ARGN})
  target_link_libraries(bench_${name} PRIVATE bench_harness)
  add_dependencies(fxir_bench bench_${name})
endfunction()

fxir_add_benchmark(fxir on_fxir.cc)
target_link_libraries(bench_fxir PRIVATE fxir::fxir)

fxir_add_benchmark(scaling scaling.cc hard_graphs.cc)
target_link_libraries(bench_scaling PRIVATE fxir::fxir)

find_path(FXIR_MLIR_ROOT include/mlir/IR/Operation.h PATHS /usr/lib/llvm-19
          DOC "Where MLIR 19 is installed")
if(FXIR_MLIR_ROOT)
  fxir_add_benchmark(mlir on_mlir.cc)
  target_include_directories(bench_mlir SYSTEM PRIVATE ${FXIR_MLIR_ROOT}/include)
  target_link_directories(bench_mlir PRIVATE ${FXIR_MLIR_ROOT}/lib)
  target_link_libraries(bench_mlir PRIVATE MLIR LLVM)
else()
  message(STATUS "Benchmarks: no MLIR; install libmlir-19-dev or set FXIR_MLIR_ROOT")
endif()

# torch's own CMake package would ask for the CUDA toolkit, which nothing here needs.
find_package(Python COMPONENTS Interpreter QUIET)
find_path(FXIR_TORCH_ROOT include/torch/csrc/jit/ir/ir.h PATHS ${Python_SITEARCH}/torch
          NO_DEFAULT_PATH DOC "The folder of the torch package")
if(FXIR_TORCH_ROOT)
  fxir_add_benchmark(torchscript on_torchscript.cc)
  target_include_directories(bench_torchscript SYSTEM PRIVATE ${FXIR_TORCH_ROOT}/include)
  target_link_directories(bench_torchscript PRIVATE ${FXIR_TORCH_ROOT}/lib)
  target_link_libraries(bench_torchscript PRIVATE torch_cpu c10)
else()
  message(STATUS "Benchmarks: no libtorch; set Python_EXECUTABLE or FXIR_TORCH_ROOT")
endif()
