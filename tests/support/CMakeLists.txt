add_library(test_support STATIC bootstrap.cpp check.cpp footprint.cpp gpu.cpp graph.cpp)
target_compile_features(test_support PUBLIC cxx_std_17)
target_include_directories(test_support PUBLIC .. ../sim/include)
target_link_libraries(test_support PUBLIC sim_nccl sim_cuda Threads::Threads ${CMAKE_DL_LIBS})

# A program that finds libcollwatch.so beside it, and the driver and NCCL by LD_LIBRARY_PATH alone.
function(add_gpu_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support)
  set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib")
endfunction()
