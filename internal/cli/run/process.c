#define _GNU_SOURCE
#include "process.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static sigset_t blocked_at_start, ignored_at_start;
static struct rlimit files_at_start;
static char *arguments_begin, *arguments_end;

/* Runs before the Go runtime, which changes all three. */
__attribute__((constructor)) static void remember_start(int argc, char** argv) {
  sigprocmask(SIG_SETMASK, NULL, &blocked_at_start);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN) {
      sigaddset(&ignored_at_start, number);
    }
  }
  getrlimit(RLIMIT_NOFILE, &files_at_start);
  if (argc == 0) return;
  arguments_begin = argv[0];
  arguments_end = strchr(argv[argc - 1], '\0');
}

/* The child must never run a handler of Go's. */
static pid_t fork_with_signals_blocked(void) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pid_t pid = fork();
  if (pid != 0) pthread_sigmask(SIG_SETMASK, &before, NULL);
  return pid;
}

pid_t cw_start_command(char* const* argv, char* const* envp, int errors) {
  pid_t parent = getpid();
  pid_t pid = fork_with_signals_blocked();
  if (pid != 0) return pid;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  setrlimit(RLIMIT_NOFILE, &files_at_start);
  for (int number = 1; number < NSIG; number++) {
    signal(number, sigismember(&ignored_at_start, number) == 1 ? SIG_IGN : SIG_DFL);
  }
  sigprocmask(SIG_SETMASK, &blocked_at_start, NULL);
  execvpe(argv[0], argv, envp);
  unsigned char error = errno;
  _exit(write(errors, &error, 1) == 1 ? 127 : 126);
}

/* A signal sent to collwatch by name must miss the witness, to be passed on. One sent by a word of the command
 * reaches collwatch too, and so must reach the witness. */
static void take_name(const char* name, const char* title) {
  prctl(PR_SET_NAME, name);
  size_t room = arguments_end - arguments_begin;
  memset(arguments_begin, 0, room);
  memcpy(arguments_begin, title, strnlen(title, room));
}

pid_t cw_start_witness(int line, int otherEnd, int waitMs, const char* title) {
  pid_t pid = fork_with_signals_blocked();
  if (pid != 0) return pid;

  take_name("signal-witness", title);
  close(otherEnd);
  const struct timespec wait = {0, waitMs * 1000000L};
  unsigned char number;
  while (read(line, &number, 1) == 1) {
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, number);
    unsigned char seen = sigtimedwait(&asked, NULL, &wait) == number;
    if (write(line, &seen, 1) != 1) break;
  }
  _exit(0);
}

void cw_raise_default(int number) {
  struct sigaction action = {.sa_handler = SIG_DFL}, before;
  sigset_t only, mask;
  sigemptyset(&only);
  sigaddset(&only, number);
  prctl(PR_SET_DUMPABLE, 0);
  sigaction(number, &action, &before);
  pthread_sigmask(SIG_UNBLOCK, &only, &mask);
  raise(number);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  sigaction(number, &before, NULL);
}
