cmake_minimum_required(VERSION 3.18)
project(collwatch VERSION 1.0.0 LANGUAGES C CXX)

option(COLLWATCH_BUILD_TESTS "Build the simulator, scenarios, examples and benchmarks" OFF)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
find_package(Threads REQUIRED)

add_subdirectory(export)
