cmake_minimum_required(VERSION 3.18)

file(STRINGS include/collwatch.h version_lines REGEX "^#define COLLWATCH_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" version "${version_lines}")
list(JOIN version . version)
project(collwatch VERSION ${version} LANGUAGES C
        DESCRIPTION "A watchdog for NCCL collectives that is safe around CUDA graphs")

string(COMPARE EQUAL "${PROJECT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}" top_level)
option(COLLWATCH_BUILD_TESTS "Build the simulator, scenarios, examples and benchmarks" OFF)
option(COLLWATCH_INSTALL "Generate install rules" ON)

if(top_level AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# The build tree has the installed layout, and can be moved like it.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra>")
find_package(Threads REQUIRED)

include(cmake/Go.cmake)
include(cmake/QuietRuntime.cmake)
add_subdirectory(export)
add_library(collwatch::collwatch ALIAS collwatch)
include(cmake/Command.cmake)
include(cmake/PythonPackage.cmake)

if(COLLWATCH_INSTALL)
  include(cmake/Install.cmake)
endif()

if(COLLWATCH_BUILD_TESTS)
  enable_language(CXX)
  foreach(folder tests/sim tests/support tests/scenarios tests/bench examples)
    add_subdirectory(${folder})
  endforeach()
endif()
