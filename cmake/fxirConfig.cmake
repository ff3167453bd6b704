# find_package(fxir) gives the target fxir::fxir. No dependency of the library shows in its
# headers, so there is nothing else to find.
include(${CMAKE_CURRENT_LIST_DIR}/fxirTargets.cmake)
