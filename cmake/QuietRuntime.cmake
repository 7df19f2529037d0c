# Fits Go's runtime for life in somebody else's job, through overlays on its source. Defines COLLWATCH_GO_BUILD,
# a command prefix, and the overlays COLLWATCH_PROGRAM_OVERLAY and COLLWATCH_LIBRARY_OVERLAY.
execute_process(COMMAND ${COLLWATCH_GO} env GOROOT WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE go_root OUTPUT_STRIP_TRAILING_WHITESPACE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${go_root}/VERSION)
# Go allows no overlay in the module cache, where it keeps a toolchain that it downloaded.
set(linked_root ${PROJECT_BINARY_DIR}/_goroot)
file(REMOVE ${linked_root})
file(CREATE_LINK ${go_root} ${linked_root} SYMBOLIC)
set(COLLWATCH_GO_BUILD ${COLLWATCH_GO_ENV} GOROOT=${linked_root} ${COLLWATCH_GO} build -trimpath -buildvcs=false)

set(patched ${PROJECT_BINARY_DIR}/_overlay)
file(REMOVE_RECURSE ${patched})

function(patch_go file pattern replacement)
  if(EXISTS ${patched}/${file})
    file(READ ${patched}/${file} text)
  else()
    file(READ ${go_root}/src/${file} text)
  endif()
  if(NOT text MATCHES "${pattern}")
    message(FATAL_ERROR "This Go's ${file} has nothing like '${pattern}': build with the version in go.mod")
  endif()
  string(REGEX REPLACE "${pattern}" "${replacement}" text "${text}")
  file(WRITE ${patched}/${file} "${text}")
endfunction()

# Lists the files that have been patched or added so far.
function(write_overlay path)
  file(GLOB_RECURSE entries RELATIVE ${patched} ${patched}/*)
  list(TRANSFORM entries REPLACE ".+" "\"${linked_root}/src/\\0\": \"${patched}/\\0\"")
  list(JOIN entries ", " entries)
  file(WRITE ${path} "{\"Replace\": {${entries}}}")
endfunction()

# The job's GOMEMLIMIT, GODEBUG and the like are meant for its own programs, and so is its ulimit -s.
patch_go(runtime/env_posix.go "func gogetenv[^\n]*" "\\0 return \"\"")
patch_go(runtime/proc.go "func getGodebugEarly[^\n]*" "\\0 return \"\", true")
patch_go(runtime/cgo/gcc_libinit.c "err = pthread_create\\(thread, attr,"
         "if (attr) { pthread_attr_setstacksize((pthread_attr_t*)attr, 2 << 20); } \\0")
set(COLLWATCH_PROGRAM_OVERLAY ${PROJECT_BINARY_DIR}/program-overlay.json)
write_overlay(${COLLWATCH_PROGRAM_OVERLAY})

# The library's threads start with all signals blocked, but the runtime unblocks three. A host's sigwait would
# then lose them, and a handler without SA_ONSTACK would overrun a goroutine's stack. SIGURG has a setting.
# The other setting keeps the runtime from holding the cgroup's files open.
set(COLLWATCH_LIBRARY_GODEBUG asyncpreemptoff=1,containermaxprocs=0)
foreach(signal SIGCHLD SIGPROF)
  patch_go(runtime/sigtab_linux_generic.go " \\+ _SigUnblock([^\n]*\"${signal}:)" "\\1")
endforeach()

# The host may close the library's descriptors, and open files of its own under their numbers.
foreach(package internal/runtime/syscall/linux runtime syscall)
  get_filename_component(name ${package} NAME)
  configure_file(export/_descriptors/${name}.go ${patched}/${package}/collwatch.go COPYONLY)
endforeach()
patch_go(syscall/syscall_linux.go "linux\\.Syscall6\\(" "guardedSyscall6(")
patch_go(syscall/syscall_linux.go "\"internal/runtime/syscall/linux\"" "_ \\0")
patch_go(runtime/netpoll_epoll.go "linux\\.(EpollCreate1|Eventfd)\\([^\n]*" "adopt(\\0)")
patch_go(runtime/netpoll_epoll.go "netpollEventFd uintptr" "\\0 = noDescriptor")
patch_go(runtime/netpoll_epoll.go "linux\\.EpollCtl\\(" "guardedEpollCtl(")
patch_go(runtime/netpoll_epoll.go "\t(n := write|read)\\(" "\t\\1Guarded(")
patch_go(runtime/netpoll_epoll.go "if epfd == -1 {" "if !pollerIsOpen(&delay) {")
patch_go(runtime/netpoll_epoll.go "println[^\n]*\n\t*throw\\(\"runtime: netpoll(:[^\n]*| failed\"\\))" "return gList{}, 0")
patch_go(runtime/netpoll_epoll.go "println[^\n]*\n\t*throw\\(\"runtime: [a-zA-Z ]* failed\"\\)" "return")
set(COLLWATCH_LIBRARY_OVERLAY ${PROJECT_BINARY_DIR}/library-overlay.json)
write_overlay(${COLLWATCH_LIBRARY_OVERLAY})
