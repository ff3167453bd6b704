if(FXIR_BUILD_CLI)
  file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
  add_executable(fxir_cli ${cli_sources})
  target_link_libraries(fxir_cli PRIVATE fxir_helpers CLI11::CLI11)
  set_target_properties(fxir_cli PROPERTIES
    OUTPUT_NAME fxir RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  fxir_precompile(fxir_cli)
  fxir_install_with_rpath(fxir_cli ${CMAKE_INSTALL_BINDIR})
endif()

if(FXIR_BUILD_PYTHON)
  add_subdirectory(python)
endif()
