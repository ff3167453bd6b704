# Compiles fxir.proto into the library, for protobuf's lite runtime.

set(schema_dir ${PROJECT_BINARY_DIR}/schema)
file(MAKE_DIRECTORY ${schema_dir})
add_custom_command(
  OUTPUT ${schema_dir}/fxir.pb.cc ${schema_dir}/fxir.pb.h
  COMMAND protobuf::protoc --cpp_out=${schema_dir} -I${CMAKE_CURRENT_LIST_DIR} fxir.proto
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/fxir.proto
  COMMENT "Generating the schema's classes"
  VERBATIM)

target_sources(fxir PRIVATE ${schema_dir}/fxir.pb.cc ${schema_dir}/fxir.pb.h)
target_include_directories(fxir SYSTEM PRIVATE ${schema_dir})
target_link_libraries(fxir PRIVATE $<BUILD_INTERFACE:protobuf::libprotobuf-lite>)

# Hidden, so that a program may hold its own copy of the schema's classes beside the library's.
set_source_files_properties(${schema_dir}/fxir.pb.cc PROPERTIES
  COMPILE_OPTIONS "-fvisibility=hidden;-w")
