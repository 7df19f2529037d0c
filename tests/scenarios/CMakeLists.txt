file(GLOB scenario_sources CONFIGURE_DEPENDS program/*.cpp)
add_gpu_program(scenario ${scenario_sources})
target_link_libraries(scenario PRIVATE collwatch)
# Scenarios spend their time waiting, so a quick build is worth more than quick code.
target_compile_options(scenario PRIVATE -O0)

add_gpu_program(contract contract/contract.c)
add_executable(without_driver contract/without_driver.c)
foreach(program contract without_driver)
  target_compile_definitions(${program} PRIVATE _GNU_SOURCE)
  target_link_libraries(${program} PRIVATE collwatch)
  set_target_properties(${program} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
endforeach()

add_library(other_version MODULE contract/other_version.c)
add_library(stub_driver SHARED contract/stub_driver.c)
set_target_properties(stub_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
set_target_properties(other_version stub_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stubs)
