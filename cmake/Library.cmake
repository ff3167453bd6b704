# The library: every source under ir/, serialization/, passes/, interop/pt2/ and interop/extension/.

# A header sits beside its source, yet is included as fxir/ir/graph.h.
set(FXIR_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${FXIR_INCLUDE_DIR}/fxir)
foreach(entry ir serialization passes interop tests interop/fxir.h)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${FXIR_INCLUDE_DIR}/fxir/${name} SYMBOLIC)
endforeach()

# The public headers lay objects out, so only patch releases can stand in for each other.
set(FXIR_ABI_VERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
configure_file(interop/version.h.in ${FXIR_INCLUDE_DIR}/fxir/version.h @ONLY)

# What the project's own targets share, and users do not inherit.
add_library(fxir_internal INTERFACE)
target_compile_options(fxir_internal INTERFACE -Wall -Wextra)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # At -O3, g++ 12 reports impossible paths inside C++20's std::string.
  target_compile_options(fxir_internal INTERFACE
    -Wno-array-bounds -Wno-maybe-uninitialized -Wno-restrict -Wno-stringop-overflow
    -Wno-stringop-overread)
endif()
target_link_libraries(fxir_internal INTERFACE
  absl::btree absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::str_format
  absl::strings nlohmann_json::nlohmann_json)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  ir/*.cc serialization/*.cc passes/*.cc interop/pt2/*.cc interop/extension/*.cc)
add_library(fxir SHARED ${sources})
add_library(fxir::fxir ALIAS fxir)
target_compile_features(fxir PUBLIC cxx_std_20)
target_include_directories(fxir PUBLIC
  $<BUILD_INTERFACE:${FXIR_INCLUDE_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(fxir PRIVATE $<BUILD_INTERFACE:fxir_internal> ${CMAKE_DL_LIBS})

# Only three sources see the headers of the libraries that read and write .pt2 files.
set(archive_libraries $<TARGET_LINKER_FILE:simdjson::simdjson> ${MINIZIP_LIBRARY} ${ZLIB_LIBRARIES})
target_link_libraries(fxir PRIVATE ${archive_libraries})
get_target_property(archive_headers simdjson::simdjson INTERFACE_INCLUDE_DIRECTORIES)
list(APPEND archive_headers ${MINIZIP_INCLUDE_DIR} ${ZLIB_INCLUDE_DIRS})
list(REMOVE_ITEM archive_headers ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
set_property(SOURCE interop/pt2/internal/json.cc interop/pt2/internal/zip_reader.cc
  interop/pt2/internal/zip_writer.cc PROPERTY INCLUDE_DIRECTORIES ${archive_headers})

set_target_properties(fxir PROPERTIES SOVERSION ${FXIR_ABI_VERSION} VISIBILITY_INLINES_HIDDEN ON)
fxir_precompile(fxir
  <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
  <absl/container/inlined_vector.h> <absl/strings/str_cat.h> <absl/strings/str_format.h>
  <absl/strings/str_join.h> <absl/strings/str_split.h>)

# Calls within the library are direct and can be inlined, as they would be in a static one.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_compile_options(fxir PRIVATE
    $<$<CONFIG:Release,RelWithDebInfo>:-fno-semantic-interposition>)
  target_link_options(fxir PRIVATE
    LINKER:-Bsymbolic-functions LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
endif()

include(${PROJECT_SOURCE_DIR}/serialization/Schema.cmake)

# The library exports no internals. These two targets lend its object files to the project's own
# programs, so that nothing is compiled twice.
function(fxir_lend_objects target pattern)
  add_library(${target} INTERFACE)
  target_link_libraries(${target} INTERFACE fxir_internal)
  target_sources(${target} INTERFACE "$<FILTER:$<TARGET_OBJECTS:fxir>,INCLUDE,${pattern}[.]cc[.]o>")
  add_dependencies(${target} fxir)
endfunction()

# Internals that have no state and call only the public API: for use beside the library.
fxir_lend_objects(fxir_helpers
  "/internal/(strings|disk|replace|file_kind|source_paths|shapes/size_flags)")
target_link_libraries(fxir_helpers INTERFACE fxir)

# All of the library: for tests and fuzzers of its internals, in place of it.
fxir_lend_objects(fxir_objects "")
target_compile_features(fxir_objects INTERFACE cxx_std_20)
target_include_directories(fxir_objects INTERFACE ${FXIR_INCLUDE_DIR})
target_link_libraries(fxir_objects INTERFACE
  protobuf::libprotobuf-lite ${archive_libraries} ${CMAKE_DL_LIBS})
