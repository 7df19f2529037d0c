/* Initialisation and shutdown. */
#include <pthread.h>

#include "front.h"

static pthread_mutex_t lifetime = PTHREAD_MUTEX_INITIALIZER;
static uint64_t users;

static collwatchStatus start(const collwatchConfig* config) {
  if (cw_off_for_good || cw_disabled()) {
    cw_state = CW_OFF;
    return collwatchSuccess;
  }
  collwatchStatus status = cw_start_go(config);
  cw_state_t idle = CW_IDLE;
  if (status == collwatchSuccess) atomic_compare_exchange_strong(&cw_state, &idle, CW_RUNNING);
  return status;
}

static collwatchStatus init(const collwatchConfig* config) {
  if (cw_state == CW_FORKED) return cw_not_running(NULL);
  collwatchStatus status = collwatchSuccess;
  pthread_mutex_lock(&lifetime);
  if (users == 0)
    status = start(config);
  else if (config && cw_running())
    status = CW_GO(StartAgain, config);
  if (status == collwatchSuccess) users++;
  pthread_mutex_unlock(&lifetime);
  return status;
}

collwatchStatus cw_Init(const collwatchConfig* given) {
  collwatchConfig config = {0};
  collwatchStatus status = given ? cw_read_struct("collwatchConfig", given, &config, sizeof config) : collwatchSuccess;
  return status ? status : init(&config);
}

collwatchStatus cw_init_unasked(void) { return init(NULL); }

static void stop(void) {
  cw_state_t state = CW_RUNNING;
  if (atomic_compare_exchange_strong(&cw_state, &state, CW_IDLE)) {
    cw_forget_work();
    CW_GO(Stop, false, 0);
    cw_forget_groups();
  } else if (!cw_off_for_good) {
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

collwatchStatus cw_init_for_good(void) {
  static atomic_bool initialised;
  if (initialised) return collwatchSuccess;
  collwatchStatus status = cw_init_unasked();
  if (status == collwatchSuccess && atomic_exchange(&initialised, true)) cw_Shutdown();
  return status;
}
