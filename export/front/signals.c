/* Keeps the Go runtime and the host's signals apart. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "front.h"

static _Thread_local struct {
  int depth;
  int host_errno;
  sigset_t host_mask;
} caller;

struct sigaction cw_host_actions[NSIG];

static bool is_fault(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL || signal == SIGTRAP ||
         signal == SIGSYS;
}

static void block_signals(void) {
  sigset_t blocked;
  sigfillset(&blocked);
  for (int signal = 1; signal <= SIGSYS; signal++)
    if (is_fault(signal)) sigdelset(&blocked, signal);
  pthread_sigmask(SIG_SETMASK, &blocked, &caller.host_mask);
}

static void unblock_signals(void) { pthread_sigmask(SIG_SETMASK, &caller.host_mask, NULL); }

void cw_enter_go(void) {
  if (caller.depth++ > 0) return;
  caller.host_errno = errno;
  block_signals();
}

collwatchStatus cw_leave_go(int status) {
  if (--caller.depth == 0) {
    unblock_signals();
    errno = caller.host_errno;
  }
  return (collwatchStatus)status;
}

bool cw_in_go(void) { return caller.depth > 0; }

int cw_step_out(void) {
  int depth = caller.depth;
  caller.depth = 0;
  if (depth > 0) unblock_signals();
  return depth;
}

void cw_step_in(int depth) {
  if (depth > 0) block_signals();
  caller.depth = depth;
}

void cw_doze(int64_t nanoseconds) {
  int depth = cw_step_out();
  if (nanoseconds == 0)
    sched_yield();
  else
    nanosleep(&(struct timespec){.tv_nsec = (long)nanoseconds}, NULL);
  cw_step_in(depth);
}

void cw_save_signal_actions(void) {
  for (int signal = 1; signal < NSIG; signal++) sigaction(signal, NULL, &cw_host_actions[signal]);
}

/* Go takes over SIGPIPE and SIGURG, and adds SA_ONSTACK to other handlers. Its threads never
 * receive those signals here. The faults are shared: see faults.c. */
void cw_restore_signal_actions(void) {
  for (int signal = 1; signal < NSIG; signal++) {
    const struct sigaction* before = &cw_host_actions[signal];
    struct sigaction now;
    if (is_fault(signal) || sigaction(signal, NULL, &now) != 0) continue;
    bool flagged = now.sa_handler == before->sa_handler && now.sa_flags != before->sa_flags;
    if (flagged || signal == SIGPIPE || signal == SIGURG) sigaction(signal, before, NULL);
  }
}
