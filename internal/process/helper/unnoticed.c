/* A child would show in the host's wait() and raise its SIGCHLD. So the program is a grandchild,
 * and the process in between has no exit signal, which hides it from both. */
#define _GNU_SOURCE
#include "unnoticed.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 256 << 10, CLOSE_RANGE = 436, MOST_DESCRIPTORS = 1 << 16 };

/* Sanitizers take the usual name's child for a fork. */
int __clone(int (*body)(void*), void* stack, int flags, void* argument, ...);

/* It must not keep the host's GPU or sockets open. */
static void keep_only_standard_descriptors(const cw_spawn* spawn) {
  /* Either may itself have a standard number, which the host had closed. */
  int input = fcntl(spawn->input, F_DUPFD, 3), output = fcntl(spawn->output, F_DUPFD, 3);
  dup2(input, STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  if (spawn->limit_ms > 0) dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  if (syscall(CLOSE_RANGE, 3, ~0u, 0) == 0) return;
  for (int descriptor = 3; descriptor < MOST_DESCRIPTORS; descriptor++) close(descriptor);
}

/* It shares the host's memory, and the calling thread sleeps until it has ended. */
static int go_between(void* argument) {
  cw_spawn* spawn = argument;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  keep_only_standard_descriptors(spawn);
  signal(SIGCHLD, SIG_DFL);

  sigset_t signals;
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_USEVFORK);
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  setsid();
  pid_t child;
  spawn->error = posix_spawn(&child, spawn->argv[0], NULL, &attributes, spawn->argv, spawn->envp);
  if (spawn->error || spawn->limit_ms == 0) return 0;

  sigaddset(&signals, SIGCHLD);
  sigtimedwait(&signals, NULL, &(struct timespec){spawn->limit_ms / 1000, spawn->limit_ms % 1000 * 1000000});
  kill(-child, SIGKILL);
  waitpid(child, NULL, WNOHANG);
  return 0;
}

void cw_run_unnoticed(cw_spawn* spawn) {
  char* stack = malloc(STACK_BYTES);
  /* The process in between must run no handler, and can wait only for a signal that is blocked. */
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pid_t between = stack ? __clone(go_between, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, spawn) : -1;
  if (between < 0)
    spawn->error = errno;
  else
    waitpid(between, NULL, __WCLONE);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  free(stack);
}
