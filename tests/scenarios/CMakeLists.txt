# The scenario program and the soak share what a rank is.
add_library(scenario_rank STATIC program/scenario.cpp program/team.cpp program/rank.cpp)
target_link_libraries(scenario_rank PUBLIC test_support collwatch)

add_gpu_program(scenario
  program/actions.cpp program/blocked.cpp program/captures.cpp program/creation.cpp program/drains.cpp
  program/faults.cpp program/guest_faults.cpp program/guest_lifetime.cpp program/guest_process.cpp
  program/guest_signals.cpp program/main.cpp program/nccl_calls.cpp program/overlap.cpp program/owners.cpp
  program/replays.cpp program/slow.cpp program/stragglers.cpp program/stuck.cpp program/waits.cpp)
add_gpu_program(soak soak.cpp)
target_link_libraries(scenario PRIVATE scenario_rank)
target_link_libraries(soak PRIVATE scenario_rank)
# Scenarios spend their time waiting, so a quick build is worth more than quick code.
target_compile_options(scenario PRIVATE -O0)
set_source_files_properties(program/stuck.cpp PROPERTIES COMPILE_OPTIONS "-O2;-g" SKIP_PRECOMPILE_HEADERS ON)
target_precompile_headers(scenario PRIVATE program/rank.hpp)

add_subdirectory(contract)
add_subdirectory(guest)
