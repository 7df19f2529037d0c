/* Whether collwatch runs in this process, and what ends that: a panic, exit or fork. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "front.h"

_Atomic cw_state_t cw_state;
cw_go_exports cw_go;
atomic_bool cw_off_for_good;
atomic_int cw_exiting, cw_has_adapter;
static _Atomic uint64_t serial;

uint64_t cw_next_serial(void) { return atomic_fetch_add_explicit(&serial, 1, memory_order_relaxed) + 1; }

/* What settings.Unquote drops. */
static const char PADDING[] = " \t\r\n\xc2\xa0\"'";

/* Go reports words that mean nothing. */
bool cw_disabled(void) {
  const char* setting = getenv("COLLWATCH_DISABLE");
  if (!setting || !*setting) {
    const char* carried = getenv(CW_CARRIER);
    return carried && strstr(carried, ",DISABLE=1");
  }
  setting += strspn(setting, PADDING);
  static const char* const words[] = {"1", "true", "yes", "on"};
  for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
    size_t length = strlen(words[i]);
    if (strncasecmp(setting, words[i], length) == 0 && !setting[length + strspn(setting + length, PADDING)])
      return true;
  }
  return false;
}

collwatchStatus cw_not_running(uint64_t* handle) {
  /* A disabled program may still count on the preload to have started the watchdog. */
  switch (cw_state == CW_IDLE && cw_disabled() ? CW_OFF : cw_state) {
    case CW_FORKED:
      return cw_fail(collwatchForkedChild,
                     "this process was forked from one that ran collwatch, which cannot run in it");
    case CW_OFF:
      if (handle) *handle = cw_handle(CW_DUMMY, cw_next_serial(), 0);
      return collwatchSuccess;
    default:
      return cw_fail(collwatchNotInitialized, "collwatch is not initialised: call collwatchInit first");
  }
}

void cw_turn_off(void) {
  cw_off_for_good = true;
  cw_state = CW_OFF;
}

static void mark_forked(void) { cw_state = CW_FORKED; }

static pid_t own_pid;

void cw_guard_forks(void) {
  own_pid = getpid();
  pthread_atfork(NULL, NULL, mark_forked);
}

static void stop_for_exit(int code, void* unused) {
  (void)unused;
  cw_state_t running = CW_RUNNING;
  cw_off_for_good = true;
  if (atomic_compare_exchange_strong(&cw_state, &running, CW_OFF)) CW_GO(Stop, true, code & 0xff);
}

void cw_stop_at_exit(void) { on_exit(stop_for_exit, NULL); }

static atomic_bool finished;

static void* finish(void* unused) {
  stop_for_exit(0, unused);
  finished = true;
  return NULL;
}

/* Comes before _exit(0), which runs no exit handler, so that the process does not look dead. Its caller may be a
 * signal handler, or a child of vfork. So another thread does the work, and the wait for it has a limit. */
collwatchStatus cw_InternalFinish(void) {
  enum { LIMIT_MS = 1000 };
  if (!cw_running() || getpid() != own_pid || !cw_use_last_thread(finish, NULL)) return collwatchSuccess;
  for (int ms = 0; ms < LIMIT_MS && !finished; ms++) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  return collwatchSuccess;
}
