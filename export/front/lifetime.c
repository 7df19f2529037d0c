/* Initialisation, shutdown, exit and fork. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "front.h"

_Atomic cw_state_t cw_state;

static pthread_mutex_t lifetime = PTHREAD_MUTEX_INITIALIZER;
static uint64_t users;
/* After a panic or the start of exit, nothing turns watching on again. */
static atomic_bool off_for_good;
static _Atomic uint64_t serial;

uint64_t cw_next_serial(void) { return atomic_fetch_add_explicit(&serial, 1, memory_order_relaxed) + 1; }

collwatchStatus cw_not_running(uint64_t* handle) {
  switch (cw_state) {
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
  off_for_good = true;
  cw_state = CW_OFF;
}

static void mark_forked(void) { cw_state = CW_FORKED; }

void cw_guard_forks(void) { pthread_atfork(NULL, NULL, mark_forked); }

static void stop_for_exit(int code, void* unused) {
  (void)unused;
  cw_state_t running = CW_RUNNING;
  off_for_good = true;
  if (atomic_compare_exchange_strong(&cw_state, &running, CW_OFF)) CW_GO(Stop, true, code & 0xff);
}

void cw_stop_at_exit(void) { on_exit(stop_for_exit, NULL); }

/* What settings.Unquote drops. */
static const char PADDING[] = " \t\r\n\xc2\xa0\"'";

/* Read here, so that a disabled process never loads Go. Go reports words that mean nothing. */
static bool disabled(void) {
  const char* setting = getenv("COLLWATCH_DISABLE");
  if (!setting) return false;
  setting += strspn(setting, PADDING);
  static const char* const words[] = {"1", "true", "yes", "on"};
  for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
    size_t length = strlen(words[i]);
    if (strncasecmp(setting, words[i], length) == 0 && !setting[length + strspn(setting + length, PADDING)])
      return true;
  }
  return false;
}

static collwatchStatus start(const collwatchConfig* config) {
  if (off_for_good || disabled()) {
    cw_state = CW_OFF;
    return collwatchSuccess;
  }
  collwatchStatus status = cw_start_go(config);
  cw_state_t idle = CW_IDLE;
  if (status == collwatchSuccess) atomic_compare_exchange_strong(&cw_state, &idle, CW_RUNNING);
  return status;
}

collwatchStatus cw_Init(const collwatchConfig* given) {
  if (cw_state == CW_FORKED) return cw_not_running(NULL);
  collwatchConfig config = {0};
  collwatchStatus status = given ? cw_read_struct("collwatchConfig", given, &config, sizeof config) : collwatchSuccess;
  if (status) return status;
  pthread_mutex_lock(&lifetime);
  if (users == 0)
    status = start(&config);
  else if (given && cw_running())
    status = CW_GO(StartAgain, &config);
  if (status == collwatchSuccess) users++;
  pthread_mutex_unlock(&lifetime);
  return status;
}

static void stop(void) {
  cw_state_t state = CW_RUNNING;
  if (atomic_compare_exchange_strong(&cw_state, &state, CW_IDLE)) {
    cw_forget_work();
    CW_GO(Stop, false, 0);
    cw_forget_groups();
  } else if (!off_for_good) {
    cw_state = CW_IDLE;
  }
}

collwatchStatus cw_Shutdown(void) {
  if (cw_state == CW_FORKED) return cw_not_running(NULL);
  collwatchStatus status = collwatchSuccess;
  pthread_mutex_lock(&lifetime);
  if (users == 0)
    status = cw_fail(collwatchNotInitialized, "collwatchShutdown was called more often than collwatchInit");
  else if (--users == 0)
    stop();
  pthread_mutex_unlock(&lifetime);
  return status;
}
