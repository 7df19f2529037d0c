/* What an NCCL from before 2.28 finds. Its interface names no stream, so there is nothing to
 * do but say so. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "front.h"
#include "profiler.h"

static void tell_collwatch_run(void) {
  const char* folder = getenv("COLLWATCH_RUN_DIR");
  char path[PATH_MAX];
  if (!folder || snprintf(path, sizeof path, "%s/too-old", folder) >= (int)sizeof path) return;
  int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (file >= 0) close(file);
}

static int init(void** context, int* mask) {
  static atomic_bool said;
  *context = NULL;
  *mask = 0;
  if (atomic_exchange(&said, true)) return 0;
  cw_set_error("this NCCL is too old for the plugin, which needs 2.28 or later");
  cw_print_error("nothing is watched");
  tell_collwatch_run();
  return 0;
}

static int start_event(void* context, void** handle, void* event) {
  (void)context, (void)event;
  *handle = NULL;
  return 0;
}

static int ignore(void* handle) { return (void)handle, 0; }

static int ignore_state(void* handle, int state, void* arguments) {
  return (void)state, (void)arguments, ignore(handle);
}

#define TOO_OLD(version)                                                                               \
  CW_EXPORT const profiler_before_v5 ncclProfiler_##version = {"collwatch", init,         start_event, \
                                                               ignore,      ignore_state, ignore}
TOO_OLD(v1);
TOO_OLD(v2);
TOO_OLD(v3);
TOO_OLD(v4);
