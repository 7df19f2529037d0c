# Builds the Go runtime so that its threads never take the host's signals.
#
# They start with all signals blocked, but the runtime unblocks three. A host's sigwait would
# then lose them, and a handler without SA_ONSTACK would overrun a goroutine's stack. SIGURG has
# a setting. SIGCHLD and SIGPROF have none, so an overlay clears their flag in the signal table.
set(quiet_runtime_link_flags "-X runtime.godebugDefault=asyncpreemptoff=1")

execute_process(COMMAND ${COLLWATCH_GO} env GOROOT WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE go_root OUTPUT_STRIP_TRAILING_WHITESPACE)
# Go allows no overlay in the module cache, where it keeps a toolchain that it downloaded.
set(quiet_runtime_root ${CMAKE_CURRENT_BINARY_DIR}/_goroot)
file(REMOVE ${quiet_runtime_root})
file(CREATE_LINK ${go_root} ${quiet_runtime_root} SYMBOLIC)

set(table_path ${quiet_runtime_root}/src/runtime/sigtab_linux_generic.go)
file(READ ${table_path} table)
foreach(signal SIGCHLD SIGPROF)
  if(NOT table MATCHES "\"${signal}:")
    message(FATAL_ERROR "This Go's signal table has no ${signal}: ${table_path}")
  endif()
  string(REGEX REPLACE " \\+ _SigUnblock([^\n]*\"${signal}:)" "\\1" table "${table}")
  if(table MATCHES "_SigUnblock[^\n]*\"${signal}:")
    message(FATAL_ERROR "This Go's signal table still unblocks ${signal}: ${table_path}")
  endif()
endforeach()

set(quiet_table ${CMAKE_CURRENT_BINARY_DIR}/sigtab.go.txt)
set(quiet_runtime_overlay ${CMAKE_CURRENT_BINARY_DIR}/overlay.json)
file(WRITE ${quiet_table} "${table}")
file(WRITE ${quiet_runtime_overlay} "{\"Replace\": {\"${table_path}\": \"${quiet_table}\"}}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${go_root}/VERSION)
