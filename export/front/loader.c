/* Loads the Go library, and undoes what its runtime does to the process. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "front.h"

enum { DESCRIPTORS_NEEDED = 10 };

/* Only the preload has them. */
extern cw_gpu_wait cw_gpu_waits[] __attribute__((weak, visibility("hidden")));
extern collwatchGroup cw_group_of_comm(uintptr_t comm) __attribute__((weak, visibility("hidden")));

static char own_folder[PATH_MAX];

static const cw_front front = {.size = sizeof front,
                               .version = COLLWATCH_VERSION,
                               .take = cw_take,
                               .note_idle = cw_note_idle,
                               .context = cw_context,
                               .recycle = cw_recycle,
                               .refuse = cw_refuse,
                               .turn_off = cw_turn_off,
                               .set_error = cw_set_error,
                               .doze = cw_doze,
                               .run_drain_hook = cw_run_drain_hook,
                               .start_thread = cw_start_thread,
                               .make_room = cw_make_room,
                               .shortage = (const char* const*)&cw_shortage,
                               .print = cw_print,
                               .gpu_waits = cw_gpu_waits,
                               .group_of_comm = cw_group_of_comm,
                               .has_adapter = (const int*)&cw_has_adapter,
                               .folder = own_folder,
                               .ending = (int*)&cw_exiting};

/* At load, since the path may be relative to a directory that the host later leaves. */
__attribute__((constructor)) static void find_own_folder(void) {
  Dl_info self;
  if (dladdr(own_folder, &self) && realpath(self.dli_fname, own_folder)) *strrchr(own_folder, '/') = '\0';
}

/* The runtime dies if it cannot open the few that it needs. */
static collwatchStatus check_descriptors(void) {
  int descriptors[DESCRIPTORS_NEEDED], count = 0;
  while (count < DESCRIPTORS_NEEDED && (descriptors[count] = open("/", O_PATH | O_CLOEXEC)) >= 0) count++;
  for (int i = 0; i < count; i++) close(descriptors[i]);
  if (count == DESCRIPTORS_NEEDED) return collwatchSuccess;
  return cw_fail(collwatchUnavailable, "collwatch needs %d open files, and got %d: see ulimit -n", DESCRIPTORS_NEEDED,
                 count);
}

static collwatchStatus open_library(void) {
  char path[PATH_MAX + sizeof COLLWATCH_GO_LIBRARY];
  snprintf(path, sizeof path, "%s/" COLLWATCH_GO_LIBRARY, own_folder);
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return cw_fail(collwatchUnavailable, "cannot load the library that belongs beside libcollwatch.so: %s", dlerror());
  cw_guard_forks();
  cw_go_exports exports;
#define RESOLVE(name, parameters)                                                                                      \
  if (!(*(void**)& exports.name = dlsym(library, "collwatchGo" #name)))                                                \
    return cw_fail(collwatchUnavailable, "%s is of another version than libcollwatch.so: it has no collwatchGo" #name, \
                   path);
  CW_GO_EXPORTS(RESOLVE)
  cw_go = exports;
  cw_route_faults(library);
  return (collwatchStatus)cw_go.Boot(&front);
}

/* Fills closed standard descriptors, so that the runtime's own do not land where the host
 * may later write or dup2. Returns them as a bit set. */
static unsigned plug_standard_descriptors(void) {
  unsigned plugged = 0;
  int descriptor;
  while ((descriptor = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && descriptor <= STDERR_FILENO)
    plugged |= 1u << descriptor;
  if (descriptor >= 0) close(descriptor);
  return plugged;
}

static collwatchStatus load_and_start(const collwatchConfig* config) {
  struct rlimit open_files;
  getrlimit(RLIMIT_NOFILE, &open_files);
  cw_save_signal_actions();
  unsigned plugged = plug_standard_descriptors();

  cw_enter_go(); /* the runtime's threads inherit this mask */
  collwatchStatus status = cw_reserve_threads();
  if (status == collwatchSuccess) status = open_library();
  if (status == collwatchSuccess) status = (collwatchStatus)cw_go.Start(&front, config);
  cw_restore_signal_actions();
  cw_leave_go(status);

  for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
    if (plugged & 1u << descriptor) close(descriptor);
  setrlimit(RLIMIT_NOFILE, &open_files);
  cw_stop_at_exit();
  return status;
}

collwatchStatus cw_start_go(const collwatchConfig* config) {
  if (cw_go.Start) return CW_GO(Start, &front, config);
  collwatchStatus status = cw_reserve_memory(config != NULL);
  if (status == collwatchSuccess) status = check_descriptors();
  return status ? status : load_and_start(config);
}
