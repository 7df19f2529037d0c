set(go_library_name libcollwatch-go.so.${PROJECT_VERSION_MAJOR})
set(COLLWATCH_GO_LIBRARY ${PROJECT_BINARY_DIR}/lib/${go_library_name} CACHE INTERNAL "The Go half of the library")

# Go's cache overlooks headers outside a package's folder, so their digest goes into a flag that has no other effect.
foreach(header ../include/collwatch.h front/bridge.h)
  file(MD5 ${CMAKE_CURRENT_SOURCE_DIR}/${header} digest)
  string(APPEND headers_digest ${digest})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endforeach()

# Go tracks its other dependencies, so the target always runs, and is quick when nothing changed.
function(add_go_library target output)
  set(link_flags "-s -w -X runtime.godebugDefault=${COLLWATCH_LIBRARY_GODEBUG} -extldflags '\"-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map\"'")
  add_custom_target(${target} ALL
    COMMAND ${COLLWATCH_GO_BUILD} -buildmode=c-shared -overlay ${COLLWATCH_LIBRARY_OVERLAY}
            -gcflags=-D=${headers_digest} -ldflags ${link_flags} ${ARGN}
            -o ${CMAKE_CURRENT_BINARY_DIR}/${target}/${go_library_name} .
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${CMAKE_CURRENT_BINARY_DIR}/${target}/${go_library_name} ${output}
    BYPRODUCTS ${output}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Building ${output}"
    VERBATIM)
endfunction()

set(front_sources errors objects threads signals state faults memory ring driver contexts groups leaf bracket work batch
                  loader lifetime calls entry profiler_names plugin plugin_old)
set(preload_sources lookup nccl_copies unwrapped call waits graphs comms nccl_calls nccl_creation wrappers dlsym exit environment)
list(TRANSFORM front_sources REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/front/\\0.c")
list(TRANSFORM preload_sources REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/preload/\\0.c")
set(COLLWATCH_FRONT_SOURCES ${front_sources} CACHE INTERNAL "The front's files, each of which uses only those before it")

# `folder` is the one here whose exports.map it has.
function(add_c_library target name folder output_dir)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${folder}/exports.map)
  add_library(${target} SHARED ${COLLWATCH_FRONT_SOURCES} ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${output_dir} C_STANDARD 11 C_VISIBILITY_PRESET hidden LINK_DEPENDS ${exports})
  get_filename_component(go_library ${COLLWATCH_GO_LIBRARY} NAME)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE COLLWATCH_GO_LIBRARY="${go_library}")
  # NCCL closes the plugin with its last communicator, and Go cannot be unloaded.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

function(add_front target output_dir)
  add_c_library(${target} collwatch front ${output_dir})
  set_target_properties(${target} PROPERTIES VERSION ${collwatch_VERSION} SOVERSION ${collwatch_VERSION_MAJOR})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${collwatch_SOURCE_DIR}/include>)
endfunction()

# Another copy of the front, for tests to add flags to, with the Go library beside it.
function(collwatch_add_front target output_dir)
  add_front(${target} ${output_dir})
  add_custom_target(${target}_go
    COMMAND ${CMAKE_COMMAND} -E make_directory ${output_dir}
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${COLLWATCH_GO_LIBRARY} ${output_dir}
    VERBATIM)
  add_dependencies(${target}_go collwatch_go)
  add_dependencies(${target} ${target}_go)
endfunction()

add_go_library(collwatch_go ${COLLWATCH_GO_LIBRARY})
add_front(collwatch ${PROJECT_BINARY_DIR}/lib)
add_dependencies(collwatch collwatch_go collwatch_helper)

# The preload has a front of its own, to which libcollwatch.so forwards. Its dlsym must not allocate,
# as the first use of a thread-local variable otherwise may.
add_c_library(collwatch_preload collwatch-preload preload ${PROJECT_BINARY_DIR}/lib ${preload_sources})
target_compile_options(collwatch_preload PRIVATE -ftls-model=initial-exec)
# Link-time optimisation overlooks the calls in assembly, and drops a constructor's arguments.
set_source_files_properties(preload/dlsym.c preload/environment.c PROPERTIES COMPILE_OPTIONS -fno-lto)
add_dependencies(collwatch_preload collwatch_go)

# The launch path crosses most of the front's files, and x86 fetches a line for writing only when
# allowed to. CMake's own check for link-time optimisation fails with the wheel's compiler.
include(CheckCSourceCompiles)
function(use_if_supported flag)
  set(CMAKE_REQUIRED_FLAGS "-Werror ${flag}")
  string(MAKE_C_IDENTIFIER "collwatch_has${flag}" supported)
  check_c_source_compiles("int main(void) { return 0; }" ${supported})
  if(${supported})
    foreach(target collwatch collwatch_preload)
      target_compile_options(${target} PRIVATE ${flag})
      target_link_options(${target} PRIVATE ${flag})
    endforeach()
  endif()
endfunction()
foreach(flag -flto=auto -fno-plt -mprfchw)
  use_if_supported(${flag})
endforeach()

if(COLLWATCH_BUILD_TESTS)
  add_go_library(collwatch_faulty_go ${PROJECT_BINARY_DIR}/faulty/${go_library_name} -tags plantedpanics)
  add_front(collwatch_faulty ${PROJECT_BINARY_DIR}/faulty)
  add_dependencies(collwatch_faulty_go collwatch_go) # to share its compiled packages
endif()
