# The Python package, laid out in BUILD/python/fxir: the native module beside links to the sources.

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package_dir ${PROJECT_BINARY_DIR}/python/fxir)
file(MAKE_DIRECTORY ${package_dir})
file(GLOB python_sources CONFIGURE_DEPENDS fxir/*)
list(FILTER python_sources EXCLUDE REGEX "/__pycache__$")
foreach(source ${python_sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package_dir}/${name} SYMBOLIC)
endforeach()
# As in a wheel, so that extensions can be built against either.
file(MAKE_DIRECTORY ${package_dir}/lib/cmake)
file(CREATE_LINK ${FXIR_PACKAGE_DIR} ${package_dir}/lib/cmake/fxir SYMBOLIC)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(fxir_python NB_DOMAIN fxir NOMINSIZE NB_SUPPRESS_WARNINGS ${native_sources})
target_link_libraries(fxir_python PRIVATE fxir_helpers)
# With RPATH, unlike RUNPATH, the loader also searches the interpreter's own folders. conda's Python
# keeps a libstdc++ there which its torch needs, and a process has only the one that came first.
target_link_options(fxir_python PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)
set_target_properties(fxir_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package_dir})
fxir_precompile(fxir_python <nanobind/nanobind.h> <absl/container/flat_hash_map.h>)

nanobind_add_stub(fxir_python_stub MODULE _native INCLUDE_PRIVATE
  PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt
  OUTPUT ${package_dir}/_native.pyi PYTHON_PATH ${package_dir} DEPENDS fxir_python)

# In a wheel the prefix is the package's folder; pyproject.toml adds the Python sources.
if(SKBUILD)
  fxir_install_with_rpath(fxir_python .)
  install(FILES ${package_dir}/_native.pyi DESTINATION .)
  install(FILES _fxir_command.py DESTINATION ${SKBUILD_PLATLIB_DIR})
endif()
