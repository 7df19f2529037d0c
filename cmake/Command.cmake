# Go tracks its own dependencies, so the target always runs, and is quick when nothing changed.
set(COLLWATCH_COMMAND ${PROJECT_BINARY_DIR}/bin/collwatch)
add_custom_target(collwatch_command ALL
  COMMAND ${COLLWATCH_GO_ENV} ${COLLWATCH_GO} build -trimpath -buildvcs=false "-ldflags=-s -w"
          -o ${COLLWATCH_COMMAND} ./cmd/collwatch
  BYPRODUCTS ${COLLWATCH_COMMAND}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Building the collwatch command"
  VERBATIM)
