# Go tracks its own dependencies, so the target always runs, and is quick when nothing changed.
function(add_go_program target output link_flags)
  get_filename_component(name ${output} NAME)
  add_custom_target(${target} ALL
    COMMAND ${COLLWATCH_GO_BUILD} -overlay ${COLLWATCH_PROGRAM_OVERLAY} "-ldflags=-s -w ${link_flags}"
            -o ${output} ./cmd/${name}
    BYPRODUCTS ${output}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMENT "Building ${name}"
    VERBATIM)
endfunction()

set(COLLWATCH_COMMAND ${PROJECT_BINARY_DIR}/bin/collwatch)
add_go_program(collwatch_command ${COLLWATCH_COMMAND} "")

# NVML's binding leaves its symbols undefined until the library has been loaded.
set(COLLWATCH_HELPER ${PROJECT_BINARY_DIR}/lib/collwatch-helper)
add_go_program(collwatch_helper ${COLLWATCH_HELPER} "-extldflags=-Wl,-z,lazy")
