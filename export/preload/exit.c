/* _exit, by which a forked worker leaves when it has finished. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload.h"

static void (*next_exit)(int);

/* Ahead of need, since a signal handler may call _exit, and may not call dlsym. */
__attribute__((constructor)) static void find_next_exit(void) { next_exit = cw_libc_dlsym()(RTLD_NEXT, "_exit"); }

CW_EXPORT void _exit(int code) {
  if (code == 0) cw_InternalFinish();
  if (next_exit) next_exit(code);
  for (;;) syscall(SYS_exit_group, code);
}

CW_EXPORT void _Exit(int code) { _exit(code); }
