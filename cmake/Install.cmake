# What `cmake --install` lays out under a prefix. In a wheel the prefix is the package's folder.

include(CMakePackageConfigHelpers)

# A wheel cannot hold a link, and nothing that finds the library through CMake needs one.
install(TARGETS fxir EXPORT fxir LIBRARY NAMELINK_SKIP)
if(NOT SKBUILD)
  install(TARGETS fxir LIBRARY NAMELINK_ONLY)
endif()
set_target_properties(fxir PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# Installs a target that finds the library relative to itself, so that the prefix can be moved.
function(fxir_install_with_rpath target destination)
  cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} NORMALIZE
    OUTPUT_VARIABLE folder)
  file(RELATIVE_PATH to_library ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
  set(origin "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH ${origin}/${to_library} INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} DESTINATION ${destination})
endfunction()

set(header_dir ${CMAKE_INSTALL_INCLUDEDIR}/fxir)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ir/*.h serialization/*.h passes/*.h interop/pt2/*.h interop/extension/*.h)
list(FILTER headers EXCLUDE REGEX /internal/)
foreach(header IN LISTS headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${header_dir}/${folder})
endforeach()
install(FILES interop/fxir.h ${FXIR_INCLUDE_DIR}/fxir/version.h DESTINATION ${header_dir})
install(FILES serialization/fxir.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/fxir)

# find_package(fxir), for the installed library and for this build folder.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fxir)
set(FXIR_PACKAGE_DIR ${PROJECT_BINARY_DIR}/package)
write_basic_package_version_file(${FXIR_PACKAGE_DIR}/fxirConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
export(EXPORT fxir NAMESPACE fxir:: FILE ${FXIR_PACKAGE_DIR}/fxirConfig.cmake)
install(EXPORT fxir NAMESPACE fxir:: FILE fxirTargets.cmake DESTINATION ${package_dir})
install(FILES cmake/fxirConfig.cmake ${FXIR_PACKAGE_DIR}/fxirConfigVersion.cmake
  DESTINATION ${package_dir})

# pkg-config, with paths relative to its file, so that the prefix can be moved.
set(pkg_config_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH to_headers ${pkg_config_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/fxir.pc.in fxir.pc @ONLY)
if(NOT SKBUILD)
  install(FILES ${PROJECT_BINARY_DIR}/fxir.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
