add_gpu_program(bench main.cpp drain.cpp footprint.cpp graphs.cpp hang.cpp launch.cpp)
target_link_libraries(bench PRIVATE collwatch)

add_library(bench_switch MODULE switch.c)
target_link_libraries(bench_switch PRIVATE collwatch)
target_include_directories(bench_switch PRIVATE ${PROJECT_SOURCE_DIR}/export/front)
set_target_properties(bench_switch PROPERTIES OUTPUT_NAME collwatch-switch BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
