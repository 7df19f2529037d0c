# The simulated CUDA driver and NCCL. Builds alone, or through add_subdirectory.
cmake_minimum_required(VERSION 3.18)
project(collwatch_simulator LANGUAGES CXX)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/sim)
add_compile_options(-Wall -Wextra)
include_directories(. include)
find_package(Threads REQUIRED)

# A shared library with a real library's file name. It stays loaded, as its threads do.
function(add_stand_in target name soversion)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${soversion})
  target_include_directories(${target} INTERFACE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-z,defs LINKER:-Bsymbolic)
endfunction()

add_library(sim_cuda_objects OBJECT
  cuda/call.cc cuda/capture.cc cuda/context.cc cuda/copy.cc cuda/core_dump.cc cuda/counts.cc cuda/device.cc
  cuda/entry_points.cc cuda/event.cc cuda/graph.cc cuda/graph_exec.cc cuda/graph_query.cc cuda/kernel.cc
  cuda/memory.cc cuda/stream.cc cuda/task.cc cuda/user_object.cc)
add_stand_in(sim_cuda cuda 1 $<TARGET_OBJECTS:sim_cuda_objects>)

add_library(sim_nccl_objects OBJECT
  nccl/collectives.cc nccl/comm.cc nccl/connect.cc nccl/fabric.cc nccl/group.cc nccl/kernel.cc
  nccl/launch.cc nccl/operation.cc nccl/plan.cc nccl/profiler.cc nccl/support.cc)
add_stand_in(sim_nccl nccl 2 $<TARGET_OBJECTS:sim_nccl_objects>)
target_link_libraries(sim_nccl PUBLIC sim_cuda)

add_stand_in(sim_nvml nvidia-ml 1 nvml/nvml.cc)

# Drivers that lack a function, in all of its versions.
foreach(symbol cuEventQuery cuGraphAddKernelNode)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/without-${symbol}.map)
  file(GENERATE OUTPUT ${script} CONTENT "{ local: ${symbol}*; };\n")
  add_stand_in(sim_cuda_without_${symbol} cuda 1 $<TARGET_OBJECTS:sim_cuda_objects>)
  set_target_properties(sim_cuda_without_${symbol} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/sim/without-${symbol})
  target_link_options(sim_cuda_without_${symbol} PRIVATE LINKER:--version-script=${script})
endforeach()

# One compilation each keeps the build short.
set_target_properties(sim_cuda_objects sim_nccl_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# It has no run path, so that only LD_LIBRARY_PATH chooses the simulator.
add_library(sim_recorder MODULE conformance/recorder.cc)
add_executable(sim_conformance
  conformance/capture_table.cc conformance/graphs.cc conformance/main.cc
  conformance/profiler_events.cc conformance/queues.cc conformance/two_ranks.cc)
target_link_libraries(sim_conformance PRIVATE sim_nccl Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(sim_conformance sim_recorder)
set_target_properties(sim_recorder PROPERTIES OUTPUT_NAME recorder)
set_target_properties(sim_conformance PROPERTIES
  OUTPUT_NAME conformance RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/sim SKIP_BUILD_RPATH ON
  UNITY_BUILD ON)
